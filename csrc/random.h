/* Counter-based random numbers: a value depends on its key and index alone, never on the
 * thread, the instruction set or the order of the draws. */
#ifndef FASTMLP_RANDOM_H
#define FASTMLP_RANDOM_H

#include "vector.h"

typedef uint32_t vec_u32 __attribute__((vector_size(4 * LANES)));
typedef int32_t vec_i32 __attribute__((vector_size(4 * LANES)));

/* An independent key for each index. The constants are SplitMix64's. */
INLINE uint64_t subkey(uint64_t key, uint64_t index) {
    uint64_t x = key + (index + 1) * 0x9E3779B97F4A7C15ULL;
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL;
    return x ^ (x >> 31);
}

/* Multiples of 2^-24 in [0, 1), for the indices first, first + 1, ...
 * The key's high half enters midway, so that two keys never give shifted copies of one sequence. */
INLINE vec uniform(uint64_t key, ptrdiff_t first) {
#define SPREAD(lane) (uint32_t)(lane * 0x9E3779B1U)
    vec_u32 x = (vec_u32){EACH_LANE(SPREAD)} + (uint32_t)key + SPREAD((uint32_t)first);
    x = (x ^ (x >> 16)) * 0x7FEB352DU;
    x = (x ^ (x >> 15) ^ (uint32_t)(key >> 32)) * 0x846CA68BU;
    return __builtin_convertvector((vec_i32)(x >> 8), vec) * (real)0x1p-24;
}

#endif
