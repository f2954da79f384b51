# The gradient and the update of the rows of weights that are looked up.
#
# A task chains together the places of the batch that chose each of its rows. A row's gradient is then the sum of
# the listed rows of the delta, in the batch's order. A LAZY_LABELS task touches only the rows that were chosen.

from libc.stdint cimport int32_t

from ..block.arrears cimport catch_up, miss_step
from ..block.encoding cimport Encoding
from ..block.inputs cimport entries_at
from ..block.layout cimport BLOCK_ROWS, Layer, ceil_div, panel_width, rows_of, weight_offset
from ..block.simd cimport (
    CACHE_LINE, LANES, PANEL, Entry, Panels, add_listed_rows, load, prefetch_to_write, real, store, vec,
)
from ..block.update cimport Rule
from .applying cimport apply_gradient, block_of, rule_for_biases, rule_for_weights, state_at
from .plan cimport LAZY_STEPS, RAMPS, Plan, Step, Task


cdef enum:
    PLACES_AHEAD = 2  # whose rows are fetched early


# A link is one more than the index of an entry among the task's: 2 * place, plus 1 for a number's upper edge.
cdef struct Chains:
    int32_t* heads  # for each row: the link to its first entry, or zero. Taking a chain clears it
    int32_t* links  # for each entry: to the next one
    const Entry* entries  # the task's, at the first place
    Entry* listed


cdef inline Py_ssize_t chains_scratch(Py_ssize_t batch_size) noexcept nogil:
    """In reals, which are at least as large as a link and half as large as an entry."""
    return 4 * ceil_div(batch_size, CACHE_LINE) * CACHE_LINE


cdef inline bint is_chosen(const Task* task, Entry entry) noexcept nogil:
    return entry.value != 0 and task.row <= entry.row < task.row + task.rows


cdef inline const Entry* entries_of(const Plan* plan, const Task* task) noexcept nogil:
    cdef Py_ssize_t index = 2 * task.input if task.kind == RAMPS else 2 * plan.inputs.n_ramped + task.input
    return entries_at(&plan.inputs, 0) + index


