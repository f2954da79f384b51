# The gradient and the update of the rows of weights that are looked up.
#
# A LAZY_LABELS task touches only the rows that the batch chose. The columns of a sparse X count as labels.

from ..block.arrears cimport catch_up, miss_step
from ..block.encoding cimport Encoding
from ..block.layout cimport BLOCK_ROWS, Layer, panel_width, weight_offset
from ..block.simd cimport CACHE_LINE, LANES, PANEL, Panels, load, prefetch_to_write, real, store, vec
from ..block.update cimport Rule
from .applying cimport apply_gradient, block_of, rule_for_biases, rule_for_weights, state_at
from .chains cimport Chains, add_chain, chain, chains_scratch, list_chosen_rows
from .plan cimport LAZY_STEPS, Plan, Step, Task


cdef enum:
    ROWS_AHEAD = 2  # that are fetched early


cdef inline void update_ramps(const Plan* plan, Step step, const Task* task, const Rule* rule,
                              real* scratch) noexcept nogil:
    """A ramp is full at every later edge, so its gradient is a running sum of the edges', backwards."""
    cdef const Encoding* encoding = plan.inputs.encoding
    cdef Chains chains = chain(plan, task, step.batch_rows, scratch)
    cdef Panels sums = Panels(scratch + chains_scratch(plan), task.rows + 1, 0, 0), later = sums
    cdef Py_ssize_t first = encoding.ramps.starts[task.input], edge, column, width, ramp, i
    cdef real gain = encoding.number_gains[encoding.ramps.numbers[task.input]], rise = gain * encoding.ramps.height
    cdef const real* floors = encoding.ramps.floors + first
    cdef vec whole
    cdef real* gradient
    cdef Task block
    for edge in range(task.rows, -1, -1):
        sums.row, later.row = edge, edge + 1
        add_chain(plan, &chains, first + task.input + edge, &later if edge < task.rows else NULL, &sums)
    for column from 0 <= column < task.width by PANEL:
        block = block_of(plan, task, task.row, task.rows, column)
        width = block.width
        gradient = sums.data + column * sums.height + width
        for i from 0 <= i < width by LANES:
            whole = gain * load(gradient - width + i)
            for ramp in range(task.rows):
                store(gradient + ramp * width + i, rise * load(gradient + ramp * width + i) + floors[ramp] * whole)
        apply_gradient(plan, step, &block, rule, rule, gradient)


cdef inline void prefetch_state(const Plan* plan, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """Of one panel, so that the fetching of a later row is spread over the work on this one."""
    cdef Py_ssize_t first = weight_offset(&plan.stages.layer, row, column), offset
    for offset from first <= offset < first + PANEL by CACHE_LINE // sizeof(real):
        prefetch_to_write(plan.weights + offset)
        prefetch_to_write(plan.first_moment + offset)
        if plan.second_moment != NULL:
            prefetch_to_write(plan.second_moment + offset)
        if plan.average != NULL:
            prefetch_to_write(plan.average + offset)


cdef inline void update_rows(const Plan* plan, Step step, const Task* task, const Rule* rule, const Chains* chains,
                             Py_ssize_t first, Py_ssize_t count, Py_ssize_t later, real* room) noexcept nogil:
    cdef Panels gradient = Panels(room, count, 0, 0)
    cdef Py_ssize_t row, column
    cdef Task block
    for row in range(count):
        gradient.row = row
        add_chain(plan, chains, first + row, NULL, &gradient)
    for column from 0 <= column < task.width by PANEL:
        prefetch_state(plan, later, column)
        block = block_of(plan, task, first, count, column)
        apply_gradient(plan, step, &block, rule, rule, room + column * count)


cdef inline void update_labels(const Plan* plan, Step step, const Task* task, const Rule* rule,
                               real* scratch) noexcept nogil:
    cdef Chains chains = chain(plan, task, step.batch_rows, scratch)
    cdef Py_ssize_t row, end = task.row + task.rows
    for row from task.row <= row < end by BLOCK_ROWS:
        update_rows(plan, step, task, rule, &chains, row, min(<Py_ssize_t>BLOCK_ROWS, end - row), row,
                    scratch + chains_scratch(plan))


cdef inline Py_ssize_t lazy_clock(const Plan* plan, Py_ssize_t position) noexcept nogil:
    """The steps since every row was caught up, as each is at an epoch's end and after LAZY_STEPS."""
    return position // plan.batch_size % LAZY_STEPS


cdef inline void update_chosen_labels(const Plan* plan, Step step, const Task* task, const Rule* rule,
                                      real* scratch) noexcept nogil:
    cdef Chains chains = chain(plan, task, step.batch_rows, scratch)
    cdef Py_ssize_t count = list_chosen_rows(task, &chains), now = lazy_clock(plan, step.position), i
    for i in range(count):
        update_rows(plan, step, task, rule, &chains, chains.rows[i], 1, chains.rows[min(i + ROWS_AHEAD, count - 1)],
                    scratch + chains_scratch(plan))
        plan.label_clocks[chains.rows[i]] = now + 1


cdef inline void record_step(const Plan* plan, Step step) noexcept nogil:
    cdef Rule rule = rule_for_weights(plan, step, 0, rule_for_biases(plan, step))
    miss_step(plan.arrears, lazy_clock(plan, step.position), &rule, step.batch_rows)


cdef inline Rule rule_for_arrears(const Plan* plan) noexcept nogil:
    """What changes from step to step is in the arrears. This serves for the rest."""
    cdef Step step = Step(plan.steps_done, 0, plan.batch_size)
    return rule_for_weights(plan, step, 0, rule_for_biases(plan, step))


cdef inline double catch_up_row(const Plan* plan, const Rule* rule, Py_ssize_t row, Py_ssize_t later,
                                Py_ssize_t now) noexcept nogil:
    cdef const Layer* layer = &plan.stages.layer
    cdef Py_ssize_t column, then = plan.label_clocks[row]
    cdef double penalty = 0
    if then != now:
        for column from 0 <= column < layer.fan_out by PANEL:
            prefetch_state(plan, later, column)
            penalty += catch_up(plan.arrears + then, rule, panel_width(layer.fan_out, column),
                                state_at(plan, weight_offset(layer, row, column)))
        plan.label_clocks[row] = now
    return penalty


cdef inline double catch_up_chosen(const Plan* plan, Step step, const Task* task, const Rule* rule,
                                   real* scratch) noexcept nogil:
    """Before the forward pass reads them."""
    cdef Chains chains = chain(plan, task, step.batch_rows, scratch)
    cdef Py_ssize_t count = list_chosen_rows(task, &chains), now = lazy_clock(plan, step.position), i
    cdef double penalty = 0
    for i in range(count):
        penalty += catch_up_row(plan, rule, chains.rows[i], chains.rows[min(i + ROWS_AHEAD, count - 1)], now)
        chains.heads[chains.rows[i]] = 0
    return penalty


cdef inline double catch_up_all(const Plan* plan, const Task* task, const Rule* rule, Py_ssize_t now,
                                bint resets_clock) noexcept nogil:
    cdef Py_ssize_t row, end = task.row + task.rows
    cdef double penalty = 0
    for row in range(task.row, end):
        penalty += catch_up_row(plan, rule, row, min(row + ROWS_AHEAD, end - 1), now)
        if resets_clock:
            plan.label_clocks[row] = 0
    return penalty
