#!/bin/bash
# Builds for a Python without the GIL, and checks that importing fastmlp does not bring the GIL back.
source "$(dirname "$0")/common.sh"
from_conda "$WORK/prefix" python-freethreading
FASTMLP_WIDEST_ISA=baseline CC=gcc LDSHARED="gcc -shared" build_and_install "$WORK/prefix/bin/python"
python -c 'import sys, fastmlp; assert not sys._is_gil_enabled()'
python scripts/smoke.py loaded:
python scripts/portable_tests.py --deselect tests/core
