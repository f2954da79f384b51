/* Adds chosen rows of a matrix. It serves a table's lookups, sparse input, and products that skip zeros.
 *
 *     c[j] = start[j] + sum over the chosen rows k of value[k] * b[k][j]
 *
 * The sum runs in the order of the choice and rounds as the tile's does, so leaving out zeros changes no bit. */
#ifndef FASTMLP_ROW_SUMS_H
#define FASTMLP_ROW_SUMS_H

#include "tile.h"

/* A band is the columns whose sums stay in registers: enough of them to hide an addition's latency. */
enum { BAND_VECTORS = 8, BAND = BAND_VECTORS * LANES };

typedef struct {
    int32_t row;
    real value;
} Entry;

/* A matrix that is either packed in panels of `height` rows, the last panel narrower, or row-major. */
typedef struct {
    real *data;
    ptrdiff_t height; /* zero if it is row-major */
    ptrdiff_t stride;
    ptrdiff_t row; /* the one that counts as the first */
} Panels;

/* A band of such a matrix. */
typedef struct {
    real *data;
    ptrdiff_t row_step, panel_step;
} Band;

/* The width of the band that starts at `column`: whole panels, or the narrow last one alone. */
INLINE ptrdiff_t band_width(ptrdiff_t column, ptrdiff_t end) {
    ptrdiff_t left = (end - column + LANES - 1) & -(ptrdiff_t)LANES;
    return left >= BAND ? BAND : left >= PANEL ? left & -(ptrdiff_t)PANEL : left;
}

INLINE Band band_of(const Panels *matrix, ptrdiff_t column, ptrdiff_t width) {
    if (!matrix->height) return (Band){matrix->data + matrix->row * matrix->stride + column, matrix->stride, PANEL};
    ptrdiff_t row_step = width < PANEL ? width : PANEL;
    return (Band){matrix->data + column * matrix->height + matrix->row * row_step, row_step, PANEL * matrix->height};
}

#define EACH_VECTOR UNROLL for (int j = 0; j < vectors; j++)
#define VECTOR_AT(band, k) \
    (band.data + j / TILE_VECTORS * band.panel_step + j % TILE_VECTORS * LANES + (k) * band.row_step)

INLINE void start_sums(const int vectors, vec *sums, Band start, ptrdiff_t row) {
    if (start.data) {
        EACH_VECTOR sums[j] = load(VECTOR_AT(start, row));
    } else {
        EACH_VECTOR sums[j] = splat(0);
    }
}

/* These sums are bound by their loads, and on Zen one through an integer register competes less with the vectors'. */
INLINE vec broadcast(const real *from) {
#if VECTOR_BYTES == 32 && FASTMLP_REAL_BYTES == 4
    int32_t bits;
    memcpy(&bits, from, sizeof(bits));
    __asm__("" : "+r"(bits));
    return (vec)_mm256_set1_epi32(bits);
#else
    return splat(*from);
#endif
}

INLINE void add_row(const int vectors, vec *sums, vec value, Band b, ptrdiff_t row) {
    b.data += row * b.row_step;
    __asm__("" : "+r"(b.data)); /* or GCC works out each vector's address anew */
    EACH_VECTOR sums[j] = multiply_add(value, load(VECTOR_AT(b, 0)), sums[j]);
}

/* One copy of the call for each width, so that each keeps its sums in registers. */
#define WITH_VECTORS(width, function, ...)        \
    switch ((width) / LANES) {                    \
        case 1: function(1, __VA_ARGS__); break;  \
        case 2: function(2, __VA_ARGS__); break;  \
        case 3: function(3, __VA_ARGS__); break;  \
        case 4: function(4, __VA_ARGS__); break;  \
        case 5: function(5, __VA_ARGS__); break;  \
        case 6: function(6, __VA_ARGS__); break;  \
        case 7: function(7, __VA_ARGS__); break;  \
        default: function(8, __VA_ARGS__); break; \
    }

INLINE void add_listed_band(const int vectors, const Entry *entries, ptrdiff_t count, Band b, Band start, Band c) {
    vec sums[BAND_VECTORS];
    start_sums(vectors, sums, start, 0);
    for (ptrdiff_t i = 0; i < count; i++) add_row(vectors, sums, splat(entries[i].value), b, entries[i].row);
    EACH_VECTOR store(VECTOR_AT(c, 0), sums[j]);
}

/* For the columns from `column`, where a panel starts, to `end`. `start` is NULL for zeros, and may be `c`. */
static void add_listed_rows(const Entry *entries, ptrdiff_t count, const Panels *b, const Panels *start,
                            const Panels *c, ptrdiff_t column, ptrdiff_t end) {
    for (ptrdiff_t width; column < end; column += width) {
        width = band_width(column, end);
        Band first = start ? band_of(start, column, width) : (Band){NULL, 0, 0};
        Band from = band_of(b, column, width), to = band_of(c, column, width);
        WITH_VECTORS(width, add_listed_band, entries, count, from, first, to)
    }
}

INLINE void sum_band_down(const int vectors, const real *values, real scale, real rise, ptrdiff_t count, Band b,
                          Band c) {
    vec sums[BAND_VECTORS];
    EACH_VECTOR sums[j] = splat(0);
    for (ptrdiff_t k = 0; k < count; k++) add_row(vectors, sums, splat(scale * values[k]), b, k);
    for (ptrdiff_t k = 0; k <= count; k++) {
        EACH_VECTOR store(VECTOR_AT(c, k), sums[j]);
        if (k < count) add_row(vectors, sums, splat(rise), b, k);
    }
}

/* Running sums of `count` rows: c[0] is the sum of scale * values[k] * b[k], and c[k + 1] = c[k] + rise * b[k]. */
static void sum_rows_down(const real *values, real scale, real rise, ptrdiff_t count, const Panels *b, const Panels *c,
                          ptrdiff_t columns) {
    for (ptrdiff_t column = 0, width; column < columns; column += width) {
        width = band_width(column, columns);
        Band from = band_of(b, column, width), to = band_of(c, column, width);
        WITH_VECTORS(width, sum_band_down, values, scale, rise, count, from, to)
    }
}

#endif
