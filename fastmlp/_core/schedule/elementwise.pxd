# Training's dropout and update kernels, run over flat arrays of any length.

from libc.stdint cimport uint8_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from ..block.noise cimport Dropout, dropout_backward_row, dropout_row
from ..block.simd cimport LANES, real, subkey
from ..block.update cimport Rule, State, Tally, update_weights
from .team cimport Team, share_start


cdef enum:
    RUN = 4096  # a flat array counts as rows of this length, each with its own key
    N_ARRAYS = 4

cdef enum Operation:
    DROPOUT_FORWARD  # arrays: values, out
    DROPOUT_BACKWARD  # arrays: gradient, out
    UPDATE  # arrays: gradient, weights, first moment, second moment


cdef struct Elementwise:
    Operation operation
    Py_ssize_t size
    (real*)[N_ARRAYS] arrays  # the first is only read; unused ones are NULL
    uint8_t* mask
    Dropout dropout
    uint64_t key
    Rule rule


cdef inline void apply_vectors(const Elementwise* job, Py_ssize_t start, Py_ssize_t count, real** arrays,
                               uint8_t* mask) noexcept nogil:
    cdef Rule rule
    if job.operation == DROPOUT_FORWARD:
        dropout_row(job.dropout, subkey(job.key, start // RUN), start % RUN, count, arrays[0], arrays[1], mask)
    elif job.operation == DROPOUT_BACKWARD:
        dropout_backward_row(job.dropout, count, arrays[0], mask, arrays[1])
    else:
        # These are never used here. As constants they cost the loop nothing, and leave the compiler no
        # choice of which product to fuse, so that each of its copies rounds alike.
        rule = job.rule
        rule.proximal, rule.momentum, rule.retained = False, 0, 1
        update_weights(rule, count, arrays[0], State(arrays[1], arrays[2], arrays[3], NULL), Tally(NULL, count, 0))


cdef inline void apply_few(const Elementwise* job, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    """Less than a vector of values go through a padded copy, and so round exactly as the others."""
    cdef real[N_ARRAYS][LANES] copies
    cdef (real*)[N_ARRAYS] arrays
    cdef uint8_t[LANES] mask
    cdef int i
    memset(copies, 0, sizeof(copies))
    memset(mask, 0, LANES)
    for i in range(N_ARRAYS):
        arrays[i] = copies[i]
        if job.arrays[i] != NULL:
            memcpy(copies[i], job.arrays[i] + start, count * sizeof(real))
    if job.operation == DROPOUT_BACKWARD:
        memcpy(mask, job.mask + start, count)
    apply_vectors(job, start, LANES, arrays, mask)
    for i in range(1, N_ARRAYS):
        if job.arrays[i] != NULL:
            memcpy(job.arrays[i] + start, copies[i], count * sizeof(real))
    if job.operation == DROPOUT_FORWARD:
        memcpy(job.mask + start, mask, count)


cdef inline void apply_share(void* argument, Team* team) noexcept nogil:
    cdef const Elementwise* job = <const Elementwise*>argument
    cdef Py_ssize_t head = 0, whole, end, start
    cdef (real*)[N_ARRAYS] arrays
    cdef int i
    if job.operation == UPDATE:  # NumPy does not align arrays, and a vector that straddles two cache lines is slow
        head = min(<Py_ssize_t>(-<uintptr_t>job.arrays[1] // sizeof(real) % LANES), job.size)
    whole = (job.size - head) // LANES * LANES
    end = head + share_start(whole, RUN, team.rank + 1, team.size)
    if team.rank == 0 and head > 0:
        apply_few(job, 0, head)
    for start from head + share_start(whole, RUN, team.rank, team.size) <= start < end by RUN:
        for i in range(N_ARRAYS):
            arrays[i] = job.arrays[i] + start if job.arrays[i] != NULL else NULL
        apply_vectors(job, start, min(<Py_ssize_t>RUN, end - start), arrays,
                      job.mask + start if job.mask != NULL else NULL)
    if team.rank == team.size - 1 and end < job.size:
        apply_few(job, end, job.size - end)
