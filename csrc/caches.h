/* The size of a core's second-level cache, which sets the sizes of blocks but never the order of a sum. */
#ifndef FASTMLP_CACHES_H
#define FASTMLP_CACHES_H

#include <stddef.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

/* Arm tells a program nothing of its caches. Its server and laptop cores have about this much each, or more. */
enum { USUAL_L2_BYTES = 1 << 20 };

static inline ptrdiff_t l2_bytes(void) {
    unsigned kilobytes = 0;
#ifdef __x86_64__
    unsigned eax, ebx, ecx, edx;
    if (__get_cpuid(0x80000006, &eax, &ebx, &ecx, &edx)) kilobytes = ecx >> 16;
#endif
    return kilobytes ? (ptrdiff_t)kilobytes << 10 : USUAL_L2_BYTES;
}

#endif
