#!/bin/bash
# Cross-compiles the wheels for macOS, and reads them, as they cannot run here.
source "$(dirname "$0")/common.sh"
new_builder "$PYTHON" "$(ziglang)" lief
OLDEST=$(grep -oP 'MACOSX_DEPLOYMENT_TARGET = "\K[0-9.]+' pyproject.toml)

for names in "aarch64 arm64 osx-arm64" "x86_64 x86_64 osx-64"; do
    read -r processor tag conda_platform <<< "$names"
    PREFIX=$WORK/$tag
    from_conda "$PREFIX" --platform "$conda_platform" --no-deps python=3.11
    MACOSX_DEPLOYMENT_TARGET=14.0 install_for "$processor-apple-darwin" 3.11 "$PREFIX/site" scikit-learn
    clang="$WORK/env/bin/python -m ziglang cc -target $processor-macos.$OLDEST"
    _PYTHON_HOST_PLATFORM=macosx-$OLDEST-$tag CC=$clang LDSHARED="$clang -shared" \
        CFLAGS="-DNDEBUG -I$PREFIX/include/python3.11 -I$PREFIX/site/numpy/_core/include" build_wheel "$PREFIX/dist"
    python -m zipfile --extract "$PREFIX"/dist/*-macosx_"${OLDEST/./_}_$tag".whl "$PREFIX/site"
    python scripts/read_macos_wheel.py "$PREFIX/site" "$OLDEST"
done
