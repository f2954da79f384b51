# The part of NumPy's C interface that we use. `cimport numpy` would not build for the stable ABI.

cdef extern from "numpy/arrayobject.h":
    """
    #define AS_ARRAY(object) ((PyArrayObject *)(object))
    #define array_data(array) PyArray_DATA(AS_ARRAY(array))
    #define array_ndim(array) PyArray_NDIM(AS_ARRAY(array))
    #define array_shape(array) ((Py_ssize_t *)PyArray_DIMS(AS_ARRAY(array)))
    #define array_strides(array) ((Py_ssize_t *)PyArray_STRIDES(AS_ARRAY(array)))
    #define array_size(array) PyArray_SIZE(AS_ARRAY(array))
    #define array_item_bytes(array) PyArray_ITEMSIZE(AS_ARRAY(array))
    #define array_type(array) PyArray_TYPE(AS_ARRAY(array))
    #define array_is_native(array) PyArray_ISBEHAVED_RO(AS_ARRAY(array))
    #define array_is_flat(array) PyArray_ISCARRAY_RO(AS_ARRAY(array))
    #define array_is_writable(array) PyArray_ISWRITEABLE(AS_ARRAY(array))
    #define new_array(ndim, shape, type) PyArray_SimpleNew(ndim, (npy_intp *)(shape), type)
    """
    enum:
        NPY_BOOL
        NPY_UINT8
        NPY_INT64
        NPY_FLOAT32
        NPY_FLOAT64

    int _import_array() except -1
    bint PyArray_Check(object candidate)
    bint PyArray_CheckExact(object candidate)

    # These take an array without checking that it is one.
    void* array_data(object array)
    int array_ndim(object array)
    Py_ssize_t* array_shape(object array)
    Py_ssize_t* array_strides(object array)
    Py_ssize_t array_size(object array)
    Py_ssize_t array_item_bytes(object array)
    int array_type(object array)
    bint array_is_native(object array)  # aligned, and in the machine's byte order
    bint array_is_flat(object array)  # native and C-contiguous
    bint array_is_writable(object array)

    object new_array(int ndim, const Py_ssize_t* shape, int type)
