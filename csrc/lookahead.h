/* A stack of memory regions that will be needed soon. The tile prefetches one cache line
 * of the top region at each step of its depth, so that the traffic hides behind arithmetic. */
#ifndef FASTMLP_LOOKAHEAD_H
#define FASTMLP_LOOKAHEAD_H

#include "vector.h"

enum { LOOKAHEAD_CAPACITY = 8 };

/* `runs` runs, `run_step` bytes apart, of `lines` lines, `line_step` bytes apart. */
typedef struct {
    uintptr_t run_start;
    ptrdiff_t lines, line_step, runs, run_step, lines_done;
} Region;

typedef struct {
    int count;
    Region regions[LOOKAHEAD_CAPACITY];
} Lookahead;

/* Announces `rows` rows of `columns` values. It is walked along its longer side. */
INLINE void expect(Lookahead *ahead, const real *start, ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t stride) {
    ptrdiff_t lines = (columns * sizeof(real) + CACHE_LINE - 1) / CACHE_LINE, row_step = stride * sizeof(real);
    if (ahead->count == LOOKAHEAD_CAPACITY || rows <= 0 || columns <= 0) return;
    ahead->regions[ahead->count++] = lines >= rows || lines >= 16
                                         ? (Region){(uintptr_t)start, lines, CACHE_LINE, rows, row_step, 0}
                                         : (Region){(uintptr_t)start, rows, row_step, lines, CACHE_LINE, 0};
}

/* Takes at most `most` evenly spaced lines off a stack that is not empty, and returns their number. */
INLINE ptrdiff_t take_lines(Lookahead *ahead, ptrdiff_t most, uintptr_t *first, ptrdiff_t *step) {
    Region *top = &ahead->regions[ahead->count - 1];
    ptrdiff_t left = top->lines - top->lines_done, taken = left < most ? left : most;
    *first = top->run_start + top->lines_done * top->line_step;
    *step = top->line_step;
    top->lines_done += taken;
    if (taken == left) {
        top->lines_done = 0;
        top->run_start += top->run_step;
        if (--top->runs == 0) ahead->count--;
    }
    return taken;
}

#endif
