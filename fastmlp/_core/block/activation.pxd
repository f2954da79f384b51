# Activation functions and their derivatives.

from .layout cimport BLOCK_ROWS, Matrix
from .noise cimport dropped
from .simd cimport at_least, load, normal_cdf, splat, store, vec, vec_exp, vec_expm1, where_less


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


cdef inline void activate_as(Activation kind, Matrix values, Matrix slopes, Py_ssize_t rows,
                             const vec* scales) noexcept nogil:
    """The exponentials have a loop of their own: a processor overlaps short chains of operations better than long."""
    cdef vec[BLOCK_ROWS] powers
    cdef Py_ssize_t row
    cdef vec value, slope
    for row in range(rows):
        powers[row] = exponential(kind, load(values.data + row * values.stride))
    for row in range(rows):
        value = activate(kind, load(values.data + row * values.stride), powers[row], &slope)
        if scales != NULL:
            value, slope = dropped(value, scales[row]), slope * scales[row]
        store(values.data + row * values.stride, value)
        if slopes.data != NULL:
            store(slopes.data + row * slopes.stride, slope)


cdef inline void activate_column(Activation kind, Matrix values, Matrix slopes, Py_ssize_t rows,
                                 const vec* scales) noexcept nogil:
    """Activates one vector of at most BLOCK_ROWS rows in place, and applies dropout's `scales` if there are any.

    `slopes`, if present, receives the derivative. A constant kind lets the compiler make loops without branches.
    """
    if kind == SILU:
        activate_as(SILU, values, slopes, rows, scales)
    elif kind == GELU:
        activate_as(GELU, values, slopes, rows, scales)
    elif kind == TANH:
        activate_as(TANH, values, slopes, rows, scales)
    elif kind == LOGISTIC:
        activate_as(LOGISTIC, values, slopes, rows, scales)
    elif kind == LEAKY_RELU:
        activate_as(LEAKY_RELU, values, slopes, rows, scales)
    elif kind == RELU or kind == IDENTITY:  # the tile has rectified already
        activate_as(IDENTITY, values, slopes, rows, scales)
    else:
        activate_as(kind, values, slopes, rows, scales)
