#!/bin/bash
# Checks what `make wheel` makes: on every Python here, on the newest, and with the oldest dependencies.
source "$(dirname "$0")/common.sh"
need binutils
make --silent -C "$WORK/source" wheel TOOLS="$TOOLS" > "$WORK/build.log" 2>&1 || { cat "$WORK/build.log" && false; }
WHEEL=$(echo "$WORK"/source/dist/*-abi3-*.whl)
test "$(wc -c < "$WHEEL")" -lt 5000000
uv tool run twine check --strict "$WORK"/source/dist/*

echo "== Each Python from 3.11 on"
shopt -s nullglob
seen=" "
for candidate in "$PYTHON" $(compgen -c python3.1 | sort -u) "${PYENV_ROOT:-$HOME/.pyenv}"/versions/*/bin/python3; do
    minor=$("$candidate" -c 'import sys; assert "t" not in sys.abiflags; print(sys.version_info[1])' 2> /dev/null) || continue
    [[ $minor -ge 11 && $seen != *" $minor "* ]] || continue
    seen+="$minor "
    new_env "$candidate" "$WHEEL"
    python scripts/smoke.py "Python: 3.$minor" loaded:
done

echo "== The newest Python that pyproject.toml names, or that conda-forge has for this machine"
newest=$(grep -oP 'Python :: 3\.\K\d+' pyproject.toml | tail -1)
from_conda "$WORK/newest" "python<3.$((newest + 1))"
new_env "$WORK/newest/bin/python" "$WHEEL" "${PORTABLE_TEST_PACKAGES[@]}"
python scripts/smoke.py loaded:
python scripts/portable_tests.py --deselect tests/core

echo "== The oldest dependencies that pyproject.toml admits"
new_env "$PYTHON" "$WHEEL[test]" --requirement <(requirements run | sed 's/>=/==/')
python -m pytest --quiet
