# The order of an epoch's rows, as a function of position: no table, and nothing to do in series.

from libc.math cimport ceil, sqrt
from libc.stdint cimport uint32_t, uint64_t

from .simd cimport subkey


# A keyed bijection of range(size): a Feistel network on the cells of a near-square grid.
cdef struct Permutation:
    uint64_t size, height, width, key


# Rows are shuffled within windows that are made of shuffled blocks, so that a table on disk is read in
# long runs. A table that is small enough is one window of one block.
cdef struct Shuffle:
    Py_ssize_t n_rows, block_rows, window_rows
    Permutation blocks, window, last_window


cdef inline Permutation permutation(uint64_t size, uint64_t key) noexcept nogil:
    cdef uint64_t width = max(<uint64_t>ceil(sqrt(<double>size)), <uint64_t>1)
    return Permutation(size, (size + width - 1) // width, width, key)


cdef inline uint64_t scramble(uint64_t value, uint64_t size, uint64_t other, uint64_t key) noexcept nogil:
    """Adds a hash of `other` to `value`, modulo `size`."""
    cdef uint64_t bits = (other + key) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 29)) * 0x94D049BB133111EBULL
    value += (bits >> 32) * size >> 32
    return value - size if value >= size else value


cdef inline uint64_t permute(const Permutation* order, uint64_t key, uint64_t index) noexcept nogil:
    cdef uint64_t row = index // order.width, column = index % order.width
    while True:  # the grid may have a few cells too many: step on from those
        row = scramble(row, order.height, column, key)
        column = scramble(column, order.width, row, ~key)
        row = scramble(row, order.height, column, key >> 8)
        column = scramble(column, order.width, row, <uint32_t>key)
        index = row * order.width + column
        if index < order.size:
            return index


cdef inline Shuffle shuffle_of(Py_ssize_t n_rows, Py_ssize_t block_rows, Py_ssize_t window_rows,
                               uint64_t key) noexcept nogil:
    return Shuffle(
        n_rows, block_rows, window_rows, permutation(n_rows // block_rows, subkey(key, 0)),
        permutation(window_rows, subkey(key, 1)), permutation(n_rows % window_rows, subkey(key, 1)),
    )


cdef inline Py_ssize_t shuffled_row(const Shuffle* shuffle, Py_ssize_t position) noexcept nogil:
    if shuffle.window_rows == shuffle.n_rows:
        return permute(&shuffle.window, shuffle.window.key, position)
    cdef Py_ssize_t start = position - position % shuffle.window_rows
    cdef const Permutation* window = &shuffle.window
    if start + shuffle.window_rows > shuffle.n_rows:
        window = &shuffle.last_window
    cdef Py_ssize_t row = start + permute(window, subkey(window.key, start), position - start)
    cdef uint64_t block = row // shuffle.block_rows
    if block == shuffle.blocks.size:  # the short block at the end stays in place
        return row
    return permute(&shuffle.blocks, shuffle.blocks.key, block) * shuffle.block_rows + row % shuffle.block_rows
