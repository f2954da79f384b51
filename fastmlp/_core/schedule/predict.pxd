# Prediction: threads claim small chunks of rows, and take each through every layer while it is in cache.
# They share the layers instead where the rows are few and the weights many.

from libc.math cimport isnan
from libc.stdint cimport int64_t, uint64_t

from ..block.activation cimport Activation
from ..block.encoding cimport Encoding
from ..block.inputs cimport (
    InputKeys, Inputs, buffer_width, faults_of, has_lookups, input_keys, is_sparse, perturb_inputs, read_inputs,
)
from ..block.layout cimport BLOCK_ROWS, Columns, Layer, Matrix, Rows, corner, row_stride
from ..block.loss cimport MULTILABEL, Loss, apply_link, likeliest_class, loss_and_gradient, prediction_errors
from ..block.noise cimport FOR_DROPOUT, Dropout, dropout_at, noise_key
from ..block.pack cimport copy_out, transpose
from ..block.passes cimport Span, Stage, forward
from ..block.simd cimport BAND, CACHE_LINE, LANES, lane_sum, prefetch, real, splat, vec
from ..block.source cimport Source, prefetch_row
from .team cimport Team, share_start, take_number, wait_for_team


cdef enum:
    CHUNK_ROWS = 96
    FEWEST_OWN_ROWS = 12  # for which a thread should read every weight
    SHORT_ROW = 512  # bytes
    RUNS_PER_THREAD = 16  # so that a slow core holds up little

# In the order of Output in records.py, which describes them.
cdef enum Output:
    RAW
    PREDICTION
    CLASS_INDEX
    MEASURES
    ACTIVATIONS


cdef struct Model:
    const Layer* layers
    Py_ssize_t n_layers
    const real* weights
    bint prefetches
    double densest_skipped
    Activation activation
    Loss loss
    const Encoding* encoding
    const double* output_scales  # back to the user's units; NULL if they are the network's
    const double* output_offsets


cdef struct Request:
    const Model* model
    Inputs inputs
    const int64_t* rows  # NULL for all
    Py_ssize_t n_rows, chunk_rows, n_layers
    Output output
    void* out
    Py_ssize_t out_columns
    const real* targets
    # For Monte Carlo dropout: the input's rate and then each hidden layer's, or NULL.
    const double* dropout_rates
    uint64_t seed
    Py_ssize_t first_place
    real* scratch
    # Each thread has two buffers of activations, then room for a row or a loss, then its lookups.
    Py_ssize_t buffer_size, spare_size, scratch_size
    bint found_bad_value


cdef inline Py_ssize_t source_row(const Request* request, Py_ssize_t row) noexcept nogil:
    return row if request.rows == NULL else request.rows[row]


cdef inline Dropout dropout_before(const Request* request, Py_ssize_t layer) noexcept nogil:
    if request.dropout_rates == NULL or layer == request.model.n_layers:
        return Dropout(0, 1)
    return dropout_at(request.dropout_rates[layer])


cdef inline bint is_used_in_place(const Request* request) noexcept nogil:
    """Whether X already holds the network's inputs. Long rows are copied to a stride that suits the cache."""
    cdef const Source* source = &request.inputs.source
    return (request.model.encoding == NULL and not is_sparse(&request.inputs) and request.rows == NULL
            and request.dropout_rates == NULL and source.item_bytes == sizeof(real) and source.column_step == 1
            and source.row_bytes > 0 and (source.row_bytes <= SHORT_ROW or request.n_rows == 1))


