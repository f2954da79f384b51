# Penalties, optimisers and constraints, on a contiguous run of weights.

from libc.math cimport pow, sqrt

from .simd cimport (
    LANES, at_most, clamp, lane_sum, load, masked, prefetch_to_write, real, splat, store, vec, vec_abs, vec_sign,
    vec_sqrt,
)


# In the order of SOLVERS in records.py. LBFGS only sums the gradient: SciPy takes the steps.
cdef enum Solver:
    ADAM
    SGD
    LBFGS


# Mirrors Optimiser in records.py.
cdef struct Optimiser:
    Solver solver
    double momentum
    bint nesterov
    double beta_1, beta_2, epsilon
    Py_ssize_t warmup_steps
    double average


# The constants of one step, for one layer.
cdef struct Rule:
    Solver solver
    real rate  # with Adam's bias correction
    real gain_1, gain_2, epsilon  # Adam's: one minus each beta
    real momentum
    bint nesterov
    real l1, l2  # per row of the objective
    bint proximal
    real effective_step  # over the step size: it undoes Adam's first bias correction, or adds SGD's built-up velocity
    real retained  # by decoupled decay
    real average_gain


# A run of weights, and of what the optimiser keeps for them. Parts that are not in use are NULL.
cdef struct State:
    real* weights
    real* first
    real* second
    real* average


# Where the penalty of each `strip` weights is added, times the batch's rows. NULL for nowhere.
cdef struct Tally:
    double* sums
    Py_ssize_t strip
    double rows


cdef inline double warmed_up(double beta, Py_ssize_t step) noexcept nogil:
    """Adam's bias correction. It soon rounds to one, and a small step would notice the time that pow takes."""
    return 1 if step * (1 - beta) > 40 else 1 - pow(beta, step)


cdef inline Rule unpenalised_rule(const Optimiser* optimiser, double rate, Py_ssize_t step) noexcept nogil:
    """`step` counts from 1."""
    cdef double effective_step = 1 / (1 - optimiser.momentum)
    # A weight without a gradient divides by epsilon alone, so that must not underflow.
    cdef double epsilon = max(optimiser.epsilon, 1e-30 if sizeof(real) == 4 else 1e-290)
    if optimiser.solver == ADAM:
        effective_step = warmed_up(optimiser.beta_1, step)
        rate *= sqrt(warmed_up(optimiser.beta_2, step)) / effective_step
    return Rule(
        solver=optimiser.solver, rate=rate, gain_1=1 - optimiser.beta_1, gain_2=1 - optimiser.beta_2,
        epsilon=epsilon, momentum=optimiser.momentum, nesterov=optimiser.nesterov, l1=0, l2=0,
        proximal=False, effective_step=effective_step, retained=1, average_gain=0,
    )


cdef inline vec adam_move(const Rule* rule, vec gradient, real* first, real* second, vec* step_size) noexcept nogil:
    cdef vec mean = load(first), square = load(second)
    mean += rule.gain_1 * (gradient - mean)
    square += rule.gain_2 * (gradient * gradient - square)
    store(first, mean)
    store(second, square)
    step_size[0] = splat(rule.rate) / (vec_sqrt(square) + rule.epsilon)
    return step_size[0] * mean


cdef inline vec sgd_move(const Rule* rule, vec gradient, real* velocity) noexcept nogil:
    cdef vec descent = rule.rate * gradient
    cdef vec move
    if rule.momentum == 0:
        return descent
    move = rule.momentum * load(velocity) + descent
    store(velocity, move)
    if rule.nesterov:
        return rule.momentum * move + descent
    return move


cdef inline void move_average(real gain, bint keeps_zeros, vec weight, real* average) noexcept nogil:
    cdef vec mean = load(average)
    mean += gain * (weight - mean)
    store(average, masked(mean, vec_abs(weight)) if keeps_zeros else mean)


cdef inline void add_penalty(Tally* tally, const Rule* rule, vec squares, vec magnitudes) noexcept nogil:
    if tally.sums != NULL:
        tally.sums[0] += tally.rows * lane_sum(0.5 * squares * rule.l2 + magnitudes * rule.l1)
        tally.sums += 1


