/* The register-blocked tile behind every dense product.
 *
 *     c[i][j] = finish(start[i][j] + sum over k < depth of a[i * a_row + k * a_step] * b[k * b_step + j])
 *
 * for i < rows and j < vectors * LANES. Elements of a are broadcast, so a may have any strides;
 * b, start and c are read and written in whole vectors. Each sum runs in order of k, so its bits
 * do not depend on how rows, columns or depth are cut into calls. */
#ifndef FASTMLP_TILE_H
#define FASTMLP_TILE_H

#include "bfloat16.h"
#include "lookahead.h"

/* NEON multiplies by a register's lane, so each row holds a register for its element of a:
 * five rows need 20 + 4 + 5 of the 32, and a sixth would spill. */
#ifdef X86
#define TILE_ROWS 6
#define SIXTH_ROW(f, vectors) f(6, vectors)
#else
#define TILE_ROWS 5
#define SIXTH_ROW(f, vectors)
#endif

/* A tile of one vector takes more rows, to keep enough sums in flight. */
enum { NARROW_TILE_ROWS = 8, PANEL = TILE_VECTORS * LANES };

typedef enum {
    STORE,   /* c = sum */
    RECTIFY, /* c = max(sum, 0) */
    GATE,    /* c = gate_scale * sum where gate is positive, else 0; gate has c's stride */
    SCALE    /* c = c * sum */
} Finish;

typedef struct {
    const real *a, *b;
    const real *start; /* NULL for zeros; a start_row of 0 repeats one row */
    const real *gate;
    real *c;
    ptrdiff_t a_row, a_step, b_step, start_row, c_row, depth;
    Finish finish;
    real gate_scale;
    int paired; /* a and b hold bfloat16 pairs */
} Product;

#define EACH_SUM UNROLL for (int i = 0; i < rows; i++) UNROLL for (int j = 0; j < vectors; j++)

INLINE void accumulate(const int rows, const int vectors, const int paired, vec sums[][TILE_VECTORS], const real *a,
                       ptrdiff_t a_row, const real *b) {
    vec b_row[TILE_VECTORS];
    UNROLL for (int j = 0; j < vectors; j++) b_row[j] = load(b + j * LANES);
    EACH_SUM {
        vec a_value = splat(a[i * a_row]), sum = sums[i][j];
        sums[i][j] = paired ? add_pair_products(sum, a_value, b_row[j]) : multiply_add(a_value, b_row[j], sum);
    }
}

INLINE void tile(const int rows, const int vectors, const int paired, const Product *p, ptrdiff_t row,
                 Lookahead *ahead) {
    const ptrdiff_t a_row = p->a_row, a_step = p->a_step, b_step = p->b_step, c_row = p->c_row;
    const real *a = p->a + row * a_row, *b = p->b;
    real *c = p->c + row * c_row;
    vec sums[NARROW_TILE_ROWS][TILE_VECTORS];

    if (p->start) {
        EACH_SUM sums[i][j] = load(p->start + (row + i) * p->start_row + j * LANES);
    } else {
        EACH_SUM sums[i][j] = splat(0);
    }

    ptrdiff_t left = p->depth;
    while (left && ahead->count) {
        uintptr_t line;
        ptrdiff_t line_step, steps = take_lines(ahead, left, &line, &line_step);
        for (left -= steps; steps; steps--, a += a_step, b += b_step, line += line_step) {
            prefetch((const void *)line);
            accumulate(rows, vectors, paired, sums, a, a_row, b);
        }
    }
    for (; left; left--, a += a_step, b += b_step) accumulate(rows, vectors, paired, sums, a, a_row, b);

    if (p->finish == RECTIFY) {
        EACH_SUM sums[i][j] = at_least(sums[i][j], splat(0));
    } else if (p->finish == GATE) {
        const real *gate = p->gate + row * c_row;
        EACH_SUM sums[i][j] = masked(sums[i][j] * p->gate_scale, load(gate + i * c_row + j * LANES));
    } else if (p->finish == SCALE) {
        EACH_SUM sums[i][j] *= load(c + i * c_row + j * LANES);
    }
    EACH_SUM store(c + i * c_row + j * LANES, sums[i][j]);
}

/* One function for each shape, so that each keeps its sums in registers. */
typedef void Tile(const Product *, ptrdiff_t, Lookahead *);

#define DEFINE_TILE(rows, vectors)                                                             \
    static void tile_##rows##x##vectors(const Product *p, ptrdiff_t row, Lookahead *ahead) {   \
        tile(rows, vectors, 0, p, row, ahead);                                                 \
    }                                                                                          \
    static void paired_##rows##x##vectors(const Product *p, ptrdiff_t row, Lookahead *ahead) { \
        tile(rows, vectors, HAS_PAIRS, p, row, ahead);                                         \
    }
#define LIST_TILE(rows, vectors) \
    [vectors - 1][rows - 1] = {tile_##rows##x##vectors, HAS_PAIRS ? paired_##rows##x##vectors : NULL},
#define FIVE_ROWS(f, vectors) f(1, vectors) f(2, vectors) f(3, vectors) f(4, vectors) f(5, vectors)
#define SHAPES_OF_WIDTH(f, vectors) FIVE_ROWS(f, vectors) SIXTH_ROW(f, vectors)
#define NARROW_SHAPES(f) FIVE_ROWS(f, 1) f(6, 1) f(7, 1) f(8, 1) SHAPES_OF_WIDTH(f, 2)
#if TILE_VECTORS == 2
#define SHAPES NARROW_SHAPES
#else
#define SHAPES(f) NARROW_SHAPES(f) SHAPES_OF_WIDTH(f, 3) SHAPES_OF_WIDTH(f, 4)
#endif

SHAPES(DEFINE_TILE)
static Tile *const tiles[TILE_VECTORS][NARROW_TILE_ROWS][2] = {SHAPES(LIST_TILE)};

/* The product for any number of rows, and `columns` <= PANEL in whole vectors. */
static inline void multiply(const Product *p, ptrdiff_t rows, ptrdiff_t columns, Lookahead *ahead) {
    ptrdiff_t vectors = columns / LANES, tallest = vectors == 1 ? NARROW_TILE_ROWS : TILE_ROWS;
    for (ptrdiff_t row = 0, height; row < rows; row += height) {
        /* The last two tiles share their rows evenly: a very short one would wait on its own sums. */
        ptrdiff_t left = rows - row;
        height = left <= tallest ? left : left < 2 * tallest ? (left + 1) / 2 : tallest;
        tiles[vectors - 1][height - 1][p->paired](p, row, ahead);
    }
}

#endif
