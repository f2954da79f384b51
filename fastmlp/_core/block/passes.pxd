# One layer's forward and backward pass over a run of rows. Training and prediction share them.

from libc.stdint cimport uint64_t

from .activation cimport RELU, Activation, activate_column
from .inputs cimport Inputs, add_lookups
from .layout cimport BLOCK_ROWS, Columns, Layer, Matrix, Rows, ceil_div, corner, padded, panel_width, weight_offset
from .noise cimport Dropout, kept_scale
from .pack cimport pair_columns, pair_rows, transpose
from .simd cimport (
    BAND, GATE, LANES, PANEL, RECTIFY, SCALE, STORE, Lookahead, Marks, PanelSteps, Product, expect, lane_sum, load,
    multiply, multiply_skipping, real, sampled_density, splat, store, subkey, vec,
)


cdef enum:
    SAMPLED_ROWS = 4  # whose zeros are counted
    SHALLOWEST_SKIPPED = 32
    FEW_ROWS = 2  # leave the tile waiting on its own sums, so a band is faster even without zeros


# bfloat16 copies of a layer's operands; see bfloat16.h.
cdef struct Pairs:
    real* weights_across  # these two are indexed like the weights. NULL for a layer that stays in float32
    real* weights_along
    Matrix inputs_across, delta_across  # for the weight gradient
    Matrix rows_along  # scratch


# A layer with its buffers.
cdef struct Stage:
    Layer layer
    const real* weights  # of the whole network
    bint is_hidden
    bint is_wide  # its weights outweigh a batch, so a few threads will share its columns instead of the rows
    bint prefetches  # a small network stays in cache, and would only pay for it
    bint is_banded  # its gradient is found by squares, so that the zeros of its inputs or delta can be skipped
    Py_ssize_t group_rows  # of weights, whose gradient is found for every column before that of the next rows
    double densest_skipped  # the share of a product's left operand up to which its zeros are skipped
    Activation activation
    Dropout dropout
    const Inputs* lookups  # NULL if the tile multiplies all of its inputs
    Matrix inputs, outputs
    # Absent in prediction. The gradient before the activation; until then, the activation's slopes.
    # ReLU stores no slopes: its outputs tell them.
    Matrix delta
    Pairs pairs


# Memory that is worth fetching during a pass.
cdef struct Span:
    const real* start
    Py_ssize_t size


cdef inline bint needs_finish(const Stage* stage) noexcept nogil:
    return stage.is_hidden and (stage.activation != RELU or stage.dropout.rate != 0)


cdef inline void finish_block(const Stage* stage, Rows rows, Py_ssize_t column, Py_ssize_t width,
                              uint64_t key) noexcept nogil:
    """Applies the activation and dropout to at most BLOCK_ROWS rows."""
    cdef Matrix slopes = Matrix(NULL, 0) if stage.activation == RELU else stage.delta
    cdef Dropout dropout = stage.dropout
    cdef Py_ssize_t n_drawn = rows.count if dropout.rate != 0 else 0, row, unit
    cdef uint64_t[BLOCK_ROWS] keys
    cdef vec[BLOCK_ROWS] scales
    for row in range(n_drawn):
        keys[row] = subkey(key, rows.first_place + row)
    for unit from column <= unit < column + width by LANES:
        for row in range(n_drawn):
            scales[row] = kept_scale(dropout, keys[row], unit)
        activate_column(stage.activation, corner(stage.outputs, rows.first, unit), corner(slopes, rows.first, unit),
                        rows.count, &scales[0] if n_drawn else NULL)


