# Shared by the checks. They run outside the checkout, so that only an installed fastmlp can be imported.
set -euo pipefail
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
PYTHON=${PYTHON:-python3}
WORK=$(mktemp -d)
trap 'rm -rf "$WORK"' EXIT
cp -r "$ROOT/tests" "$ROOT/examples" "$ROOT/pyproject.toml" "$WORK"
cd "$WORK"

# new_env PYTHON REQUIREMENT... makes ./env afresh.
new_env() {
    rm -rf env
    "$1" -m venv env
    env/bin/pip install --quiet "${@:2}"
}

smoke() { env/bin/python "$ROOT/scripts/smoke.py" "$@"; }
