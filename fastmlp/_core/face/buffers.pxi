# Memory: borrowed from NumPy's arrays, or allocated.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t, uintptr_t

from .block.simd cimport CACHE_LINE, LANES, real
from .block.source cimport Source
from .face.numpy_api cimport (
    NPY_BOOL, NPY_FLOAT32, NPY_FLOAT64, NPY_UINT8, PyArray_Check, _import_array, array_data, array_is_flat,
    array_is_native, array_item_bytes, array_ndim, array_shape, array_size, array_strides, array_type, new_array,
)

import threading

import numpy as np

_import_array()

cdef int REAL_TYPE = NPY_FLOAT32 if sizeof(real) == 4 else NPY_FLOAT64
cdef object REAL = np.dtype(np.float32 if sizeof(real) == 4 else np.float64)
cdef object DOUBLE = np.dtype(np.float64)
cdef object INDEX = np.dtype(np.int64)
cdef object per_thread = threading.local()
dtype = REAL

cdef enum:
    HUGE_PAGE = 2 << 20
    KEPT_SCRATCH = 16 << 20


cdef void* address(object array, Py_ssize_t item_bytes, Py_ssize_t count) except? NULL:
    """The data of a contiguous array of at least `count` items, or NULL for None. The caller keeps the array alive."""
    if array is None:
        return NULL
    if not (PyArray_Check(array) and array_is_flat(array) and array_item_bytes(array) == item_bytes
            and array_size(array) >= count):
        raise ValueError(f"The core expected a contiguous array of {count} items of {item_bytes} bytes.")
    return array_data(array)


cdef inline char* aligned(void* memory, uintptr_t alignment) noexcept nogil:
    return <char*>((<uintptr_t>memory + alignment - 1) // alignment * alignment)


cdef void* allocate(list owner, Py_ssize_t size) except NULL:
    """Zeroed bytes that start on a cache line and live as long as `owner`."""
    # NumPy asks the system for huge pages from 4 MB on, and they spare the tile many TLB misses.
    cdef Py_ssize_t alignment = HUGE_PAGE if size >= HUGE_PAGE // 2 else 2 * CACHE_LINE
    memory = np.zeros((size // alignment + 2) * alignment, np.uint8)
    owner.append(memory)
    return aligned(address(memory, 1, size), alignment)


cdef void* copy_of(list owner, object values, object kind) except NULL:
    """A private copy that lives as long as `owner`, with a spare vector of zeros after it."""
    array = np.zeros(len(values) + LANES, kind)
    array[:len(values)] = values
    owner.append(array)
    return array_data(array)


cdef object scratch_of(Py_ssize_t count):
    """An array with room for `count` aligned reals. A thread keeps a modest one, as fresh pages are slow."""
    cdef Py_ssize_t size = count * sizeof(real) + CACHE_LINE
    cdef dict own = per_thread.__dict__
    memory = own.get("scratch")
    if memory is None or array_size(memory) < size:
        memory = new_array(1, &size, NPY_UINT8)
        if size <= KEPT_SCRATCH:
            own["scratch"] = memory
    return memory


cdef bint view_dense(object X, Source* source) noexcept:
    """Whether X is an aligned 2-D array of native float32, float64, uint8 or bool. If so, it fills `source`."""
    if not (PyArray_Check(X) and array_ndim(X) == 2 and array_is_native(X)
            and array_type(X) in (NPY_FLOAT32, NPY_FLOAT64, NPY_UINT8, NPY_BOOL)):
        return False
    source[0] = Source(<char*>array_data(X), array_shape(X)[0], array_shape(X)[1], array_item_bytes(X),
                       array_strides(X)[0], array_strides(X)[1] // array_item_bytes(X), NULL, NULL)
    return True


cdef Source view_source(object X, Py_ssize_t n_columns) except *:
    """X is a dense array or a SparseRows, whose indices have been checked."""
    cdef Source source
    if isinstance(X, tuple):
        source.row_bytes = source.column_step = 0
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
