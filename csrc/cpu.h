/* What this processor can run. Compiled for the baseline, so that any processor can ask. */
#ifndef FASTMLP_CPU_H
#define FASTMLP_CPU_H

#ifdef __x86_64__

static inline int cpu_has_avx2(void) { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }

static inline int cpu_has_avx512(void) {
    return cpu_has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
}

/* bfloat16 dot products double the peak on AMD's cores, but halve it on Intel's Sapphire Rapids. */
static inline int cpu_gains_from_bfloat16(void) {
    return __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
}

#else

static inline int cpu_has_avx2(void) { return 0; }
static inline int cpu_has_avx512(void) { return 0; }
static inline int cpu_gains_from_bfloat16(void) { return 0; }

#endif
#endif
