/* The product of tile.h for a band of columns, without the terms whose element of a is zero. It gives the tile's bits.
 *
 * The depth is taken STRETCH steps at a time: that much of the band stays in L1 while every row of a passes by,
 * and one word marks which elements of a row are not zero. */
#ifndef FASTMLP_SKIPPING_H
#define FASTMLP_SKIPPING_H

#include "row_sums.h"

/* The largest share of elements that are not zero at which this beats the tile. It needs a load for each
 * multiplication, which costs most where the tile is fastest. NEON's has not been measured. */
#if defined(__AVX512F__)
#define DENSEST_SKIPPED 0.3
#elif defined(X86)
#define DENSEST_SKIPPED 0.65
#else
#define DENSEST_SKIPPED 0.0
#endif

/* A block of a weight gradient is a SHORT_BAND of inputs: a longer one would leave too few blocks for many cores. */
enum { STRETCH = 64, SHORT_BAND = BAND < 64 ? BAND : 64, LINES_PER_ROW = 4 };
enum { PER_LINE = CACHE_LINE / sizeof(real), KEPT_MARKS = 4096 };

/* The marks of the last a, as far as there is room, since the next band will want the same.
 * Whoever changes the values of a sets `of` to NULL. */
typedef struct {
    const real *of;
    ptrdiff_t rows, depth;
    uint64_t words[KEPT_MARKS + LANES];
} Marks;

/* How far apart the panels of each matrix of a Product lie. */
typedef struct {
    ptrdiff_t b, start, c;
} PanelSteps;

/* A bit for each lane that is not zero. NaN is not zero. */
INLINE uint64_t nonzero_lanes(vec x) {
#if defined(__AVX512F__)
    return JOIN(_mm512_cmp, X86_TYPE, _mask)(x, splat(0), _CMP_NEQ_UQ);
#elif defined(X86)
    return (unsigned)X86(movemask)((vec)(x != 0));
#else
    uint64_t bits = 0;
    UNROLL for (int lane = 0; lane < LANES; lane++) bits |= (uint64_t)(x[lane] != 0) << lane;
    return bits;
#endif
}

/* Marks at most STRETCH neighbours, and reads no further. */
INLINE uint64_t mark_run(const real *values, ptrdiff_t count) {
    uint64_t marks = 0;
    if (count == STRETCH) {
        UNROLL for (int k = 0; k < STRETCH / LANES; k++) marks |= nonzero_lanes(load(values + k * LANES)) << k * LANES;
    } else {
        for (ptrdiff_t k = 0; k < count; k++) marks |= (uint64_t)(values[k] != 0) << k;
    }
    return marks;
}

/* Marks LANES neighbouring runs whose own elements lie `step` apart. */
INLINE void mark_across(const real *values, ptrdiff_t step, ptrdiff_t count, uint64_t *marks) {
    typedef uint32_t halves __attribute__((vector_size(4 * LANES)));
    halves low = {0}, high = {0};
    for (ptrdiff_t k = count - 1; k >= 32; k--)
        high += high - __builtin_convertvector(load(values + k * step) != 0, halves);
    for (ptrdiff_t k = count < 32 ? count - 1 : 31; k >= 0; k--)
        low += low - __builtin_convertvector(load(values + k * step) != 0, halves);
    for (int lane = 0; lane < LANES; lane++) marks[lane] = (uint64_t)high[lane] << 32 | low[lane];
}

/* The share of a matrix that is not zero, in the whole vectors of `sampled` rows. */
static double sampled_density(const real *values, ptrdiff_t stride, ptrdiff_t rows, ptrdiff_t columns,
                              ptrdiff_t sampled) {
    vec_bits counts = {0};
    ptrdiff_t total = 0, whole = columns & -(ptrdiff_t)LANES;
    if (sampled > rows) sampled = rows;
    if (!sampled || !whole) return 1;
    for (ptrdiff_t i = 0, step = rows / sampled * stride; i < sampled; i++, values += step)
        for (ptrdiff_t k = 0; k < whole; k += LANES) counts -= (vec_bits)(load(values + k) != 0);
    for (int lane = 0; lane < LANES; lane++) total += counts[lane];
    return (double)total / (sampled * whole);
}

