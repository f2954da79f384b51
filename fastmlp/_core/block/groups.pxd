# The group lasso's proximal step, on the rows of the first layer that belong to one column.
#
# Adam gives each weight its own step size, and so its own threshold t: the strength times that size. The step takes
# a group u to zero if |u / t| <= 1, and else to u * r / (r + t), where r is the new norm: |u / (r + t)| = 1.
# Only in that metric does the optimiser come to rest at the objective's minimum.
#
# Zero is a group's minimum if its gradient over all rows is within the strength, but one batch's noise often is not.
# So a group at zero stays there until its pull, the sum of u / t over the epoch's batches by their shares, exceeds 1.

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport fabs, sqrt
from libc.stdint cimport int64_t

from .layout cimport Layer, panel_width, weight_offset
from .simd cimport LANES, PANEL, clamp, lane_sum, load, real, splat, store, vec, vec_sqrt
from .update cimport ADAM, Rule


cdef enum:
    MOST_ITERATIONS = 40  # Newton's method usually takes two

cdef enum Sweep:
    MEASURE  # sums u**2
    SET_THRESHOLDS  # sums u**2 and (u / t)**2
    FORGET_PULL
    ADD_PULL  # sums its squares
    TRY_NORM  # sums (u / (r + t))**2, and that over r + t
    SHRINK


cdef struct Groups:
    Py_ssize_t count
    const int64_t* first_runs  # of each group, and one more
    const int64_t* runs  # of consecutive rows: the first and the end of each
    const Layer* layer
    double strength
    # These are laid out as the layer.
    real* weights
    const real* second_moment
    real* thresholds
    real* pulls
    double* norms  # of each group, before the step


cdef inline void sweep_run(const Groups* groups, Sweep kind, const Rule* rule, real factor, Py_ssize_t first,
                           Py_ssize_t end, double* sums) noexcept nogil:
    """`factor` is the batch's share for a pull, and else r."""
    cdef real* weights = groups.weights
    cdef real* thresholds = groups.thresholds
    cdef Py_ssize_t i
    cdef vec weight, threshold, inverse, ratio, one = splat(0), other = splat(0)
    for i from first <= i < end by LANES:
        weight = load(weights + i)
        if kind == MEASURE:
            one += weight * weight
        elif kind == SET_THRESHOLDS:
            threshold = splat(groups.strength * rule.rate * rule.effective_step)
            if rule.solver == ADAM:
                threshold = threshold / (vec_sqrt(load(groups.second_moment + i)) + rule.epsilon)
            threshold = clamp(threshold, splat(1e-30), splat(1e30))
            store(thresholds + i, threshold)
            ratio = weight / threshold
            one += weight * weight
            other += ratio * ratio
        elif kind == FORGET_PULL:
            store(groups.pulls + i, splat(0))
        elif kind == ADD_PULL:
            ratio = load(groups.pulls + i) + factor * weight / load(thresholds + i)
            store(groups.pulls + i, ratio)
            one += ratio * ratio
        elif kind == TRY_NORM:
            inverse = 1 / (factor + load(thresholds + i))
            ratio = weight * inverse
            one += ratio * ratio
            other += ratio * ratio * inverse
        else:
            store(weights + i, weight * factor / (factor + load(thresholds + i)) + splat(0))  # never a negative zero
    sums[0] += lane_sum(one)
    sums[1] += lane_sum(other)


cdef inline void sweep(const Groups* groups, Py_ssize_t group, Sweep kind, const Rule* rule, real factor,
                       double* sums) noexcept nogil:
    cdef Py_ssize_t run, column, first
    sums[0] = sums[1] = 0
    for run in range(groups.first_runs[group], groups.first_runs[group + 1]):
        for column from 0 <= column < groups.layer.fan_out by PANEL:
            first = weight_offset(groups.layer, groups.runs[2 * run], column)
            sweep_run(groups, kind, rule, factor, first, first + panel_width(groups.layer.fan_out, column) * (
                groups.runs[2 * run + 1] - groups.runs[2 * run]), sums)


cdef inline double begin_step(const Groups* groups, Py_ssize_t group, bint begins_epoch) noexcept nogil:
    """Returns the group's penalty."""
    cdef double[2] sums
    if begins_epoch:
        sweep(groups, group, FORGET_PULL, NULL, 0, sums)
    sweep(groups, group, MEASURE, NULL, 0, sums)
    groups.norms[group] = sqrt(sums[0])
    return groups.strength * groups.norms[group]


cdef inline void shrink_group(const Groups* groups, Py_ssize_t group, const Rule* rule, double share) noexcept nogil:
    """Newton's method on 1 / |u / (r + t)|, which is nearly linear in r, and exactly so for equal thresholds."""
    cdef double[2] sums
    cdef double norm, excess, tolerance = sqrt(FLT_EPSILON if sizeof(real) == 4 else DBL_EPSILON)
    cdef int _
    sweep(groups, group, SET_THRESHOLDS, rule, 0, sums)
    if sums[0] == 0:
        return
    norm = 0 if sums[1] <= 1 else sqrt(sums[0])
    if groups.norms[group] == 0:
        sweep(groups, group, ADD_PULL, rule, share, sums)
        norm = 0 if sums[0] <= 1 else norm
    for _ in range(MOST_ITERATIONS if norm > 0 else 0):
        sweep(groups, group, TRY_NORM, rule, norm, sums)
        excess = sqrt(sums[0]) - 1
        norm = max(norm + excess * sums[0] / sums[1], 0.01 * norm) if sums[1] > 0 else 0.01 * norm
        if not fabs(excess) > tolerance:
            break
    sweep(groups, group, SHRINK, rule, norm, sums)
