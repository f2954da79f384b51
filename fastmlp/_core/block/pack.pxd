# Rearranges a product's operands for the tile.

from .layout cimport Matrix, padded
from .simd cimport (
    LANES, load, load_first, pair_across, pair_along, real, splat, store, store_first, transpose_square, vec,
)


cdef inline void copy_in(const real* source, Py_ssize_t count, real* target) noexcept nogil:
    """Reads exactly `count` values, and pads them with zeros to whole vectors."""
    cdef Py_ssize_t i, whole = count & -LANES
    for i from 0 <= i < whole by LANES:
        store(target + i, load(source + i))
    if whole < count:
        store(target + whole, load_first(source + whole, count - whole))


cdef inline void copy_out(const real* source, Py_ssize_t count, real* target) noexcept nogil:
    """Writes exactly `count` values, from a padded row."""
    cdef Py_ssize_t i, whole = count & -LANES
    for i from 0 <= i < whole by LANES:
        store(target + i, load(source + i))
    if whole < count:
        store_first(target + whole, load(source + whole), count - whole)


cdef inline void clear_padding(real* row, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t whole = count & -LANES
    copy_in(row + whole, count - whole, row + whole)


cdef inline void transpose(Matrix source, Py_ssize_t rows, Py_ssize_t columns, Matrix target) noexcept nogil:
    """Reads `rows` rows in whole vectors. Writes `columns` rows, padded with zeros."""
    cdef Py_ssize_t row, column
    for row from 0 <= row < rows by LANES:
        for column from 0 <= column < columns by LANES:
            transpose_square(source.data + row * source.stride + column, source.stride, rows - row,
                             target.data + column * target.stride + row, target.stride, columns - column)


cdef inline void pair_rows(Matrix source, Py_ssize_t rows, Py_ssize_t columns, Matrix target) noexcept nogil:
    """bfloat16 pairs for a product whose depth runs down the rows. An odd last row is paired with zeros."""
    cdef Py_ssize_t row, column
    cdef vec lower
    for row in range(0, rows, 2):
        for column from 0 <= column < columns by LANES:
            lower = splat(0)
            if row + 1 < rows:
                lower = load(source.data + (row + 1) * source.stride + column)
            store(target.data + row // 2 * target.stride + column,
                  pair_across(load(source.data + row * source.stride + column), lower))


cdef inline void pair_columns(Matrix source, Py_ssize_t rows, Py_ssize_t columns, Matrix target) noexcept nogil:
    """bfloat16 pairs for a product whose depth runs along the rows. It writes whole vectors."""
    cdef Py_ssize_t row, column
    cdef vec right
    for row in range(rows):
        for column from 0 <= column < columns by 2 * LANES:
            right = splat(0)
            if column + LANES < padded(columns):
                right = load(source.data + row * source.stride + column + LANES)
            store(target.data + row * target.stride + column // 2,
                  pair_along(load(source.data + row * source.stride + column), right))
