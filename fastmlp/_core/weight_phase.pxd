# Phase two of a step: a thread computes the gradient of its blocks of weights over the whole batch,
# and updates each block while its gradient is in L1.

from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from .gradient cimport Factors, block_gradient, factors_of, is_sparse
from .layout cimport Layer, Matrix, padded, weight_offset
from .noise cimport FOR_WEIGHT_NOISE, add_gaussian_row, noise_key
from .pack cimport clear_padding, pair_columns, pair_rows
from .passes cimport Rows, Stage
from .plan cimport Plan, Step, Task, Tasks
from .simd cimport CACHE_LINE, Lookahead, expect, prefetch_to_write, real, subkey
from .slices cimport sum_slices, takes_slices
from .team cimport Team
from .update cimport LBFGS, Rule, add_compensated, cap_norm, cap_norms, follow_average, unpenalised_rule, update_weights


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
    if following.layer != task.layer or following.column != task.column:
        expect(ahead, factors.right.data + following.column, factors.depth, following.width, factors.right.stride)
    elif following.column == 0 or is_first_panel:  # later panels find the inputs in L2
        expect(ahead, factors.left.data + following.row, factors.depth, following.rows, factors.left.stride)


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


cdef inline void refresh_copies(const Plan* plan, const Task* task, Py_ssize_t steps_done) noexcept nogil:
    """Rewrites the noisy and the bfloat16 copies of a block, which the next step's products read."""
    cdef const Stage* stage = plan.stages + task.layer
    cdef Matrix block = Matrix(<real*>stage.weights + task.offset, task.width)
    cdef Py_ssize_t row, start, stride
    cdef uint64_t key
    if plan.noisy_weights != NULL:
        key = noise_key(plan.noise.seed, steps_done, FOR_WEIGHT_NOISE, task.layer)
        for row in range(task.rows):
            start = task.offset + row * task.width
            add_gaussian_row(plan.noise.weights, subkey(key, task.row + row), task.column, task.width,
                             plan.weights + start, plan.noisy_weights + start)
        if stage.layer.is_flat and task.n_biases:
            clear_padding(block.data, stage.layer.fan_in - task.column)
        start = task.offset + task.rows * task.width
        memcpy(plan.noisy_weights + start, plan.weights + start, task.n_biases * sizeof(real))
    if stage.pairs.weights_across != NULL:
        start = weight_offset(&stage.layer, task.row // 2, task.column)
        pair_rows(block, task.rows, task.width, Matrix(stage.pairs.weights_across + start, task.width))
        if task.layer > 0:
            stride = padded(task.width // 2)
            start = weight_offset(&stage.layer, 0, task.column) + task.row * stride
            pair_columns(block, task.rows, task.width, Matrix(stage.pairs.weights_along + start, stride))


cdef inline void settle(const Plan* plan, const Task* task, Py_ssize_t steps_done) noexcept nogil:
    """Passes a block's new weights on to what follows them."""
    cdef double decay
    if plan.average != NULL:
        # A short memory at first, so that the initial weights are soon forgotten.
        decay = min(plan.optimiser.average, (steps_done + 1.0) / (steps_done + 10.0))
        follow_average(1 - decay, plan.penalties.proximal and plan.penalties.l1[task.layer] != 0,
                       task.rows * task.width + task.n_biases, plan.weights + task.offset,
                       plan.average + task.offset)
    refresh_copies(plan, task, steps_done)


cdef inline double update_at(const Plan* plan, const Rule* rule, Py_ssize_t offset, Py_ssize_t count,
                             const real* gradient) noexcept nogil:
    return update_weights(rule[0], count, plan.weights + offset, gradient,
                          plan.first_moment + offset if plan.first_moment != NULL else NULL,
                          plan.second_moment + offset if plan.second_moment != NULL else NULL)


cdef inline void add_to_gradient(const Plan* plan, const Task* task, Step step, real* scratch) noexcept nogil:
    """For L-BFGS, whose line search needs a sum over all rows that is as good as one in double."""
    cdef Py_ssize_t size = task.rows * task.width
    cdef Lookahead ahead
    ahead.count = 0
    block_gradient(plan, task, Rows(0, step.batch_rows, 0), scratch, False, &ahead)
    if is_sparse(plan, task):
        memcpy(scratch, plan.gradient + task.offset, size * sizeof(real))
        memset(plan.gradient + task.offset, 0, size * sizeof(real))
    if step.position == 0:
        memset(plan.lost_digits + task.offset, 0, (size + task.n_biases) * sizeof(real))
    add_compensated(size + task.n_biases, scratch, plan.total_gradient + task.offset, plan.lost_digits + task.offset)


cdef inline void weight_phase(const Plan* plan, Step step, Tasks tasks, const Team* team,
                              real* scratch) noexcept nogil:
    cdef Rows batch = Rows(0, step.batch_rows, 0)
    cdef Task* task = tasks.first
    cdef double rate = plan.learning_rate * min(1.0, (step.index + 1.0) / max(plan.optimiser.warmup_steps, 1))
    cdef Rule for_biases = unpenalised_rule(&plan.optimiser, rate, step.index + 1), rule = for_biases
    cdef double alpha = plan.penalties.alpha / (step.batch_rows * plan.mean_weight), penalty
    cdef Py_ssize_t size
    cdef real* gradient
    cdef Lookahead ahead
    rule.retained = 1 - rate * plan.penalties.weight_decay
    while task < tasks.end:
        ahead.count = 0
        if plan.optimiser.solver == LBFGS:
            add_to_gradient(plan, task, step, scratch)
            task += 1
            continue
        gradient = scratch
        if is_sparse(plan, task):
            gradient = plan.gradient + task.offset
        elif task + 1 < tasks.end and plan.stages.prefetches and not takes_slices(plan, team):
            expect_task(plan, task, step, task.column == tasks.first.column, &ahead)
        if team.size > 1 and not is_sparse(plan, task):
            claim(plan, task)
        if plan.n_slices == 1:
            block_gradient(plan, task, batch, gradient, False, &ahead)
        else:
            sum_slices(plan, task, step, team, gradient, &ahead)

        size = task.rows * task.width
        rule.l1 = plan.penalties.l1[task.layer]
        rule.l2 = plan.penalties.l2[task.layer] + alpha
        rule.proximal = plan.penalties.proximal and rule.l1 != 0
        penalty = update_at(plan, &rule, task.offset, size, gradient)
        plan.tallies[task - plan.tasks].penalty += step.batch_rows * penalty
        if task.n_biases:
            update_at(plan, &for_biases, task.offset + size, task.n_biases, gradient + size)
        if is_sparse(plan, task):
            memset(gradient, 0, size * sizeof(real))
        if plan.penalties.max_norm == 0:
            settle(plan, task, step.index + 1)
        task += 1


cdef inline void cap_panel(const Plan* plan, const Task* task, Py_ssize_t steps_done) noexcept nogil:
    """The first block of each panel applies max-norm to all of it."""
    cdef const Layer* layer = &plan.stages[task.layer].layer
    if layer.is_flat:
        if task.column == 0:
            cap_norm(plan.penalties.max_norm, plan.weights + task.offset, layer.fan_in)
    elif task.row == 0:
        cap_norms(plan.penalties.max_norm, plan.weights + task.offset, layer.fan_in, task.width)