cdef inline void update_by_adam(Rule rule, Py_ssize_t count, const real* gradients, State state, Tally tally,
                                Py_ssize_t ahead) noexcept nogil:
    """update_weights for Adam without L1, in a loop that keeps the divider busy. It may prefetch `ahead` of itself."""
    cdef Py_ssize_t first, i
    cdef vec weight, squares, step_size
    for first from 0 <= first < count by tally.strip:
        squares = splat(0)
        for i from first <= i < min(first + tally.strip, count) by LANES:
            if ahead:
                prefetch_to_write(state.weights + i + ahead)
                prefetch_to_write(state.first + i + ahead)
                prefetch_to_write(state.second + i + ahead)
                if state.average != NULL:
                    prefetch_to_write(state.average + i + ahead)
            weight = load(state.weights + i)
            squares += weight * weight
            weight = rule.retained * weight - adam_move(&rule, load(gradients + i) + rule.l2 * weight, state.first + i,
                                                        state.second + i, &step_size)
            store(state.weights + i, weight)
            if state.average != NULL:
                move_average(rule.average_gain, False, weight, state.average + i)
        add_penalty(&tally, &rule, squares, splat(0))


cdef inline void update_weights(Rule rule, Py_ssize_t count, const real* gradients, State state,
                                Tally tally) noexcept nogil:
    """Takes one step on `count` weights, in whole vectors, and tallies their penalty before the step."""
    cdef Py_ssize_t first, i
    cdef vec weight, gradient, threshold, squares, magnitudes
    cdef vec step_size = splat(rule.rate)
    for first from 0 <= first < count by tally.strip:
        squares = magnitudes = splat(0)
        for i from first <= i < min(first + tally.strip, count) by LANES:
            weight = load(state.weights + i)
            gradient = load(gradients + i) + rule.l2 * weight
            squares += weight * weight
            if rule.l1 != 0:
                magnitudes += vec_abs(weight)
                if not rule.proximal:
                    gradient += rule.l1 * vec_sign(weight)
            if rule.solver == ADAM:
                weight = rule.retained * weight - adam_move(&rule, gradient, state.first + i, state.second + i,
                                                            &step_size)
            else:
                weight = rule.retained * weight - sgd_move(&rule, gradient, state.first + i)
            if rule.proximal:
                threshold = rule.l1 * rule.effective_step * step_size
                weight -= clamp(weight, -threshold, threshold)
            store(state.weights + i, weight)
            if state.average != NULL:
                move_average(rule.average_gain, rule.proximal, weight, state.average + i)
        add_penalty(&tally, &rule, squares, magnitudes)


cdef inline void add_compensated(Py_ssize_t count, const real* values, real* totals, real* lost) noexcept nogil:
    """Kahan's summation: what each addition rounds away goes into the next."""
    cdef Py_ssize_t i
    cdef vec value, total
    for i from 0 <= i < count by LANES:
        value = load(values + i) + load(lost + i)
        total = load(totals + i) + value
        store(lost + i, value - (total - load(totals + i)))
        store(totals + i, total)


cdef inline void follow_average(real gain, bint keeps_zeros, Py_ssize_t count, State state) noexcept nogil:
    cdef Py_ssize_t i
    for i from 0 <= i < count by LANES:
        move_average(gain, keeps_zeros, load(state.weights + i), state.average + i)


cdef inline void cap_norms(real max_norm, real* panel, Py_ssize_t rows, Py_ssize_t width) noexcept nogil:
    """Scales down each column of a panel whose norm is over `max_norm`."""
    cdef Py_ssize_t row, column
    cdef vec weight, squares, scale
    for column from 0 <= column < width by LANES:
        squares = splat(0)
        for row in range(rows):
            weight = load(panel + row * width + column)
            squares += weight * weight
        scale = at_most(splat(max_norm) / vec_sqrt(squares), splat(1))
        if lane_sum(1 - scale) != 0:
            for row in range(rows):
                store(panel + row * width + column, scale * load(panel + row * width + column))


cdef inline void cap_norm(real max_norm, real* weights, Py_ssize_t count) noexcept nogil:
    """Likewise for one unit whose weights are a run."""
    cdef Py_ssize_t i
    cdef vec squares = splat(0), scale
    for i from 0 <= i < count by LANES:
        squares += load(weights + i) * load(weights + i)
    scale = at_most(splat(max_norm) / vec_sqrt(splat(lane_sum(squares))), splat(1))
    for i from 0 <= i < count by LANES:
        store(weights + i, scale * load(weights + i))
