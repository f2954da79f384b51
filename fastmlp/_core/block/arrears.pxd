# What the optimiser would have done to a row of weights during steps that left it out, as it had no gradient.
#
# Without a gradient the moments only fade, so the row drifts on along one direction. The drift, decoupled decay and
# the average are linear in the row and that direction, and are caught up in closed form. Adam's epsilon does not fade
# with the second moment: it is scaled so that the drift is also exact where it is all that counts.
# L1 and L2 are not linear under Adam: they are caught up in one proximal step, as long as all the missed ones together.

from libc.math cimport sqrt

from .simd cimport LANES, clamp, lane_sum, load, masked, real, splat, store, vec, vec_abs, vec_sqrt
from .update cimport ADAM, Optimiser, Rule, State


cdef struct Arrears:
    double first_kept, second_kept, direction_kept
    double weight_kept, weight_drift, plain_drift  # the last as if the second moment did not fade
    double average_kept, average_gained, average_drift
    double step_size, rows  # of all the missed steps together


cdef inline bint drift_fades(const Optimiser* optimiser) noexcept nogil:
    """If not, Adam's epsilon is all that bounds it, and no step may be left out."""
    return optimiser.beta_1 < sqrt(optimiser.beta_2) if optimiser.solver == ADAM else optimiser.momentum < 1


cdef inline void miss_step(Arrears* since, Py_ssize_t count, const Rule* rule, Py_ssize_t batch_rows) noexcept nogil:
    """Adds a step to the arrears since each of `count` earlier ones, and starts those since this one after them."""
    cdef bint is_adam = rule.solver == ADAM
    cdef double first = 1.0 - rule.gain_1 if is_adam else rule.momentum, second = 1.0 - rule.gain_2
    cdef double direction = first / sqrt(second) if is_adam else first
    cdef double rate = rule.rate if is_adam else rule.momentum if rule.nesterov else 1
    cdef double gain = rule.average_gain
    cdef Py_ssize_t i
    cdef Arrears* owed
    since[count] = Arrears(1, 1, 1, 1, 0, 0, 1, 0, 0, 0, 0)
    for i in range(count + 1):
        owed = since + i
        owed.first_kept *= first
        owed.second_kept *= second
        owed.direction_kept *= direction
        owed.weight_kept *= rule.retained
        owed.weight_drift = rule.retained * owed.weight_drift + rate * owed.direction_kept
        owed.plain_drift = rule.retained * owed.plain_drift + rate * owed.first_kept
        owed.average_kept *= 1 - gain
        owed.average_gained += gain * (owed.weight_kept - owed.average_gained)
        owed.average_drift += gain * (owed.weight_drift - owed.average_drift)
        owed.step_size += rule.rate * rule.effective_step
        owed.rows += batch_rows


cdef inline double catch_up(const Arrears* owed, const Rule* rule, Py_ssize_t count, State state) noexcept nogil:
    """Returns the penalty of these weights, summed over the missed steps' rows."""
    cdef bint is_penalised = rule.l1 != 0 or rule.l2 != 0
    cdef real epsilon = rule.epsilon * (owed.weight_drift / owed.plain_drift if owed.plain_drift > 0 else 1)
    cdef Py_ssize_t i
    cdef vec before, weight, direction, mean, square, threshold, shrunk
    cdef vec root = splat(0), penalty = splat(0), step_size = splat(owed.step_size)
    for i from 0 <= i < count by LANES:
        before, direction = load(state.weights + i), load(state.first + i)
        store(state.first + i, direction * splat(owed.first_kept))
        if rule.solver == ADAM:
            square = load(state.second + i)
            store(state.second + i, square * splat(owed.second_kept))
            root = vec_sqrt(square)
            direction = direction / (root + epsilon)
        shrunk = weight = splat(owed.weight_kept) * before - splat(owed.weight_drift) * direction
        if is_penalised:
            if rule.solver == ADAM:  # with the second moment of halfway through
                step_size = splat(owed.step_size) / (root * splat(sqrt(sqrt(owed.second_kept))) + rule.epsilon)
            threshold = rule.l1 * step_size
            shrunk = (weight - clamp(weight, -threshold, threshold)) / (1 + rule.l2 * step_size)
            penalty += (0.5 * (before * before + shrunk * shrunk) * rule.l2
                        + (vec_abs(before) + vec_abs(shrunk)) * rule.l1)
        store(state.weights + i, shrunk)
        if state.average != NULL:
            mean = (splat(owed.average_kept) * load(state.average + i) + splat(owed.average_gained) * before
                    - splat(owed.average_drift) * direction + splat(0.5 * (1 - owed.average_kept)) * (shrunk - weight))
            store(state.average + i, masked(mean, vec_abs(shrunk)) if rule.proximal else mean)
    return 0.5 * owed.rows * lane_sum(penalty) if is_penalised else 0
