# What happens to a block of weights once its gradient is known. A block is a Task within one panel.

from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from ..block.inputs cimport sum_ramps
from ..block.layout cimport Layer, Matrix, padded, panel_width, weight_offset
from ..block.noise cimport FOR_WEIGHT_NOISE, add_gaussian_row, noise_key
from ..block.pack cimport clear_padding, pair_columns, pair_rows
from ..block.passes cimport Stage
from ..block.simd cimport PANEL, real, subkey
from ..block.update cimport (
    ADAM, LBFGS, Rule, State, Tally, add_compensated, cap_norm, cap_norms, follow_average, unpenalised_rule,
    update_by_adam, update_weights,
)
from .plan cimport LABELS, RAMPS, STRIP_ROWS, Plan, Step, Task


cdef inline Task block_of(const Plan* plan, const Task* task, Py_ssize_t row, Py_ssize_t rows,
                          Py_ssize_t column) noexcept nogil:
    """A part of a task of lookups, which spans every panel."""
    cdef Task block = task[0]
    block.row, block.rows, block.column = row, rows, column
    block.width = panel_width(plan.stages.layer.fan_out, column)
    block.offset = weight_offset(&plan.stages.layer, row, column)
    return block


cdef inline real* shifted(real* values, Py_ssize_t offset) noexcept nogil:
    return values + offset if values != NULL else NULL


cdef inline State state_at(const Plan* plan, Py_ssize_t offset) noexcept nogil:
    return State(plan.weights + offset, shifted(plan.first_moment, offset), shifted(plan.second_moment, offset),
                 shifted(plan.average, offset))


cdef inline double average_gain(const Plan* plan, Py_ssize_t steps_done) noexcept nogil:
    """A short memory at first, so that the initial weights are soon forgotten."""
    return 1 - min(plan.optimiser.average, (steps_done + 1.0) / (steps_done + 10.0))


cdef inline double learning_rate(const Plan* plan, Step step) noexcept nogil:
    return plan.learning_rate * min(1.0, (step.index + 1.0) / max(plan.optimiser.warmup_steps, 1))


cdef inline Rule rule_for_biases(const Plan* plan, Step step) noexcept nogil:
    cdef Rule rule = unpenalised_rule(&plan.optimiser, learning_rate(plan, step), step.index + 1)
    rule.average_gain = average_gain(plan, step.index + 1)
    return rule


cdef inline Rule rule_for_weights(const Plan* plan, Step step, Py_ssize_t layer, Rule rule) noexcept nogil:
    """`rule` is that of the biases."""
    rule.retained = 1 - learning_rate(plan, step) * plan.penalties.weight_decay
    rule.l1 = plan.penalties.l1[layer]
    rule.l2 = plan.penalties.l2[layer] + plan.penalties.alpha / (step.batch_rows * plan.mean_weight)
    rule.proximal = plan.penalties.proximal and rule.l1 != 0
    return rule


