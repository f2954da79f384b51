/* Elementary functions on vectors, good to a few units in the last place. */
#ifndef FASTMLP_VECTOR_MATH_H
#define FASTMLP_VECTOR_MATH_H

#include "vector.h"

#if FASTMLP_REAL_BYTES == 4
enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127, EXP_LIMIT = 87, EXP_TERMS = 7, LOG_TERMS = 5, SINE_TERMS = 6 };
#else
enum { MANTISSA_BITS = 52, EXPONENT_BIAS = 1023, EXP_LIMIT = 708, EXP_TERMS = 13, LOG_TERMS = 11, SINE_TERMS = 11 };
#endif

/* ln 2 in two parts; the first has so few bits that its product with an exponent is exact. */
#define LN2_HIGH ((real)0.693359375)
#define LN2_LOW ((real)-2.1219444005469058277e-4)
/* Adding this rounds to an integer, and leaves that integer in the low bits. */
#define ROUNDER ((real)(3ULL << (MANTISSA_BITS - 1)))

/* Writes x as n ln 2 + r. Returns exp(r) - 1, and sets *power to 2^n. */
INLINE vec reduced_expm1(vec x, vec *power) {
    x = clamp(x, splat(-EXP_LIMIT), splat(EXP_LIMIT));
    vec shifted = x * (real)1.4426950408889634 + ROUNDER, n = shifted - ROUNDER;
    vec r = x - n * LN2_HIGH - n * LN2_LOW;
    *power = (vec)(((vec_bits)shifted - (vec_bits)splat(ROUNDER) + EXPONENT_BIAS) << MANTISSA_BITS);

    double factorial = 1;
    UNROLL for (int term = 2; term <= EXP_TERMS; term++) factorial *= term;
    vec series = splat(1 / factorial);
    UNROLL for (int term = EXP_TERMS; term > 1; term--) {
        factorial /= term;
        series = series * r + (real)(1 / factorial);
    }
    return series * r;
}

/* Saturates at the ends of the type's normal range. */
INLINE vec vec_exp(vec x) {
    vec power, rest = reduced_expm1(x, &power);
    return rest * power + power;
}

INLINE vec vec_expm1(vec x) {
    vec power, rest = reduced_expm1(x, &power);
    return rest * power + (power - 1);
}

/* For positive normal x: writes it as 2^n m with m near 1, and sums log m = 2 atanh((m-1)/(m+1)). */
INLINE vec vec_log(vec x) {
    x = vec_abs(x); /* an unused lane may hold anything, and a sign bit would overflow the subtraction */
    vec_bits exponent = ((vec_bits)x - (vec_bits)splat(0.70710678118654752)) >> MANTISSA_BITS;
    vec m = (vec)((vec_bits)x - (exponent << MANTISSA_BITS));
    vec n = (vec)(exponent + (vec_bits)splat(ROUNDER)) - ROUNDER;
    vec s = (m - 1) / (m + 1), square = s * s, series = splat(2.0 / (2 * LOG_TERMS - 1));
    UNROLL for (int term = LOG_TERMS - 2; term >= 0; term--) series = series * square + (real)(2.0 / (2 * term + 1));
    return n * LN2_HIGH + (series * s + n * LN2_LOW);
}

/* For x in [-pi/2, pi/2]. */
INLINE vec vec_sine(vec x) {
    vec square = x * x, series = splat(1);
    UNROLL for (int term = SINE_TERMS - 1; term > 0; term--)
        series = 1 - series * (square * (real)(1.0 / (2 * term * (2 * term + 1))));
    return series * x;
}

/* The standard normal distribution function, given bell = exp(-x^2 / 2). */
INLINE vec normal_cdf(vec x, vec bell) {
#if FASTMLP_REAL_BYTES == 4
    /* Abramowitz and Stegun 26.2.17: the absolute error is under 7.5e-8. */
    vec t = 1 / (1 + 0.2316419f * vec_abs(x));
    vec series = t * (0.319381530f + t * (-0.356563782f + t * (1.781477937f + t * (-1.821255978f + t * 1.330274429f))));
    vec tail = 0.3989422804f * bell * series;
    return where_less(x, splat(0), tail, 1 - tail);
#else
    (void)bell;
    for (int lane = 0; lane < LANES; lane++) x[lane] = 0.5 * erfc(-0.70710678118654752 * x[lane]);
    return x;
#endif
}

#endif
