/* What this processor can run. Compiled for the baseline, so that any processor can ask. */
#ifndef FASTMLP_CPU_H
#define FASTMLP_CPU_H

#ifdef __x86_64__

/* The processor is asked directly: __builtin_cpu_supports finds nothing in the toolchain for Windows. */
#include <cpuid.h>

enum { EAX, EBX, ECX, EDX };
enum { AVX_STATE = 0x06, AVX512_STATE = 0xE6 };

static inline int cpu_reports(unsigned leaf, unsigned subleaf, int answer, unsigned bits) {
    unsigned answers[4] = {0};
    __get_cpuid_count(leaf, subleaf, &answers[EAX], &answers[EBX], &answers[ECX], &answers[EDX]);
    return (answers[answer] & bits) == bits;
}

/* Whether the system saves these registers when it switches threads. */
static inline int system_saves(unsigned state) {
    unsigned low, high;
    if (!cpu_reports(1, 0, ECX, bit_OSXSAVE)) return 0;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return (low & state) == state;
}

static inline int cpu_has_avx2(void) {
    return system_saves(AVX_STATE) && cpu_reports(1, 0, ECX, bit_AVX | bit_FMA) &&
           cpu_reports(7, 0, EBX, bit_AVX2 | bit_BMI);
}

static inline int cpu_has_avx512(void) {
    return cpu_has_avx2() && system_saves(AVX512_STATE) &&
           cpu_reports(7, 0, EBX, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL);
}

/* bfloat16 dot products double the peak on AMD's cores, but halve it on Intel's Sapphire Rapids. */
static inline int cpu_gains_from_bfloat16(void) {
    unsigned vendor = 0;
    __get_cpuid_max(0, &vendor);
    return vendor == signature_AMD_ebx && cpu_has_avx512() && cpu_reports(7, 1, EAX, bit_AVX512BF16);
}

#else

static inline int cpu_has_avx2(void) { return 0; }
static inline int cpu_has_avx512(void) { return 0; }
static inline int cpu_gains_from_bfloat16(void) { return 0; }

#endif
#endif
