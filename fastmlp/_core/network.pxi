from .layout cimport GAP_ROWS, ceil_div, round_up, row_stride
from .loss cimport BINARY, loss_scratch, n_errors
from .numpy_api cimport NPY_INT64, PyArray_CheckExact
from .predict cimport (
    ACTIVATIONS, CHUNK_ROWS, CLASS_INDEX, MEASURES, PREDICTION, Model, Output, Request, predict_chunks,
)
from .simd cimport LANES
from .source cimport Encoding, reading_scratch
from .team cimport run_team

cdef enum:
    # Rows times weights that one thread predicts in well under a millisecond.
    QUICK_WORK = 4_000_000
    FARTHEST_STRIDE = 4096  # values; bounds the gap between threads, which is memory that nothing uses
    CACHED_BYTES = 128 << 10  # of weights that, with the optimiser's state, stay in any L2


cdef class Network:
    """Predicts with the current values of some Weights. Any number of threads may call it at once."""

    cdef readonly Weights weights
    cdef readonly object activation, head, encoding
    cdef public tuple published  # the read-only arrays that users see of these weights
    cdef Model model
    cdef Encoding encoder
    cdef Py_ssize_t n_columns, widest_layer
    cdef list memory

    def __init__(self, Weights weights not None, activation, head, encoding):
        cdef Py_ssize_t n_outputs = weights.sizes[weights.n_layers]
        self.weights, self.activation, self.head, self.encoding = weights, activation, head, encoding
        self.memory = []
        self.n_columns = weights.sizes[0]
        self.widest_layer = max(weights.sizes[1:])
        head.check(n_outputs)

        self.model.layers = weights.layers
        self.model.n_layers = weights.n_layers
        self.model.weights = weights.data
        self.model.prefetches = weights.size * sizeof(real) > CACHED_BYTES
        self.model.activation = activation
        self.model.loss.kind = head.loss
        self.model.loss.n_outputs = n_outputs
        self.model.loss.n_targets = head.n_targets
        self.model.loss.n_quantiles = max(len(head.quantiles), 1)
        self.model.loss.huber_delta = head.huber_delta
        self.model.loss.quantiles = <double*>self.keep(head.quantiles, DOUBLE, 0)
        if head.output_scales is not None:
            self.model.output_scales = <double*>self.keep(head.output_scales, DOUBLE, n_outputs)
            self.model.output_offsets = <double*>self.keep(head.output_offsets, DOUBLE, n_outputs)
        if encoding is not None:
            self.set_encoding(encoding)

    cdef void* keep(self, object values, object kind, Py_ssize_t count) except? NULL:
        """A private copy of at least `count` values, with a spare vector after them."""
        if len(values) < count:
            raise ValueError(f"The core expected {count} values, not {len(values)}.")
        array = np.zeros(len(values) + LANES, kind)
        array[:len(values)] = values
        self.memory.append(array)
        return address(array, array.itemsize, count)

    cdef void set_encoding(self, object encoding) except *:
        cdef Encoding* to = &self.encoder
        encoding.check(self.weights.sizes[0])
        self.model.encoding = to
        self.n_columns = to.n_columns = encoding.n_columns
        to.n_numbers = len(encoding.number_columns)
        to.n_embedded = len(encoding.embedded)
        to.n_categorical = len(encoding.categorical_columns)
        to.n_flags = len(encoding.flag_columns)
        if not np.array_equal(encoding.number_columns, np.arange(to.n_columns)):
            to.number_columns = <int64_t*>self.keep(encoding.number_columns, INDEX, 0)
        to.centers = <double*>self.keep(encoding.centers, DOUBLE, to.n_numbers)
        to.scales = <double*>self.keep(encoding.scales, DOUBLE, to.n_numbers)
        to.softness = 1 / encoding.limit
        to.embedded = <int64_t*>self.keep(encoding.embedded, INDEX, 0)
        to.ramp_starts = <int64_t*>self.keep(encoding.ramp_starts, INDEX, to.n_embedded + 1)
        to.ramp_slopes = <real*>self.keep(encoding.ramp_slopes, REAL, to.ramp_starts[to.n_embedded])
        to.ramp_offsets = <real*>self.keep(encoding.ramp_offsets, REAL, to.ramp_starts[to.n_embedded])
        to.ramp_floors = <real*>self.keep(encoding.ramp_floors, REAL, to.ramp_starts[to.n_embedded])
        to.ramp_height = encoding.ramp_height
        to.categorical_columns = <int64_t*>self.keep(encoding.categorical_columns, INDEX, 0)
        to.category_starts = <int64_t*>self.keep(encoding.category_starts, INDEX, to.n_categorical + 1)
        to.flag_columns = <int64_t*>self.keep(encoding.flag_columns, INDEX, 0)
        gains = np.ones(to.n_columns) if encoding.gains is None else encoding.gains
        to.gains = <real*>self.keep(gains, REAL, to.n_columns)
        to.number_gains = <real*>self.keep(gains[encoding.number_columns], REAL, to.n_numbers)
        starts, ends = encoding.ramp_edges
        to.ramp_starts_z = <double*>self.keep(starts, DOUBLE, 0)
        to.ramp_ends_z = <double*>self.keep(ends, DOUBLE, 0)
        reaches = np.zeros(to.n_embedded) if encoding.ramp_reaches is None else encoding.ramp_reaches
        to.ramp_reaches = <double*>self.keep(reaches, DOUBLE, to.n_embedded)
        to.n_curved, to.n_curves = len(encoding.curved), encoding.curve_values.shape[1]
        to.curved = <int64_t*>self.keep(encoding.curved, INDEX, 0)
        to.curve_starts = <int64_t*>self.keep(encoding.curve_starts, INDEX, to.n_curved + 1)
        to.curve_knots = <double*>self.keep(encoding.curve_knots, DOUBLE, to.curve_starts[to.n_curved])
        to.curve_values = <real*>self.keep(encoding.curve_values.ravel(), REAL, 0)

    cdef Source view(self, object X) except *:
        cdef Source source = view_source(X, self.n_columns)
        if source.row_starts != NULL and self.encoding is not None and not self.encoding.keeps_zeros:
            raise ValueError("This encoding cannot be applied to sparse rows.")
        return source

    cdef Request request(self, Source source, Output output) noexcept:
        cdef Request request
        memset(&request, 0, sizeof(request))
        request.model = &self.model
        request.source = source
        request.n_rows = source.n_rows
        request.n_layers = self.model.n_layers
        request.output = output
        return request

    cdef object new_output(self, Request* request):
        cdef Py_ssize_t[2] shape = [request.n_rows, self.model.layers[request.n_layers - 1].fan_out]
        if request.output == CLASS_INDEX:
            return new_array(1, shape, NPY_INT64)
        if request.output == MEASURES:
            shape[1] = 2 + n_errors(&self.model.loss)
        if request.output == PREDICTION and self.model.loss.kind == BINARY:
            shape[1] = 2
        request.out_columns = shape[1]
        cdef bint is_scaled = request.output == PREDICTION and self.model.output_scales != NULL
        return new_array(2, shape, NPY_FLOAT64 if is_scaled else REAL_TYPE)

    cdef object serve(self, Request* request, int n_threads):
        """Returns None if X held a value that cannot be used."""
        cdef Py_ssize_t widest = self.widest_layer
        out = self.new_output(request)
        request.out = array_data(out)
        # Chunks of one size, and as many for each thread.
        cdef Py_ssize_t n_chunks = round_up(ceil_div(max(request.n_rows, 1), CHUNK_ROWS), n_threads)
        request.chunk_rows = max(ceil_div(request.n_rows, n_chunks), 1)
        if request.source.row_starts == NULL:
            widest = max(widest, self.model.layers[0].fan_in + LANES)
        request.buffer_size = request.chunk_rows * row_stride(widest)
        request.scratch_size = 2 * request.buffer_size + row_stride(
            max(reading_scratch(self.model.encoding), loss_scratch(&self.model.loss)))
        if n_threads > 1:
            request.scratch_size += GAP_ROWS * row_stride(min(widest, <Py_ssize_t>FARTHEST_STRIDE))
        memory = scratch_of(n_threads * request.scratch_size)
        request.scratch = <real*>aligned(array_data(memory), CACHE_LINE)
        with nogil:
            run_team(predict_chunks, request, n_threads)
        return None if request.found_bad_value else out

    def shows(self, coefs, intercepts):
        """Whether these are still the lists of the very arrays in `published`."""
        cdef Py_ssize_t i, n_layers = self.model.n_layers
        if type(coefs) is not list or type(intercepts) is not list or not len(coefs) == len(intercepts) == n_layers:
            return False
        for i in range(n_layers):
            if coefs[i] is not self.published[i] or intercepts[i] is not self.published[n_layers + i]:
                return False
        return True

    def predict_quickly(self, X, int output):
        """The whole of a prediction for a small, clean array. Returns None for anything else."""
        cdef Source source
        if not PyArray_CheckExact(X) or not view_dense(X, &source) or source.n_columns != self.n_columns:
            return None
        if source.n_rows == 0 or (source.n_rows > 8 and source.n_rows * self.weights.size > QUICK_WORK):
            return None
        cdef Request request = self.request(source, <Output>output)
        return self.serve(&request, 1)

    def predict(self, X, int output, int n_threads, *, rows=None, targets=None, layer=None, sampling=None):
        """An Output for X or for its `rows`, or None if they hold a value that cannot be used."""
        cdef Request request = self.request(self.view(X), <Output>output)
        if rows is not None:
            request.n_rows = len(rows)
            request.rows = <int64_t*>address(rows, 8, 0)
        if output == MEASURES:
            request.targets = <real*>address(targets, sizeof(real), request.source.n_rows * self.model.loss.n_targets)
        if output == ACTIVATIONS:
            request.n_layers = range(1, self.model.n_layers)[layer]
        if sampling is not None:
            request.dropout_rates = <double*>address(sampling.rates, 8, self.model.n_layers)
            request.seed = sampling.seed
            request.first_place = sampling.first_row
        return self.serve(&request, n_threads)
