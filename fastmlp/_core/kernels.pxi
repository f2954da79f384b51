# Entry points for fastmlp.kernels, which checks their arguments.

from .elementwise cimport DROPOUT_BACKWARD, DROPOUT_FORWARD, UPDATE, Elementwise, Operation, apply_share
from .matmul cimport Matmul, Strided, matmul_scratch, multiply_share
from .noise cimport FOR_DROPOUT
from .update cimport Optimiser, unpenalised_rule


cdef Strided view_strided(object array) except *:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef Strided matrix = Strided(<real*>view.buf, view.strides[0] // view.itemsize, view.strides[1] // view.itemsize)
    PyBuffer_Release(&view)
    return matrix


def matmul(a, b, out, int n_threads):
    cdef Matmul job
    job.rows, job.depth = a.shape
    job.columns = b.shape[1]
    job.a = view_strided(a)
    job.b = view_strided(b)
    job.c = Matrix(<real*>address(out, sizeof(real), job.rows * job.columns, True), job.columns)
    cdef void* memory = allocate_briefly(n_threads * matmul_scratch() * sizeof(real))
    job.scratch = <real*>aligned(memory, CACHE_LINE)
    with nogil:
        run_team(multiply_share, &job, n_threads)
    free(memory)


cdef void run_elementwise(Elementwise* job, Operation operation, tuple arrays, object mask, int n_threads) except *:
    cdef int i
    job.operation = operation
    job.size = arrays[0].size
    for i in range(4):
        job.arrays[i] = <real*>address(arrays[i], sizeof(real), job.size, i > 0)
    job.mask = <uint8_t*>address(mask, 1, job.size, operation == DROPOUT_FORWARD)
    with nogil:
        run_team(apply_share, job, n_threads)


def dropout_forward(values, double rate, uint64_t seed, out, mask, int n_threads):
    cdef Elementwise job
    job.dropout = dropout_at(rate)
    job.key = noise_key(seed, 0, FOR_DROPOUT, 0)
    run_elementwise(&job, DROPOUT_FORWARD, (values, out, None, None), mask, n_threads)


def dropout_backward(gradient, mask, double rate, out, int n_threads):
    cdef Elementwise job
    job.dropout = dropout_at(rate)
    run_elementwise(&job, DROPOUT_BACKWARD, (gradient, out, None, None), mask, n_threads)


def update(weights, gradient, first, second, optimiser, Py_ssize_t step, double rate, double l1, double l2,
           int n_threads):
    cdef Optimiser settings = Optimiser(optimiser.solver, 0, False, optimiser.beta_1, optimiser.beta_2,
                                        optimiser.epsilon, 0, 0)
    cdef Elementwise job
    job.rule = unpenalised_rule(&settings, rate, step)
    job.rule.l1 = l1
    job.rule.l2 = l2
    run_elementwise(&job, UPDATE, (gradient, weights, first, second), None, n_threads)
