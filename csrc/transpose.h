/* Transposition of one square of LANES x LANES values, in registers. */
#ifndef FASTMLP_TRANSPOSE_H
#define FASTMLP_TRANSPOSE_H

#include "vector.h"

#define ZIP_LOW(lane) (lane / 2 + lane % 2 * LANES)
#define ZIP_HIGH(lane) (ZIP_LOW(lane) + LANES / 2)

/* Reads the first from_rows rows (the rest count as zeros) and writes the first to_rows. */
static void transpose_square(const real *from, ptrdiff_t from_stride, ptrdiff_t from_rows, real *to,
                             ptrdiff_t to_stride, ptrdiff_t to_rows) {
    vec rows[LANES], zipped[LANES];
    UNROLL for (int i = 0; i < LANES; i++) rows[i] = i < from_rows ? load(from + i * from_stride) : splat(0);
    UNROLL for (int round = 0; round < __builtin_ctz(LANES); round++) {
        UNROLL for (int i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = SHUFFLE(rows[i], rows[i + LANES / 2], ZIP_LOW);
            zipped[2 * i + 1] = SHUFFLE(rows[i], rows[i + LANES / 2], ZIP_HIGH);
        }
        UNROLL for (int i = 0; i < LANES; i++) rows[i] = zipped[i];
    }
    UNROLL for (int i = 0; i < LANES; i++) if (i < to_rows) store(to + i * to_stride, rows[i]);
}

#endif
