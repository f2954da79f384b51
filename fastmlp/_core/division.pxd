# How a step's work is cut into pieces. It depends on the network and the batch alone, never on the threads.

from .layout cimport BLOCK_ROWS, Layer, ceil_div, panel_width, round_up, weight_offset
from .passes cimport Stage
from .plan cimport Plan, Task
from .simd cimport LANES, PANEL, real


cdef enum:
    GROUP_BYTES = 256 << 10  # of a layer's inputs, which stay in L2 while every panel of the delta passes by
    FEWEST_WIDE = 16384  # weights that are worth two more barriers
    FEWEST_SLICE_ROWS = 24
    MOST_SLICES = 64
    UPDATE_COST = 16  # of one weight, in rows of the batch


cdef inline Py_ssize_t count_slices(const Layer* layers, const Plan* plan) noexcept:
    """A power of two, such that the slices' gradients are smaller than the activations that they keep from crossing."""
    cdef Py_ssize_t i, values = 0, count = 1, most = min(plan.batch_size // FEWEST_SLICE_ROWS, <Py_ssize_t>MOST_SLICES)
    for i in range(plan.n_layers):
        values += plan.batch_size * (layers[i].fan_in + layers[i].fan_out)
    # Two slices pay early. More serve only more cores, and cost something on few.
    while 2 * count <= most and values >= (2 if count == 1 else 8 * count) * plan.n_weights:
        count *= 2
    return count


cdef inline bint is_wide(const Layer* layer, Py_ssize_t batch_size) noexcept:
    """Whether its weights outweigh a batch's activations, while those fit in L2."""
    return (layer.fan_in * layer.fan_out >= max(batch_size * (layer.fan_in + layer.fan_out), <Py_ssize_t>FEWEST_WIDE)
            and batch_size * layer.fan_in * <Py_ssize_t>sizeof(real) <= 4 * GROUP_BYTES)


cdef inline Py_ssize_t rows_of_block(const Layer* layer) noexcept:
    """A layer narrower than a vector takes its gradient transposed, a panel of inputs at a time."""
    return <Py_ssize_t>PANEL if layer.fan_out < LANES else <Py_ssize_t>BLOCK_ROWS


cdef inline Py_ssize_t count_tasks(const Layer* layer) noexcept:
    if layer.is_flat:
        return ceil_div(layer.fan_in, PANEL)
    return ceil_div(layer.fan_in, rows_of_block(layer)) * ceil_div(layer.fan_out, PANEL)


cdef inline Task* add_flat_tasks(const Layer* layer, Py_ssize_t index, Py_ssize_t depth, Task* task) noexcept:
    cdef Py_ssize_t column
    for column from 0 <= column < layer.fan_in by PANEL:
        task.layer, task.rows, task.column, task.width = index, 1, column, panel_width(layer.fan_in, column)
        task.n_biases = LANES * (column + PANEL >= layer.fan_in)
        task.offset = layer.offset + column
        task[1].work_before = task.work_before + task.width * (2 * depth + UPDATE_COST)
        task += 1
    return task


cdef inline Task* add_tasks(const Plan* plan, Py_ssize_t index, Task* task) noexcept:
    """Lists a layer's blocks by group of inputs, panel and row. Returns the next free task."""
    cdef const Stage* stage = plan.stages + index
    cdef const Layer* layer = &stage.layer
    cdef Py_ssize_t depth = plan.batch_size if stage.pairs.weights_across == NULL else ceil_div(plan.batch_size, 2)
    cdef Py_ssize_t block_rows = rows_of_block(layer)
    cdef Py_ssize_t group_rows = round_up(ceil_div(GROUP_BYTES, depth * sizeof(real)), block_rows)
    cdef Py_ssize_t group, column, row
    if stage.is_wide:  # one group, so that consecutive tasks are the columns that a thread took forward
        group_rows = layer.fan_in
    if index == 0 and plan.source.row_starts != NULL:
        depth = 0
    if layer.is_flat:
        return add_flat_tasks(layer, index, depth, task)
    for group from 0 <= group < layer.fan_in by group_rows:
        for column from 0 <= column < layer.fan_out by PANEL:
            for row from group <= row < min(group + group_rows, layer.fan_in) by block_rows:
                task.layer, task.row, task.rows = index, row, min(block_rows, layer.fan_in - row)
                task.column, task.width = column, panel_width(layer.fan_out, column)
                task.n_biases = task.width * (row + task.rows == layer.fan_in)
                task.offset = weight_offset(layer, row, column)
                task[1].work_before = task.work_before + <double>(task.rows + 2 * (task.n_biases != 0)) * (
                    (max(layer.fan_out, 2) if layer.fan_out < LANES else task.width) * depth + task.width * UPDATE_COST)
                task += 1
    return task
