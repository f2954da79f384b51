# Inverted dropout and Gaussian noise. Every draw is a hash of (seed, step, purpose, layer, row, unit).

from libc.stdint cimport uint8_t, uint64_t

from .simd cimport (
    LANES, load, load_mask, masked, real, splat, store, store_mask, subkey, uniform, vec, vec_log, vec_sine, vec_sqrt,
    where_less,
)


cdef enum Purpose:
    FOR_DROPOUT
    FOR_INPUT_DROPOUT
    FOR_INPUT_NOISE
    FOR_WEIGHT_NOISE
    FOR_TARGET_NOISE
    FOR_SHUFFLE


cdef struct Dropout:
    real rate
    real scale  # 1 / (1 - rate)


cdef inline Dropout dropout_at(double rate) noexcept nogil:
    return Dropout(rate, 1 / (1 - rate))


cdef inline uint64_t noise_key(uint64_t seed, uint64_t step, Purpose purpose, uint64_t layer) noexcept nogil:
    """subkey(this, row) is then the key of one row."""
    return subkey(subkey(subkey(seed, purpose), layer), step)


cdef inline vec kept_scale(Dropout dropout, uint64_t row_key, Py_ssize_t unit) noexcept nogil:
    """The scale for each kept unit, and zero for each dropped one."""
    return where_less(uniform(row_key, unit), splat(dropout.rate), splat(0), splat(dropout.scale))


cdef inline vec dropped(vec value, vec scale) noexcept nogil:
    """A dropped unit is zero even if it was infinite."""
    return masked(value * scale, scale)


cdef inline void dropout_row(Dropout dropout, uint64_t row_key, Py_ssize_t first_unit, Py_ssize_t count,
                             const real* values, real* out, uint8_t* mask) noexcept nogil:
    """The forward pass. It records its draw for the backward pass in `mask`, if that is present."""
    cdef Py_ssize_t i
    cdef vec scale
    for i from 0 <= i < count by LANES:
        scale = kept_scale(dropout, row_key, first_unit + i)
        store(out + i, dropped(load(values + i), scale))
        if mask != NULL:
            store_mask(mask + i, scale)


cdef inline void dropout_backward_row(Dropout dropout, Py_ssize_t count, const real* gradient, const uint8_t* mask,
                                      real* out) noexcept nogil:
    """The tile's GATE finish, for a gradient that is already in memory."""
    cdef Py_ssize_t i
    for i from 0 <= i < count by LANES:
        store(out + i, masked(load(gradient + i) * dropout.scale, load_mask(mask + i)))


cdef inline vec gaussian(uint64_t key, Py_ssize_t first) noexcept nogil:
    """Standard normal values, by the Box-Muller transform."""
    cdef vec radius = vec_sqrt(-(2 * vec_log(1 - uniform(key, first))))
    return radius * vec_sine((uniform(subkey(key, 0), first) - 0.5) * splat(3.141592653589793))


cdef inline void add_gaussian_row(real deviation, uint64_t row_key, Py_ssize_t first_unit, Py_ssize_t count,
                                  const real* values, real* out) noexcept nogil:
    cdef Py_ssize_t i
    for i from 0 <= i < count by LANES:
        store(out + i, load(values + i) + deviation * gaussian(row_key, first_unit + i))
