# Shared by the checks, which `make` starts. Each works in a fresh folder of build/checks: source/ is a copy of the
# project to build from, and run/ is one without the package, so that only an installed fastmlp can be imported.
set -euo pipefail
shopt -s inherit_errexit
unset PYTHONPATH PYTHONDONTWRITEBYTECODE
NAME=$(basename "$0" .sh)
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
CHECKS=$ROOT/build/checks
WORK=$CHECKS/$NAME
HOST=$(uname -m)
PATH=$PATH:$TOOLS/bin
PORTABLE_TEST_PACKAGES=(hypothesis pandas pytest)

rm -rf "$WORK"
mkdir -p "$WORK/source"
git -C "$ROOT" ls-files -z --cached --others --exclude-standard |
    tar -C "$ROOT" --null --files-from=- --ignore-failed-read -c | tar -C "$WORK/source" -x
cp -r "$WORK/source" "$WORK/run"
rm -r "$WORK/run/fastmlp"
cd "$WORK/run"

# Wine's folder links to /, so it stays out of the project, where tools follow links.
WINEPREFIX=$(mktemp -d)
export WINEPREFIX

finish() {
    local status=$?
    if [[ -f $WINEPREFIX/system.reg ]]; then wineserver -k || true; fi
    rm -rf "$WINEPREFIX" || true
    echo "== check-$NAME took $SECONDS s, and ended with status $status"
}
trap finish EXIT

skip() {
    echo "== check-$NAME is skipped: $*"
    exit 0
}

fail() {
    echo "check-$NAME $*" >&2
    exit 1
}

# need PACKAGE... installs those of Debian's packages that are missing.
need() {
    [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$@" 2>&1 | sort -u) != installed ]] || return 0
    [[ $EUID == 0 ]] || fail "needs Debian's packages. Run: sudo apt-get install $*"
    flock "$CHECKS/apt.lock" sh -c "apt-get update -qq &&
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $* > /dev/null"
}

# from_conda FOLDER ARGUMENT... installs conda-forge's packages, for this platform or another.
from_conda() {
    command -v micromamba > /dev/null || fail "needs micromamba on PATH, to install ${*:2} from conda-forge."
    flock "$CHECKS/conda.lock" micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"
}

# The checks' own uv, which ignores the project around it.
uv() { "$TOOLS/bin/uv" --quiet --no-config "$@"; }

# requirements GROUP prints an extra's requirements, or those of "run" or "build".
requirements() { "$PYTHON" scripts/requirements.py "$1"; }

# new_env PYTHON REQUIREMENT... makes $WORK/env afresh, and `python` runs it.
new_env() {
    rm -rf "$WORK/env"
    uv venv --python "$(command -v "$1")" "$WORK/env"
    uv pip install --python "$WORK/env" "${@:2}"
}
python() { "$WORK/env/bin/python" "$@"; }

# Builds a wheel in FOLDER with the variables that the caller sets, and the tools that new_builder installed.
build_wheel() {
    rm -rf "$WORK"/source/build/{lib,temp}.*
    (cd "$WORK/source" && "$WORK/env/bin/python" -m build --wheel --no-isolation --outdir "$1") > "$WORK/build.log" 2>&1 ||
        { cat "$WORK/build.log" && false; }
}

# new_builder PYTHON REQUIREMENT...
new_builder() { new_env "$1" build --requirement <(requirements build) "${@:2}"; }

# The compiler that pyproject.toml names for Windows.
ziglang() { requirements build | grep -o '^ziglang[^;]*'; }

# install_for PLATFORM VERSION FOLDER REQUIREMENT... installs wheels for a Python that does not run natively.
install_for() {
    uv pip install --python "$TOOLS" --python-platform "$1" --python-version "$2" --only-binary :all: --target "${@:3}"
}

# build_and_install PYTHON installs a native build, with what the portable tests need.
build_and_install() {
    new_builder "$1" "${PORTABLE_TEST_PACKAGES[@]}"
    build_wheel "$WORK/dist"
    uv pip install --python "$WORK/env" "$WORK"/dist/*.whl
}

# The widest instruction set that this processor runs. A build that is tested only here needs no wider one.
widest_isa() {
    grep -ow -e avx2 -e avx512bw /proc/cpuinfo | sed s/bw// | sort | tail -1 | grep . || echo baseline
}
