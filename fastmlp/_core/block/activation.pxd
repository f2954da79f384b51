# Activation functions and their derivatives.

from .layout cimport BLOCK_ROWS, Matrix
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


cdef inline vec exponential(Activation kind, vec z) noexcept nogil:
    """The costly part of an activation."""
    if kind == SILU or kind == LOGISTIC:
        return vec_exp(-z)
    if kind == GELU:
        return vec_exp(-(0.5 * z * z))
    return vec_expm1(2 * z) if kind == TANH else z


cdef inline vec activate(Activation kind, vec z, vec power, vec* slope) noexcept nogil:
    """`power` is its exponential."""
    cdef vec gate, value
    if kind == SILU:
        gate = 1 / (1 + power)
        value = z * gate
        slope[0] = gate + value * (1 - gate)
    elif kind == GELU:
        gate = normal_cdf(z, power)
        slope[0] = gate + z * power * splat(0.3989422804014327)
        value = z * gate
    elif kind == TANH:
        value = power / (power + 2)
        slope[0] = 1 - value * value
    elif kind == LOGISTIC:
        value = 1 / (1 + power)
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
    """Activates at most BLOCK_ROWS rows in place. `slopes`, if present, receives the derivative.

    The exponentials have a loop of their own: the processor overlaps short chains of operations better than long ones.
    """
    cdef vec[BLOCK_ROWS] powers
    cdef Py_ssize_t row, column
    cdef vec slope
    for column from 0 <= column < columns by LANES:
        for row in range(rows):
            powers[row] = exponential(kind, load(values.data + row * values.stride + column))
        for row in range(rows):
            store(values.data + row * values.stride + column,
                  activate(kind, load(values.data + row * values.stride + column), powers[row], &slope))
            if slopes.data != NULL:
                store(slopes.data + row * slopes.stride + column, slope)
