# How a step's work is cut into pieces. The slices depend on the network and the batch alone.
# The tasks also follow the caches and the threads, as their cuts change no sum.

from libc.stdint cimport int64_t

from ..block.activation cimport RELU
from ..block.arrears cimport drift_fades
from ..block.encoding cimport first_label
from ..block.inputs cimport Inputs, is_sparse
from ..block.layout cimport BLOCK_ROWS, Layer, ceil_div, padded, panel_width, round_up, weight_offset
from ..block.passes cimport Stage
from ..block.simd cimport CACHE_LINE, DENSEST_SKIPPED, LANES, PANEL, SHORT_BAND, real
from ..block.update cimport LBFGS
from .grids cimport FEWEST_SHARED
from .plan cimport LABELS, LAZY_LABELS, PRODUCT, RAMPS, SCATTERED, STRIP_ROWS, Plan, Task, TaskKind, Tasks
from .slices cimport CHUNK_ROWS


cdef enum:
    TALLEST_BLOCK = 96
    BLOCK_VALUES = 1536  # at most, so that a block and its optimiser's state fit in L1
    FEW_THREADS = 4
    FEWEST_BLOCKS = 6  # for each of many threads, so that whole blocks make even shares
    FEWEST_SLICE_ROWS = 24
    MOST_SLICES = 64
    UPDATE_COST = 16  # of one weight, in rows of the batch
    LOOKUP_COST = 3  # of one weight that is looked up, likewise
    FEWEST_LAZY_LABELS = 128
    MOST_LABEL_TASKS = 8  # of one column: each of them reads the whole batch's labels


# Consecutive rows of a layer's weights, whose inputs lie together.
cdef struct Run:
    TaskKind kind
    Py_ssize_t layer, first, end, first_input
    bint has_biases


# Tasks are listed twice: first only to count them, with no memory.
cdef struct TaskList:
    Task* tasks
    Py_ssize_t most_rows  # of a block
    Py_ssize_t count, n_tallies
    double work


