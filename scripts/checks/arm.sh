#!/bin/bash
# Cross-compiles the wheel for Linux on Arm, and tests it under qemu.
source "$(dirname "$0")/common.sh"
[[ $HOST == x86_64 ]] || skip "this is an Arm machine, where the other checks run natively."
need gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
VERSION=$("$PYTHON" -c 'import sysconfig; print(sysconfig.get_python_version())')
PREFIX=$WORK/prefix
SITE=$PREFIX/lib/python$VERSION/site-packages
install() { install_for aarch64-manylinux_2_36 "$VERSION" "$SITE" "$@"; }

from_conda "$PREFIX" --platform linux-aarch64 "python=$VERSION"
install numpy "${PORTABLE_TEST_PACKAGES[@]}"
new_builder "$PYTHON"
_PYTHON_HOST_PLATFORM=linux-aarch64 CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared" \
    CFLAGS="-DNDEBUG -I$PREFIX/include/python$VERSION -I$SITE/numpy/_core/include" build_wheel "$WORK/unrepaired"
python scripts/find_spills.py aarch64-linux-gnu-objdump "$WORK"/source/build/lib.*/fastmlp/_core/baseline_*.so
AUDITWHEEL_LD_LIBRARY_PATH=/usr/aarch64-linux-gnu/lib auditwheel repair --wheel-dir "$WORK/dist" "$WORK"/unrepaired/*.whl
install "$WORK"/dist/*.whl
# Bytecode is the same on any processor, and far quicker to make on this one.
python -m compileall -qq -x '/(tests?|idlelib|lib2to3|pip|setuptools)/' "$PREFIX/lib/python$VERSION" || true

# With this script as sys.executable, a test can start another Python.
cat > "$PREFIX/bin/emulated" << END
#!/bin/sh
unset OPENBLAS_CORETYPE  # it would name one of the host's kernels
exec qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu -0 "$PREFIX/bin/emulated" "$PREFIX/bin/python$VERSION" "\$@"
END
chmod +x "$PREFIX/bin/emulated"
"$PREFIX/bin/emulated" scripts/smoke.py aarch64 libgomp
"$PREFIX/bin/emulated" scripts/portable_tests.py
