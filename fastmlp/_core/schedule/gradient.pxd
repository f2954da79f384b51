# The gradient of a block of weights, from the inputs and deltas that the row phase left.

from libc.stdint cimport int64_t

from ..block.inputs cimport SparseRow, sparse_entry, sparse_row_at
from ..block.layout cimport Matrix, Rows, ceil_div, corner, padded, panels_of, rows_of
from ..block.pack cimport clear_padding, transpose
from ..block.passes cimport Stage
from ..block.simd cimport (
    BAND_VECTORS, LANES, PANEL, SHORT_BAND, STORE, Entry, Lookahead, Panels, Product, add_listed_rows, first_lane,
    multiply, multiply_skipping_across, pair_across, real, sampled_density, splat, vec,
)
from .plan cimport SCATTERED, Plan, Step, Task


cdef inline void scatter_sparse_gradient(const Plan* plan, Step step, Py_ssize_t first_unit,
                                         Py_ssize_t end_unit) noexcept nogil:
    """Adds the batch's entries in a range of columns to the first layer's gradient."""
    cdef Panels delta = rows_of(plan.stages.delta), gradient = panels_of(&plan.stages.layer, plan.gradient, 0)
    cdef Py_ssize_t place
    cdef int64_t index
    cdef const SparseRow* row
    cdef Entry entry
    for place in range(step.batch_rows):
        row = sparse_row_at(&plan.inputs, place)
        for index in range(row.first, row.end):
            gradient.row = plan.inputs.source.columns[index]
            if first_unit <= gradient.row < end_unit:
                entry = Entry(place, sparse_entry(&plan.inputs, row, index).value)
                add_listed_rows(&entry, 1, &delta, &gradient, &gradient, 0, plan.stages.layer.fan_out)


cdef enum:
    SAMPLED_VALUES = 256  # of a panel of the delta, whose zeros are counted


# A layer's weight gradient, as it lies in memory, is left.T @ right: inputs.T @ delta, or the reverse if it is flat.
cdef struct Factors:
    Matrix left, right
    Py_ssize_t depth
    bint paired


cdef inline Factors factors_of(const Stage* stage, Rows rows) noexcept nogil:
    cdef Matrix inputs = corner(stage.inputs, rows.first, 0), delta = corner(stage.delta, rows.first, 0)
    if stage.layer.is_flat:
        return Factors(delta, inputs, rows.count, False)
    if stage.pairs.weights_across == NULL:
        return Factors(inputs, delta, rows.count, False)
    inputs = corner(stage.pairs.inputs_across, rows.first // 2, 0)
    delta = corner(stage.pairs.delta_across, rows.first // 2, 0)
    return Factors(inputs, delta, ceil_div(rows.count, 2), True)


cdef inline void multiply_down(Factors factors, Matrix left, Py_ssize_t rows, Matrix right, Py_ssize_t columns,
                               real* out, bint adds, bint skips, Lookahead* ahead) noexcept nogil:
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
    if skips:
        multiply_skipping_across(&product, rows, ahead)
    else:
        multiply(&product, rows, columns, ahead)


cdef inline bint skips_zeros_of_delta(const Stage* stage, const Task* task, Matrix delta,
                                      Py_ssize_t rows) noexcept nogil:
    if not stage.is_banded or task.rows != SHORT_BAND or rows == 0 or stage.densest_skipped == 0:
        return False
    # The transposition of the result costs as much as a few more rows.
    cdef double density = sampled_density(delta.data, delta.stride, rows, task.width, SAMPLED_VALUES // PANEL)
    return density + 6.0 / rows <= stage.densest_skipped


cdef inline void block_gradient(const Plan* plan, const Task* task, Rows rows, real* out, bint adds,
                                Lookahead* ahead) noexcept nogil:
    """Writes or adds the gradient over some rows: of the block's weights, and then of its biases."""
    cdef const Stage* stage = plan.stages + task.layer
    cdef Factors factors = factors_of(stage, rows)
    cdef Matrix left = corner(factors.left, 0, task.input), right = corner(factors.right, 0, task.column)
    cdef Py_ssize_t columns = min(<Py_ssize_t>task.width, stage.layer.fan_out - task.column)
    cdef bint skips = task.kind != SCATTERED and skips_zeros_of_delta(stage, task, right, rows.count)
    cdef vec[PANEL * BAND_VECTORS] room
    cdef Matrix transposed = Matrix(<real*>room, padded(task.rows))
    cdef real one
    if task.kind == SCATTERED or task.rows == 0:
        pass  # scatter_sparse_gradient has done the weights, or there are only biases
    elif stage.layer.is_flat:
        multiply_down(factors, left, 1, right, task.width, out, adds, False, ahead)
        if task.n_biases:
            clear_padding(out, stage.layer.fan_in - task.column)
        right = left  # the delta, for the bias
    elif skips or stage.layer.fan_out < LANES:  # transposed, a narrow gradient fills whole vectors
        if adds:
            transpose(Matrix(out, task.width), task.rows, columns, transposed)
        multiply_down(factors, right, columns, left, transposed.stride, transposed.data, adds, skips, ahead)
        transpose(transposed, columns, task.rows, Matrix(out, task.width))
    else:
        multiply_down(factors, left, task.rows, right, task.width, out, adds, False, ahead)
    if task.n_biases:  # weights on an input that is always one
        one = first_lane(pair_across(splat(1), splat(1))) if factors.paired else <real>1
        multiply_down(factors, Matrix(&one, 0), 1, right, task.n_biases, out + task.rows * task.width, adds, False,
                      ahead)
