#!/bin/bash
# Checks the wheel in dist/ on every Python here, and with the oldest dependencies.
source "$(dirname "$0")/common.sh"
WHEEL=$(echo "$ROOT"/dist/*-abi3-*.whl)
test "$(wc -c < "$WHEEL")" -lt 5000000

echo "== Each Python from 3.11 on"
shopt -s nullglob
seen=" "
for python in "$PYTHON" $(compgen -c python3.1 | sort -u) "${PYENV_ROOT:-$HOME/.pyenv}"/versions/*/bin/python3; do
    minor=$("$python" -c 'import ensurepip, sys; print(sys.version_info[1])' 2> /dev/null) || continue
    [[ $minor -ge 11 && $seen != *" $minor "* ]] || continue
    seen+="$minor "
    new_env "$python" "$WHEEL"
    smoke "Python: 3.$minor"
done

echo "== The oldest dependencies that pyproject.toml admits"
oldest=$("$PYTHON" -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"])')
new_env "$PYTHON" "$WHEEL[test]" ${oldest//>=/==}
env/bin/python -m pytest --quiet
