#!/bin/bash
# Builds and tests under AddressSanitizer and UBSan, and then under ThreadSanitizer.
source "$(dirname "$0")/common.sh"
SANITIZE="-fsanitize=address,undefined -fno-sanitize-recover=all"
FASTMLP_WIDEST_ISA=$(widest_isa) CC=gcc CFLAGS=$SANITIZE LDFLAGS=$SANITIZE build_and_install "$PYTHON"
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" ASAN_OPTIONS=detect_leaks=0 \
    python scripts/portable_tests.py --capture=sys -k "not test_builds"

# ThreadSanitizer cannot see into an OpenMP runtime. LLVM's stands in for GCC's, as its tool Archer reports for it.
need libomp-dev
SANITIZE=-fsanitize=thread
FASTMLP_WIDEST_ISA=baseline CC=gcc CFLAGS=$SANITIZE LDFLAGS=$SANITIZE build_and_install "$PYTHON"
LD_PRELOAD="$(gcc -print-file-name=libtsan.so) libomp.so.5" OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 \
    OMP_TOOL_LIBRARIES=$(printf %s: /usr/lib/llvm-*/lib/libarcher.so) \
    TSAN_OPTIONS="ignore_noninstrumented_modules=1 halt_on_error=1" python scripts/portable_tests.py --capture=sys \
    -k "core and (threads or same_bits or table_gives) and not (float64 or bfloat16 or True)"
