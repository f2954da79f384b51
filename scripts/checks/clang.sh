#!/bin/bash
# Builds with Clang and LLVM's OpenMP runtime.
source "$(dirname "$0")/common.sh"
need binutils clang libomp-dev
FASTMLP_WIDEST_ISA=$(widest_isa) CC=clang LDSHARED="clang -shared" build_and_install "$PYTHON"
python scripts/smoke.py libomp
python scripts/portable_tests.py
