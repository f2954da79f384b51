# Phase two of a step: a thread computes the gradient of its blocks of weights over the whole batch,
# and updates each block while its gradient is in L1.

from libc.string cimport memset

from ..block.layout cimport Rows, weight_offset
from ..block.passes cimport Stage
from ..block.simd cimport CACHE_LINE, Lookahead, expect, prefetch_to_write, real
from ..block.update cimport LBFGS, Rule
from .applying cimport apply_gradient, rule_for_biases, rule_for_weights
from .gradient cimport Factors, block_gradient, factors_of
from .lookup_tasks cimport update_chosen_labels, update_labels, update_ramps
from .plan cimport LABELS, PRODUCT, RAMPS, SCATTERED, Plan, Step, Task, Tasks
from .slices cimport sum_slices, takes_slices
from .team cimport Team


cdef inline void expect_task(const Plan* plan, const Task* task, Step step, bint is_first_panel,
                             Lookahead* ahead) noexcept nogil:
    """Announces the task after `task`, the most urgent part last."""
    cdef const Task* following = task + 1
    cdef Factors factors = factors_of(plan.stages + following.layer, Rows(0, step.batch_rows, 0))
    cdef Py_ssize_t size = following.rows * following.width
    if plan.average != NULL:
        expect(ahead, plan.average + following.offset, 1, size, 0)
    if plan.second_moment != NULL:
        expect(ahead, plan.second_moment + following.offset, 1, size, 0)
    if plan.first_moment != NULL:
        expect(ahead, plan.first_moment + following.offset, 1, size, 0)
    expect(ahead, plan.weights + following.offset, 1, size, 0)
    if following.layer == task.layer and plan.stages[task.layer].is_banded and following.row > 0:
        if following.row != task.row:  # the first band left the delta in L2
            expect(ahead, factors.left.data + following.input, factors.depth, following.rows, factors.left.stride)
    elif following.layer != task.layer or following.column != task.column:
        expect(ahead, factors.right.data + following.column, factors.depth, following.width, factors.right.stride)
    elif following.column == 0 or is_first_panel:  # later panels find the inputs in L2
        expect(ahead, factors.left.data + following.input, factors.depth, following.rows, factors.left.stride)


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


cdef inline void find_gradient(const Plan* plan, Step step, const Task* task, Tasks tasks, const Team* team,
                               real* gradient) noexcept nogil:
    cdef Lookahead ahead
    ahead.count = 0
    if task.kind == PRODUCT and plan.optimiser.solver != LBFGS:
        if (task + 1 < tasks.end and task[1].kind == PRODUCT and plan.stages.prefetches
                and not takes_slices(plan, team)):
            expect_task(plan, task, step, task.column == tasks.first.column, &ahead)
        if team.size > 1:
            claim(plan, task)
    if plan.n_slices == 1:
        block_gradient(plan, task, Rows(0, step.batch_rows, 0), gradient, False, &ahead)
    else:
        sum_slices(plan, task, step, team, gradient, &ahead)


cdef inline void weight_phase(const Plan* plan, Step step, Tasks tasks, const Team* team,
                              real* scratch) noexcept nogil:
    if tasks.first == tasks.end:
        return
    cdef Rule for_biases = rule_for_biases(plan, step), rule = for_biases
    cdef const Task* task
    cdef Py_ssize_t i
    cdef real* gradient
    for i in range(tasks.end - tasks.first):
        task = tasks.first + i
        if i == 0 or task.layer != task[-1].layer:
            rule = rule_for_weights(plan, step, task.layer, for_biases)
        if task.kind == PRODUCT or task.kind == SCATTERED:
            gradient = scratch if task.kind == PRODUCT else plan.gradient + task.offset
            find_gradient(plan, step, task, tasks, team, gradient)
            apply_gradient(plan, step, task, &rule, &for_biases, gradient)
            if task.kind == SCATTERED:
                memset(gradient, 0, task.rows * task.width * sizeof(real))
        elif task.kind == RAMPS:
            update_ramps(plan, step, task, &rule, scratch)
        elif task.kind == LABELS:
            update_labels(plan, step, task, &rule, scratch)
        else:
            update_chosen_labels(plan, step, task, &rule, scratch)
