# How a team shares a layer's forward or backward pass: by rows of the batch, by columns, or by both.
# No choice here changes the order of a sum.

from ..block.layout cimport Columns, Rows, ceil_div, padded
from ..block.passes cimport Stage
from ..block.simd cimport LANES, PANEL, real
from .plan cimport Grid, Plan
from .team cimport share_start


cdef enum:
    FEWEST_SHARED = 16384  # weights that are worth two more barriers
    CROSSING_COST = 48  # of a value that comes from another core's cache, in multiplications


cdef struct Part:
    Rows rows
    Columns columns


cdef inline Rows share_of_rows(Py_ssize_t count, int index, int n_shares) noexcept nogil:
    """In twos, as bfloat16 pairs them."""
    cdef Py_ssize_t first = share_start(count, 2, index, n_shares)
    return Rows(first, share_start(count, 2, index + 1, n_shares) - first, first)


cdef inline Py_ssize_t first_column(Py_ssize_t columns, int index, int n_shares) noexcept nogil:
    """The start of the panel that is nearest to an even cut."""
    if index == n_shares:
        return columns
    return min(columns, (padded(columns) * index // n_shares + PANEL // 2) // PANEL * PANEL)


cdef inline Part part_of(Grid grid, int rank, Py_ssize_t batch_rows, Py_ssize_t columns) noexcept nogil:
    """Neighbouring threads share columns, as they do in the weight phase. Threads beyond the grid get no rows."""
    cdef int across = rank // grid.row_parts
    if across >= grid.column_parts:
        return Part(Rows(0, 0, 0), Columns(0, 0))
    return Part(share_of_rows(batch_rows, rank % grid.row_parts, grid.row_parts),
                Columns(first_column(columns, across, grid.column_parts),
                        first_column(columns, across + 1, grid.column_parts)))


cdef inline double cost_of(const Plan* plan, Grid grid, Py_ssize_t depth, Py_ssize_t columns) noexcept:
    """For the busiest thread: its products, the weights that others updated, and the activations that cross."""
    cdef double rows = 2 * ceil_div(plan.batch_size, 2 * grid.row_parts), own = 0
    cdef int index, parts = grid.column_parts
    for index in range(parts):
        own = max(own, first_column(columns, index + 1, parts) - first_column(columns, index, parts))
    cdef double crossing = depth * own * (1 - 1.0 / grid.row_parts) + rows * (depth + columns) * (1 - 1.0 / parts)
    return rows * depth * own + CROSSING_COST * crossing


cdef inline Grid choose_grid(const Plan* plan, const Stage* stage, Py_ssize_t depth, Py_ssize_t columns,
                             int n_threads) noexcept:
    cdef Grid best = Grid(n_threads, 1), grid
    cdef Py_ssize_t parts
    if not stage.prefetches or stage.lookups != NULL or stage.layer.is_flat or depth * columns < FEWEST_SHARED:
        return best
    for parts in range(2, min(<Py_ssize_t>n_threads, ceil_div(columns, PANEL)) + 1):
        grid = Grid(n_threads // parts, parts)
        if ceil_div(plan.batch_size, grid.row_parts) * depth * <Py_ssize_t>sizeof(real) > 2 * plan.l2_bytes:
            continue  # every panel would fetch its rows from afar again
        if 8 * grid.row_parts * parts >= 7 * n_threads and (
                cost_of(plan, grid, depth, columns) <= cost_of(plan, best, depth, columns)):
            best = grid
    return best


cdef inline Py_ssize_t count_pieces(const Stage* stage) noexcept nogil:
    """For the team's one transposition of a layer's weights."""
    return ceil_div(stage.layer.fan_in, LANES) * ceil_div(stage.layer.fan_out, 2 * LANES)


cdef inline Part piece_at(const Stage* stage, Py_ssize_t index) noexcept nogil:
    cdef Py_ssize_t across = ceil_div(stage.layer.fan_out, 2 * LANES)
    cdef Py_ssize_t row = index // across * LANES, column = index % across * 2 * LANES
    return Part(Rows(row, min(<Py_ssize_t>LANES, stage.layer.fan_in - row), row),
                Columns(column, min(column + 2 * LANES, stage.layer.fan_out)))
