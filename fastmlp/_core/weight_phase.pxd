# Phase two of a step: a thread computes the gradient of its blocks of weights over the whole batch,
# and updates each block while its gradient is in L1.

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from .layout cimport Matrix, ceil_div, corner, padded, panel_width, weight_offset
from .noise cimport FOR_INPUT_DROPOUT, FOR_WEIGHT_NOISE, add_gaussian_row, noise_key
from .pack cimport pair_columns, pair_rows, transpose
from .passes cimport Stage, add_scaled, sparse_input
from .plan cimport Plan, Step, Task, Tasks
from .simd cimport (
    CACHE_LINE, LANES, PANEL, STORE, Lookahead, Product, expect, first_lane, multiply, pair_across, prefetch_to_write,
    real, splat, subkey,
)
from .update cimport LBFGS, Rule, cap_norms, follow_average, unpenalised_rule, update_weights


cdef inline bint has_biases(const Plan* plan, const Task* task) noexcept nogil:
    return task.row + task.rows == plan.stages[task.layer].layer.fan_in


cdef inline bint is_sparse(const Plan* plan, const Task* task) noexcept nogil:
    return task.layer == 0 and plan.source.row_starts != NULL


cdef inline void scatter_sparse_gradient(const Plan* plan, Step step, Py_ssize_t first_unit,
                                         Py_ssize_t end_unit) noexcept nogil:
    """Adds the batch's entries in a range of columns to the first layer's gradient."""
    cdef const Stage* stage = plan.stages
    cdef uint64_t key = noise_key(plan.noise.seed, step.index, FOR_INPUT_DROPOUT, 0)
    cdef Py_ssize_t slot, row, unit, column
    cdef int64_t entry
    cdef real value
    for slot in range(step.batch_rows):
        row = plan.slots[slot].source_row
        for entry in range(plan.source.row_starts[row], plan.source.row_starts[row + 1]):
            unit = plan.source.columns[entry]
            if first_unit <= unit < end_unit:
                value = sparse_input(&plan.source, plan.encoding, entry, plan.noise.input_dropout, subkey(key, slot))
                for column from 0 <= column < stage.layer.fan_out by PANEL:
                    add_scaled(value, corner(stage.delta, slot, column).data,
                               plan.gradient + weight_offset(&stage.layer, unit, column),
                               panel_width(stage.layer.fan_out, column))


# The two factors of a layer's weight gradient, which is inputs.T @ delta.
cdef struct Factors:
    Matrix inputs, delta
    Py_ssize_t depth
    bint paired


cdef inline Factors factors_of(const Stage* stage, Step step) noexcept nogil:
    if stage.pairs.weights_across == NULL:
        return Factors(stage.inputs, stage.delta, step.batch_rows, False)
    return Factors(stage.pairs.inputs_across, stage.pairs.delta_across, ceil_div(step.batch_rows, 2), True)


cdef inline void multiply_down(Factors factors, Matrix left, Py_ssize_t rows, Matrix right, Py_ssize_t columns,
                               real* out, bint adds, Lookahead* ahead) noexcept nogil:
    """out = left.T @ right, over the batch. It has `rows` contiguous rows of `columns`."""
    cdef Product product
    product.paired = factors.paired
    product.depth = factors.depth
    product.a = left.data
    product.a_row = 1
    product.a_step = left.stride
    product.b = right.data
    product.b_step = right.stride
    product.c = out
    product.start = out if adds else NULL
    product.c_row = product.start_row = columns
    product.finish = STORE
    multiply(&product, rows, columns, ahead)


cdef inline void block_gradient(const Plan* plan, const Task* task, Step step, real* out, bint adds,
                                Lookahead* ahead) noexcept nogil:
    cdef Factors factors = factors_of(plan.stages + task.layer, step)
    cdef Matrix inputs = corner(factors.inputs, 0, task.row), delta = corner(factors.delta, 0, task.column)
    cdef Py_ssize_t fan_out = plan.stages[task.layer].layer.fan_out
    cdef real* biases = out + task.rows * task.width
    cdef real one
    if is_sparse(plan, task):
        pass  # scatter_sparse_gradient has done the weights
    elif fan_out < LANES and not adds:  # the transposed gradient fills whole vectors, where this one is mostly padding
        multiply_down(factors, delta, fan_out, inputs, padded(task.rows), biases, False, ahead)
        transpose(Matrix(biases, padded(task.rows)), fan_out, task.rows, Matrix(out, task.width))
    else:
        multiply_down(factors, inputs, task.rows, delta, task.width, out, adds, ahead)
    if has_biases(plan, task):  # weights on an input that is always one
        one = first_lane(pair_across(splat(1), splat(1))) if factors.paired else <real>1
        multiply_down(factors, Matrix(&one, 0), 1, delta, task.width, biases, adds, ahead)


