# Activation functions and their derivatives.

from .layout cimport Matrix
from .simd cimport LANES, at_least, load, normal_cdf, splat, store, vec, vec_exp, vec_expm1, where_less


# In the order of ACTIVATIONS in records.py. The tile itself applies RELU, while the sums are in registers.
cdef enum Activation:
    RELU
    LEAKY_RELU
    SILU
    GELU
    TANH
    LOGISTIC
    IDENTITY


cdef inline vec logistic(vec z) noexcept nogil:
    return 1 / (1 + vec_exp(-z))


cdef inline vec activate(Activation kind, vec z, vec* slope) noexcept nogil:
    cdef vec gate, value
    if kind == SILU:
        gate = logistic(z)
        value = z * gate
        slope[0] = gate + value * (1 - gate)
    elif kind == GELU:
        value = vec_exp(-(0.5 * z * z))
        gate = normal_cdf(z, value)
        slope[0] = gate + z * value * splat(0.3989422804014327)
        value = z * gate
    elif kind == TANH:
        value = vec_expm1(2 * z)
        value = value / (value + 2)
        slope[0] = 1 - value * value
    elif kind == LOGISTIC:
        value = logistic(z)
        slope[0] = value * (1 - value)
    elif kind == LEAKY_RELU:
        slope[0] = where_less(splat(0), z, splat(1), splat(0.01))
        value = at_least(z, z * splat(0.01))
    else:
        slope[0] = splat(1)
        value = z
    return value


cdef inline void activate_block(Activation kind, Matrix values, Matrix slopes, Py_ssize_t rows,
                                Py_ssize_t columns) noexcept nogil:
    """Activates `values` in place. `slopes`, if present, receives the derivative."""
    cdef Py_ssize_t row, column
    cdef vec slope
    if values.stride == columns:  # a narrow layer's rows make one run
        columns *= rows
        rows = 1
    for row in range(rows):
        for column from 0 <= column < columns by LANES:
            store(values.data + row * values.stride + column,
                  activate(kind, load(values.data + row * values.stride + column), &slope))
            if slopes.data != NULL:
                store(slopes.data + row * slopes.stride + column, slope)