cdef inline void pair_up(const Stage* stage, Matrix values, Py_ssize_t columns, Matrix across,
                         Rows rows) noexcept nogil:
    """Makes the bfloat16 copies of some rows of a layer's inputs or delta."""
    if stage.pairs.weights_across != NULL:
        values = corner(values, rows.first, 0)
        pair_rows(values, rows.count, columns, corner(across, rows.first // 2, 0))
        pair_columns(values, rows.count, columns, corner(stage.pairs.rows_along, rows.first, 0))


cdef inline Matrix left_operand(const Stage* stage, Matrix values, Rows rows) noexcept nogil:
    return corner(values if stage.pairs.weights_across == NULL else stage.pairs.rows_along, rows.first, 0)


cdef inline bint skips_zeros(const Stage* stage, Matrix left, Py_ssize_t rows, Py_ssize_t depth,
                             Columns columns) noexcept nogil:
    """Either way gives the same bits, so each call may decide for itself."""
    if (stage.densest_skipped == 0 or stage.pairs.weights_across != NULL or depth < SHALLOWEST_SKIPPED
            or columns.end - columns.first < BAND):
        return False
    return rows <= FEW_ROWS or (
        sampled_density(left.data, left.stride, rows, depth, SAMPLED_ROWS) <= stage.densest_skipped)


cdef inline void forward_flat(const Stage* stage, Rows rows) noexcept nogil:
    """A dot product for each row. Two sums hide some of their latency."""
    cdef Py_ssize_t count = stage.layer.fan_in, pairs = count & -(2 * LANES), row, i
    cdef const real* weights = stage.weights + stage.layer.offset
    cdef const real* values
    cdef vec even, odd
    for row in range(rows.first, rows.first + rows.count):
        values = corner(stage.inputs, row, 0).data
        even = load(weights + padded(count))  # the bias
        odd = splat(0)
        for i from 0 <= i < pairs by 2 * LANES:
            even += load(values + i) * load(weights + i)
            odd += load(values + i + LANES) * load(weights + i + LANES)
        for i from pairs <= i < count by LANES:
            even += load(values + i) * load(weights + i)
        store(corner(stage.outputs, row, 0).data, splat(lane_sum(even + odd)))


cdef inline void add_tail(const Stage* stage, Rows rows, Columns columns) noexcept nogil:
    """Adds the products of the inputs that follow those that are looked up."""
    cdef Py_ssize_t column
    cdef Lookahead ahead
    cdef Product product
    ahead.count = 0
    product.paired = False
    product.depth = stage.lookups.n_tail
    product.a = corner(stage.inputs, rows.first, padded(stage.lookups.n_head)).data
    product.a_row = stage.inputs.stride
    product.a_step = 1
    product.c_row = product.start_row = stage.outputs.stride
    product.finish = STORE
    for column from columns.first <= column < columns.end by PANEL:
        product.b = stage.weights + weight_offset(&stage.layer, stage.lookups.tail_row, column)
        product.b_step = panel_width(stage.layer.fan_out, column)
        product.start = product.c = corner(stage.outputs, rows.first, column).data
        multiply(&product, rows.count, product.b_step, &ahead)


cdef inline Py_ssize_t forward_bands(const Stage* stage, Product product, Rows rows, Columns columns,
                                     uint64_t key) noexcept nogil:
    """Takes as many whole bands as there are, skipping zeros. Returns the first column that is left."""
    cdef const Layer* layer = &stage.layer
    cdef Py_ssize_t column = columns.first, panel_step = (layer.fan_in + 1) * PANEL, row
    cdef PanelSteps panels = PanelSteps(panel_step, panel_step if stage.lookups == NULL else PANEL, PANEL)
    cdef Lookahead ahead
    cdef Marks marks
    ahead.count, marks.of = 0, NULL
    while column + BAND <= columns.end:
        product.b = stage.weights + weight_offset(layer, 0, column)
        product.c = corner(stage.outputs, rows.first, column).data
        product.start = product.b + layer.fan_in * PANEL if stage.lookups == NULL else product.c
        multiply_skipping(&product, panels, rows.count, &marks, &ahead)
        for row from 0 <= row < rows.count * needs_finish(stage) by BLOCK_ROWS:
            finish_block(stage, Rows(rows.first + row, min(<Py_ssize_t>BLOCK_ROWS, rows.count - row),
                                     rows.first_place + row), column, BAND, key)
        column += BAND
    return column


cdef inline void forward(const Stage* stage, Rows rows, Columns columns, uint64_t key, Span upcoming) noexcept nogil:
    cdef const Layer* layer = &stage.layer
    cdef Matrix inputs = left_operand(stage, stage.inputs, rows)
    cdef Py_ssize_t block_rows = BLOCK_ROWS if needs_finish(stage) else rows.count
    cdef Py_ssize_t first = columns.first, column, row, width, count
    cdef const real* weights = stage.weights
    cdef Lookahead ahead
    cdef Product product
    if layer.is_flat:
        forward_flat(stage, rows)
        return
    product.paired = stage.pairs.weights_across != NULL
    product.depth = layer.fan_in
    if product.paired:
        weights = stage.pairs.weights_across
        product.depth = ceil_div(layer.fan_in, 2)
    product.a_row = inputs.stride
    product.a_step = 1
    product.start_row = 0
    if stage.lookups != NULL:
        add_lookups(stage.lookups, layer, weights, rows, columns, stage.outputs)
        if stage.lookups.n_tail:
            add_tail(stage, rows, columns)
        product.depth, product.start_row = stage.lookups.n_head, stage.outputs.stride
    product.c_row = stage.outputs.stride
    product.finish = RECTIFY if stage.is_hidden and stage.activation == RELU else STORE
    product.a = inputs.data
    if skips_zeros(stage, inputs, rows.count, product.depth, columns):
        first = forward_bands(stage, product, rows, columns, key)

    for column from first <= column < columns.end by PANEL:
        width = panel_width(layer.fan_out, column)
        product.b = weights + weight_offset(layer, 0, column)
        product.b_step = width
        product.start = stage.weights + weight_offset(layer, layer.fan_in, column)
        ahead.count = 0
        if stage.prefetches and (column + width < columns.end or (stage.is_hidden and columns.first == 0)):
            expect(&ahead, product.b + (layer.fan_in + 1) * width, 1, product.depth * PANEL, 0)
        if column == columns.first:
            expect(&ahead, upcoming.start, 1, upcoming.size, 0)
        row = 0
        while row < rows.count:
            count = min(block_rows, rows.count - row)
            product.a = inputs.data + row * inputs.stride
            product.c = corner(stage.outputs, rows.first + row, column).data
            if stage.lookups != NULL:
                product.start = product.c
            multiply(&product, count, width, &ahead)
            if needs_finish(stage):
                finish_block(stage, Rows(rows.first + row, count, rows.first_place + row), column, width, key)
            row += count


cdef inline void transpose_piece(const Stage* stage, Rows units, Columns columns, real* panel) noexcept nogil:
    """Writes some weights, which lie in one panel either way, into their `panel` of the transposed weights."""
    cdef const Layer* layer = &stage.layer
    cdef Py_ssize_t start = columns.first & -PANEL, stride = panel_width(layer.fan_out, start)
    cdef Py_ssize_t first = columns.first, count = columns.end - columns.first
    cdef Matrix out = Matrix(panel + (units.first & (PANEL - 1)), panel_width(layer.fan_in, units.first & -PANEL))
    cdef real* source = <real*>stage.weights + weight_offset(layer, 0, start)
    if stage.pairs.weights_along != NULL:
        source = stage.pairs.weights_along + weight_offset(layer, 0, start)
        start, stride, first, count = start // 2, padded(stride // 2), first // 2, ceil_div(count, 2)
    transpose(corner(Matrix(source, stride), units.first, first - start), units.count, count, corner(out, first, 0))


cdef inline void expect_weights(const Stage* stage, Py_ssize_t unit, Lookahead* ahead) noexcept nogil:
    """Announces what transpose_panels will read for one panel."""
    cdef const Layer* layer = &stage.layer
    cdef Py_ssize_t units = min(<Py_ssize_t>PANEL, layer.fan_in - unit), width = panel_width(layer.fan_out, 0)
    cdef const real* weights = stage.weights
    if stage.pairs.weights_along != NULL:
        weights = stage.pairs.weights_along
        width = padded(width // 2)
    expect(ahead, weights + layer.offset + unit * width, ceil_div(layer.fan_out, PANEL), units * width,
           (layer.fan_in + 1) * PANEL)


cdef inline void transpose_panels(const Stage* stage, Columns units, real* out) noexcept nogil:
    """Each panel has room for fan_out rows."""
    cdef Py_ssize_t unit, column, fan_out = stage.layer.fan_out
    for unit from units.first <= unit < units.end by PANEL:
        for column from 0 <= column < fan_out by PANEL:
            transpose_piece(stage, Rows(unit, min(<Py_ssize_t>PANEL, stage.layer.fan_in - unit), unit),
                            Columns(column, min(column + PANEL, fan_out)), out + (unit - units.first) * fan_out)


cdef inline void backward(const Stage* stage, const Stage* below, Rows rows, Columns units, const real* transposed,
                          real* scratch) noexcept nogil:
    """Fills a part of the delta of the layer below.

    Unless the weights come `transposed`, it transposes them a few panels at a time: `scratch` holds fan_out bands.
    """
    cdef const Layer* layer = &stage.layer
    cdef Matrix delta = left_operand(stage, stage.delta, rows)
    cdef bint skips = below.activation == RELU and skips_zeros(stage, delta, rows.count, layer.fan_out, units)
    cdef Py_ssize_t unit = units.first, width, later
    cdef Lookahead ahead
    cdef Product product
    cdef Marks marks
    marks.of = NULL
    product.paired = stage.pairs.weights_across != NULL
    product.depth = ceil_div(layer.fan_out, 2) if product.paired else layer.fan_out
    product.a = delta.data
    product.a_row = delta.stride
    product.a_step = 1
    product.b = scratch
    product.start = NULL
    product.start_row = 0
    product.c_row = below.delta.stride
    product.finish = GATE if below.activation == RELU else SCALE
    product.gate_scale = below.dropout.scale
    while unit < units.end:
        width = BAND if skips and unit + BAND <= units.end else panel_width(layer.fan_in, unit)
        ahead.count = 0
        if layer.is_flat:
            product.b = stage.weights + layer.offset + unit
        elif transposed != NULL:
            product.b = transposed + unit * layer.fan_out
        else:
            transpose_panels(stage, Columns(unit, unit + width), scratch)
            for later from unit + width <= later < min(unit + 2 * width, units.end) * stage.prefetches by PANEL:
                expect_weights(stage, later, &ahead)
        if unit == units.first and units.end - unit < layer.fan_in:
            expect(&ahead, delta.data, 1, rows.count * delta.stride, 0)
        product.b_step = width
        product.c = corner(below.delta, rows.first, unit).data
        product.gate = corner(below.outputs, rows.first, unit).data
        if width == BAND:
            multiply_skipping(&product, PanelSteps(layer.fan_out * PANEL, 0, PANEL), rows.count, &marks, &ahead)
        else:
            multiply(&product, rows.count, width, &ahead)
        unit += width
