# The order of an epoch's rows, as a function of position: no table, and nothing to do in series.

from libc.math cimport ceil, sqrt
from libc.stdint cimport uint32_t, uint64_t

from .simd cimport subkey


cdef enum:
    SHUFFLED_AT_ONCE = 16


# A keyed bijection of range(size), for a size under 2**31: a Feistel network on the cells of a near-square grid.
cdef struct Permutation:
    uint32_t size, height, width
    double inverse_width
    uint64_t key


# Rows are shuffled within windows that are made of shuffled blocks, so that a table on disk is read in
# long runs. A table that is small enough is one window of one block.
cdef struct Shuffle:
    Py_ssize_t n_rows, block_rows, window_rows
    Permutation blocks, window, last_window


cdef inline Permutation permutation(uint32_t size, uint64_t key) noexcept nogil:
    cdef uint32_t width = max(<uint32_t>ceil(sqrt(<double>size)), <uint32_t>1)
    return Permutation(size, (size + width - 1) // width, width, 1.0 / width, key)


cdef inline uint32_t scramble(uint32_t value, uint32_t size, uint32_t other, uint32_t key) noexcept nogil:
    """Adds a hash of `other` to `value`, modulo `size`."""
    cdef uint32_t bits = (other + key) * 0x7FEB352DU
    bits = (bits ^ (bits >> 15)) * 0x846CA68BU
    value += (bits >> 16) * size >> 16
    return min(value, value - size)


cdef inline uint32_t next_cell(Permutation order, uint32_t index) noexcept nogil:
    """Free of branches and integer division, so that a loop over it is vectorised."""
    cdef uint32_t row = <int>((<int>index + 0.5) * order.inverse_width)
    cdef uint32_t column = index - row * order.width
    row = scramble(row, order.height, column, <uint32_t>order.key)
    column = scramble(column, order.width, row, <uint32_t>(order.key >> 32))
    row = scramble(row, order.height, column, <uint32_t>(order.key >> 11))
    column = scramble(column, order.width, row, <uint32_t>(order.key >> 22))
    return row * order.width + column


cdef inline uint32_t within_range(Permutation order, uint32_t cell) noexcept nogil:
    """The grid may have a few cells too many: steps on from those."""
    while cell >= order.size:
        cell = next_cell(order, cell)
    return cell


cdef inline uint32_t permute(Permutation order, uint32_t index) noexcept nogil:
    return within_range(order, next_cell(order, index))


cdef inline Shuffle shuffle_of(Py_ssize_t n_rows, Py_ssize_t block_rows, Py_ssize_t window_rows,
                               uint64_t key) noexcept nogil:
    return Shuffle(
        n_rows, block_rows, window_rows, permutation(n_rows // block_rows, subkey(key, 0)),
        permutation(window_rows, subkey(key, 1)), permutation(n_rows % window_rows, subkey(key, 1)),
    )


cdef inline Py_ssize_t row_in_blocks(const Shuffle* shuffle, Py_ssize_t position) noexcept nogil:
    cdef Py_ssize_t start = position - position % shuffle.window_rows
    cdef Permutation window = shuffle.last_window if start + shuffle.window_rows > shuffle.n_rows else shuffle.window
    window.key = subkey(window.key, start)
    cdef Py_ssize_t row = start + permute(window, position - start)
    cdef Py_ssize_t block = row // shuffle.block_rows
    if block == shuffle.blocks.size:  # the short block at the end stays in place
        return row
    return permute(shuffle.blocks, block) * shuffle.block_rows + row % shuffle.block_rows


cdef inline void shuffled_rows(const Shuffle* shuffle, Py_ssize_t position, Py_ssize_t count,
                               Py_ssize_t* rows) noexcept nogil:
    """The rows at `count` <= SHUFFLED_AT_ONCE positions of the epoch."""
    cdef uint32_t[SHUFFLED_AT_ONCE] cells
    cdef int i
    if shuffle.window_rows != shuffle.n_rows:
        for i in range(count):
            rows[i] = row_in_blocks(shuffle, position + i)
        return
    for i in range(SHUFFLED_AT_ONCE):
        cells[i] = next_cell(shuffle.window, <uint32_t>position + i)
    for i in range(count):
        rows[i] = within_range(shuffle.window, cells[i])
