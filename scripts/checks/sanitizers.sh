#!/bin/bash
# Builds and tests under AddressSanitizer and UBSan.
source "$(dirname "$0")/common.sh"
SANITIZE="-fsanitize=address,undefined -fno-sanitize-recover=all"
FASTMLP_WIDEST_ISA=$(widest_isa) CC=gcc CFLAGS=$SANITIZE LDFLAGS=$SANITIZE build_and_install "$PYTHON"
uv pip install --python "$WORK/env" polars
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" ASAN_OPTIONS=detect_leaks=0 \
    python scripts/portable_tests.py --capture=sys -k "not test_builds"
