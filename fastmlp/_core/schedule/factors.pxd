# The two factors of a weight gradient, as the row phase left them or packed.
#
# Their product runs down the batch, so in a wide layer each of its steps touches two more pages of memory. A thread
# that will use the same columns again therefore copies them into a narrow matrix first.

from ..block.layout cimport Matrix, Rows, ceil_div, corner
from ..block.pack cimport copy_in
from ..block.passes cimport Stage
from ..block.simd cimport PANEL, SHORT_BAND, Marks, real
from .plan cimport PRODUCT, Plan, Task, Tasks


cdef enum:
    REACHED_BYTES = 256 << 10  # by a core's first-level TLB, in small pages
    FEWEST_USES = 4  # of a copy, for it to pay


# A layer's weight gradient, as it lies in memory, is left.T @ right: inputs.T @ delta, or the reverse if it is flat.
cdef struct Factors:
    Matrix left, right
    Py_ssize_t depth
    bint paired


# What a thread keeps from one gradient to the next, while the rows and their values stay the same.
cdef struct Workspace:
    real* room  # for some columns of the delta, and then for a group of inputs, block by block
    int n_sharers  # threads that share the tasks
    const real* right_source
    const real* left_source
    Py_ssize_t right_width, left_width
    Marks marks


cdef inline void open_workspace(Workspace* space, const Plan* plan, real* scratch, int n_sharers) noexcept nogil:
    space.room, space.n_sharers = scratch + plan.scratch_size - plan.packing_size, n_sharers
    space.right_source = space.left_source = space.marks.of = NULL


cdef inline Py_ssize_t packing_size(const Stage* stage, Py_ssize_t depth) noexcept nogil:
    """Zero for a layer that is never packed. The last row may spill over."""
    cdef Py_ssize_t width = <Py_ssize_t>SHORT_BAND if stage.is_banded else <Py_ssize_t>PANEL
    if (stage.lookups != NULL or stage.group_rows < SHORT_BAND or stage.layer.fan_out < FEWEST_USES * width
            or depth * (stage.inputs.stride + stage.delta.stride) * sizeof(real) <= REACHED_BYTES):
        return 0
    return (stage.group_rows + SHORT_BAND) * depth + PANEL


cdef inline Factors over_rows(Factors factors, Rows rows) noexcept nogil:
    cdef Py_ssize_t first = rows.first // 2 if factors.paired else rows.first
    return Factors(corner(factors.left, first, 0), corner(factors.right, first, 0),
                   ceil_div(rows.count, 2) if factors.paired else rows.count, factors.paired)


cdef inline Factors factors_at(const Stage* stage, const Task* task, Rows rows) noexcept nogil:
    cdef Factors factors = Factors(stage.inputs, stage.delta, 0, stage.pairs.weights_across != NULL)
    if stage.layer.is_flat:
        factors = Factors(stage.delta, stage.inputs, 0, False)
    elif factors.paired:
        factors.left, factors.right = stage.pairs.inputs_across, stage.pairs.delta_across
    factors.left, factors.right = corner(factors.left, 0, task.input), corner(factors.right, 0, task.column)
    return over_rows(factors, rows)


cdef inline void copy_columns(Matrix source, Py_ssize_t rows, Matrix target, Workspace* space) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(rows):
        copy_in(source.data + row * source.stride, target.stride, target.data + row * target.stride)
    space.marks.of = NULL


cdef inline Factors factors_of(const Plan* plan, Tasks square, Rows rows, Workspace* space) noexcept nogil:
    """From the square's first row and column on."""
    cdef const Task* task = square.first
    cdef const Stage* stage = plan.stages + task.layer
    cdef Factors factors = factors_at(stage, task, rows)
    cdef Py_ssize_t width = (square.end - task) * task.width, depth = factors.depth, offset
    if (plan.packing_size == 0 or task.kind != PRODUCT or not 0 < packing_size(stage, depth) <= plan.packing_size
            or stage.layer.fan_in * stage.layer.fan_out < FEWEST_USES * width * stage.group_rows * space.n_sharers):
        return factors

    cdef Matrix right = Matrix(space.room, width)
    if factors.right.data != space.right_source or width != space.right_width:
        copy_columns(factors.right, depth, right, space)
        space.right_source, space.right_width = factors.right.data, width

    offset = -1 if space.left_source == NULL else factors.left.data - space.left_source
    if not 0 <= offset <= min(space.left_width, stage.group_rows - task.rows):
        space.left_source, space.left_width, offset = factors.left.data, 0, 0
    cdef Matrix left = Matrix(space.room + (SHORT_BAND + offset) * depth, task.rows)
    if offset == space.left_width:
        copy_columns(factors.left, depth, left, space)
        space.left_width += task.rows
    return Factors(left, right, depth, factors.paired)
