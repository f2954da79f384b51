#!/bin/bash
# Cross-compiles the wheel for Windows, with the compiler and the flags of a build on Windows, and tests it under Wine.
source "$(dirname "$0")/common.sh"
[[ $HOST == x86_64 ]] || skip "Wine runs Windows' x86-64 programs only on an x86-64 machine."
need wine wine64
PREFIX=$WORK/prefix
SITE=$PREFIX/Lib/site-packages
install() { install_for x86_64-pc-windows-msvc 3.11 "$SITE" "$@"; }

from_conda "$PREFIX" --platform win-64 python=3.11  # later ones do not start under Wine 8
rm -rf "$PREFIX/lib"  # pip, laid out for Linux: Wine would confuse this folder with Lib
from_conda "$WORK/llvm" --platform win-64 --no-deps llvm-openmp  # apart, so that only the wheel's copy can load
install numpy "${PORTABLE_TEST_PACKAGES[@]}"
new_builder "$PYTHON" "$(ziglang)" joblib
_PYTHON_HOST_PLATFORM=win-amd64 PATH=$WORK/llvm/Library/bin:$PATH LDFLAGS="-L$PREFIX/libs" \
    CFLAGS="-I$PREFIX/include -I$SITE/numpy/_core/include" build_wheel "$WORK/dist"
install "$WORK"/dist/*.whl

# Wine's own ucrtbase lacks functions that NumPy calls. Python cannot start with a file for a standard stream there.
mkdir -p "$PREFIX/bin"
cat > "$PREFIX/bin/emulated" << END
#!/bin/bash
set -o pipefail
export WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n,b;mscoree,mshtml=" WINEPATH="$PREFIX/Library/bin"
[[ -f \$WINEPREFIX/system.reg ]] || wine winecfg -v win10 > /dev/null 2>&1
true | wine "$PREFIX/python.exe" "\$@" 2>&1 | cat
END
chmod +x "$PREFIX/bin/emulated"
"$PREFIX/bin/emulated" scripts/smoke.py Windows libomp.dll vcomp "threads: $(python -c "import joblib; print(joblib.cpu_count())")" "instruction set: $(widest_isa)"
"$PREFIX/bin/emulated" scripts/portable_tests.py
