# Phase two of a step: a thread computes the gradient of its blocks of weights over the whole batch,
# and updates each block while its gradient is in L1.

from libc.string cimport memset

from ..block.layout cimport Rows, weight_offset
from ..block.passes cimport Stage
from ..block.simd cimport CACHE_LINE, PANEL, STRETCH, Lookahead, expect, prefetch_to_write, real
from ..block.update cimport LBFGS, Rule
from .applying cimport apply_gradient, rule_for_biases, rule_for_weights
from .factors cimport Factors, Workspace, factors_at, open_workspace
from .gradient cimport Gradients, square_from
from .lookup_tasks cimport update_chosen_labels, update_labels, update_ramps
from .plan cimport LABELS, PRODUCT, RAMPS, SCATTERED, Plan, Step, Task, Tasks
from .slices cimport find_and_sum_slices, sum_taken_slices, takes_slices
from .team cimport Team


cdef inline void expect_square(const Plan* plan, const Task* task, Tasks square, Step step, bint is_first_panel,
                               Lookahead* ahead) noexcept nogil:
    """Announces the square that follows `task`, the most urgent part last."""
    cdef const Task* following = square.first
    cdef const Stage* stage = plan.stages + following.layer
    cdef Factors factors = factors_at(stage, following, Rows(0, step.batch_rows, 0))
    cdef Py_ssize_t count = square.end - square.first, size = following.rows * following.width, i
    cdef const real** state = [plan.average, plan.second_moment, plan.first_moment, plan.weights]
    for i in range(4):
        if state[i] != NULL:
            expect(ahead, state[i] + following.offset, count, size, (stage.layer.fan_in + 1) * PANEL)
    if following.layer == task.layer and stage.is_banded and following.row > 0:
        if following.row != task.row:  # the first band left the delta in L2
            expect(ahead, factors.left.data, min(factors.depth, <int>STRETCH), following.rows, factors.left.stride)
    elif following.layer != task.layer or following.column != task.column:
        expect(ahead, factors.right.data, factors.depth, count * following.width, factors.right.stride)
    elif following.column == 0 or is_first_panel:  # later panels find the inputs in L2
        expect(ahead, factors.left.data, factors.depth, following.rows, factors.left.stride)


cdef inline void claim(const Plan* plan, const Task* task) noexcept nogil:
    """Other cores have read these weights. Takes them back while the gradient is computed, before they are written."""
    cdef const Stage* stage = plan.stages + task.layer
    cdef const real* block = stage.weights + task.offset
    cdef Py_ssize_t i, size = task.rows * task.width
    if stage.pairs.weights_across != NULL:
        block = stage.pairs.weights_across + weight_offset(&stage.layer, task.row // 2, task.column)
        size //= 2
    for i from 0 <= i < size by CACHE_LINE // sizeof(real):
        prefetch_to_write(block + i)


cdef inline void update_square(const Plan* plan, Step step, Tasks square, Tasks tasks, const Team* team,
                               const Rule* rule, const Rule* for_biases, Workspace* space,
                               real* scratch) noexcept nogil:
    cdef Task* task = square.first
    cdef real* room = scratch if task.kind == PRODUCT else plan.gradient + task.offset
    cdef Gradients out = Gradients(room, task.rows * task.width + task.n_biases, False)
    cdef bint is_sliced = takes_slices(plan, team), updates = task.kind == PRODUCT and plan.optimiser.solver != LBFGS
    cdef Py_ssize_t i
    cdef Lookahead ahead
    ahead.count = 0
    if updates and plan.stages.prefetches and not is_sliced and square.end < tasks.end and square.end.kind == PRODUCT:
        expect_square(plan, task, square_from(plan, square.end, tasks.end), step, task.column == tasks.first.column,
                      &ahead)
    for i in range((square.end - task) * (updates and team.size > 1)):
        claim(plan, task + i)
    if not is_sliced:
        find_and_sum_slices(plan, square, step, out, space, &ahead)
    for i in range(square.end - task):
        if is_sliced:
            sum_taken_slices(plan, task + i, out.first)
        apply_gradient(plan, step, task + i, rule, for_biases, out.first + i * out.step * (not is_sliced))
    if task.kind == SCATTERED:
        memset(out.first, 0, task.rows * task.width * sizeof(real))


cdef inline void weight_phase(const Plan* plan, Step step, Tasks tasks, const Team* team,
                              real* scratch) noexcept nogil:
    if tasks.first == tasks.end:
        return
    cdef Rule for_biases = rule_for_biases(plan, step), rule = for_biases
    cdef Tasks square = Tasks(tasks.first, tasks.first)
    cdef const Task* task
    cdef Workspace space
    open_workspace(&space, plan, scratch, team.size)
    while square.end < tasks.end:
        task, square = square.end, square_from(plan, square.end, tasks.end)
        if task == tasks.first or task.layer != task[-1].layer:
            rule = rule_for_weights(plan, step, task.layer, for_biases)
        if task.kind == PRODUCT or task.kind == SCATTERED:
            update_square(plan, step, square, tasks, team, &rule, &for_biases, &space, scratch)
        elif task.kind == RAMPS:
            update_ramps(plan, step, task, &rule, scratch)
        elif task.kind == LABELS:
            update_labels(plan, step, task, &rule, scratch)
        else:
            update_chosen_labels(plan, step, task, &rule, scratch)