cdef inline Matrix inputs_of_chunk(const Request* request, Py_ssize_t first, real* scratch) noexcept nogil:
    cdef const Source* source = &request.inputs.source
    if is_used_in_place(request):
        return corner(Matrix(<real*>source.data, source.row_bytes // sizeof(real)), first, 0)
    return Matrix(scratch, row_stride(buffer_width(&request.inputs)))


cdef inline void read_chunk(Request* request, const Inputs* inputs, Py_ssize_t first, Rows rows, Matrix values,
                            real* spare) noexcept nogil:
    """Checks some rows, and writes their `values` if need be."""
    cdef bint in_place = is_used_in_place(request)
    cdef InputKeys keys = input_keys(inputs, request.seed, 0)
    cdef Py_ssize_t row
    cdef vec faults = splat(0)
    for row in range(rows.count):
        if request.rows != NULL and row + 4 < rows.count:
            prefetch_row(&inputs.source, request.rows[first + row + 4])
        if not in_place:
            read_inputs(inputs, source_row(request, first + row), rows.first_place + row, corner(values, row, 0).data,
                        spare)
        if request.output != MEASURES and not is_sparse(inputs):  # those were checked before
            faults += faults_of(inputs, corner(values, row, 0).data, spare)
        perturb_inputs(inputs, rows.first_place + row, keys, corner(values, row, 0).data)
    if isnan(lane_sum(faults)):
        request.found_bad_value = True


cdef inline Columns own_columns(const Stage* stage, Py_ssize_t n_rows, const Team* team) noexcept nogil:
    """A thread's share of a layer. It also fetches the inputs, most of which other cores wrote.

    The first thread has the last share, which is all of a layer within one band.
    """
    cdef Py_ssize_t fan_out = stage.layer.fan_out, later = team.size - team.rank, row, i
    cdef Columns columns = Columns(share_start(fan_out, BAND, later - 1, team.size),
                                   share_start(fan_out, BAND, later, team.size))
    for row in range(n_rows * (columns.first < columns.end)):
        for i from 0 <= i < min(stage.inputs.stride, stage.layer.fan_in) by CACHE_LINE // sizeof(real):
            prefetch(corner(stage.inputs, row, i).data)
    return columns


cdef inline Matrix forward_chunk(Request* request, Py_ssize_t first, Py_ssize_t count, Span upcoming, real* scratch,
                                 Team* team) noexcept nogil:
    """The whole team shares `scratch`."""
    cdef const Model* model = request.model
    cdef Rows rows = Rows(0, count, request.first_place + first)
    cdef Inputs inputs = request.inputs
    cdef Py_ssize_t layer
    cdef uint64_t key = 0
    cdef Columns columns
    cdef Stage stage
    inputs.lookups = <char*>(scratch + 2 * request.buffer_size + request.spare_size)
    inputs.first_place = rows.first_place
    stage.weights = model.weights
    stage.activation = model.activation
    stage.prefetches = model.prefetches and count >= BLOCK_ROWS
    stage.densest_skipped = model.densest_skipped
    stage.delta = Matrix(NULL, 0)
    stage.pairs.weights_across = NULL
    stage.outputs = inputs_of_chunk(request, first, scratch)
    if team.rank == 0:
        read_chunk(request, &inputs, first, rows, stage.outputs, scratch + 2 * request.buffer_size)
    for layer in range(request.n_layers):
        stage.layer = model.layers[layer]
        stage.lookups = &inputs if layer == 0 and has_lookups(&inputs) else NULL
        stage.is_hidden = layer < model.n_layers - 1
        stage.dropout = dropout_before(request, layer + 1)
        stage.inputs = stage.outputs
        stage.outputs = Matrix(scratch + (layer + 1) % 2 * request.buffer_size, row_stride(stage.layer.fan_out))
        if stage.dropout.rate != 0:
            key = noise_key(request.seed, 0, FOR_DROPOUT, layer)
        if layer > 0 or not is_used_in_place(request):
            wait_for_team(team)
        columns = Columns(0, stage.layer.fan_out) if team.size == 1 else own_columns(&stage, count, team)
        if columns.first < columns.end:
            forward(&stage, rows, columns, key, upcoming)
        upcoming.size = 0
    if stage.layer.fan_out > BAND:
        wait_for_team(team)
    return stage.outputs


cdef inline const real* measure(const Request* request, Py_ssize_t first, Py_ssize_t count, vec* z) noexcept nogil:
    """Returns the transposed MEASURES, which it leaves after the outputs and the targets."""
    cdef const Loss* loss = &request.model.loss
    cdef vec* y = z + loss.n_outputs
    cdef vec* measures = y + loss.n_targets
    cdef Py_ssize_t lane, j
    for j in range(loss.n_targets):
        for lane in range(count):
            (<real*>(y + j))[lane] = request.targets[source_row(request, first + lane) * loss.n_targets + j]
    prediction_errors(loss, z, y, measures + 2)
    measures[0] = loss_and_gradient(loss, z, y, 0)
    measures[1] = splat(0)
    if loss.kind <= MULTILABEL:  # the gradient is p - y
        for j in range(loss.n_outputs):
            measures[1] += z[j] * z[j]
    return <const real*>measures


cdef inline void write_outputs(const Request* request, Py_ssize_t first, Py_ssize_t count, vec* z) noexcept nogil:
    """Finishes at most LANES rows from their transposed raw outputs."""
    cdef const Model* model = request.model
    cdef const real* values = <const real*>z
    cdef Py_ssize_t lane, j, columns = request.out_columns
    if request.output == CLASS_INDEX:
        z[0] = likeliest_class(&model.loss, z)
        for lane in range(count):
            (<int64_t*>request.out)[first + lane] = <int64_t>values[lane]
        return
    if request.output == MEASURES:
        values = measure(request, first, count, z)
    elif request.output == PREDICTION:
        apply_link(&model.loss, z)
    if request.output == PREDICTION and model.output_scales != NULL:
        for lane in range(count):
            for j in range(columns):
                (<double*>request.out)[(first + lane) * columns + j] = (
                    values[j * LANES + lane] * model.output_scales[j] + model.output_offsets[j])
    else:
        for lane in range(count):
            for j in range(columns):
                (<real*>request.out)[(first + lane) * columns + j] = values[j * LANES + lane]


cdef inline Span chunk_in_memory(const Request* request, Py_ssize_t first) noexcept nogil:
    cdef const Source* source = &request.inputs.source
    cdef Py_ssize_t count = min(request.chunk_rows, request.n_rows - first)
    if count <= 0 or request.rows != NULL or source.row_starts != NULL or (
            source.row_bytes != source.n_columns * source.item_bytes):
        return Span(NULL, 0)
    return Span(<const real*>(source.data + first * source.row_bytes), count * source.row_bytes // sizeof(real))


cdef inline void predict_chunk(Request* request, Py_ssize_t first, Span upcoming, real* scratch,
                               Team* team) noexcept nogil:
    cdef Py_ssize_t count = min(request.chunk_rows, request.n_rows - first), row, group
    cdef Matrix outputs = forward_chunk(request, first, count, upcoming, scratch, team)
    cdef real* spare = scratch + 2 * request.buffer_size
    if team.rank != 0:
        return
    if request.output == ACTIVATIONS:
        for row in range(count):
            copy_out(corner(outputs, row, 0).data, request.out_columns,
                     <real*>request.out + (first + row) * request.out_columns)
        return
    for row from 0 <= row < count by LANES:
        group = min(<Py_ssize_t>LANES, count - row)
        transpose(corner(outputs, row, 0), group, request.model.loss.n_outputs, Matrix(spare, LANES))
        write_outputs(request, first + row, group, <vec*>spare)


cdef inline void predict_chunks(void* job, Team* team) noexcept nogil:
    """A thread claims a run of chunks at a time, and fetches each chunk's rows while it works on the one before."""
    cdef Request* request = <Request*>job
    cdef Py_ssize_t step = request.chunk_rows, run = team.rank, first, end
    cdef Py_ssize_t run_rows = step * max(request.n_rows // (step * team.size * RUNS_PER_THREAD), 1)
    cdef Team alone = Team(0, 1, NULL, 0)
    while run * run_rows < request.n_rows:
        end = min((run + 1) * run_rows, request.n_rows)
        for first from run * run_rows <= first < end by step:
            predict_chunk(request, first, chunk_in_memory(request, first + step),
                          request.scratch + team.rank * request.scratch_size, &alone)
        run = run + 1 if team.size == 1 else team.size + take_number(team.counter)


cdef inline bint shares_layers(const Model* model, Py_ssize_t n_rows, int n_threads) noexcept nogil:
    return n_threads > 1 and model.prefetches and 0 < n_rows < min(FEWEST_OWN_ROWS * n_threads, <int>CHUNK_ROWS)


cdef inline void predict_together(void* job, Team* team) noexcept nogil:
    """For one chunk."""
    predict_chunk(<Request*>job, 0, Span(NULL, 0), (<Request*>job).scratch, team)
