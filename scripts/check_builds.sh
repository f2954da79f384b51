#!/bin/bash
# Builds the committed source in other ways than the usual, and tests each build.
source "$(dirname "$0")/common.sh"
SOURCE="git+file://$ROOT"
reinstall() { env/bin/pip install --quiet --no-cache-dir --force-reinstall --no-deps "$SOURCE"; }

echo "== Clang, from a git URL"
CC=clang LDSHARED="clang -shared" new_env "$PYTHON" "$SOURCE" hypothesis pandas polars pytest
smoke libomp
env/bin/python -m pytest --quiet tests/core

echo "== Without OpenMP"
FASTMLP_OPENMP=0 reinstall
smoke "this build runs on one thread"

echo "== AddressSanitizer and UBSan"
SANITIZE="-fsanitize=address,undefined -fno-sanitize-recover=all"
CC=gcc CFLAGS="$SANITIZE -O1" LDFLAGS="$SANITIZE" reinstall
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" ASAN_OPTIONS=detect_leaks=0 \
    env/bin/python -m pytest --quiet --capture=sys tests/core tests/table/test_frames.py tests/saved --deselect tests/core/test_builds.py

echo "== The NEON build of csrc/, under emulation"
for bytes in 4 8; do
    aarch64-linux-gnu-gcc -O3 -Wall -Wno-unused-function -ffp-contract=fast -static -DFASTMLP_REAL_BYTES=$bytes \
        -I"$ROOT/csrc" tests/core/check_csrc.c -lm -o check_csrc
    qemu-aarch64 ./check_csrc
done
