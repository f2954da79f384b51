# How activations and weights lie in memory.

from .simd cimport CACHE_LINE, LANES, PANEL, Panels, real


cdef enum:
    BLOCK_ROWS = 24  # rows of a panel that are finished together, while they are in L1
    GAP_ROWS = 96  # between threads' buffers: a core's prefetcher runs this far ahead, and would take the next one's


# Row-major, with rows padded to whole vectors.
cdef struct Matrix:
    real* data
    Py_ssize_t stride


# A layer's weights are cut into panels of PANEL columns, the last one narrower. A panel is
# contiguous: fan_in rows of weights, then a row of biases. The optimiser's state lies likewise.
#
# A panel of one column would be mostly padding. So a single output on top of a hidden layer is flat:
# its weights are one padded row, and a vector that starts with its bias follows.
cdef struct Layer:
    Py_ssize_t fan_in, fan_out
    Py_ssize_t offset  # of the first panel, among all the network's parameters
    bint is_flat


# Rows first, first + 1, ... of the buffers. They hold the places first_place, ... of the batch.
cdef struct Rows:
    Py_ssize_t first, count, first_place


# From the start of a panel.
cdef struct Columns:
    Py_ssize_t first, end


cdef inline Py_ssize_t ceil_div(Py_ssize_t count, Py_ssize_t unit) noexcept nogil:
    return (count + unit - 1) // unit


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t unit) noexcept nogil:
    return ceil_div(count, unit) * unit


cdef inline Py_ssize_t padded(Py_ssize_t columns) noexcept nogil:
    return round_up(columns, LANES)


cdef inline Py_ssize_t row_stride(Py_ssize_t columns) noexcept nogil:
    """Whole cache lines, and an odd number of them if many, so that a column spreads over all cache sets."""
    cdef Py_ssize_t per_line = CACHE_LINE // sizeof(real)
    cdef Py_ssize_t lines = ceil_div(columns, per_line)
    return per_line * (lines | 1 if lines > 4 else lines)


cdef inline Matrix corner(Matrix matrix, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """The part of a matrix from (row, column) on. An absent matrix stays absent."""
    if matrix.data != NULL:
        matrix.data += row * matrix.stride + column
    return matrix


cdef inline Py_ssize_t panel_width(Py_ssize_t columns, Py_ssize_t column) noexcept nogil:
    """The padded width of the panel that starts at `column`, out of `columns`."""
    return min(<Py_ssize_t>PANEL, padded(columns) - column)


cdef inline Py_ssize_t weight_offset(const Layer* layer, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """Where a row of the panel that starts at `column` lies. Row fan_in holds the biases."""
    if layer.is_flat:
        return layer.offset + (padded(row) if row == layer.fan_in else row)
    return layer.offset + column * (layer.fan_in + 1) + row * panel_width(layer.fan_out, column)


cdef inline Panels panels_of(const Layer* layer, const real* all_weights, Py_ssize_t row) noexcept nogil:
    return Panels(<real*>all_weights + layer.offset, layer.fan_in + 1, 0, row)


cdef inline Panels rows_of(Matrix matrix) noexcept nogil:
    return Panels(matrix.data, 0, matrix.stride, 0)


cdef inline Py_ssize_t layer_size(const Layer* layer) noexcept nogil:
    cdef Py_ssize_t size = padded(layer.fan_in) + LANES if layer.is_flat else (layer.fan_in + 1) * padded(layer.fan_out)
    return round_up(size, CACHE_LINE // sizeof(real))
