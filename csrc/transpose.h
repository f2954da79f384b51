/* Transposition of one square of LANES x LANES values, in registers. */
#ifndef FASTMLP_TRANSPOSE_H
#define FASTMLP_TRANSPOSE_H

#include "vector.h"

/* A vector is PARTS parts of 16 bytes. Shuffles within parts, and of whole parts, are the fast ones. */
enum { PER_PART = 16 / sizeof(real), PARTS = LANES / PER_PART };

#define ZIP_LOW(lane) (lane / PER_PART * PER_PART + lane % PER_PART / 2 + lane % 2 * LANES)
#define ZIP_HIGH(lane) (ZIP_LOW(lane) + PER_PART / 2)
#define EVEN_PARTS(lane) (lane / PER_PART * 2 * PER_PART + lane % PER_PART)
#define ODD_PARTS(lane) (EVEN_PARTS(lane) + PER_PART)
#define EACH_ROW UNROLL for (int i = 0; i < LANES; i++)

/* Reads the first from_rows rows (the rest count as zeros) and writes the first to_rows. */
static void transpose_square(const real *from, ptrdiff_t from_stride, ptrdiff_t from_rows, real *to,
                             ptrdiff_t to_stride, ptrdiff_t to_rows) {
    vec rows[LANES], next[LANES];
    EACH_ROW rows[i] = i < from_rows ? load(from + i * from_stride) : splat(0);
    /* First within each small square of PER_PART rows by one part... */
    UNROLL for (int round = 0; round < __builtin_ctz(PER_PART); round++) {
        EACH_ROW {
            int first = i / PER_PART * PER_PART + i % PER_PART / 2;
            vec a = rows[first], b = rows[first + PER_PART / 2];
            next[i] = i % 2 ? SHUFFLE(a, b, ZIP_HIGH) : SHUFFLE(a, b, ZIP_LOW);
        }
        EACH_ROW rows[i] = next[i];
    }
#if VECTOR_BYTES > 16
    /* ...and then the small squares change places. */
    UNROLL for (int round = 0; round < __builtin_ctz(PARTS); round++) {
        EACH_ROW {
            int first = 2 * (i / PER_PART) % PARTS * PER_PART + i % PER_PART;
            vec a = rows[first], b = rows[first + PER_PART];
            next[i] = i < LANES / 2 ? SHUFFLE(a, b, EVEN_PARTS) : SHUFFLE(a, b, ODD_PARTS);
        }
        EACH_ROW rows[i] = next[i];
    }
#endif
    EACH_ROW if (i < to_rows) store(to + i * to_stride, rows[i]);
}

#endif
