# The parts of a table's encoding, for one row. Encoding in records.py describes each.
# A part's last vector may spill over its end, and the next part then overwrites that.

from libc.math cimport isnan
from libc.stdint cimport int64_t
from libc.string cimport memset

from .simd cimport LANES, Entry, clamp, load, masked, real, splat, store, vec, vec_abs, vec_sqrt


cdef struct Ramps:
    Py_ssize_t n_numbers
    const int64_t* numbers
    const int64_t* starts
    const real* slopes
    const real* offsets
    const real* floors
    real height
    const double* feet  # the z at which each starts to rise
    const double* tops
    const double* reaches


cdef struct Curves:
    Py_ssize_t n_numbers, n_curves
    const int64_t* numbers
    const int64_t* starts
    const double* knots
    const real* values


cdef struct Encoding:
    Py_ssize_t n_columns, n_numbers, n_categorical, n_flags
    const int64_t* number_columns  # NULL when every column is a number, in order
    const double* centers
    const double* scales
    real softness  # 1 / limit
    const real* gains
    const real* number_gains
    Ramps ramps
    const int64_t* categorical_columns
    const int64_t* category_starts
    const int64_t* flag_columns
    Curves curves


cdef inline Py_ssize_t first_label(const Encoding* encoding) noexcept nogil:
    """Its index among the inputs."""
    return encoding.n_numbers + encoding.ramps.starts[encoding.ramps.n_numbers]


cdef inline Py_ssize_t first_flag(const Encoding* encoding) noexcept nogil:
    return first_label(encoding) + encoding.category_starts[encoding.n_categorical]


cdef inline double between(double value, double low, double high) noexcept nogil:
    """NaN stays NaN."""
    value = high if value > high else value
    return low if value < low else value


cdef inline double standardise(const Encoding* encoding, double value, Py_ssize_t number) noexcept nogil:
    """In double, so that a large offset costs no digits. Bounded, so that its square stays finite."""
    return between((value - encoding.centers[number]) * encoding.scales[number], -1e15, 1e15)


cdef inline double z_of(const Encoding* encoding, const double* row, Py_ssize_t number) noexcept nogil:
    cdef Py_ssize_t column = number if encoding.number_columns == NULL else encoding.number_columns[number]
    return standardise(encoding, row[column], number)


cdef inline Py_ssize_t last_at_most(const double* ascending, Py_ssize_t count, double value) noexcept nogil:
    """The index of the last of them that is at most `value`, or zero.

    There are a few dozen, so counting in vectors beats a bisection, whose steps wait for each other.
    """
    cdef Py_ssize_t index = 0, i
    for i in range(1, count):
        index += ascending[i] <= value
    return index


cdef inline void encode_numbers(const Encoding* encoding, const double* row, real* out) noexcept nogil:
    cdef Py_ssize_t i
    cdef vec z, soft
    if encoding.number_columns == NULL:
        for i in range(encoding.n_numbers):
            out[i] = standardise(encoding, row[i], i)
    else:
        for i in range(encoding.n_numbers):
            out[i] = standardise(encoding, row[encoding.number_columns[i]], i)
    for i from 0 <= i < encoding.n_numbers by LANES:
        z = load(out + i)
        soft = z * encoding.softness
        store(out + i, masked(z / vec_sqrt(1 + soft * soft), vec_abs(z)) * load(encoding.number_gains + i))


cdef inline double overshoot(const Ramps* ramps, Py_ssize_t index, double z) noexcept nogil:
    """How far a number's ramps go on beyond its outer edges, over their height."""
    cdef double low = ramps.feet[ramps.starts[index]], high = ramps.tops[ramps.starts[index + 1] - 1]
    return between((z - between(z, low, high)) / (high - low), -ramps.reaches[index], ramps.reaches[index])


