# The gradient of a block of weights, from the inputs and deltas that the row phase left.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from ..block.inputs cimport SparseRow, sparse_entry, sparse_row_at
from ..block.layout cimport Matrix, corner, padded, panels_of, rows_of
from ..block.pack cimport clear_padding, transpose
from ..block.passes cimport Stage
from ..block.simd cimport (
    LANES, PANEL, SHORT_BAND, STORE, Entry, Lookahead, Marks, PanelSteps, Panels, Product, add_listed_rows, first_lane,
    multiply, multiply_skipping_across, pair_across, real, sampled_density, splat, vec,
)
from .factors cimport Factors
from .plan cimport PRODUCT, SCATTERED, Plan, Step, Task, Tasks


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


cdef extern from *:
    enum:
        SQUARE_VECTORS "(SHORT_BAND * SHORT_BAND / LANES)"

cdef enum:
    SAMPLED_ROWS = 8  # of a square's factors, whose zeros are counted
    TRANSPOSING_ROWS = 6  # cost as much as the transposition of a gradient


# Where the gradients of a square's blocks go.
cdef struct Gradients:
    real* first
    Py_ssize_t step
    bint adds


cdef inline Tasks square_from(const Plan* plan, Task* task, const Task* end) noexcept nogil:
    """The blocks whose gradients are found together: in a banded layer, those side by side within a band."""
    cdef Task* last = task
    if task.kind == PRODUCT and plan.stages[task.layer].is_banded:
        while (last + 1 < end and last[1].kind == PRODUCT and last[1].row == task.row and last[1].width == PANEL
               and last[1].column == last.column + PANEL and last[1].column % SHORT_BAND != 0):
            last += 1
    return Tasks(task, last + 1)


cdef inline Product product_down(Factors factors, Matrix out, bint adds) noexcept nogil:
    """out = left.T @ right, over the batch."""
    cdef Product product
    product.paired, product.depth = factors.paired, factors.depth
    product.a, product.a_row, product.a_step = factors.left.data, 1, factors.left.stride
    product.b, product.b_step = factors.right.data, factors.right.stride
    product.start, product.start_row = out.data if adds else NULL, out.stride
    product.c, product.c_row, product.finish = out.data, out.stride, STORE
    product.gate, product.gate_scale = NULL, 1
    return product


cdef inline void multiply_down(Factors factors, Py_ssize_t rows, Matrix out, bint adds,
                               Lookahead* ahead) noexcept nogil:
    cdef Product product = product_down(factors, out, adds)
    multiply(&product, rows, out.stride, ahead)


cdef inline Matrix gradient_of(Gradients out, Tasks square, const Task* task) noexcept nogil:
    return Matrix(out.first + (task - square.first) * out.step, task.width)


cdef inline void transposed_gradient(Factors factors, Tasks square, Py_ssize_t columns, Gradients out, Marks* marks,
                                     Lookahead* ahead) noexcept nogil:
    """As delta.T @ inputs. With `marks` it skips the delta's zeros; without, it fills a narrow layer's vectors."""
    cdef vec[SQUARE_VECTORS] room
    cdef Py_ssize_t rows = square.first.rows, column
    cdef Matrix transposed = Matrix(<real*>room, padded(rows))
    factors.left, factors.right = factors.right, factors.left
    cdef Product product = product_down(factors, transposed, out.adds)
    for column from 0 <= column < columns * out.adds by PANEL:
        transpose(gradient_of(out, square, square.first + column // PANEL), rows,
                  min(<Py_ssize_t>PANEL, columns - column), corner(transposed, column, 0))
    if marks != NULL:
        multiply_skipping_across(&product, PanelSteps(PANEL, PANEL, PANEL), columns, marks, ahead)
    else:
        multiply(&product, columns, transposed.stride, ahead)
    for column from 0 <= column < columns by PANEL:
        transpose(corner(transposed, column, 0), min(<Py_ssize_t>PANEL, columns - column), rows,
                  gradient_of(out, square, square.first + column // PANEL))


cdef inline bint skipping_gradient(const Stage* stage, Factors factors, Tasks square, Gradients out, Marks* marks,
                                   Lookahead* ahead) noexcept nogil:
    """Skips the zeros of the factor that has more of them. Does nothing and says so if neither has enough."""
    cdef const Task* task = square.first
    cdef Py_ssize_t width = (square.end - task) * task.width, depth = factors.depth
    cdef double of_inputs = INFINITY, of_delta = INFINITY
    cdef Product product
    if not stage.is_banded or stage.densest_skipped == 0 or depth == 0:
        return False
    if width == SHORT_BAND:
        of_inputs = sampled_density(factors.left.data, factors.left.stride, depth, task.rows, SAMPLED_ROWS)
    if task.rows == SHORT_BAND:
        of_delta = sampled_density(factors.right.data, factors.right.stride, depth, width, SAMPLED_ROWS)
        of_delta += <double>TRANSPOSING_ROWS / depth
    if min(of_inputs, of_delta) > stage.densest_skipped:
        return False
    if of_delta < of_inputs:
        transposed_gradient(factors, square, min(width, stage.layer.fan_out - task.column), out, marks, ahead)
    else:
        product = product_down(factors, Matrix(out.first, PANEL), out.adds)
        multiply_skipping_across(&product, PanelSteps(PANEL, out.step, out.step), task.rows, marks, ahead)
    return True


cdef inline void square_gradient(const Plan* plan, Tasks square, Factors whole, Gradients out, Marks* marks,
                                 Lookahead* ahead) noexcept nogil:
    """Writes or adds for each block the gradient of its weights, and then of its biases."""
    cdef const Task* task = square.first
    cdef const Stage* stage = plan.stages + task.layer
    cdef Factors factors = whole
    cdef real one = first_lane(pair_across(splat(1), splat(1))) if whole.paired else <real>1
    cdef Matrix gradient
    # Otherwise scatter_sparse_gradient has done the weights, or there are only biases.
    cdef bint lacks_weights = task.kind != SCATTERED and task.rows != 0
    lacks_weights = lacks_weights and not skipping_gradient(stage, factors, square, out, marks, ahead)
    while task < square.end:
        factors.left, factors.right = whole.left, corner(whole.right, 0, task.column - square.first.column)
        gradient = gradient_of(out, square, task)
        if stage.layer.is_flat:
            multiply_down(factors, 1, gradient, out.adds, ahead)
            if task.n_biases:
                clear_padding(gradient.data, stage.layer.fan_in - task.column)
            factors.right = factors.left  # the delta, for the bias
        elif lacks_weights and stage.layer.fan_out < LANES:
            transposed_gradient(factors, square, stage.layer.fan_out, out, NULL, ahead)
        elif lacks_weights:
            multiply_down(factors, task.rows, gradient, out.adds, ahead)
        if task.n_biases:  # weights on an input that is always one
            factors.left = Matrix(&one, 0)
            multiply_down(factors, 1, Matrix(corner(gradient, task.rows, 0).data, task.n_biases), out.adds, ahead)
        task += 1
