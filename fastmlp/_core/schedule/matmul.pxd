# The product of two arrays of any strides, on the tile that training uses.

from ..block.layout cimport Matrix, ceil_div, padded, row_stride
from ..block.pack cimport copy_in, copy_out, transpose
from ..block.simd cimport LANES, PANEL, STORE, Lookahead, Product, expect, multiply, real, splat, store
from .team cimport Team, share_start


# A group of rows of a, and a panel of b, stay in L2 together.
cdef enum:
    GROUP_ROWS = 264
    GROUP_DEPTH = 512
    FEW_ROWS = 12  # would read a packed panel too few times to repay the packing


cdef struct Strided:
    real* data
    Py_ssize_t row_step, column_step


cdef struct Matmul:
    Strided a, b, c
    Py_ssize_t rows, columns, depth
    real* scratch


cdef inline Py_ssize_t matmul_scratch() noexcept nogil:
    """The reals that each thread needs: a panel of b, a panel of c and a group of a."""
    return (GROUP_DEPTH + GROUP_ROWS) * PANEL + GROUP_DEPTH * row_stride(GROUP_ROWS)


cdef inline Strided part(Strided matrix, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    matrix.data += row * matrix.row_step + column * matrix.column_step
    return matrix


cdef inline Strided flipped(Strided matrix) noexcept nogil:
    return Strided(matrix.data, matrix.column_step, matrix.row_step)


cdef inline void pack(Strided source, Py_ssize_t rows, Py_ssize_t columns, Matrix target) noexcept nogil:
    """Copies a block into padded rows, without reading past its edges."""
    cdef Py_ssize_t row, column, transposed = 0
    if source.column_step == 1:
        for row in range(rows):
            copy_in(source.data + row * source.row_step, columns, target.data + row * target.stride)
        return
    if source.row_step == 1:
        transposed = rows & -LANES
        transpose(Matrix(source.data, source.column_step), columns, transposed, target)
    for row in range(transposed, rows):
        store(target.data + row * target.stride + padded(columns) - LANES, splat(0))
        for column in range(columns):
            target.data[row * target.stride + column] = part(source, row, column).data[0]


cdef inline void unpack(Matrix source, Py_ssize_t rows, Py_ssize_t columns, Strided target) noexcept nogil:
    cdef Py_ssize_t row, column
    for row in range(rows):
        if target.column_step == 1:
            copy_out(source.data + row * source.stride, columns, target.data + row * target.row_step)
        else:
            for column in range(columns):
                part(target, row, column).data[0] = source.data[row * source.stride + column]


cdef inline void expect_block(Lookahead* ahead, Strided block, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    if block.column_step == 1:
        expect(ahead, block.data, rows, columns, block.row_step)
    elif block.row_step == 1:
        expect(ahead, block.data, columns, rows, block.column_step)


cdef inline void multiply_panel(Matmul job, bint adds, Lookahead* ahead) noexcept nogil:
    """The tile works in whole vectors, so b and c go through padded copies where they must."""
    cdef Py_ssize_t width = padded(job.columns)
    cdef Matrix b = Matrix(job.b.data, job.b.row_step), c = Matrix(job.c.data, job.c.row_step)
    cdef bint copies_c = width != job.columns or job.c.column_step != 1
    cdef Product product
    if width != job.columns or job.b.column_step != 1 or job.rows > FEW_ROWS:
        b = Matrix(job.scratch, width)
        pack(job.b, job.depth, job.columns, b)
    if copies_c:
        c = Matrix(job.scratch + GROUP_DEPTH * PANEL, width)
        if adds:
            pack(job.c, job.rows, job.columns, c)
    product.a = job.a.data
    product.a_row = job.a.row_step
    product.a_step = job.a.column_step
    product.b = b.data
    product.b_step = b.stride
    product.c = c.data
    product.start = c.data if adds else NULL
    product.c_row = product.start_row = c.stride
    product.depth = job.depth
    product.finish = STORE
    product.paired = False
    multiply(&product, job.rows, width, ahead)
    if copies_c:
        unpack(c, job.rows, job.columns, job.c)


cdef inline void multiply_group(Matmul job, bint adds) noexcept nogil:
    cdef Matrix packed_a = Matrix(job.scratch + (GROUP_DEPTH + GROUP_ROWS) * PANEL, row_stride(job.rows))
    cdef Py_ssize_t column, following, first, count
    cdef Lookahead ahead
    if job.a.row_step == 1 and job.a.column_step >= 256 and job.columns > PANEL:
        # Far-apart rows of a transposed array would compete for a few cache sets.
        pack(flipped(job.a), job.depth, job.rows, packed_a)
        job.a = Strided(packed_a.data, 1, packed_a.stride)
    for column from 0 <= column < job.columns by PANEL:
        ahead.count = 0
        following = min(<Py_ssize_t>PANEL, job.columns - column - PANEL)
        if following > 0 and job.rows > FEW_ROWS:
            expect_block(&ahead, part(job.b, 0, column + PANEL), job.depth, following)
        first, count = column, min(<Py_ssize_t>PANEL, job.columns - column)
        if column > 0 and not adds:  # to spare a ragged last panel its copy, compute a few columns twice
            first, count = column + count - padded(count), padded(count)
        multiply_panel(Matmul(job.a, part(job.b, 0, first), part(job.c, 0, first), job.rows, count, job.depth,
                              job.scratch), adds, &ahead)


cdef inline Matmul own_share(Matmul job, const Team* team) noexcept nogil:
    """Threads split c along its longer side."""
    cdef Py_ssize_t start
    job.scratch += team.rank * matmul_scratch()
    if job.columns > job.rows and job.columns >= PANEL * team.size:
        start = share_start(job.columns, LANES, team.rank, team.size)
        job.columns = share_start(job.columns, LANES, team.rank + 1, team.size) - start
        job.b, job.c = part(job.b, 0, start), part(job.c, 0, start)
    else:
        start = share_start(job.rows, 2, team.rank, team.size)
        job.rows = share_start(job.rows, 2, team.rank + 1, team.size) - start
        job.a, job.c = part(job.a, start, 0), part(job.c, start, 0)
    return job


cdef inline void multiply_share(void* argument, Team* team) noexcept nogil:
    cdef Matmul job = (<Matmul*>argument)[0]
    # A narrow product is mostly padding, but its transpose is not. That may mean transposing a, at some cost.
    if job.columns < (LANES if job.a.row_step == 1 else LANES // 2) <= job.rows:
        job = Matmul(flipped(job.b), flipped(job.a), flipped(job.c), job.columns, job.rows, job.depth, job.scratch)
    job = own_share(job, team)
    cdef Py_ssize_t row, k, depth = ceil_div(job.depth, ceil_div(job.depth, GROUP_DEPTH))
    for row from 0 <= row < job.rows by GROUP_ROWS:
        for k from 0 <= k < job.depth by depth:
            multiply_group(Matmul(part(job.a, row, k), part(job.b, k, 0), part(job.c, row, 0),
                                  min(<Py_ssize_t>GROUP_ROWS, job.rows - row), job.columns, min(depth, job.depth - k),
                                  job.scratch), k > 0)
