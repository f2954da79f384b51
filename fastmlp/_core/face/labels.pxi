# The loops behind Coding in coding.py. In NumPy, their dozen calls would be a third of one record's prediction.

from libc.stdlib cimport bsearch
from libc.string cimport memcpy

from .face.numpy_api cimport NPY_INT64


cdef inline int64_t label_of(double value) noexcept nogil:
    """Counted from one, since the unknown label is -1. What is no label at all counts as unknown."""
    return <int64_t>value + 1 if 0 <= value < 2.0**31 else 0


cdef int compare_keys(const void* a, const void* b) noexcept nogil:
    return ((<const int64_t*>a)[0] > (<const int64_t*>b)[0]) - ((<const int64_t*>a)[0] < (<const int64_t*>b)[0])


cdef const int64_t* columns_within(object columns, Py_ssize_t count, Py_ssize_t width) except NULL:
    cdef const int64_t* found = <int64_t*>address(columns, 8, count)
    cdef Py_ssize_t i
    for i in range(count):
        if not 0 <= found[i] < width:
            raise ValueError(f"A matrix of {width} columns has no column {found[i]}.")
    return found


def code_labels(X, columns, starts, positions, out):
    """Copies a float64 matrix to the left of `out`, with each label's position in its place."""
    cdef Py_ssize_t n_rows = len(X), width = X.shape[1], stride = out.shape[1], count = len(columns), row, i
    cdef const double* source = <double*>address(X, 8, n_rows * width)
    cdef double* target = <double*>address(out, 8, n_rows * max(stride, width))
    cdef const int64_t* which = columns_within(columns, count, width)
    cdef const int64_t* first = <int64_t*>address(starts, 8, count + 1)
    cdef const int32_t* found = <int32_t*>address(positions, 4, first[count])
    cdef int64_t label
    with nogil:
        for row in range(n_rows):
            memcpy(target + row * stride, source + row * width, width * sizeof(double))
            for i in range(count):
                label = label_of(source[row * width + which[i]])
                target[row * stride + which[i]] = found[first[i] + label * (label < first[i + 1] - first[i])]


def label_keys(X, firsts, seconds, int key_bits, among=None):
    """For each row and pair of columns: the pair's index and its two labels, in one integer.

    Given sorted keys, it returns each one's place `among` them instead, or their last place.
    """
    cdef Py_ssize_t width = X.shape[1], n_known = 0 if among is None else len(among), row, i
    cdef Py_ssize_t[2] shape = [len(X), len(firsts)]
    cdef const double* source = <double*>address(X, 8, shape[0] * width)
    cdef const int64_t* left = columns_within(firsts, shape[1], width)
    cdef const int64_t* right = columns_within(seconds, shape[1], width)
    cdef const int64_t* known = <int64_t*>address(among, 8, n_known)
    cdef const int64_t* found
    cdef int64_t key
    result = new_array(2, shape, NPY_INT64)
    cdef int64_t* out = <int64_t*>array_data(result)
    with nogil:
        for row in range(shape[0]):
            for i in range(shape[1]):
                key = (((<int64_t>i << key_bits) + label_of(source[row * width + left[i]])) << key_bits) + label_of(
                    source[row * width + right[i]])
                if known != NULL:
                    found = <const int64_t*>bsearch(&key, known, n_known, sizeof(int64_t), compare_keys)
                    key = n_known - 1 if found == NULL else found - known
                out[row * shape[1] + i] = key
    return result
