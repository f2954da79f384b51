/* Multiply-adds on registers alone: the ceiling that the benchmarks compare against. */
#ifndef FASTMLP_PEAK_H
#define FASTMLP_PEAK_H

#include "vector.h"

/* Returns the floating-point operations that it did. */
static double burn_flops(ptrdiff_t rounds) {
    enum { CHAINS = 12 };
    volatile real opaque = 0.5;
    vec factor = splat(opaque), sums[CHAINS];
    UNROLL for (int i = 0; i < CHAINS; i++) sums[i] = splat(opaque);
    for (ptrdiff_t round = 0; round < rounds; round++) {
        UNROLL for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * factor + factor;
    }
    UNROLL for (int i = 0; i < CHAINS; i++) opaque = lane_sum(sums[i]);
    return 2.0 * LANES * CHAINS * rounds;
}

#endif
