#!/bin/bash
# Builds without OpenMP.
source "$(dirname "$0")/common.sh"
FASTMLP_WIDEST_ISA=baseline FASTMLP_OPENMP=0 build_and_install "$PYTHON"
python scripts/smoke.py "this build runs on one thread" "(available: baseline)"
