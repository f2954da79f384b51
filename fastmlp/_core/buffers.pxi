# Memory: borrowed from NumPy's arrays, or allocated.

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_RECORDS_RO, PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer,
)
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t, uintptr_t
from libc.stdlib cimport free, malloc

from .simd cimport CACHE_LINE, real
from .source cimport Source

import numpy as np

cdef object ndarray = np.ndarray
cdef object empty = np.empty
cdef object REAL = np.dtype(np.float32 if sizeof(real) == 4 else np.float64)
cdef object DOUBLE = np.dtype(np.float64)
cdef object INDEX = np.dtype(np.int64)
dtype = REAL

cdef enum:
    HUGE_PAGE = 2 << 20


cdef void* address(object array, Py_ssize_t item_bytes, Py_ssize_t count, bint writable=False) except? NULL:
    """The data of a contiguous array of at least `count` items, or NULL for None. The caller keeps the array alive."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS | (PyBUF_WRITABLE if writable else 0))
    cdef bint fits = view.itemsize == item_bytes and view.len >= count * item_bytes
    cdef void* data = view.buf
    PyBuffer_Release(&view)
    if not fits:
        raise ValueError(f"The core expected {count} items of {item_bytes} bytes, not {array.shape} of {array.dtype}.")
    return data


cdef inline char* aligned(void* memory, uintptr_t alignment) noexcept nogil:
    return <char*>((<uintptr_t>memory + alignment - 1) // alignment * alignment)


cdef void* allocate(list owner, Py_ssize_t size) except NULL:
    """Zeroed bytes that start on a cache line and live as long as `owner`."""
    # NumPy asks the system for huge pages from 4 MB on, and they spare the tile many TLB misses.
    cdef Py_ssize_t alignment = HUGE_PAGE if size >= HUGE_PAGE // 2 else 2 * CACHE_LINE
    memory = np.zeros((size // alignment + 2) * alignment, np.uint8)
    owner.append(memory)
    return aligned(address(memory, 1, size), alignment)


cdef void* allocate_briefly(Py_ssize_t size) except NULL:
    """Room for `size` bytes after alignment. The caller frees it."""
    cdef void* memory = malloc(size + CACHE_LINE)
    if memory == NULL:
        raise MemoryError(f"Could not allocate {size} bytes of scratch.")
    return memory


cdef bint view_dense(object X, Source* source) noexcept:
    """Whether X is an aligned 2-D array of native float32, float64, uint8 or bool. If so, it fills `source`."""
    cdef Py_buffer view
    try:
        PyObject_GetBuffer(X, &view, PyBUF_RECORDS_RO)
    except ValueError:  # dates, for one, have no buffer
        return False
    cdef char code = view.format[0] if view.format[1] == 0 else 0
    cdef bint readable = view.ndim == 2 and code in b"fdB?" and (
        <uintptr_t>view.buf | view.strides[0] | view.strides[1]) % view.itemsize == 0
    if readable:
        source[0] = Source(<char*>view.buf, view.shape[0], view.shape[1], view.itemsize, view.strides[0],
                           view.strides[1] // view.itemsize, NULL, NULL)
    PyBuffer_Release(&view)
    return readable


cdef Source view_source(object X, Py_ssize_t n_columns) except *:
    """X is a dense array or a SparseRows, whose indices have been checked."""
    cdef Source source
    if isinstance(X, tuple):
        source.n_rows, source.n_columns = X.shape
        source.row_starts = <int64_t*>address(X.row_starts, 8, source.n_rows + 1)
        source.item_bytes = X.values.itemsize
        source.data = <char*>address(X.values, source.item_bytes, source.row_starts[source.n_rows])
        source.columns = <int32_t*>address(X.columns, 4, source.row_starts[source.n_rows])
    elif not view_dense(X, &source):
        raise TypeError(f"The core cannot read an array of {X.dtype} with shape {X.shape}.")
    if source.n_columns != n_columns:
        raise ValueError(f"The core expected {n_columns} columns, not {source.n_columns}.")
    return source
