# Entry points for fastmlp.kernels. Each runs only on plain arguments, and returns None for anything else:
# the Python side then names the fault, or makes plain copies and calls again.

from .block.noise cimport FOR_DROPOUT
from .block.update cimport SGD, Optimiser, unpenalised_rule
from .face.numpy_api cimport array_is_writable
from .schedule.elementwise cimport (
    DROPOUT_BACKWARD, DROPOUT_FORWARD, N_ARRAYS, UPDATE, Elementwise, Operation, apply_share,
)
from .schedule.matmul cimport Matmul, Strided, matmul_scratch, multiply_share

# The least work that repays waking another thread.
cdef enum:
    PRODUCTS_PER_THREAD = 500_000
    VALUES_PER_THREAD = 50_000


cdef int threads_for(double useful, object n_threads, object thread_limit) except -1:
    return 1 if useful < 2 else thread_limit(n_threads, useful)


cdef bint is_flat_like(object array, int kind, int ndim, const Py_ssize_t* shape) noexcept:
    cdef int i
    if not (PyArray_Check(array) and array_type(array) == kind and array_is_flat(array) and array_ndim(array) == ndim):
        return False
    for i in range(ndim):
        if array_shape(array)[i] != shape[i]:
            return False
    return True


cdef (char*, char*) bounds(object array) noexcept:
    cdef char* low = <char*>array_data(array)
    cdef char* high = low + array_item_bytes(array)
    cdef int i
    for i in range(array_ndim(array)):
        low += min((array_shape(array)[i] - 1) * array_strides(array)[i], 0)
        high += max((array_shape(array)[i] - 1) * array_strides(array)[i], 0)
    return low, high


cdef bint may_overlap(object first, object second) noexcept:
    cdef (char*, char*) a = bounds(first), b = bounds(second)
    return a[0] < b[1] and b[0] < a[1] and array_size(first) > 0 and array_size(second) > 0


cdef bint view_strided(object array, Strided* matrix) noexcept:
    if not (PyArray_Check(array) and array_type(array) == REAL_TYPE and array_ndim(array) == 2
            and array_is_native(array)):
        return False
    cdef Py_ssize_t size = sizeof(real)
    # The stride of an axis of length one is arbitrary, and one is the fast case.
    matrix[0] = Strided(<real*>array_data(array), array_strides(array)[0] // size if array_shape(array)[0] > 1 else 1,
                        array_strides(array)[1] // size if array_shape(array)[1] > 1 else 1)
    return True


def matmul(a, b, out, n_threads, thread_limit):
    cdef Matmul job
    if not (view_strided(a, &job.a) and view_strided(b, &job.b) and array_shape(a)[1] == array_shape(b)[0] > 0):
        return None
    job.rows, job.depth, job.columns = array_shape(a)[0], array_shape(a)[1], array_shape(b)[1]
    cdef Py_ssize_t[2] shape = [job.rows, job.columns]
    if out is None:
        if <double>job.rows * job.columns > 1e8:  # the Python side checks that it fits in memory
            return None
        out = new_array(2, shape, REAL_TYPE)
    elif not (is_flat_like(out, REAL_TYPE, 2, shape) and array_is_writable(out)) or may_overlap(out, a) or (
            may_overlap(out, b)):
        return None
    view_strided(out, &job.c)
    cdef double products = <double>job.rows * job.depth * padded(job.columns)
    cdef int threads = threads_for(products / PRODUCTS_PER_THREAD, n_threads, thread_limit)
    memory = scratch_of(threads * matmul_scratch())
    job.scratch = <real*>aligned(array_data(memory), CACHE_LINE)
    with nogil:
        run_team(multiply_share, &job, threads)
    return out


cdef bint run_elementwise(Elementwise* job, Operation operation, tuple arrays, object mask, object n_threads,
                          object thread_limit) except -1:
    """`arrays` are those of elementwise.pxd. Returns whether it ran."""
    cdef int i, j
    first = arrays[0]
    if not PyArray_Check(first):
        return False
    for i in range(N_ARRAYS):
        job.arrays[i] = NULL
    for i in range(len(arrays)):
        array = arrays[i]
        if not is_flat_like(array, REAL_TYPE, array_ndim(first), array_shape(first)):
            return False
        for j in range(i):
            if not array_is_writable(array) or (
                    may_overlap(array, arrays[j]) and (operation == UPDATE or array is not first)):
                return False
        job.arrays[i] = <real*>array_data(array)
    job.mask = NULL
    if operation != UPDATE:
        if not is_flat_like(mask, NPY_BOOL, array_ndim(first), array_shape(first)) or may_overlap(mask, arrays[1]):
            return False
        job.mask = <uint8_t*>array_data(mask)
    job.operation = operation
    job.size = array_size(first)
    cdef int threads = threads_for(<double>job.size / VALUES_PER_THREAD, n_threads, thread_limit)
    with nogil:
        run_team(apply_share, job, threads)
    return True


cdef object new_like(object array, int kind):
    """None if `array` is not a plain one, which might claim any size."""
    if PyArray_Check(array) and array_is_flat(array):
        return new_array(array_ndim(array), array_shape(array), kind)


def dropout_forward(values, double rate, uint64_t seed, out, n_threads, thread_limit):
    cdef Elementwise job
    job.dropout = dropout_at(rate)
    job.key = noise_key(seed, 0, FOR_DROPOUT, 0)
    out, mask = new_like(values, REAL_TYPE) if out is None else out, new_like(values, NPY_BOOL)
    if run_elementwise(&job, DROPOUT_FORWARD, (values, out), mask, n_threads, thread_limit):
        return out, mask


def dropout_backward(gradient, mask, double rate, out, n_threads, thread_limit):
    cdef Elementwise job
    job.dropout = dropout_at(rate)
    out = new_like(gradient, REAL_TYPE) if out is None else out
    if run_elementwise(&job, DROPOUT_BACKWARD, (gradient, out), mask, n_threads, thread_limit):
        return out


def update(tuple arrays, tuple settings, n_threads, thread_limit):
    """SGD for (gradient, weights), and Adam for (gradient, weights, first moment, second moment)."""
    cdef Optimiser optimiser = Optimiser(ADAM if len(arrays) == 4 else SGD, 0, False, 0, 0, 0, 0, 0)
    cdef Elementwise job
    rate, l1, l2, step, optimiser.beta_1, optimiser.beta_2, optimiser.epsilon = settings
    job.rule = unpenalised_rule(&optimiser, rate, step)
    job.rule.l1, job.rule.l2 = l1, l2
    if run_elementwise(&job, UPDATE, arrays, None, n_threads, thread_limit):
        return True
