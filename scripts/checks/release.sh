#!/bin/bash
# Checks the settings that build a release's wheels.
source "$(dirname "$0")/common.sh"
new_env "$PYTHON" cibuildwheel
# cibuildwheel evaluates `environment` only once it builds, and understands less than a shell does.
python - << END
from pathlib import Path
from cibuildwheel.options import CommandLineArguments, Options
for platform, build in {"linux": "manylinux_x86_64", "macos": "macosx_arm64", "windows": "win_amd64"}.items():
    options = Options(platform, CommandLineArguments.defaults(), env={}).build_options(f"cp311-{build}")
    print(platform, options.environment.as_dictionary({}), options.test_command)
END
[[ $HOST == x86_64 ]] || skip "cibuildwheel's settings are right, but actionlint is run only on x86-64."
from_conda "$WORK/lint" actionlint
"$WORK/lint/bin/actionlint" .github/workflows/*.yml