cdef inline Chains chain(const Plan* plan, const Task* task, Py_ssize_t batch_rows, real* scratch) noexcept nogil:
    cdef int32_t* heads = plan.edge_heads if task.kind == RAMPS else plan.label_heads
    cdef Chains chains = Chains(heads, <int32_t*>scratch, entries_of(plan, task),
                                <Entry*>(scratch + chains_scratch(plan.batch_size) // 2))
    cdef Py_ssize_t place, side
    cdef Entry entry
    for place in range(batch_rows - 1, -1, -1):
        for side in range(1 + (task.kind == RAMPS)):
            entry = chains.entries[place * plan.inputs.n_entries + side]
            if task.kind == RAMPS or is_chosen(task, entry):
                chains.links[2 * place + side] = chains.heads[entry.row]
                chains.heads[entry.row] = 2 * place + side + 1
    return chains


cdef inline void add_chain(const Plan* plan, const Chains* chains, Py_ssize_t row, const Panels* start,
                           const Panels* out) noexcept nogil:
    cdef Panels delta = rows_of(plan.first_delta)
    cdef Py_ssize_t count = 0, index = chains.heads[row] - 1, n_entries = plan.inputs.n_entries
    while index >= 0:
        chains.listed[count] = Entry(index >> 1, chains.entries[(index >> 1) * n_entries + (index & 1)].value)
        index = chains.links[index] - 1
        count += 1
    chains.heads[row] = 0
    add_listed_rows(chains.listed, count, &delta, start, out, 0, plan.stages.layer.fan_out)


cdef inline void update_ramps(const Plan* plan, Step step, const Task* task, const Rule* rule,
                              real* scratch) noexcept nogil:
    """A ramp is full at every later edge, so its gradient is a running sum of the edges', backwards."""
    cdef const Encoding* encoding = plan.inputs.encoding
    cdef Chains chains = chain(plan, task, step.batch_rows, scratch)
    cdef Panels sums = Panels(scratch + chains_scratch(plan.batch_size), task.rows + 1, 0, 0), later = sums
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


cdef inline void update_rows(const Plan* plan, Step step, const Task* task, const Rule* rule, const Chains* chains,
                             Py_ssize_t first, Py_ssize_t count, real* room) noexcept nogil:
    cdef Panels gradient = Panels(room, count, 0, 0)
    cdef Py_ssize_t row, column
    cdef Task block
    for row in range(count):
        gradient.row = row
        add_chain(plan, chains, first + row, NULL, &gradient)
    for column from 0 <= column < task.width by PANEL:
        block = block_of(plan, task, first, count, column)
        apply_gradient(plan, step, &block, rule, rule, room + column * count)


cdef inline void update_labels(const Plan* plan, Step step, const Task* task, const Rule* rule,
                               real* scratch) noexcept nogil:
    cdef Chains chains = chain(plan, task, step.batch_rows, scratch)
    cdef Py_ssize_t row, end = task.row + task.rows
    for row from task.row <= row < end by BLOCK_ROWS:
        update_rows(plan, step, task, rule, &chains, row, min(<Py_ssize_t>BLOCK_ROWS, end - row),
                    scratch + chains_scratch(plan.batch_size))


cdef inline Py_ssize_t lazy_clock(const Plan* plan, Py_ssize_t position) noexcept nogil:
    """The steps since every row was caught up, as each is at an epoch's end and after LAZY_STEPS."""
    return position // plan.batch_size % LAZY_STEPS


cdef inline void update_chosen_labels(const Plan* plan, Step step, const Task* task, const Rule* rule,
                                      real* scratch) noexcept nogil:
    cdef Chains chains = chain(plan, task, step.batch_rows, scratch)
    cdef Py_ssize_t place, now = lazy_clock(plan, step.position)
    cdef Entry entry
    for place in range(step.batch_rows):
        entry = chains.entries[place * plan.inputs.n_entries]
        if is_chosen(task, entry) and chains.heads[entry.row]:
            update_rows(plan, step, task, rule, &chains, entry.row, 1, scratch + chains_scratch(plan.batch_size))
            plan.label_clocks[entry.row] = now + 1


cdef inline void record_step(const Plan* plan, Step step) noexcept nogil:
    cdef Rule rule = rule_for_weights(plan, step, 0, rule_for_biases(plan, step))
    miss_step(plan.arrears, lazy_clock(plan, step.position), &rule, step.batch_rows)


cdef inline Rule rule_for_arrears(const Plan* plan) noexcept nogil:
    """What changes from step to step is in the arrears. This serves for the rest."""
    cdef Step step = Step(plan.steps_done, 0, plan.batch_size)
    return rule_for_weights(plan, step, 0, rule_for_biases(plan, step))


cdef inline double catch_up_row(const Plan* plan, const Rule* rule, Py_ssize_t row, Py_ssize_t now) noexcept nogil:
    cdef const Layer* layer = &plan.stages.layer
    cdef Py_ssize_t column, then = plan.label_clocks[row]
    cdef double penalty = 0
    if then != now:
        for column from 0 <= column < layer.fan_out by PANEL:
            penalty += catch_up(plan.arrears + then, rule, panel_width(layer.fan_out, column),
                                state_at(plan, weight_offset(layer, row, column)))
        plan.label_clocks[row] = now
    return penalty


cdef inline void prefetch_state(const Plan* plan, Py_ssize_t row) noexcept nogil:
    cdef const Layer* layer = &plan.stages.layer
    cdef Py_ssize_t column, offset
    for column from 0 <= column < layer.fan_out by CACHE_LINE // sizeof(real):
        offset = weight_offset(layer, row, column & -PANEL) + (column & (PANEL - 1))
        prefetch_to_write(plan.weights + offset)
        prefetch_to_write(plan.first_moment + offset)
        if plan.second_moment != NULL:
            prefetch_to_write(plan.second_moment + offset)
        if plan.average != NULL:
            prefetch_to_write(plan.average + offset)


cdef inline double catch_up_chosen(const Plan* plan, Step step, const Task* task, const Rule* rule,
                                   real* scratch) noexcept nogil:
    """Before the forward pass reads them."""
    cdef const Entry* entries = entries_of(plan, task)
    cdef int32_t* rows = <int32_t*>scratch
    cdef Py_ssize_t i, count = 0, now = lazy_clock(plan, step.position)
    cdef double penalty = 0
    for i in range(step.batch_rows):
        rows[count] = entries[i * plan.inputs.n_entries].row
        count += is_chosen(task, entries[i * plan.inputs.n_entries])
    for i in range(-PLACES_AHEAD, count):
        if i + PLACES_AHEAD < count and plan.label_clocks[rows[i + PLACES_AHEAD]] != now:
            prefetch_state(plan, rows[i + PLACES_AHEAD])
        if i >= 0:
            penalty += catch_up_row(plan, rule, rows[i], now)
    return penalty


cdef inline double catch_up_all(const Plan* plan, const Task* task, const Rule* rule, Py_ssize_t now,
                                bint resets_clock) noexcept nogil:
    cdef Py_ssize_t row, end = task.row + task.rows
    cdef double penalty = 0
    for row in range(task.row, end):
        if row + PLACES_AHEAD < end:
            prefetch_state(plan, row + PLACES_AHEAD)
        penalty += catch_up_row(plan, rule, row, now)
        if resets_clock:
            plan.label_clocks[row] = 0
    return penalty
