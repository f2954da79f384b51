/* A "pair" is two bfloat16 values, neighbours along a product's depth, in the space of one float.
 * A matrix of pairs therefore goes through the same tile and transposition as a matrix of floats. */
#ifndef FASTMLP_BFLOAT16_H
#define FASTMLP_BFLOAT16_H

#include "vector.h"

#if defined(__AVX512BF16__) && FASTMLP_REAL_BYTES == 4
#define HAS_PAIRS 1

/* The 2 LANES values of left and right, in order. */
INLINE vec pair_along(vec left, vec right) { return (vec)_mm512_cvtne2ps_pbh(right, left); }

/* Each lane of upper with the same lane of lower. */
INLINE vec pair_across(vec upper, vec lower) {
#define PARTNERS(lane) (lane | (lane + LANES) << 16)
    return (vec)_mm512_permutexvar_epi16((__m512i)(vec_bits){EACH_LANE(PARTNERS)}, (__m512i)pair_along(upper, lower));
}

INLINE vec add_pair_products(vec sum, vec a, vec b) { return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b); }

#else
#define HAS_PAIRS 0
#define pair_along(left, right) (__builtin_trap(), (void)(right), left)
#define pair_across(upper, lower) (__builtin_trap(), (void)(lower), upper)
#define add_pair_products(sum, a, b) (__builtin_trap(), sum)
#endif

#endif
