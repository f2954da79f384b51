# For a batch whose activations outweigh the weights. A thread takes whole slices of it, and finds their
# gradients itself, a chunk of rows at a time. The activations then stay in its cache, and only gradients cross.
#
# The slices depend on the network and the batch alone. A team that cannot share them evenly goes by rows as usual,
# and finds the same gradients of the same slices in the weight phase.

from libc.string cimport memcpy

from ..block.layout cimport GAP_ROWS, Rows, ceil_div, corner, round_up
from ..block.simd cimport CACHE_LINE, LANES, PANEL, Lookahead, load, prefetch_to_write, real, store
from .factors cimport Factors, Workspace, factors_of, open_workspace, over_rows
from .gradient cimport Gradients, square_from, square_gradient
from .grids cimport share_of_rows
from .plan cimport PRODUCT, Plan, Step, Task, Tasks
from .row_phase cimport read_batch, row_phase
from .team cimport Team


cdef enum:
    CHUNK_ROWS = 192


cdef inline bint takes_slices(const Plan* plan, const Team* team) noexcept nogil:
    """One thread alone gains only where the batch is too large for its cache."""
    return plan.n_slices > 1 and plan.n_slices % team.size == 0 and (team.size > 1 or plan.batch_size > 2 * CHUNK_ROWS)


cdef inline Py_ssize_t rows_of_thread(const Plan* plan) noexcept nogil:
    return min(round_up(plan.batch_size // plan.n_slices + 2, 2), <Py_ssize_t>CHUNK_ROWS) + GAP_ROWS


cdef inline Py_ssize_t buffer_rows(const Plan* plan) noexcept nogil:
    """Of each layer's activations: enough for the batch, and for a chunk on each thread."""
    return plan.batch_size if plan.n_slices == 1 else max(plan.batch_size, plan.n_slices * rows_of_thread(plan))


cdef inline real* slice_gradient(const Plan* plan, const Task* task, Py_ssize_t index) noexcept nogil:
    return plan.slice_gradients + index * plan.n_weights + task.offset


cdef inline void chunk_gradient(const Plan* plan, Rows chunk, Py_ssize_t index, bint adds,
                                real* scratch) noexcept nogil:
    cdef Tasks square = Tasks(plan.tasks, plan.tasks)
    cdef Py_ssize_t i, j
    cdef Gradients out
    cdef Lookahead ahead
    cdef Workspace space
    ahead.count = 0
    open_workspace(&space, plan, scratch, 1)
    while square.end < plan.tasks + plan.n_tasks:
        square = square_from(plan, square.end, plan.tasks + plan.n_tasks)
        if square.first.kind != PRODUCT:
            continue
        out = Gradients(slice_gradient(plan, square.first, index),
                        (plan.stages[square.first.layer].layer.fan_in + 1) * PANEL, adds)
        for i in range((square.end - square.first) * (not adds)):  # another core may have read it at the last step
            for j from 0 <= j < square.first.rows * square.first.width by CACHE_LINE // sizeof(real):
                prefetch_to_write(out.first + i * out.step + j)
        square_gradient(plan, square, factors_of(plan, square, chunk, &space), out, &space.marks, &ahead)


cdef inline void keep_first_delta(const Plan* plan, Rows rows) noexcept nogil:
    """The gradient of what is looked up is never sliced, so it needs the delta of every place."""
    if plan.first_delta.data != NULL and plan.first_delta.data != plan.stages.delta.data:
        memcpy(corner(plan.first_delta, rows.first_place, 0).data, corner(plan.stages.delta, rows.first, 0).data,
               rows.count * plan.first_delta.stride * sizeof(real))


cdef inline void slice_phase(const Plan* plan, Step step, const Team* team, real* scratch) noexcept nogil:
    cdef Py_ssize_t each = plan.n_slices // team.size, index, done, size
    cdef Team alone = Team(0, 1, NULL, 0)
    cdef Rows rows, chunk = Rows(team.rank * rows_of_thread(plan), 0, 0)  # every chunk uses the same buffers
    for index in range(team.rank * each, (team.rank + 1) * each):
        rows = share_of_rows(step.batch_rows, index, plan.n_slices)
        size = round_up(ceil_div(rows.count + 1, rows.count // CHUNK_ROWS + 1), 6)  # even chunks of whole tiles
        for done from 0 <= done < max(rows.count, 1) by size:
            chunk.count = min(size, rows.count - done)
            chunk.first_place = rows.first + done
            read_batch(plan, step, chunk, scratch)
            row_phase(plan, step, chunk, &alone, scratch)
            chunk_gradient(plan, chunk, index, done > 0, scratch)
            keep_first_delta(plan, chunk)


cdef inline void add_up(Py_ssize_t count, const real* some, const real* more, real* total) noexcept nogil:
    cdef Py_ssize_t i
    for i from 0 <= i < count by LANES:
        store(total + i, load(some + i) + load(more + i))


cdef inline void sum_taken_slices(const Plan* plan, const Task* task, real* total) noexcept nogil:
    """The gradient of a block over the batch, from what slice_phase left."""
    cdef Py_ssize_t index
    for index in range(1, plan.n_slices):
        add_up(task.rows * task.width + task.n_biases, total if index > 1 else slice_gradient(plan, task, 0),
               slice_gradient(plan, task, index), total)


cdef inline void find_and_sum_slices(const Plan* plan, Tasks square, Step step, Gradients total, Workspace* space,
                                     Lookahead* ahead) noexcept nogil:
    """The gradients of a square over the batch. `total` is followed by as much room again."""
    cdef Py_ssize_t index, size = (square.end - square.first) * total.step
    cdef Gradients part = Gradients(total.first + size, total.step, False)
    cdef Factors factors = factors_of(plan, square, Rows(0, step.batch_rows, 0), space)
    if plan.n_slices == 1:
        square_gradient(plan, square, factors, total, &space.marks, ahead)
        return
    for index in range(plan.n_slices):
        square_gradient(plan, square, over_rows(factors, share_of_rows(step.batch_rows, index, plan.n_slices)),
                        part if index else total, &space.marks, ahead)
        if index:
            add_up(size, total.first, part.first, total.first)
