# Reads rows of the user's array where it lies, and encodes them into the network's inputs.

from libc.math cimport INFINITY, NAN, fabs, isnan
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from .layout cimport padded
from .pack cimport copy_in
from .simd cimport (
    CACHE_LINE, LANES, clamp, load, load_first, masked, prefetch, real, splat, store, vec, vec_abs, vec_sqrt,
)


ctypedef fused element:
    float
    double
    uint8_t

ctypedef fused number:
    float
    double


# A dense array of any strides, or the three arrays of a CSR matrix (then `row_starts` is present).
cdef struct Source:
    const char* data
    Py_ssize_t n_rows, n_columns
    Py_ssize_t item_bytes  # 1, 4 or 8: uint8, float32 or float64
    Py_ssize_t row_bytes, column_step
    const int32_t* columns
    const int64_t* row_starts


# Mirrors Encoding in records.py, which describes each part.
cdef struct Encoding:
    Py_ssize_t n_columns, n_numbers, n_embedded, n_categorical, n_flags, n_curved, n_curves
    const int64_t* number_columns  # NULL when every column is a number
    const double* centers
    const double* scales
    real softness  # 1 / limit
    const int64_t* embedded
    const int64_t* ramp_starts
    const real* ramp_slopes
    const real* ramp_offsets
    const real* ramp_floors
    real ramp_height
    const int64_t* categorical_columns
    const int64_t* category_starts
    const int64_t* flag_columns
    const real* gains
    const real* number_gains
    const double* ramp_starts_z
    const double* ramp_ends_z
    const double* ramp_reaches
    const int64_t* curved
    const int64_t* curve_starts
    const double* curve_knots
    const real* curve_values


cdef inline void convert(const element* values, Py_ssize_t step, Py_ssize_t count, number* out) noexcept nogil:
    cdef Py_ssize_t i
    if step == 1:
        for i in range(count):
            out[i] = values[i]
    else:
        for i in range(count):
            out[i] = values[i * step]


cdef inline void read_row(const Source* source, Py_ssize_t row, void* out, Py_ssize_t out_bytes) noexcept nogil:
    """Copies a dense row as float32 or float64, into room for whole vectors."""
    cdef const char* start = source.data + row * source.row_bytes
    cdef Py_ssize_t step = source.column_step, count = source.n_columns
    if source.item_bytes == out_bytes == <Py_ssize_t>sizeof(real) and step == 1:
        copy_in(<const real*>start, count, <real*>out)
    elif source.item_bytes == 4 and out_bytes == 4:
        convert(<const float*>start, step, count, <float*>out)
    elif source.item_bytes == 4:
        convert(<const float*>start, step, count, <double*>out)
    elif source.item_bytes == 8 and out_bytes == 4:
        convert(<const double*>start, step, count, <float*>out)
    elif source.item_bytes == 8:
        convert(<const double*>start, step, count, <double*>out)
    elif out_bytes == 4:
        convert(<const uint8_t*>start, step, count, <float*>out)
    else:
        convert(<const uint8_t*>start, step, count, <double*>out)


cdef inline void prefetch_row(const Source* source, Py_ssize_t row) noexcept nogil:
    cdef const char* start = source.data + row * source.row_bytes
    cdef Py_ssize_t offset, size = source.n_columns * source.item_bytes
    if source.column_step == 1:
        for offset from 0 <= offset < size by CACHE_LINE:
            prefetch(start + offset)
        prefetch(start + size - 1)


cdef inline real sparse_entry(const Source* source, const Encoding* encoding, int64_t entry) noexcept nogil:
    """Sparse values are only scaled: anything else would fill in the zeros."""
    cdef double value
    if source.item_bytes == 4:
        value = (<const float*>source.data)[entry]
    else:
        value = (<const double*>source.data)[entry]
    return value if encoding == NULL else value * encoding.scales[source.columns[entry]]


cdef inline real standardise(double value, double center, double scale) noexcept nogil:
    """In double, so that a large offset costs no digits. Bounded, so that its square stays finite; NaN stays NaN."""
    value = (value - center) * scale
    value = 1e15 if value > 1e15 else value
    return -1e15 if value < -1e15 else value


cdef inline void encode_numbers(const Encoding* encoding, const double* row, real* z, real* out) noexcept nogil:
    cdef Py_ssize_t i
    cdef vec value, soft
    if encoding.number_columns == NULL:
        for i in range(encoding.n_numbers):
            z[i] = standardise(row[i], encoding.centers[i], encoding.scales[i])
    else:
        for i in range(encoding.n_numbers):
            z[i] = standardise(row[encoding.number_columns[i]], encoding.centers[i], encoding.scales[i])
    for i from 0 <= i < encoding.n_numbers by LANES:
        value = load(z + i)
        soft = value * encoding.softness
        store(out + i, masked(value / vec_sqrt(1 + soft * soft), vec_abs(value)) * load(encoding.number_gains + i))


