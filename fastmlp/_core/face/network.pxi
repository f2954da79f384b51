cimport cython

from .block.inputs cimport Inputs, buffer_width, inputs_of, lookup_bytes, n_edges, reading_scratch, sum_ramps
from .block.layout cimport GAP_ROWS, Matrix, ceil_div, round_up, row_stride
from .block.loss cimport BINARY, loss_scratch, n_errors
from .block.noise cimport dropout_at
from .face.numpy_api cimport NPY_INT64, PyArray_CheckExact
from .schedule.predict cimport (
    ACTIVATIONS, CHUNK_ROWS, CLASS_INDEX, MEASURES, PREDICTION, Model, Output, Request, predict_chunks,
    predict_together, shares_layers,
)
from .schedule.team cimport run_team

cdef enum:
    # Rows times weights that one thread predicts in well under a millisecond.
    QUICK_WORK = 4_000_000
    FARTHEST_STRIDE = 4096  # values; bounds the gap between threads, which is memory that nothing uses


cdef class Network:
    """Predicts with the current values of some Weights. Any number of threads may call it at once."""

    cdef readonly Weights weights
    cdef readonly object activation, head, encoding
    cdef public tuple published  # the read-only arrays that users see of these weights
    cdef Model model
    cdef Py_ssize_t n_columns, widest_layer
    cdef Py_ssize_t row_work  # the weights that one dense row is multiplied by
    cdef Matrix running_sums
    cdef uint64_t summed_version
    cdef list memory

    def __init__(self, Weights weights not None, activation, head, encoding):
        cdef Py_ssize_t n_outputs = weights.sizes[weights.n_layers]
        self.weights, self.activation, self.head, self.encoding = weights, activation, head, encoding
        self.memory = []
        self.n_columns = weights.sizes[0]
        self.row_work = weights.size
        self.widest_layer = max(weights.sizes[1:])
        head.check(n_outputs)

        self.model.layers = weights.layers
        self.model.n_layers = weights.n_layers
        self.model.weights = weights.data
        self.model.prefetches = 8 * weights.size * <Py_ssize_t>sizeof(real) > tuning.l2_bytes  # with their state
        self.model.densest_skipped = tuning.densest_skipped
        self.model.activation = activation
        self.model.loss.kind = head.loss
        self.model.loss.n_outputs = n_outputs
        self.model.loss.n_targets = head.n_targets
        self.model.loss.n_quantiles = max(len(head.quantiles), 1)
        self.model.loss.huber_delta = head.huber_delta
        self.model.loss.quantiles = <double*>copy_of(self.memory, head.quantiles, DOUBLE)
        if head.output_scales is not None:
            self.model.output_scales = <double*>copy_of(self.memory, head.output_scales, DOUBLE)
            self.model.output_offsets = <double*>copy_of(self.memory, head.output_offsets, DOUBLE)
        if encoding is not None:
            encoding.check(weights.sizes[0])
            self.model.encoding = copy_encoding(self.memory, encoding)
            self.n_columns = encoding.n_columns
            self.row_work -= (weights.sizes[0] - encoding.n_used_inputs) * padded(weights.sizes[1])

    cdef void lend_running_sums(self, Inputs* inputs) except *:
        """They are renewed only after the weights have changed. The caller keeps other threads out."""
        cdef const Layer* layer = self.model.layers
        cdef Py_ssize_t index, stride = row_stride(layer.fan_out)
        cdef real* room
        if self.running_sums.data == NULL:  # zeros, which are right for the weights' first version
            room = <real*>allocate(self.memory, n_edges(inputs) * stride * sizeof(real))
            if self.running_sums.data == NULL:  # NumPy may have let another thread come first
                self.running_sums = Matrix(room, stride)
        inputs.running_sums = self.running_sums
        if self.summed_version != self.weights.version:
            for index in range(inputs.n_ramped):
                sum_ramps(inputs, layer, self.model.weights, index)
            self.summed_version = self.weights.version

    cdef Source view(self, object X) except *:
        cdef Source source = view_source(X, self.n_columns)
        if source.row_starts != NULL and self.encoding is not None and not self.encoding.keeps_zeros:
            raise ValueError("This encoding cannot be applied to sparse rows.")
        return source

    cdef Request request(self, Source source, Output output, double input_dropout) except *:
        cdef Request request
        memset(&request, 0, sizeof(request))
        request.model = &self.model
        request.inputs = inputs_of(source, self.model.encoding, self.model.layers.fan_in, 0, dropout_at(input_dropout))
        if request.inputs.n_ramped:
            with cython.critical_section(self):
                self.lend_running_sums(&request.inputs)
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
        cdef Py_ssize_t widest = max(self.widest_layer, buffer_width(&request.inputs))
        out = self.new_output(request)
        request.out = array_data(out)
        cdef bint is_shared = shares_layers(&self.model, request.n_rows, n_threads)
        cdef int n_takers = 1 if is_shared else n_threads
        # Chunks of one size, and as many for each thread that takes any.
        cdef Py_ssize_t n_chunks = round_up(ceil_div(max(request.n_rows, 1), CHUNK_ROWS), n_takers)
        request.chunk_rows = max(ceil_div(request.n_rows, n_chunks), 1)
        request.buffer_size = request.chunk_rows * row_stride(widest)
        request.spare_size = row_stride(max(reading_scratch(self.model.encoding), loss_scratch(&self.model.loss)))
        request.scratch_size = 2 * request.buffer_size + request.spare_size + row_stride(
            request.chunk_rows * lookup_bytes(&request.inputs) // sizeof(real))
        if n_takers > 1:
            request.scratch_size += GAP_ROWS * row_stride(min(widest, <Py_ssize_t>FARTHEST_STRIDE))
        memory = scratch_of(n_takers * request.scratch_size)
        request.scratch = <real*>aligned(array_data(memory), CACHE_LINE)
        with nogil:
            run_team(predict_together if is_shared else predict_chunks, request, n_threads)
        return None if request.found_bad_value else out

    def divides_by_columns(self, Py_ssize_t n_rows, int n_threads):
        """Whether a prediction's threads would share each layer, instead of taking rows of their own."""
        return shares_layers(&self.model, n_rows, n_threads)

    def shows(self, coefs, intercepts):
        """Whether these are still the lists of the very arrays in `published`."""
        cdef Py_ssize_t i, n_layers = self.model.n_layers
        if type(coefs) is not list or type(intercepts) is not list or not len(coefs) == len(intercepts) == n_layers:
            return False
        for i in range(n_layers):
            if coefs[i] is not self.published[i] or intercepts[i] is not self.published[n_layers + i]:
                return False
        return True

    def predict_quickly(self, X, int output, int n_threads):
        """The whole of a prediction for a small, clean array. Returns None for anything else."""
        cdef Source source
        if not PyArray_CheckExact(X) or not view_dense(X, &source) or source.n_columns != self.n_columns:
            return None
        if source.n_rows == 0 or (source.n_rows > 8 and source.n_rows * self.row_work > QUICK_WORK):
            return None
        cdef Request request = self.request(source, <Output>output, 0)
        return self.serve(&request, n_threads)

    def predict(self, X, int output, int n_threads, *, rows=None, targets=None, layer=None, sampling=None):
        """An Output for X or for its `rows`, or None if they hold a value that cannot be used."""
        cdef Request request = self.request(self.view(X), <Output>output, 0 if sampling is None else sampling.rates[0])
        if rows is not None:
            request.n_rows = len(rows)
            request.rows = <int64_t*>address(rows, 8, 0)
        if output == MEASURES:
            request.targets = <real*>address(targets, sizeof(real), X.shape[0] * self.model.loss.n_targets)
        if output == ACTIVATIONS:
            request.n_layers = range(1, self.model.n_layers)[layer]
        if sampling is not None:
            request.dropout_rates = <double*>address(sampling.rates, 8, self.model.n_layers)
            request.seed = sampling.seed
            request.first_place = sampling.first_row
        return self.serve(&request, n_threads)
