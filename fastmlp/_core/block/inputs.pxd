# A row of X becomes the first layer's inputs: values for the tile, and rows of weights to look up.
#
# A label picks one row of the weights. A number's ramps are full up to its bin, so their product with the weights
# lies between two rows of running sums, one for each edge of the bin. A sparse row is all lookups.

from libc.math cimport INFINITY, NAN, fabs
from libc.stdint cimport int64_t, uint64_t

from .encoding cimport (
    Encoding, encode_curves, encode_flags, encode_labels, encode_numbers, encode_ramps, first_flag, first_label,
    look_up_label, look_up_ramps,
)
from .layout cimport Columns, Layer, Matrix, Rows, corner, padded, panels_of, rows_of
from .noise cimport FOR_INPUT_DROPOUT, FOR_INPUT_NOISE, Dropout, add_gaussian_row, dropout_row, kept_scale, noise_key
from .simd cimport (
    LANES, Entry, Panels, add_listed_rows, first_lane, load, load_first, real, splat, subkey, sum_rows_down, vec,
)
from .source cimport Source, read_row, sparse_value


cdef enum:
    LISTED_AT_ONCE = 128  # of a sparse row's entries


# What the forward pass needs of a sparse row.
cdef struct SparseRow:
    int64_t first, end
    uint64_t dropout_key


cdef struct Inputs:
    Source source
    const Encoding* encoding
    real noise
    Dropout dropout
    # The tile multiplies the first n_head inputs, and the n_tail from tail_row on. Those between are looked up.
    # In a buffer, the tail starts at the first whole vector after the head.
    Py_ssize_t n_head, tail_row, n_tail
    Py_ssize_t n_ramped, n_labelled, n_entries  # numbers and columns that are looked up, and the entries of one row
    Matrix running_sums  # a row for each edge
    char* lookups  # for each place from first_place on: a SparseRow, or the ramps' entries and then the labels'
    Py_ssize_t first_place


cdef struct InputKeys:
    uint64_t noise, dropout


cdef inline Inputs inputs_of(Source source, const Encoding* encoding, Py_ssize_t fan_in, real noise,
                             Dropout dropout) noexcept nogil:
    """Without its memory. Dropout treats each ramp by itself, and noise each input, so those cannot be looked up."""
    cdef Inputs inputs = Inputs(source, encoding, noise, dropout, fan_in, fan_in, 0, 0, 0, 0, Matrix(NULL, 0), NULL, 0)
    if source.row_starts != NULL:
        inputs.n_head = 0
    elif encoding != NULL and noise == 0:
        inputs.n_ramped = encoding.ramps.n_numbers if dropout.rate == 0 else 0
        inputs.n_labelled = encoding.n_categorical
        inputs.n_entries = 2 * inputs.n_ramped + inputs.n_labelled
    if inputs.n_entries:
        inputs.n_head = encoding.n_numbers if inputs.n_ramped else first_label(encoding)
        inputs.tail_row = first_flag(encoding)
        inputs.n_tail = fan_in - inputs.tail_row
    return inputs


cdef inline bint is_sparse(const Inputs* inputs) noexcept nogil:
    return inputs.source.row_starts != NULL


cdef inline bint has_lookups(const Inputs* inputs) noexcept nogil:
    return inputs.n_entries != 0 or is_sparse(inputs)


cdef inline Py_ssize_t buffer_width(const Inputs* inputs) noexcept nogil:
    """Of a row of values, with room for the encoding to spill over."""
    return padded(inputs.n_head) + inputs.n_tail + LANES


cdef inline Py_ssize_t lookup_bytes(const Inputs* inputs) noexcept nogil:
    """For each place."""
    return sizeof(SparseRow) if is_sparse(inputs) else inputs.n_entries * sizeof(Entry)


cdef inline Py_ssize_t n_edges(const Inputs* inputs) noexcept nogil:
    return inputs.encoding.ramps.starts[inputs.n_ramped] + inputs.n_ramped if inputs.n_ramped else 0


cdef inline Py_ssize_t reading_scratch(const Encoding* encoding) noexcept nogil:
    """The reals of scratch that read_inputs needs."""
    return 0 if encoding == NULL else 2 * padded(encoding.n_columns)


cdef inline Entry* entries_at(const Inputs* inputs, Py_ssize_t place) noexcept nogil:
    return <Entry*>inputs.lookups + (place - inputs.first_place) * inputs.n_entries


cdef inline SparseRow* sparse_row_at(const Inputs* inputs, Py_ssize_t place) noexcept nogil:
    return <SparseRow*>inputs.lookups + place - inputs.first_place


cdef inline InputKeys input_keys(const Inputs* inputs, uint64_t seed, Py_ssize_t step) noexcept nogil:
    if inputs.noise == 0 and inputs.dropout.rate == 0:
        return InputKeys(0, 0)
    return InputKeys(noise_key(seed, step, FOR_INPUT_NOISE, 0), noise_key(seed, step, FOR_INPUT_DROPOUT, 0))


cdef inline void encode(const Inputs* inputs, const double* row, real* values, Entry* entries) noexcept nogil:
    cdef const Encoding* encoding = inputs.encoding
    cdef Py_ssize_t index
    encode_numbers(encoding, row, values)
    if inputs.n_ramped:
        look_up_ramps(encoding, row, entries)
    else:
        encode_ramps(encoding, row, values + encoding.n_numbers)
    if inputs.n_entries:
        for index in range(inputs.n_labelled):
            entries[2 * inputs.n_ramped + index] = look_up_label(encoding, row, index)
        values += padded(inputs.n_head)
    else:
        encode_labels(encoding, row, values)
        values += first_flag(encoding)
    encode_flags(encoding, row, values)
    encode_curves(encoding, row, values + encoding.n_flags)


