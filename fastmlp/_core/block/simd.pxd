# The C of csrc/, as Cython sees it.
#
# `real` is float or double, whichever this build was compiled for. `vec` is a vector of LANES reals:
# Cython takes it for a scalar and passes its arithmetic on to C, where it works lane by lane.
# Mixing a vec with a double that would round is a compile error; wrap such a constant in splat().
# Loops over vectors use `for ... from ... by`: range() compiles to C only when its step is a literal.

from libc.stdint cimport int32_t, uint8_t, uint64_t


cdef extern from "vector.h" nogil:
    ctypedef double real
    ctypedef long double vec
    enum:
        LANES
        CACHE_LINE

    vec load(const real* source)
    void store(real* target, vec x)
    vec load_first(const real* source, int count)
    void store_first(real* target, vec x, int count)
    vec splat(real x)
    vec where_less(vec a, vec b, vec yes, vec no)
    vec at_least(vec x, vec bound)
    vec at_most(vec x, vec bound)
    vec clamp(vec x, vec low, vec high)
    vec masked(vec x, vec gate)
    vec vec_abs(vec x)
    vec vec_sign(vec x)
    vec vec_sqrt(vec x)
    real first_lane(vec x)
    real lane_sum(vec x)
    vec load_mask(const uint8_t* source)
    void store_mask(uint8_t* target, vec gate)
    void prefetch(const void* address)
    void prefetch_to_write(const void* address)

cdef extern from "vector_math.h" nogil:
    vec vec_exp(vec x)
    vec vec_expm1(vec x)
    vec vec_log(vec x)
    vec vec_sine(vec x)
    vec normal_cdf(vec x, vec bell)

cdef extern from "random.h" nogil:
    uint64_t subkey(uint64_t key, uint64_t index)
    vec uniform(uint64_t key, Py_ssize_t first)

cdef extern from "transpose.h" nogil:
    void transpose_square(const real* source, Py_ssize_t source_stride, Py_ssize_t source_rows,
                          real* target, Py_ssize_t target_stride, Py_ssize_t target_rows)

cdef extern from "bfloat16.h" nogil:
    enum:
        HAS_PAIRS
    vec pair_along(vec left, vec right)
    vec pair_across(vec upper, vec lower)

cdef extern from "lookahead.h" nogil:
    ctypedef struct Lookahead:
        int count
    void expect(Lookahead* ahead, const real* start, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t stride)

cdef extern from "tile.h" nogil:
    enum:
        PANEL

    ctypedef enum Finish:
        STORE
        RECTIFY
        GATE
        SCALE

    ctypedef struct Product:
        const real* a
        const real* b
        const real* start
        const real* gate
        real* c
        Py_ssize_t a_row, a_step, b_step, start_row, c_row, depth
        Finish finish
        real gate_scale
        bint paired

    void multiply(const Product* product, Py_ssize_t rows, Py_ssize_t columns, Lookahead* ahead)

cdef extern from "row_sums.h" nogil:
    ctypedef struct Entry:
        int32_t row
        real value

    ctypedef struct Panels:
        real* data
        Py_ssize_t height, stride, row

    void add_listed_rows(const Entry* entries, Py_ssize_t count, const Panels* b, const Panels* start, const Panels* c,
                         Py_ssize_t column, Py_ssize_t end)
    void sum_rows_down(const real* values, real scale, real rise, Py_ssize_t count, const Panels* b, const Panels* c,
                       Py_ssize_t columns)

cdef extern from "skipping.h" nogil:
    const double DENSEST_SKIPPED
    enum:
        BAND
        SHORT_BAND
        STRETCH

    ctypedef struct Marks:
        const real* of

    ctypedef struct PanelSteps:
        Py_ssize_t b, start, c

    double sampled_density(const real* values, Py_ssize_t stride, Py_ssize_t rows, Py_ssize_t columns,
                           Py_ssize_t sampled)
    void multiply_skipping(const Product* product, PanelSteps panels, Py_ssize_t rows, Marks* marks, Lookahead* ahead)
    void multiply_skipping_across(const Product* product, PanelSteps panels, Py_ssize_t rows, Marks* marks,
                                  Lookahead* ahead)
