/* What a worker thread needs from the machine: a barrier, a clock and control of denormals. */
#ifndef FASTMLP_THREADING_H
#define FASTMLP_THREADING_H

#include "vector.h"

#ifdef _WIN32
/* Declared here, since windows.h makes macros of common words. */
union _LARGE_INTEGER;
__declspec(dllimport) int SwitchToThread(void);
__declspec(dllimport) int QueryPerformanceCounter(union _LARGE_INTEGER *);
__declspec(dllimport) int QueryPerformanceFrequency(union _LARGE_INTEGER *);

INLINE void yield_core(void) { SwitchToThread(); }

INLINE double seconds_now(void) {
    int64_t ticks, per_second;
    QueryPerformanceCounter((union _LARGE_INTEGER *)&ticks);
    QueryPerformanceFrequency((union _LARGE_INTEGER *)&per_second);
    return (double)ticks / per_second;
}
#else
#include <sched.h>
#include <time.h>

INLINE void yield_core(void) { sched_yield(); }

INLINE double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}
#endif

enum { SPINS_BEFORE_YIELD = 2000 };

/* Counts every arrival ever made. It has two cache lines to itself, as prefetchers fetch them in pairs. */
typedef struct {
    _Alignas(2 * CACHE_LINE) int64_t value;
} Counter;

INLINE int64_t take_number(Counter *counter) { return __atomic_fetch_add(&counter->value, 1, __ATOMIC_ACQ_REL); }

/* Waits until `arrivals` have been counted. It spins briefly and then
 * yields, since the thread that it waits for may need this very core. */
__attribute__((noinline)) static void wait_for_count(Counter *counter, int64_t arrivals) {
    for (int spins = 0; __atomic_load_n(&counter->value, __ATOMIC_ACQUIRE) < arrivals;) {
        if (spins == SPINS_BEFORE_YIELD) {
            yield_core();
            continue;
        }
        spins++;
#ifdef X86
        _mm_pause();
#else
        __asm__ volatile("isb");
#endif
    }
}

/* Decayed weights and Adam's moments sink into denormals, which are slow on many processors. */
#ifdef X86
enum { FLUSH_DENORMALS = 0x8040 };
INLINE uint64_t float_mode(void) { return _mm_getcsr(); }
INLINE void set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
#else
enum { FLUSH_DENORMALS = 1 << 24 };
INLINE uint64_t float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
INLINE void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#endif

#endif