cdef inline void expect_task(const Plan* plan, const Task* task, Step step, bint is_first_panel,
                             Lookahead* ahead) noexcept nogil:
    """Announces the task after `task`, the most urgent part last."""
    cdef const Task* following = task + 1
    cdef Factors factors = factors_of(plan.stages + following.layer, step)
    cdef Py_ssize_t size = following.rows * following.width
    if plan.average != NULL:
        expect(ahead, plan.average + following.offset, 1, size, 0)
    if plan.second_moment != NULL:
        expect(ahead, plan.second_moment + following.offset, 1, size, 0)
    if plan.first_moment != NULL:
        expect(ahead, plan.first_moment + following.offset, 1, size, 0)
    expect(ahead, plan.weights + following.offset, 1, size, 0)
    if following.layer != task.layer or following.column != task.column:
        expect(ahead, factors.delta.data + following.column, factors.depth, following.width, factors.delta.stride)
    elif following.column == 0 or is_first_panel:  # later panels find the inputs in L2
        expect(ahead, factors.inputs.data + following.row, factors.depth, following.rows, factors.inputs.stride)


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
        if has_biases(plan, task):
            start = task.offset + task.rows * task.width
            memcpy(plan.noisy_weights + start, plan.weights + start, task.width * sizeof(real))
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
                       (task.rows + has_biases(plan, task)) * task.width, plan.weights + task.offset,
                       plan.average + task.offset)
    refresh_copies(plan, task, steps_done)


cdef inline double update_at(const Plan* plan, const Rule* rule, Py_ssize_t offset, Py_ssize_t count,
                             const real* gradient) noexcept nogil:
    return update_weights(rule[0], count, plan.weights + offset, gradient,
                          plan.first_moment + offset if plan.first_moment != NULL else NULL,
                          plan.second_moment + offset if plan.second_moment != NULL else NULL)


cdef inline void weight_phase(const Plan* plan, Step step, Tasks tasks, bint is_shared, real* scratch) noexcept nogil:
    cdef Task* task = tasks.first
    cdef double rate = plan.learning_rate * min(1.0, (step.index + 1.0) / max(plan.optimiser.warmup_steps, 1))
    cdef Rule for_biases = unpenalised_rule(&plan.optimiser, rate, step.index + 1), rule = for_biases
    cdef double alpha = plan.penalties.alpha / (step.batch_rows * plan.mean_weight)
    cdef Py_ssize_t size
    cdef real* gradient
    cdef Lookahead ahead
    rule.retained = 1 - rate * plan.penalties.weight_decay
    while task < tasks.end:
        ahead.count = 0
        if plan.optimiser.solver == LBFGS:
            block_gradient(plan, task, step, plan.gradient + task.offset, True, &ahead)
            task += 1
            continue
        gradient = scratch
        if is_sparse(plan, task):
            gradient = plan.gradient + task.offset
        elif task + 1 < tasks.end and plan.stages.prefetches:
            expect_task(plan, task, step, task.column == tasks.first.column, &ahead)
            if is_shared:
                claim(plan, task)
        block_gradient(plan, task, step, gradient, False, &ahead)

        size = task.rows * task.width
        rule.l1 = plan.penalties.l1[task.layer]
        rule.l2 = plan.penalties.l2[task.layer] + alpha
        rule.proximal = plan.penalties.proximal and rule.l1 != 0
        task.penalty += step.batch_rows * update_at(plan, &rule, task.offset, size, gradient)
        if has_biases(plan, task):
            update_at(plan, &for_biases, task.offset + size, task.width, gradient + size)
        if is_sparse(plan, task):
            memset(gradient, 0, size * sizeof(real))
        if plan.penalties.max_norm == 0:
            settle(plan, task, step.index + 1)
        task += 1


cdef inline void cap_panel(const Plan* plan, const Task* task, Py_ssize_t steps_done) noexcept nogil:
    """The first block of each panel applies max-norm to all of it."""
    if task.row == 0:
        cap_norms(plan.penalties.max_norm, plan.weights + task.offset, plan.stages[task.layer].layer.fan_in, task.width)
