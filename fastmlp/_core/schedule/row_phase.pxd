# Phase one of a step: a thread takes its rows of the batch forward, through the loss and back.
#
# Rows are independent, so most layers need no barrier. At a wide layer the threads meet, and share its
# columns too: activations then cross between cores in place of the larger weights.

from libc.stdint cimport uint64_t

from ..block.inputs cimport InputKeys, input_keys, perturb_inputs, read_inputs
from ..block.layout cimport Columns, Matrix, Rows, corner
from ..block.loss cimport loss_and_gradient, perturb_targets
from ..block.noise cimport FOR_DROPOUT, FOR_TARGET_NOISE, noise_key
from ..block.pack cimport transpose
from ..block.passes cimport Span, Stage, backward, forward, left_operand, pair_up, transpose_piece
from ..block.shuffle cimport SHUFFLED_AT_ONCE, shuffled_rows
from ..block.simd cimport LANES, PANEL, load, prefetch, real, splat, store, vec
from ..block.source cimport Source, prefetch_row
from ..block.update cimport LBFGS
from .grids cimport Part, count_pieces, part_of, piece_at
from .plan cimport Grid, Plan, Sharing, Slot, Step
from .team cimport Team, share_start, wait_for_team


cdef enum:
    PREFETCHED_BYTES = 4096  # how far the reading runs ahead of itself


cdef inline uint64_t dropout_key(const Plan* plan, Step step, Py_ssize_t layer) noexcept nogil:
    if plan.stages[layer].dropout.rate == 0:
        return 0
    return noise_key(plan.noise.seed, step.index, FOR_DROPOUT, layer)


cdef inline void choose_rows(const Plan* plan, Step step, Rows rows) noexcept nogil:
    cdef Py_ssize_t[SHUFFLED_AT_ONCE] shuffled
    cdef Py_ssize_t first, count, i, row, end = rows.first_place + rows.count
    for first from rows.first_place <= first < end by SHUFFLED_AT_ONCE:
        count = min(<Py_ssize_t>SHUFFLED_AT_ONCE, end - first)
        if plan.shuffled:
            shuffled_rows(&plan.order, step.position + first, count, shuffled)
        for i in range(count):
            row = shuffled[i] if plan.shuffled else step.position + first + i
            if plan.rows != NULL:
                row = plan.rows[row]
            plan.slots[first + i].source_row = row
            prefetch(plan.targets + row * plan.loss.n_targets)