INLINE void prefetch_some(Lookahead *ahead) {
    uintptr_t line;
    ptrdiff_t step, count = ahead->count ? take_lines(ahead, LINES_PER_ROW, &line, &step) : 0;
    for (; count; count--, line += step) prefetch((const void *)line);
}

INLINE void skip_zeros(const int vectors, const int across, const Product *p, PanelSteps panels, ptrdiff_t rows,
                       Marks *marks, Lookahead *ahead) {
    const ptrdiff_t a_row = across ? 1 : p->a_row, a_step = across ? p->a_step : 1, b_step = across ? p->b_step : PANEL;
    const Band c = {p->c, p->c_row, across ? panels.c : PANEL}, gate = {(real *)p->gate, p->c_row, PANEL};
    const int is_marked = marks->of == p->a && marks->rows == rows && marks->depth == p->depth;
    Band start = {(real *)p->start, p->start_row, panels.start};
    uint64_t *words = marks->words, *spare = words + KEPT_MARKS;
    marks->of = p->a, marks->rows = rows, marks->depth = p->depth;
    for (ptrdiff_t done = 0; done < p->depth; done += STRETCH, start = c) {
        const ptrdiff_t count = p->depth - done < STRETCH ? p->depth - done : STRETCH;
        const Finish finish = done + count == p->depth ? p->finish : STORE;
        const Band b = {(real *)p->b + done * b_step, b_step, across ? PANEL : panels.b};
        for (ptrdiff_t first = 0; first < rows; first += LANES, words += words == spare ? 0 : LANES) {
            const ptrdiff_t height = rows - first < LANES ? rows - first : LANES;
            const real *a = p->a + done * a_step + first * a_row;
            /* Marks are made well before their use, so that the end of the innermost loop is known early. */
            if (!is_marked || words == spare) {
                if (across) mark_across(a, a_step, count, words);
                for (ptrdiff_t i = 0; i < height * !across; i++) words[i] = mark_run(a + i * a_row, count);
            }
            for (ptrdiff_t row = first; row < first + height; row++, a += a_row) {
                vec sums[BAND_VECTORS];
                start_sums(vectors, sums, start, row);
                prefetch_some(ahead);
                if (!across) { /* the elements of a later row */
                    UNROLL for (int k = 0; k < STRETCH / PER_LINE; k++) prefetch(a + LANES * a_row + k * PER_LINE);
                }
                if (row < STRETCH && done + STRETCH + row < p->depth) /* a row of the next stretch */
                    EACH_VECTOR if (j * LANES % PER_LINE == 0) prefetch(VECTOR_AT(b, STRETCH + row));
                for (uint64_t left = words[row - first]; left; left &= left - 1) {
                    size_t k = (unsigned)__builtin_ctzll(left);
                    add_row(vectors, sums, broadcast(a + k * a_step), b, k);
                }
                if (finish == RECTIFY) {
                    EACH_VECTOR sums[j] = at_least(sums[j], splat(0));
                } else if (finish == GATE) {
                    EACH_VECTOR sums[j] = masked(sums[j] * p->gate_scale, load(VECTOR_AT(gate, row)));
                }
                EACH_VECTOR store(VECTOR_AT(c, row), sums[j]);
            }
        }
    }
}

/* For BAND columns, an a_step of one, any finish but SCALE, a b in whole panels, and a row-major c. */
static void multiply_skipping(const Product *p, PanelSteps panels, ptrdiff_t rows, Marks *marks, Lookahead *ahead) {
    skip_zeros(BAND_VECTORS, 0, p, panels, rows, marks, ahead);
}

/* For SHORT_BAND columns, an a_row of one, and a row-major b. It reads a in whole vectors. */
static void multiply_skipping_across(const Product *p, PanelSteps panels, ptrdiff_t rows, Marks *marks,
                                     Lookahead *ahead) {
    skip_zeros(SHORT_BAND / LANES, 1, p, panels, rows, marks, ahead);
}

#endif
