# The product of two arrays of any strides, on the tile that training uses.

from .layout cimport Matrix, corner, padded, row_stride
from .pack cimport transpose
from .simd cimport LANES, PANEL, STORE, Lookahead, Product, expect, load, multiply, real, splat, store
from .team cimport Team, share_start


# A group of rows of a, and a panel of b, stay in L2 together.
cdef enum:
    GROUP_ROWS = 264
    GROUP_DEPTH = 384


cdef struct Strided:
    const real* data
    Py_ssize_t row_step, column_step


cdef struct Matmul:
    Strided a, b
    Matrix c
    Py_ssize_t rows, columns, depth
    real* scratch


cdef inline Py_ssize_t matmul_scratch() noexcept nogil:
    """The reals that each thread needs: a panel of b, an edge of c and a group of a."""
    return (GROUP_DEPTH + GROUP_ROWS) * PANEL + GROUP_DEPTH * row_stride(GROUP_ROWS)


cdef inline Strided part(Strided matrix, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    matrix.data += row * matrix.row_step + column * matrix.column_step
    return matrix


cdef inline void pack(Strided source, Py_ssize_t rows, Py_ssize_t columns, Matrix target) noexcept nogil:
    """Copies a block into padded rows, without reading past its edges."""
    cdef Py_ssize_t row, column, whole_rows = 0, whole_columns = 0
    if source.column_step == 1:
        whole_columns = columns // LANES * LANES
        for row in range(rows):
            for column from 0 <= column < whole_columns by LANES:
                store(target.data + row * target.stride + column, load(source.data + row * source.row_step + column))
    elif source.row_step == 1:
        whole_rows = rows // LANES * LANES
        transpose(Matrix(<real*>source.data, source.column_step), columns, whole_rows, target)
    if whole_columns == columns:
        return
    for row in range(whole_rows, rows):
        store(target.data + row * target.stride + padded(columns) - LANES, splat(0))
        for column in range(whole_columns, columns):
            target.data[row * target.stride + column] = part(source, row, column).data[0]


cdef inline void expect_block(Lookahead* ahead, Strided block, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    if block.column_step == 1:
        expect(ahead, block.data, rows, columns, block.row_step)
    elif block.row_step == 1:
        expect(ahead, block.data, columns, rows, block.column_step)


cdef inline void multiply_edge(Product product, Py_ssize_t rows, Py_ssize_t columns, real* scratch,
                               Lookahead* ahead) noexcept nogil:
    """For columns that end within a vector: the tile works on a padded copy of c."""
    cdef Matrix c = Matrix(product.c, product.c_row)
    cdef Py_ssize_t row, column, width = padded(columns)
    if product.start != NULL:
        pack(Strided(c.data, c.stride, 1), rows, columns, Matrix(scratch, width))
        product.start = scratch
    product.c = scratch
    product.c_row = product.start_row = width
    multiply(&product, rows, width, ahead)
    for row in range(rows):
        for column in range(columns):
            c.data[row * c.stride + column] = scratch[row * width + column]


cdef inline void multiply_group(Matmul group, bint adds) noexcept nogil:
    cdef real* edge = group.scratch + GROUP_DEPTH * PANEL
    cdef Matrix packed_a = Matrix(edge + GROUP_ROWS * PANEL, row_stride(group.rows))
    cdef Py_ssize_t column, columns
    cdef Lookahead ahead
    cdef Product product
    if group.a.row_step == 1 and group.a.column_step > packed_a.stride and group.columns > PANEL:
        # Far-apart rows of a transposed array would compete for a few cache sets.
        pack(Strided(group.a.data, group.a.column_step, 1), group.depth, group.rows, packed_a)
        group.a = Strided(packed_a.data, 1, packed_a.stride)
    product.a = group.a.data
    product.a_row = group.a.row_step
    product.a_step = group.a.column_step
    product.b = group.scratch
    product.depth = group.depth
    product.c_row = product.start_row = group.c.stride
    product.finish = STORE
    product.paired = False
    for column from 0 <= column < group.columns by PANEL:
        columns = min(<Py_ssize_t>PANEL, group.columns - column)
        product.b_step = padded(columns)
        pack(part(group.b, 0, column), group.depth, columns, Matrix(group.scratch, product.b_step))
        ahead.count = 0
        if column + PANEL < group.columns:
            expect_block(&ahead, part(group.b, 0, column + PANEL), group.depth,
                         min(<Py_ssize_t>PANEL, group.columns - column - PANEL))
        product.c = group.c.data + column
        product.start = product.c if adds else NULL
        if columns == product.b_step:
            multiply(&product, group.rows, columns, &ahead)
        else:
            multiply_edge(product, group.rows, columns, edge, &ahead)


cdef inline void multiply_share(void* job, Team* team) noexcept nogil:
    """Threads split c along its longer side."""
    cdef Matmul own = (<Matmul*>job)[0], group
    cdef Py_ssize_t start, row, k
    if own.columns >= own.rows and own.columns >= PANEL * team.size:
        start = share_start(own.columns, LANES, team.rank, team.size)
        own.columns = share_start(own.columns, LANES, team.rank + 1, team.size) - start
        own.b = part(own.b, 0, start)
        own.c = corner(own.c, 0, start)
    else:
        start = share_start(own.rows, 2, team.rank, team.size)
        own.rows = share_start(own.rows, 2, team.rank + 1, team.size) - start
        own.a = part(own.a, start, 0)
        own.c = corner(own.c, start, 0)
    for row from 0 <= row < own.rows by GROUP_ROWS:
        for k from 0 <= k < own.depth by GROUP_DEPTH:
            group = Matmul(part(own.a, row, k), part(own.b, k, 0), corner(own.c, row, 0),
                           min(<Py_ssize_t>GROUP_ROWS, own.rows - row), own.columns,
                           min(<Py_ssize_t>GROUP_DEPTH, own.depth - k), own.scratch + team.rank * matmul_scratch())
            multiply_group(group, k > 0)
