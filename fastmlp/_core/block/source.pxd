# Reads rows of the user's array where it lies.

from libc.stdint cimport int32_t, int64_t, uint8_t

from .pack cimport copy_in
from .simd cimport CACHE_LINE, prefetch, real


ctypedef fused element:
    float
    double
    uint8_t

ctypedef fused number:
    float
    double


# A dense array of any strides, or the three arrays of a CSR matrix (then `row_starts` is present).
cdef struct Source:
    const char* data
    Py_ssize_t n_rows, n_columns
    Py_ssize_t item_bytes  # 1, 4 or 8: uint8, float32 or float64
    Py_ssize_t row_bytes, column_step
    const int32_t* columns
    const int64_t* row_starts


cdef inline void convert(const element* values, Py_ssize_t step, Py_ssize_t count, number* out) noexcept nogil:
    cdef Py_ssize_t i
    if step == 1:
        for i in range(count):
            out[i] = values[i]
    else:
        for i in range(count):
            out[i] = values[i * step]


cdef inline void read_row(const Source* source, Py_ssize_t row, void* out, Py_ssize_t out_bytes) noexcept nogil:
    """Copies a dense row as float32 or float64, into room for whole vectors."""
    cdef const char* start = source.data + row * source.row_bytes
    cdef Py_ssize_t step = source.column_step, count = source.n_columns
    if source.item_bytes == out_bytes == <Py_ssize_t>sizeof(real) and step == 1:
        copy_in(<const real*>start, count, <real*>out)
    elif source.item_bytes == 4 and out_bytes == 4:
        convert(<const float*>start, step, count, <float*>out)
    elif source.item_bytes == 4:
        convert(<const float*>start, step, count, <double*>out)
    elif source.item_bytes == 8 and out_bytes == 4:
        convert(<const double*>start, step, count, <float*>out)
    elif source.item_bytes == 8:
        convert(<const double*>start, step, count, <double*>out)
    elif out_bytes == 4:
        convert(<const uint8_t*>start, step, count, <float*>out)
    else:
        convert(<const uint8_t*>start, step, count, <double*>out)


cdef inline void prefetch_row(const Source* source, Py_ssize_t row) noexcept nogil:
    cdef const char* start = source.data + row * source.row_bytes
    cdef Py_ssize_t offset, size = source.n_columns * source.item_bytes
    if source.row_starts == NULL and source.column_step == 1:
        for offset from 0 <= offset < size by CACHE_LINE:
            prefetch(start + offset)
        prefetch(start + size - 1)


cdef inline double sparse_value(const Source* source, int64_t index) noexcept nogil:
    if source.item_bytes == 4:
        return (<const float*>source.data)[index]
    return (<const double*>source.data)[index]
