#!/bin/bash
# Each platform that runs here saves models, and each opens those of all. It uses the Pythons of the checks before it.
source "$(dirname "$0")/common.sh"
[[ $HOST == x86_64 ]] || skip "only one platform runs on this machine."
PYTHONS=("$CHECKS/clang/env/bin/python" "$CHECKS"/{arm,windows}/prefix/bin/emulated)
for step in save compare; do
    for each in "${PYTHONS[@]}"; do
        "$each" scripts/exchange.py $step models
    done
done
test "$(find models -mindepth 1 -type d | wc -l)" == ${#PYTHONS[@]}