cdef inline void encode_ramps(const Encoding* encoding, const double* row, real* out) noexcept nogil:
    cdef const Ramps* ramps = &encoding.ramps
    cdef Py_ssize_t index, i
    cdef double z
    cdef vec ramp, beyond, present
    for index in range(ramps.n_numbers):
        z = z_of(encoding, row, ramps.numbers[index])
        beyond = splat(ramps.height * overshoot(ramps, index, z))
        present = vec_abs(splat(z)) + 1
        for i from ramps.starts[index] <= i < ramps.starts[index + 1] by LANES:
            ramp = clamp(splat(z) * load(ramps.slopes + i) + load(ramps.offsets + i), splat(0), splat(ramps.height))
            ramp = (ramp + load(ramps.floors + i) + beyond) * encoding.number_gains[ramps.numbers[index]]
            store(out + i, masked(ramp, present))


cdef inline void look_up_ramps(const Encoding* encoding, const double* row, Entry* out) noexcept nogil:
    """For each number, the two of its edges that it lies between, with their shares. A gap has no share in either.

    Edges are counted through all the numbers, and each number has one more of them than it has ramps.
    """
    cdef const Ramps* ramps = &encoding.ramps
    cdef Py_ssize_t index, first, end, lower, upper
    cdef double z, share
    for index in range(ramps.n_numbers):
        z = z_of(encoding, row, ramps.numbers[index])
        first, end = ramps.starts[index], ramps.starts[index + 1]
        if ramps.feet[first] <= z <= ramps.tops[end - 1]:
            lower = first + last_at_most(ramps.feet + first, end - first, z)
            upper = lower + 1
            share = min((z - ramps.feet[lower]) / (ramps.tops[lower] - ramps.feet[lower]), 1.0)
        else:
            lower, upper = first, end
            share = (z > ramps.feet[first]) + overshoot(ramps, index, z)
        out[2 * index] = Entry(lower + index, 0 if isnan(z) else 1 - share)
        out[2 * index + 1] = Entry(upper + index, 0 if isnan(z) else share)


cdef inline Entry look_up_label(const Encoding* encoding, const double* row, Py_ssize_t index) noexcept nogil:
    """The one input that a categorical column sets. Its value is zero for a code out of range."""
    cdef const int64_t* starts = encoding.category_starts + index
    cdef double code = row[encoding.categorical_columns[index]]
    if 0 <= code < starts[1] - starts[0]:
        return Entry(first_label(encoding) + starts[0] + <Py_ssize_t>code,
                     encoding.gains[encoding.categorical_columns[index]])
    return Entry(0, 0)


cdef inline void encode_labels(const Encoding* encoding, const double* row, real* inputs) noexcept nogil:
    """`inputs` are all of the row's."""
    cdef Py_ssize_t index
    cdef Entry entry
    memset(inputs + first_label(encoding), 0, encoding.category_starts[encoding.n_categorical] * sizeof(real))
    for index in range(encoding.n_categorical):
        entry = look_up_label(encoding, row, index)
        if entry.value != 0:
            inputs[entry.row] = entry.value


cdef inline void encode_flags(const Encoding* encoding, const double* row, real* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(encoding.n_flags):
        out[i] = encoding.gains[encoding.flag_columns[i]] * (isnan(row[encoding.flag_columns[i]]) != 0)


cdef inline void encode_curves(const Encoding* encoding, const double* row, real* out) noexcept nogil:
    """The last part: it leaves a vector of zeros after it."""
    cdef const Curves* curves = &encoding.curves
    cdef Py_ssize_t index, knot, i, count = curves.n_curves
    cdef const real* values
    cdef double z
    cdef real share, gain
    for index in range(curves.n_numbers):
        z, gain = z_of(encoding, row, curves.numbers[index]), encoding.number_gains[curves.numbers[index]]
        if isnan(z):
            z = gain = 0
        knot = curves.starts[index]
        knot += last_at_most(curves.knots + knot, curves.starts[index + 1] - knot - 1, z)
        share = between((z - curves.knots[knot]) / (curves.knots[knot + 1] - curves.knots[knot]), 0, 1)
        values = curves.values + knot * count
        for i from 0 <= i < count by LANES:
            store(out + i, gain * (load(values + i) + share * (load(values + count + i) - load(values + i))))
        out += count
    store(out, splat(0))
