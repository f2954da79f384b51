# Which places of the batch chose each of a task's rows of weights, and with what value.
#
# A row's gradient is the sum of those rows of the delta, in the batch's order.

from libc.stdint cimport int32_t, int64_t

from ..block.inputs cimport SparseRow, entries_at, is_sparse, sparse_entry, sparse_row_at
from ..block.layout cimport row_stride, rows_of
from ..block.simd cimport Entry, Panels, add_listed_rows, real
from .plan cimport RAMPS, Plan, Task


cdef enum:
    SCANNED_ROWS = 64  # for each choice, that are worth looking through to have the chosen ones in order


# A link is one more than the index of a choice, or zero for none.
cdef struct Choice:
    int32_t row, link  # to the next choice of that row
    Entry of_delta


cdef struct Chains:
    int32_t* heads  # for each row: the link to its first choice. Taking a chain clears it
    Choice* choices
    Py_ssize_t count
    Entry* listed
    int32_t* rows


cdef inline Py_ssize_t chains_scratch(const Plan* plan) noexcept nogil:
    return row_stride(plan.most_choices * (sizeof(Choice) + sizeof(Entry) + sizeof(int32_t)) // sizeof(real) + 1)


cdef inline void choose(Chains* chains, Py_ssize_t place, Entry entry) noexcept nogil:
    cdef Choice* choice = chains.choices + chains.count
    choice.row, choice.of_delta.row, choice.of_delta.value = entry.row, place, entry.value
    chains.count += 1


cdef inline void list_choices(const Plan* plan, const Task* task, Py_ssize_t batch_rows, Chains* chains) noexcept nogil:
    cdef const SparseRow* row
    cdef Py_ssize_t place
    cdef int64_t index
    cdef Entry entry
    for place in range(batch_rows):
        if task.kind == RAMPS:
            choose(chains, place, entries_at(&plan.inputs, place)[2 * task.input])
            choose(chains, place, entries_at(&plan.inputs, place)[2 * task.input + 1])
        elif is_sparse(&plan.inputs):
            row = sparse_row_at(&plan.inputs, place)
            for index in range(row.first, row.end):
                if task.row <= plan.inputs.source.columns[index] < task.row + task.rows:
                    choose(chains, place, sparse_entry(&plan.inputs, row, index))
        else:
            entry = entries_at(&plan.inputs, place)[2 * plan.inputs.n_ramped + task.input]
            if entry.value != 0 and task.row <= entry.row < task.row + task.rows:
                choose(chains, place, entry)


cdef inline Chains chain(const Plan* plan, const Task* task, Py_ssize_t batch_rows, real* scratch) noexcept nogil:
    cdef Chains chains
    cdef Py_ssize_t i
    chains.heads = plan.edge_heads if task.kind == RAMPS else plan.label_heads
    chains.choices, chains.count = <Choice*>scratch, 0
    chains.listed = <Entry*>(chains.choices + plan.most_choices)
    chains.rows = <int32_t*>(chains.listed + plan.most_choices)
    list_choices(plan, task, batch_rows, &chains)
    for i in range(chains.count - 1, -1, -1):
        chains.choices[i].link = chains.heads[chains.choices[i].row]
        chains.heads[chains.choices[i].row] = i + 1
    return chains


cdef inline Py_ssize_t list_chosen_rows(const Task* task, const Chains* chains) noexcept nogil:
    """Fills `rows` with those that have a chain, and returns their count. In order, they come from memory sooner."""
    cdef Py_ssize_t count = 0, i
    if task.rows <= SCANNED_ROWS * chains.count:
        for i in range(task.row, task.row + task.rows):
            if chains.heads[i]:
                chains.rows[count] = i
                count += 1
    else:
        for i in range(chains.count):
            chains.rows[count] = chains.choices[i].row
            count += chains.heads[chains.choices[i].row] == i + 1
    return count


cdef inline void add_chain(const Plan* plan, const Chains* chains, Py_ssize_t row, const Panels* start,
                           const Panels* out) noexcept nogil:
    cdef Panels delta = rows_of(plan.first_delta)
    cdef Py_ssize_t count = 0, link = chains.heads[row]
    while link:
        chains.listed[count] = chains.choices[link - 1].of_delta
        link = chains.choices[link - 1].link
        count += 1
    chains.heads[row] = 0
    add_listed_rows(chains.listed, count, &delta, start, out, 0, plan.stages.layer.fan_out)