cdef inline void refresh_copies(const Plan* plan, const Task* block, Py_ssize_t steps_done) noexcept nogil:
    """Rewrites what the next step's products read in the weights' place: noisy or bfloat16 copies, and running sums."""
    cdef const Stage* stage = plan.stages + block.layer
    cdef Matrix values = Matrix(<real*>stage.weights + block.offset, block.width)
    cdef Py_ssize_t row, start, stride
    cdef uint64_t key
    if plan.noisy_weights != NULL:
        key = noise_key(plan.noise.seed, steps_done, FOR_WEIGHT_NOISE, block.layer)
        for row in range(block.rows):
            start = block.offset + row * block.width
            add_gaussian_row(plan.noise.weights, subkey(key, block.row + row), block.column, block.width,
                             plan.weights + start, plan.noisy_weights + start)
        if stage.layer.is_flat and block.n_biases:
            clear_padding(values.data, stage.layer.fan_in - block.column)
        start = block.offset + block.rows * block.width
        memcpy(plan.noisy_weights + start, plan.weights + start, block.n_biases * sizeof(real))
    if block.kind == RAMPS and block.column + block.width >= stage.layer.fan_out:  # its task's last
        sum_ramps(&plan.inputs, &stage.layer, stage.weights, block.input)
    if stage.pairs.weights_across != NULL:
        start = weight_offset(&stage.layer, block.row // 2, block.column)
        pair_rows(values, block.rows, block.width, Matrix(stage.pairs.weights_across + start, block.width))
        if block.layer > 0:
            stride = padded(block.width // 2)
            start = weight_offset(&stage.layer, 0, block.column) + block.row * stride
            pair_columns(values, block.rows, block.width, Matrix(stage.pairs.weights_along + start, stride))


cdef inline bint is_grouped(const Plan* plan, const Task* block) noexcept nogil:
    return plan.groups.count != 0 and block.layer == 0


cdef inline bint settles_later(const Plan* plan, const Task* block) noexcept nogil:
    """Whether something that spans many blocks may change these weights again in this step."""
    return plan.penalties.max_norm != 0 or is_grouped(plan, block)


cdef inline void apply_gradient(const Plan* plan, Step step, const Task* block, const Rule* rule,
                                const Rule* for_biases, const real* gradient) noexcept nogil:
    cdef Py_ssize_t size = block.rows * block.width
    cdef bint is_penalised = rule.l1 != 0 or rule.l2 != 0
    cdef double* sums = plan.tallies + block.tally if is_penalised else NULL
    cdef Py_ssize_t strip = STRIP_ROWS * block.width if is_penalised and block.kind < RAMPS else size
    cdef State weights = state_at(plan, block.offset), biases = state_at(plan, block.offset + size)
    if rule.solver == LBFGS:  # its line search needs a sum over all rows that is as good as one in double
        if step.position == 0:
            memset(plan.lost_digits + block.offset, 0, (size + block.n_biases) * sizeof(real))
        add_compensated(size + block.n_biases, gradient, plan.total_gradient + block.offset,
                        plan.lost_digits + block.offset)
        return
    if settles_later(plan, block):
        weights.average = biases.average = NULL
    if rule.solver == ADAM and rule.l1 == 0:
        # No tile runs beside a task of lookups to fetch its next panel. A lazy one fetches whole rows itself.
        update_by_adam(rule[0], size, gradient, weights, Tally(sums, strip, step.batch_rows),
                       (plan.stages.layer.fan_in + 1) * PANEL if block.kind == RAMPS or block.kind == LABELS else 0)
    else:
        update_weights(rule[0], size, gradient, weights, Tally(sums, strip, step.batch_rows))
    if block.n_biases:
        update_weights(for_biases[0], block.n_biases, gradient + size, biases, Tally(NULL, block.n_biases, 0))
    if not settles_later(plan, block):
        refresh_copies(plan, block, step.index + 1)


cdef inline void settle(const Plan* plan, const Task* block, Py_ssize_t steps_done) noexcept nogil:
    """What apply_gradient left for later."""
    cdef Py_ssize_t size = block.rows * block.width
    cdef bint keeps_zeros = is_grouped(plan, block) or (plan.penalties.proximal and plan.penalties.l1[block.layer] != 0)
    if not settles_later(plan, block):
        return
    if plan.average != NULL:
        follow_average(average_gain(plan, steps_done), keeps_zeros, size, state_at(plan, block.offset))
        follow_average(average_gain(plan, steps_done), False, block.n_biases, state_at(plan, block.offset + size))
    refresh_copies(plan, block, steps_done)


cdef inline void cap_panel(const Plan* plan, const Task* block, Py_ssize_t steps_done) noexcept nogil:
    """The block that holds a panel's biases applies max-norm to all of the panel."""
    cdef const Layer* layer = &plan.stages[block.layer].layer
    if block.n_biases and layer.is_flat:
        cap_norm(plan.penalties.max_norm, plan.weights + layer.offset, layer.fan_in)
    elif block.n_biases:
        cap_norms(plan.penalties.max_norm, plan.weights + weight_offset(layer, 0, block.column), layer.fan_in,
                  block.width)