cdef inline Entry dropped_out(Entry entry, Dropout dropout, uint64_t row_key) noexcept nogil:
    if dropout.rate != 0:
        entry.value *= first_lane(kept_scale(dropout, row_key, entry.row))
    return entry


cdef inline void read_inputs(const Inputs* inputs, Py_ssize_t row, Py_ssize_t place, real* values,
                             real* scratch) noexcept nogil:
    """Reads and encodes a row of the source. With an encoding, the row as it was stays in `scratch`."""
    if is_sparse(inputs):
        sparse_row_at(inputs, place)[0] = SparseRow(inputs.source.row_starts[row], inputs.source.row_starts[row + 1], 0)
    elif inputs.encoding == NULL:
        read_row(&inputs.source, row, values, sizeof(real))
    else:
        read_row(&inputs.source, row, scratch, sizeof(double))
        encode(inputs, <double*>scratch, values, entries_at(inputs, place))


cdef inline void perturb_inputs(const Inputs* inputs, Py_ssize_t place, InputKeys keys, real* values) noexcept nogil:
    cdef Py_ssize_t i
    if inputs.noise != 0:
        add_gaussian_row(inputs.noise, subkey(keys.noise, place), 0, inputs.n_head, values, values)
    if inputs.dropout.rate == 0:
        return
    cdef uint64_t key = subkey(keys.dropout, place)
    cdef Entry* entries = entries_at(inputs, place)
    if is_sparse(inputs):
        sparse_row_at(inputs, place).dropout_key = key
    dropout_row(inputs.dropout, key, 0, inputs.n_head, values, values, NULL)
    values += padded(inputs.n_head)
    dropout_row(inputs.dropout, key, inputs.tail_row, inputs.n_tail, values, values, NULL)
    for i in range(inputs.n_entries):
        entries[i] = dropped_out(entries[i], inputs.dropout, key)


cdef inline vec faults_of(const Inputs* inputs, const real* values, const real* scratch) noexcept nogil:
    """NaN in some lane if the dense row that was just read held infinity, or a NaN that no encoding fills."""
    cdef Py_ssize_t i, count = inputs.source.n_columns, whole = count & -LANES
    cdef int found = 0
    cdef vec zeros = splat(0)
    if inputs.encoding != NULL:
        for i in range(count):
            found |= fabs((<const double*>scratch)[i]) == INFINITY
        return splat(NAN if found else 0)
    for i from 0 <= i < whole by LANES:
        zeros += 0 * load(values + i)
    return zeros + 0 * load_first(values + whole, count - whole)


cdef inline Entry sparse_entry(const Inputs* inputs, const SparseRow* row, int64_t index) noexcept nogil:
    """Sparse values are only scaled: anything else would fill in the zeros."""
    cdef double value = sparse_value(&inputs.source, index)
    if inputs.encoding != NULL:
        value *= inputs.encoding.scales[inputs.source.columns[index]]
    return dropped_out(Entry(inputs.source.columns[index], value), inputs.dropout, row.dropout_key)


cdef inline void add_sparse_row(const Inputs* inputs, const SparseRow* row, const Panels* weights, const Panels* start,
                                const Panels* out, Columns columns) noexcept nogil:
    cdef Entry[LISTED_AT_ONCE] entries
    cdef int64_t first, count, i
    for first from row.first <= first < max(row.end, row.first + 1) by LISTED_AT_ONCE:
        count = min(<int64_t>LISTED_AT_ONCE, row.end - first)
        for i in range(count):
            entries[i] = sparse_entry(inputs, row, first + i)
        add_listed_rows(entries, count, weights, start, out, columns.first, columns.end)
        start = out


cdef inline void add_lookups(const Inputs* inputs, const Layer* layer, const real* all_weights, Rows rows,
                             Columns columns, Matrix outputs) noexcept nogil:
    """Starts some of the first layer's sums: the biases, and all that is looked up."""
    cdef Panels weights = panels_of(layer, all_weights, 0), biases = panels_of(layer, all_weights, layer.fan_in)
    cdef Panels sums = rows_of(inputs.running_sums), out = rows_of(outputs)
    cdef Py_ssize_t place
    cdef const Entry* entries
    for place in range(rows.first_place, rows.first_place + rows.count):
        out.row = rows.first + place - rows.first_place
        if is_sparse(inputs):
            add_sparse_row(inputs, sparse_row_at(inputs, place), &weights, &biases, &out, columns)
            continue
        entries = entries_at(inputs, place)
        if inputs.n_ramped:
            add_listed_rows(entries, 2 * inputs.n_ramped, &sums, &biases, &out, columns.first, columns.end)
        if inputs.n_labelled:
            add_listed_rows(entries + 2 * inputs.n_ramped, inputs.n_labelled, &weights,
                            &out if inputs.n_ramped else &biases, &out, columns.first, columns.end)


cdef inline void sum_ramps(const Inputs* inputs, const Layer* layer, const real* all_weights,
                           Py_ssize_t index) noexcept nogil:
    """Renews one number's running sums: the product of its ramps and their weights, at each edge."""
    cdef const Encoding* encoding = inputs.encoding
    cdef Py_ssize_t first = encoding.ramps.starts[index], count = encoding.ramps.starts[index + 1] - first
    cdef Panels weights = panels_of(layer, all_weights, encoding.n_numbers + first)
    cdef Panels sums = rows_of(corner(inputs.running_sums, first + index, 0))
    cdef real gain = encoding.number_gains[encoding.ramps.numbers[index]]
    sum_rows_down(encoding.ramps.floors + first, gain, gain * encoding.ramps.height, count, &weights, &sums,
                  layer.fan_out)
