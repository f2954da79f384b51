/* `real` and `vec`: the scalar and the native vector of this build, with their primitives.
 * The compiler's flags choose the instruction set, and FASTMLP_REAL_BYTES the precision. */
#ifndef FASTMLP_VECTOR_H
#define FASTMLP_VECTOR_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif
#define JOIN_(a, b, c) a##b##c
#define JOIN(a, b, c) JOIN_(a, b, c)

#if FASTMLP_REAL_BYTES == 4
typedef float real;
typedef int32_t real_bits;
#define X86_TYPE _ps
#define NEON_TYPE _f32
#else
typedef double real;
typedef int64_t real_bits;
#define X86_TYPE _pd
#define NEON_TYPE _f64
#endif

/* TILE_VECTORS is the tile's width: what fits the registers beside its rows. */
#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#define TILE_VECTORS 4
#define X86(name) JOIN(_mm512_, name, X86_TYPE)
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#define TILE_VECTORS 2
#define X86(name) JOIN(_mm256_, name, X86_TYPE)
#elif defined(__SSE2__)
#define VECTOR_BYTES 16
#define TILE_VECTORS 2
#define X86(name) JOIN(_mm_, name, X86_TYPE)
#elif defined(__aarch64__)
#define VECTOR_BYTES 16
#define TILE_VECTORS 4
#else
#error "fastmlp needs an x86-64 or a 64-bit Arm processor"
#endif

#ifdef X86
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

#define LANES (VECTOR_BYTES / FASTMLP_REAL_BYTES)
#define CACHE_LINE 64

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef real_bits vec_bits __attribute__((vector_size(VECTOR_BYTES)));
typedef real unaligned_vec __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real))));
typedef int8_t vec_bytes __attribute__((vector_size(LANES)));

/* Expands to f(0), f(1), ... for each lane. */
#if LANES == 2
#define EACH_LANE(f) f(0), f(1)
#elif LANES == 4
#define EACH_LANE(f) f(0), f(1), f(2), f(3)
#elif LANES == 8
#define EACH_LANE(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#else
#define EACH_LANE(f) \
    f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7), f(8), f(9), f(10), f(11), f(12), f(13), f(14), f(15)
#endif

#ifdef __clang__
#define SHUFFLE(a, b, source_of) __builtin_shufflevector(a, b, EACH_LANE(source_of))
#else
#define SHUFFLE(a, b, source_of) __builtin_shuffle(a, b, (vec_bits){EACH_LANE(source_of)})
#endif

INLINE vec load(const real *from) { return *(const unaligned_vec *)from; }
INLINE void store(real *to, vec x) { *(unaligned_vec *)to = x; }

INLINE vec splat(real x) {
#define SAME(lane) x
    return (vec){EACH_LANE(SAME)};
}

/* These touch only the first `count` <= LANES values; the other lanes load as zeros. */
#if defined(__AVX512F__)
INLINE vec load_first(const real *from, int count) { return X86(maskz_loadu)((1 << count) - 1, from); }
INLINE void store_first(real *to, vec x, int count) { X86(mask_storeu)(to, (1 << count) - 1, x); }
#else
INLINE vec load_first(const real *from, int count) {
#define IF_PRESENT(lane) lane < count ? from[lane] : 0
    return (vec){EACH_LANE(IF_PRESENT)};
}
INLINE void store_first(real *to, vec x, int count) {
    UNROLL for (int lane = 0; lane < LANES; lane++) if (lane < count) to[lane] = x[lane];
}
#endif

/* a < b ? yes : no, in each lane. */
INLINE vec where_less(vec a, vec b, vec yes, vec no) {
#if defined(__AVX512F__)
    return X86(mask_blend)(JOIN(_mm512_cmp, X86_TYPE, _mask)(a, b, _CMP_LT_OQ), no, yes);
#else
    vec_bits less = (vec_bits)(a < b);
    return (vec)((less & (vec_bits)yes) | (~less & (vec_bits)no));
#endif
}

/* Both return `x` where it is NaN, so that a diverging fit stays visible. */
#ifdef X86
INLINE vec at_least(vec x, vec bound) { return X86(max)(bound, x); }
INLINE vec at_most(vec x, vec bound) { return X86(min)(bound, x); }
INLINE vec vec_sqrt(vec x) { return X86(sqrt)(x); }
#else
INLINE vec at_least(vec x, vec bound) { return where_less(x, bound, bound, x); }
INLINE vec at_most(vec x, vec bound) { return where_less(bound, x, bound, x); }
INLINE vec vec_sqrt(vec x) { return JOIN(vsqrt, q, NEON_TYPE)(x); }
#endif

/* a * b + c, fused wherever the processor can: for sums whose bits must not be the compiler's choice. */
INLINE vec multiply_add(vec a, vec b, vec c) {
#if !defined(X86)
    return JOIN(vfma, q, NEON_TYPE)(c, a, b);
#elif defined(__FMA__)
    return X86(fmadd)(a, b, c);
#else
    return a * b + c;
#endif
}

INLINE vec clamp(vec x, vec low, vec high) { return at_most(at_least(x, low), high); }
INLINE vec vec_abs(vec x) { return (vec)((vec_bits)x & ~(vec_bits)splat(-0.0)); }

/* x where gate is positive, and zero elsewhere. */
INLINE vec masked(vec x, vec gate) { return where_less(splat(0), gate, x, splat(0)); }
INLINE vec vec_sign(vec x) {
    return masked((vec)(((vec_bits)x & (vec_bits)splat(-0.0)) | (vec_bits)splat(1)), vec_abs(x));
}

INLINE real first_lane(vec x) { return x[0]; }

INLINE real lane_sum(vec x) {
#define ACROSS_8(lane) (lane ^ 8) % LANES
#define ACROSS_4(lane) (lane ^ 4) % LANES
#define ACROSS_2(lane) (lane ^ 2) % LANES
    if (LANES > 8) x += SHUFFLE(x, x, ACROSS_8);
    if (LANES > 4) x += SHUFFLE(x, x, ACROSS_4);
    if (LANES > 2) x += SHUFFLE(x, x, ACROSS_2);
    return x[0] + x[1];
}

/* NumPy's booleans, to and from a gate. */
INLINE vec load_mask(const uint8_t *from) {
#if defined(__AVX512F__) && LANES == 16
    return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)from)));
#else
#define BYTE(lane) from[lane]
    return __builtin_convertvector((vec_bits){EACH_LANE(BYTE)}, vec);
#endif
}

INLINE void store_mask(uint8_t *to, vec gate) {
    vec_bytes bytes = __builtin_convertvector(-(vec_bits)(gate > 0), vec_bytes);
    memcpy(to, &bytes, LANES);
}

/* Without the empty statement, GCC deletes a function that only prefetches, as one without effects. */
#define PREFETCH(address, to_write) (__builtin_prefetch(address, to_write), ({ __asm__ volatile(""); }))
INLINE void prefetch(const void *address) { PREFETCH(address, 0); }
INLINE void prefetch_to_write(const void *address) { PREFETCH(address, 1); }

#endif