cdef inline void encode_ramps(const Encoding* encoding, const real* z, real* out) noexcept nogil:
    """Each feature's last vector spills over, and the next part overwrites it."""
    cdef Py_ssize_t feature, i
    cdef vec value, ramp, present
    cdef double low, high, at, reach
    cdef real beyond, gain
    for feature in range(encoding.n_embedded):
        low = encoding.ramp_starts_z[encoding.ramp_starts[feature]]
        high = encoding.ramp_ends_z[encoding.ramp_starts[feature + 1] - 1]
        at, reach = z[encoding.embedded[feature]], encoding.ramp_reaches[feature]
        beyond = encoding.ramp_height * min(max((at - min(max(at, low), high)) / (high - low), -reach), reach)
        gain = encoding.number_gains[encoding.embedded[feature]]
        value = splat(z[encoding.embedded[feature]])
        present = vec_abs(value) + 1
        for i from encoding.ramp_starts[feature] <= i < encoding.ramp_starts[feature + 1] by LANES:
            ramp = value * load(encoding.ramp_slopes + i) + load(encoding.ramp_offsets + i)
            ramp = clamp(ramp, splat(0), splat(encoding.ramp_height)) + load(encoding.ramp_floors + i)
            store(out + i, masked((ramp + beyond) * gain, present))


cdef inline void encode_indicators(const Encoding* encoding, const double* row, real* out) noexcept nogil:
    cdef Py_ssize_t i
    cdef const int64_t* starts = encoding.category_starts
    cdef double code
    memset(out, 0, (starts[encoding.n_categorical] + LANES) * sizeof(real))
    for i in range(encoding.n_categorical):
        code = row[encoding.categorical_columns[i]]
        if 0 <= code < starts[i + 1] - starts[i]:
            out[starts[i] + <Py_ssize_t>code] = encoding.gains[encoding.categorical_columns[i]]
    out += starts[encoding.n_categorical]
    for i in range(encoding.n_flags):
        out[i] = encoding.gains[encoding.flag_columns[i]] if isnan(row[encoding.flag_columns[i]]) else 0


cdef inline Py_ssize_t last_at_most(const double* ascending, Py_ssize_t count, double value) noexcept nogil:
    """The index of the last of them that is at most `value`, or zero. It has no branch to mispredict."""
    cdef Py_ssize_t first = 0, half
    while count > 1:
        half = count >> 1
        first += half * (ascending[first + half] <= value)
        count -= half
    return first


cdef inline void encode_curves(const Encoding* encoding, const real* z, real* out) noexcept nogil:
    """Each number's last vector spills over, and what follows overwrites it."""
    cdef Py_ssize_t number, knot, i, count = encoding.n_curves
    cdef const double* knots = encoding.curve_knots
    cdef const real* values
    cdef double at
    cdef real share, gain
    for number in range(encoding.n_curved):
        at, gain = z[encoding.curved[number]], encoding.number_gains[encoding.curved[number]]
        if isnan(at):
            at = gain = 0
        knot = encoding.curve_starts[number]
        knot += last_at_most(knots + knot, encoding.curve_starts[number + 1] - knot - 1, at)
        share = min(max((at - knots[knot]) / (knots[knot + 1] - knots[knot]), 0.0), 1.0)
        values = encoding.curve_values + knot * count
        for i from 0 <= i < count by LANES:
            store(out + i, gain * (load(values + i) + share * (load(values + count + i) - load(values + i))))
        out += count
    store(out, splat(0))


cdef inline Py_ssize_t reading_scratch(const Encoding* encoding) noexcept nogil:
    """The reals of scratch that gather_row needs."""
    return 0 if encoding == NULL else 3 * padded(encoding.n_columns)


cdef inline void gather_row(const Source* source, const Encoding* encoding, Py_ssize_t row, real* out,
                            real* scratch) noexcept nogil:
    """Writes a dense row's inputs. With an encoding, `out` needs one spare vector after them."""
    if encoding == NULL:
        read_row(source, row, out, sizeof(real))
        return
    cdef double* values = <double*>(scratch + padded(encoding.n_columns))
    read_row(source, row, values, sizeof(double))
    encode_numbers(encoding, values, scratch, out)
    out += encoding.n_numbers
    encode_ramps(encoding, scratch, out)
    out += encoding.ramp_starts[encoding.n_embedded]
    encode_indicators(encoding, values, out)
    encode_curves(encoding, scratch, out + encoding.category_starts[encoding.n_categorical] + encoding.n_flags)


cdef inline vec gathered_faults(const Source* source, const Encoding* encoding, const real* out,
                                const real* scratch) noexcept nogil:
    """NaN in some lane if the row that gather_row just read held infinity, or a NaN that no encoding fills."""
    cdef Py_ssize_t i, whole = source.n_columns & -LANES
    cdef int found = 0
    cdef vec zeros = splat(0)
    cdef const double* values
    if encoding != NULL:
        values = <const double*>(scratch + padded(encoding.n_columns))
        for i in range(source.n_columns):
            found |= fabs(values[i]) == INFINITY
        return splat(NAN if found else 0)
    for i from 0 <= i < whole by LANES:
        zeros += 0 * load(out + i)
    return zeros + 0 * load_first(out + whole, source.n_columns - whole)
