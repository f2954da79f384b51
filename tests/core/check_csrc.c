/* Holds csrc/ against naive double arithmetic without Python, so that it can run under emulation. */
#include <float.h>
#include <stdio.h>
#include <stdlib.h>

#include "random.h"
#include "threading.h"
#include "tile.h"
#include "transpose.h"
#include "vector_math.h"

enum { MOST_ROWS = 19, DEPTH = 37 };
static const double EPSILON = sizeof(real) == 4 ? FLT_EPSILON : DBL_EPSILON;
static long checks;

static void check(const char *what, double actual, double expected, double scale) {
    checks++;
    if (fabs(actual - expected) <= EPSILON * scale) return;
    printf("%s: got %.17g, expected %.17g\n", what, actual, expected);
    exit(1);
}

static void fill(real *values, int count) {
    while (count--) values[count] = 2.0 * rand() / RAND_MAX - 1;
}

static void check_tile(int rows, int columns, int transposed, Finish finish) {
    real a[MOST_ROWS * DEPTH], b[DEPTH * PANEL], bias[PANEL], before[MOST_ROWS * PANEL], c[MOST_ROWS * PANEL];
    fill(a, MOST_ROWS * DEPTH), fill(b, DEPTH * PANEL), fill(bias, PANEL), fill(before, MOST_ROWS * PANEL);
    memcpy(c, before, sizeof c);
    Product p = {.a = a, .b = b, .start = bias, .gate = before, .c = c, .b_step = PANEL, .c_row = PANEL,
                 .a_row = transposed ? 1 : DEPTH, .a_step = transposed ? MOST_ROWS : 1,
                 .depth = DEPTH, .finish = finish, .gate_scale = 2};
    Lookahead ahead = {0};
    expect(&ahead, b, DEPTH, PANEL, PANEL);
    multiply(&p, rows, columns, &ahead);
    for (int i = 0; i < MOST_ROWS; i++)
        for (int j = 0; j < PANEL; j++) {
            double sum = bias[j], old = before[i * PANEL + j];
            for (int k = 0; k < DEPTH; k++) sum += (double)a[i * p.a_row + k * p.a_step] * b[k * PANEL + j];
            double finished[] = {[STORE] = sum, [RECTIFY] = fmax(sum, 0), [GATE] = old > 0 ? 2 * sum : 0, [SCALE] = old * sum};
            check("tile", c[i * PANEL + j], i < rows && j < columns ? finished[finish] : old, 2 * DEPTH);
        }
}

int main(void) {
    for (int rows = 1; rows <= MOST_ROWS; rows++)
        for (int columns = LANES; columns <= PANEL; columns += LANES)
            for (int variant = 0; variant < 8; variant++) check_tile(rows, columns, variant / 4, variant % 4);

    real square[LANES * LANES], turned[LANES * LANES];
    fill(square, LANES * LANES);
    transpose_square(square, LANES, LANES, turned, LANES, LANES);
    for (int i = 0; i < LANES * LANES; i++) check("transpose", turned[i], square[i % LANES * LANES + i / LANES], 0);

    for (real x = -30; x < 30; x += 0.37) {
        check("exp", vec_exp(splat(x))[1], exp(x), 4 * exp(x));
        check("log", vec_log(vec_abs(splat(x)))[1], log(fabs(x)), 16);
        check("sqrt", vec_sqrt(vec_abs(splat(x)))[1], sqrt(fabs(x)), 8);
    }
    check("uniform", uniform(subkey(1, 2), 4)[1], 15151849 * 0x1p-24, 0); /* from tests/reference.py */

    volatile real smallest = sizeof(real) == 4 ? FLT_MIN : DBL_MIN, half;
    uint64_t mode = float_mode();
    set_float_mode(mode | FLUSH_DENORMALS);
    half = smallest / 2;
    set_float_mode(mode);
    check("denormals", half, 0, 0);

    printf("%ld values agree, with %d lanes\n", checks, LANES);
}