cdef inline void read_batch(const Plan* plan, Step step, Rows rows, real* scratch) noexcept nogil:
    cdef const Source* source = &plan.inputs.source
    cdef Py_ssize_t lead = min(rows.count, 1 + PREFETCHED_BYTES // (source.n_columns * source.item_bytes)), row
    cdef const Slot* slots = plan.slots + rows.first_place
    cdef InputKeys keys = input_keys(&plan.inputs, plan.noise.seed, step.index)
    cdef real* values
    choose_rows(plan, step, rows)
    for row in range(lead):
        prefetch_row(source, slots[row].source_row)
    for row in range(rows.count):
        if row + lead < rows.count:
            prefetch_row(source, slots[row + lead].source_row)
        values = corner(plan.stages.inputs, rows.first + row, 0).data
        read_inputs(&plan.inputs, slots[row].source_row, rows.first_place + row, values, scratch)
        perturb_inputs(&plan.inputs, rows.first_place + row, keys, values)


cdef inline void transpose_share(const Plan* plan, const Team* team) noexcept nogil:
    cdef Py_ssize_t layer, index, count
    cdef const Stage* stage
    cdef Part piece
    for layer in range(1, plan.n_layers):
        stage = plan.stages + layer
        count = count_pieces(stage) if plan.sharings[layer].transposed != NULL else 0
        for index in range(share_start(count, 1, team.rank, team.size),
                           share_start(count, 1, team.rank + 1, team.size)):
            piece = piece_at(stage, index)
            transpose_piece(stage, piece.rows, piece.columns,
                            plan.sharings[layer].transposed + (piece.rows.first & -PANEL) * stage.layer.fan_out)


cdef inline bint shares_columns(const Plan* plan, Grid grid, const Team* team) noexcept nogil:
    """A thread that takes a slice is alone, and OpenMP may have granted fewer threads than the plan's."""
    return grid.column_parts > 1 and team.size == plan.n_threads


cdef inline void forward_layer(const Plan* plan, Step step, Py_ssize_t layer, Rows rows, Team* team) noexcept nogil:
    cdef const Stage* stage = plan.stages + layer
    cdef uint64_t key = dropout_key(plan, step, layer)
    cdef Matrix inputs
    cdef Part part
    pair_up(stage, stage.inputs, stage.layer.fan_in, stage.pairs.inputs_across, rows)
    if shares_columns(plan, plan.sharings[layer].forward, team):
        part = part_of(plan.sharings[layer].forward, team.rank, step.batch_rows, stage.layer.fan_out)
        inputs = left_operand(stage, stage.inputs, part.rows)  # other cores wrote most of them
        wait_for_team(team)
        forward(stage, part.rows, part.columns, key, Span(inputs.data, part.rows.count * inputs.stride))
        wait_for_team(team)
    elif rows.count > 0:
        forward(stage, rows, Columns(0, stage.layer.fan_out), key, Span(NULL, 0))


cdef inline void backward_layer(const Plan* plan, Step step, Py_ssize_t layer, Rows rows, Team* team,
                                real* scratch) noexcept nogil:
    cdef const Stage* stage = plan.stages + layer
    cdef const Sharing* sharing = plan.sharings + layer
    cdef Part part
    pair_up(stage, stage.delta, stage.layer.fan_out, stage.pairs.delta_across, rows)
    if layer == 0:
        return
    if shares_columns(plan, sharing.backward, team):
        part = part_of(sharing.backward, team.rank, step.batch_rows, stage.layer.fan_in)
        wait_for_team(team)
        backward(stage, stage - 1, part.rows, part.columns, sharing.transposed, scratch)
        wait_for_team(team)
    elif rows.count > 0:
        backward(stage, stage - 1, rows, Columns(0, stage.layer.fan_in), sharing.transposed, scratch)


cdef inline void take_loss(const Plan* plan, Step step, Rows rows, real* scratch) noexcept nogil:
    """Records the losses of at most LANES rows, and fills the last layer's delta."""
    cdef const Stage* last = plan.stages + plan.n_layers - 1
    cdef Py_ssize_t n_outputs = plan.loss.n_outputs, n_targets = plan.loss.n_targets, count = rows.count, lane, j
    cdef Py_ssize_t divisor = plan.n_rows if plan.optimiser.solver == LBFGS else step.batch_rows
    cdef Slot* slots = plan.slots + rows.first_place
    cdef vec* z = <vec*>scratch
    cdef real* targets = scratch + n_outputs * LANES
    cdef real* per_row = targets + n_targets * LANES
    cdef vec weights = splat(1)

    transpose(corner(last.outputs, rows.first, 0), count, n_outputs, Matrix(scratch, LANES))
    for j in range(n_targets):
        for lane in range(count):
            targets[j * LANES + lane] = plan.targets[slots[lane].source_row * n_targets + j]
    if plan.sample_weights != NULL:
        for lane in range(count):
            per_row[lane] = plan.sample_weights[slots[lane].source_row]
        weights = load(per_row)
    if plan.noise.targets != 0:
        perturb_targets(&plan.loss, <vec*>targets, plan.noise.targets,
                        noise_key(plan.noise.seed, step.index, FOR_TARGET_NOISE, 0), rows.first_place)

    store(per_row, weights * loss_and_gradient(&plan.loss, z, <vec*>targets, plan.noise.label_smoothing))
    for lane in range(count):
        slots[lane].loss += per_row[lane]
    weights *= splat(1.0 / divisor)
    for j in range(n_outputs):
        z[j] *= weights
    transpose(Matrix(scratch, LANES), n_outputs, count, corner(last.delta, rows.first, 0))


cdef inline void row_phase(const Plan* plan, Step step, Rows rows, Team* team, real* scratch) noexcept nogil:
    cdef Py_ssize_t layer, row
    for layer in range(plan.n_layers):
        forward_layer(plan, step, layer, rows, team)
    for row from 0 <= row < rows.count by LANES:
        take_loss(plan, step, Rows(rows.first + row, min(<Py_ssize_t>LANES, rows.count - row), rows.first_place + row),
                  scratch)
    for layer in range(plan.n_layers - 1, -1, -1):
        backward_layer(plan, step, layer, rows, team, scratch)
