"""Runs the tests that every platform and build must pass. They are quick enough for an emulator.

They need pytest, hypothesis and pandas. One that imports another optional package is skipped where that is missing.
Arguments go to pytest.
"""

import re
import sys
from importlib.metadata import requires

import pytest

FOLDERS = ["tests/core", "tests/platforms", "tests/saved"]
OPTIONAL = {re.match(r"[\w-]+", line)[0] for line in requires("fastmlp") if "extra ==" in line}
OPTIONAL -= {"fastmlp", "hypothesis", "pandas", "pytest"}


class SkipWithoutOptionalPackage:
    """Takes part in every import that has found nothing."""

    def find_spec(self, name, path, target=None):
        frame = sys._getframe(1)
        while frame.f_code.co_filename.startswith("<frozen importlib._bootstrap"):
            frame = frame.f_back
        if name in OPTIONAL and frame.f_globals["__name__"].startswith("tests."):
            pytest.skip(f"{name} is not installed", allow_module_level=True)


if __name__ == "__main__":
    sys.meta_path.append(SkipWithoutOptionalPackage())
    sys.exit(pytest.main(["--quiet", "-rsfE", "--durations=3", *FOLDERS, *sys.argv[1:]]))