cdef inline Py_ssize_t count_slices(const Layer* layers, const Plan* plan) noexcept:
    """A power of two, such that the slices' gradients are smaller than the activations that they keep from crossing."""
    cdef Py_ssize_t i, values = 0, count = 1, most = min(plan.batch_size // FEWEST_SLICE_ROWS, <Py_ssize_t>MOST_SLICES)
    for i in range(plan.n_layers):
        values += plan.batch_size * (layers[i].fan_in + layers[i].fan_out)
    values -= plan.batch_size * (plan.inputs.tail_row - plan.inputs.n_head)
    # Two slices pay early. More serve only more cores, and cost something on few.
    while 2 * count <= most and values >= (2 if count == 1 else 8 * count) * plan.n_weights:
        count *= 2
    return count


cdef inline bint is_wide(const Layer* layer, Py_ssize_t batch_size, Py_ssize_t l2_bytes) noexcept:
    """Whether its weights outweigh a batch's activations, while those fit in L2."""
    return (layer.fan_in * layer.fan_out >= max(batch_size * (layer.fan_in + layer.fan_out), <Py_ssize_t>FEWEST_SHARED)
            and batch_size * layer.fan_in * <Py_ssize_t>sizeof(real) <= 2 * l2_bytes)


cdef inline bint is_banded(const Stage* stage) noexcept:
    """Whether the delta will have zeros that the gradient can skip."""
    return (DENSEST_SKIPPED > 0 and stage.is_hidden and stage.activation == RELU and stage.pairs.weights_across == NULL
            and stage.layer.fan_in >= SHORT_BAND and stage.layer.fan_out >= LANES)


cdef inline Py_ssize_t most_block_rows(const Plan* plan, int n_threads) noexcept:
    """Tall blocks spare a small batch their overhead, and short ones make even shares."""
    cdef Py_ssize_t rows = plan.n_weights // (n_threads * FEWEST_BLOCKS * PANEL) // STRIP_ROWS * STRIP_ROWS
    return min(max(rows, <int>SHORT_BAND if n_threads <= FEW_THREADS else <int>STRIP_ROWS), <int>TALLEST_BLOCK)


cdef inline Py_ssize_t rows_of_block(const Stage* stage, const TaskList* found) noexcept:
    """A layer narrower than a vector takes its gradient transposed, a panel of inputs at a time."""
    if stage.is_banded or stage.layer.fan_out < LANES:
        return min(<int>SHORT_BAND if stage.is_banded else <int>PANEL, found.most_rows)
    cdef Py_ssize_t rows = min(<int>BLOCK_VALUES // PANEL, found.most_rows)
    return rows if rows < BLOCK_ROWS else rows // BLOCK_ROWS * BLOCK_ROWS  # in whole tiles


cdef inline bint outnumber_a_batch(const Plan* plan, Py_ssize_t n_rows, double n_chosen) noexcept:
    """Whether a step leaves out those of some rows that its batch does not choose. Catching up doubles a row's cost."""
    if plan.optimiser.solver == LBFGS or plan.penalties.max_norm != 0 or plan.noise.weights != 0 or plan.groups.count:
        return False  # each of these needs every row at every step
    return drift_fades(&plan.optimiser) and n_rows > max(2 * n_chosen, <double>FEWEST_LAZY_LABELS)


cdef inline bint is_lazy(const Plan* plan, Py_ssize_t column) noexcept:
    cdef const int64_t* starts = plan.inputs.encoding.category_starts + column
    return outnumber_a_batch(plan, starts[1] - starts[0], plan.batch_size)


cdef inline void append(TaskList* found, Task task, double work) noexcept:
    if found.tasks != NULL:
        task.work_before = found.work
        task.tally += found.n_tallies
        found.tasks[found.count] = task
        found.tasks[found.count + 1].work_before = found.work + work
    found.count += 1
    found.work += work


cdef inline void append_whole(TaskList* found, Task task, double work) noexcept:
    """A task that is never cut, and has one tally."""
    append(found, task, work)
    found.n_tallies += 1


cdef inline void list_flat_tasks(const Plan* plan, Py_ssize_t index, TaskList* found) noexcept:
    cdef const Layer* layer = &plan.stages[index].layer
    cdef Py_ssize_t column, width
    for column from 0 <= column < layer.fan_in by PANEL:
        width = panel_width(layer.fan_in, column)
        append_whole(found, Task(PRODUCT, index, 0, 1, column, width, 0, LANES * (column + PANEL >= layer.fan_in),
                                 layer.offset + column, 0, 0), width * (2 * plan.batch_size + UPDATE_COST))


cdef inline Py_ssize_t depth_of(const Plan* plan, const Stage* stage) noexcept:
    """Of the product that gives its gradient."""
    return plan.batch_size if stage.pairs.weights_across == NULL else ceil_div(plan.batch_size, 2)


cdef inline Py_ssize_t rows_of_group(const Plan* plan, const Stage* stage) noexcept:
    """Their inputs fill half of L2. With one group, a thread's tasks are the columns that it took forward."""
    cdef Py_ssize_t depth = depth_of(plan, stage) if plan.n_slices == 1 else min(depth_of(plan, stage), <int>CHUNK_ROWS)
    cdef Py_ssize_t rows = round_up(ceil_div(plan.l2_bytes // 2, depth * sizeof(real)), TALLEST_BLOCK)
    return stage.layer.fan_in if stage.is_wide or stage.is_banded else min(rows, stage.layer.fan_in)


cdef inline Py_ssize_t tallies_of_panel(const Run* run) noexcept:
    """In whole cache lines."""
    return round_up(ceil_div(run.end - run.first, STRIP_ROWS), CACHE_LINE // sizeof(double))


cdef inline void list_block(const Plan* plan, const Run* run, Py_ssize_t row, Py_ssize_t end, Py_ssize_t column,
                            TaskList* found) noexcept:
    cdef const Stage* stage = plan.stages + run.layer
    cdef const Layer* layer = &stage.layer
    cdef Py_ssize_t rows = min(rows_of_block(stage, found), min(end, run.end) - row)
    cdef Py_ssize_t width = panel_width(layer.fan_out, column)
    cdef Py_ssize_t n_biases = width * (run.has_biases and row + rows == run.end)
    cdef Py_ssize_t depth = 0 if run.kind == SCATTERED else depth_of(plan, stage)
    cdef Py_ssize_t tally = column // PANEL * tallies_of_panel(run) + (row - run.first) // STRIP_ROWS
    cdef double row_work = (max(layer.fan_out, 2) if layer.fan_out < LANES else width) * depth + width * UPDATE_COST
    append(found, Task(run.kind, run.layer, row, rows, column, width, run.first_input + row - run.first, n_biases,
                       weight_offset(layer, row, column), tally, 0), (rows + 2 * (n_biases != 0)) * row_work)


cdef inline void list_blocks(const Plan* plan, Run run, TaskList* found) noexcept:
    """The order keeps one factor of the gradient in L1, and a group of the other in L2. Banded layers go by squares."""
    cdef const Stage* stage = plan.stages + run.layer
    cdef Py_ssize_t fan_out = stage.layer.fan_out, block_rows = rows_of_block(stage, found), group, column, row
    cdef Py_ssize_t end = max(run.end, run.first + run.has_biases)  # biases alone make a block of no rows
    if stage.is_banded:
        for group from 0 <= group < fan_out by SHORT_BAND:
            for row from run.first <= row < end by block_rows:
                for column from group <= column < min(group + SHORT_BAND, fan_out) by PANEL:
                    list_block(plan, &run, row, end, column, found)
    else:
        for group from run.first <= group < end by stage.group_rows:
            for column from 0 <= column < fan_out by PANEL:
                for row from group <= row < min(group + stage.group_rows, end) by block_rows:
                    list_block(plan, &run, row, group + stage.group_rows, column, found)
    found.n_tallies += ceil_div(fan_out, PANEL) * tallies_of_panel(&run)


cdef inline void list_label_tasks(const Plan* plan, TaskKind kind, Py_ssize_t index, Py_ssize_t first, Py_ssize_t end,
                                  double n_chosen, TaskList* found) noexcept:
    cdef Py_ssize_t width = padded(plan.stages.layer.fan_out), row, rows
    cdef Py_ssize_t each = max(ceil_div(end - first, MOST_LABEL_TASKS), 4 * BLOCK_ROWS)
    cdef double chosen
    for row from first <= row < end by each:
        rows = min(each, end - row)
        chosen = n_chosen * rows / (end - first)
        append_whole(found, Task(kind, 0, row, rows, 0, width, index, 0, 0, 0, 0),
                     width * ((2 * chosen if kind == LAZY_LABELS else rows) * UPDATE_COST + chosen * LOOKUP_COST))


cdef inline void list_lookup_tasks(const Plan* plan, TaskList* found) noexcept:
    cdef const Inputs* inputs = &plan.inputs
    cdef Py_ssize_t width = padded(plan.stages.layer.fan_out), index, first, end, rows
    if is_sparse(inputs):
        list_label_tasks(plan, LAZY_LABELS, 0, 0, plan.stages.layer.fan_in, plan.most_choices, found)
    for index in range(inputs.n_ramped):
        first = inputs.encoding.ramps.starts[index]
        rows = inputs.encoding.ramps.starts[index + 1] - first
        append_whole(found, Task(RAMPS, 0, inputs.encoding.n_numbers + first, rows, 0, width, index, 0, 0, 0, 0),
                     2.0 * width * (rows * UPDATE_COST + plan.batch_size * LOOKUP_COST))
    for index in range(inputs.n_labelled):
        first = first_label(inputs.encoding) + inputs.encoding.category_starts[index]
        end = first_label(inputs.encoding) + inputs.encoding.category_starts[index + 1]
        list_label_tasks(plan, LAZY_LABELS if is_lazy(plan, index) else LABELS, index, first, end, plan.batch_size,
                         found)


cdef inline void list_tasks(const Plan* plan, Py_ssize_t index, TaskList* found) noexcept:
    cdef const Layer* layer = &plan.stages[index].layer
    cdef const Inputs* inputs = plan.stages[index].lookups
    cdef TaskKind kind = PRODUCT if inputs == NULL else SCATTERED
    if layer.is_flat:
        list_flat_tasks(plan, index, found)
    elif inputs == NULL or plan.gradient != NULL:
        list_blocks(plan, Run(kind, index, 0, layer.fan_in, 0, True), found)
    else:
        list_blocks(plan, Run(PRODUCT, 0, 0, inputs.n_head, 0, False), found)
        list_blocks(plan, Run(PRODUCT, 0, inputs.tail_row, layer.fan_in, padded(inputs.n_head), True), found)
        list_lookup_tasks(plan, found)


cdef inline void list_all_tasks(const Plan* plan, TaskList* found, Tasks* pools) noexcept:
    """First a pool for the layers that are not wide, and then one for each layer, which is empty unless it is wide."""
    cdef Py_ssize_t pool, index, first
    for pool in range(plan.n_layers + 1):
        first = found.count
        for index in range(plan.n_layers):
            if (index + 1 if plan.stages[index].is_wide else 0) == pool:
                list_tasks(plan, index, found)
        if pools != NULL:
            pools[pool] = Tasks(found.tasks + first, found.tasks + found.count)
