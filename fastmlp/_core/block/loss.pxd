# Losses, their gradients and the links that turn raw outputs into predictions.
# Outputs arrive transposed: z[j] is output j of LANES rows, so that no sum runs across a vector.

from libc.stdint cimport uint64_t

from .activation cimport logistic
from .noise cimport gaussian
from .simd cimport (
    LANES, at_least, at_most, clamp, masked, real, splat, subkey, uniform, vec, vec_abs, vec_exp, vec_log, vec_sign,
    where_less,
)


# In the order of LOSSES in records.py.
cdef enum LossKind:
    SOFTMAX  # its one target is the index of the class
    BINARY
    MULTILABEL
    SQUARED_ERROR
    ABSOLUTE_ERROR
    HUBER
    QUANTILE  # output j is quantile j % n_quantiles of target j // n_quantiles
    POISSON
    GAUSSIAN  # the means, then the logarithms of the variances


cdef struct Loss:
    LossKind kind
    Py_ssize_t n_outputs, n_targets, n_quantiles
    real huber_delta
    const double* quantiles


cdef inline vec is_class(vec labels, Py_ssize_t index) noexcept nogil:
    return where_less(vec_abs(labels - splat(index)), splat(0.5), splat(1), splat(0))


cdef inline vec largest(const vec* z, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j
    cdef vec top = z[0]
    for j in range(1, count):
        top = at_least(top, z[j])
    return top


cdef inline vec softmax(vec* z, Py_ssize_t count) noexcept nogil:
    """Turns logits into probabilities, and returns the logarithm of their normaliser."""
    cdef Py_ssize_t j
    cdef vec top = largest(z, count), total = splat(0), inverse
    for j in range(count):
        z[j] = vec_exp(z[j] - top)
        total += z[j]
    inverse = 1 / total
    for j in range(count):
        z[j] *= inverse
    return top + vec_log(total)


cdef inline vec cross_entropy(vec* z, Py_ssize_t n_classes, vec labels, real smoothing) noexcept nogil:
    cdef Py_ssize_t j
    cdef vec loss = splat(0), spread = splat(smoothing / n_classes), own = splat(1 - smoothing)
    for j in range(n_classes):
        loss -= (own * is_class(labels, j) + spread) * z[j]
    loss += softmax(z, n_classes)
    for j in range(n_classes):
        z[j] -= own * is_class(labels, j) + spread
    return loss


cdef inline vec output_loss(const Loss* loss, Py_ssize_t output, vec* z, vec y) noexcept nogil:
    """The loss of one output, which is replaced by the loss's derivative."""
    cdef vec raw = z[0], error = z[0] - y, level
    if loss.kind == SQUARED_ERROR:
        z[0] = error
        return 0.5 * error * error
    if loss.kind == ABSOLUTE_ERROR:
        z[0] = vec_sign(error)
        return vec_abs(error)
    if loss.kind == HUBER:
        z[0] = clamp(error, splat(-loss.huber_delta), splat(loss.huber_delta))
        return z[0] * (error - 0.5 * z[0])
    if loss.kind == QUANTILE:
        level = splat(loss.quantiles[output % loss.n_quantiles])
        z[0] = masked(1 - level, error) - masked(level, -error)
        return z[0] * error
    if loss.kind == POISSON:  # half the deviance
        z[0] = vec_exp(raw) - y
        return z[0] + y * (masked(vec_log(y), y) - raw)
    z[0] = logistic(raw) - y
    return at_least(raw, splat(0)) - y * raw + vec_log(1 + vec_exp(-vec_abs(raw)))


cdef inline vec gaussian_loss(vec* mean, vec* log_variance, vec y) noexcept nogil:
    """The negative log likelihood."""
    cdef vec error = mean[0] - y
    cdef vec pull = error * vec_exp(-log_variance[0])
    cdef vec loss = 0.5 * (log_variance[0] + error * pull + splat(1.8378770664093453))
    mean[0] = pull
    log_variance[0] = 0.5 * (1 - error * pull)
    return loss


cdef inline vec loss_and_gradient(const Loss* loss, vec* z, const vec* y, real smoothing) noexcept nogil:
    """Returns each row's loss, and replaces `z` by its gradient."""
    cdef Py_ssize_t j
    cdef vec total = splat(0), target
    if loss.kind == SOFTMAX:
        return cross_entropy(z, loss.n_outputs, y[0], smoothing)
    if loss.kind == GAUSSIAN:
        for j in range(loss.n_targets):
            total += gaussian_loss(z + j, z + loss.n_targets + j, y[j])
        return total
    for j in range(loss.n_outputs):
        target = y[j // loss.n_quantiles]
        total += output_loss(loss, j, z + j, target + smoothing * (0.5 - target))
    return total


cdef inline void perturb_targets(const Loss* loss, vec* y, real noise, uint64_t key, Py_ssize_t row) noexcept nogil:
    """Adds Gaussian noise to numbers. Replaces a label, with chance `noise`, by one drawn from all classes."""
    cdef Py_ssize_t j, boundary
    cdef Py_ssize_t n_classes = loss.n_outputs if loss.kind == SOFTMAX else 2
    cdef vec draw, label
    for j in range(loss.n_targets):
        if loss.kind > MULTILABEL:
            y[j] += noise * gaussian(subkey(key, j), row)
            continue
        draw = uniform(subkey(subkey(key, j), 0), row) * splat(n_classes)
        label = splat(0)
        for boundary in range(1, n_classes):
            label = where_less(draw, splat(boundary), label, splat(boundary))
        y[j] = where_less(uniform(subkey(key, j), row), splat(noise), label, y[j])


cdef inline void apply_link(const Loss* loss, vec* z) noexcept nogil:
    """Turns raw outputs into predictions. BINARY makes two of its one: the probability of each class."""
    cdef Py_ssize_t j
    if loss.kind == SOFTMAX:
        softmax(z, loss.n_outputs)
    elif loss.kind == BINARY:
        z[1] = logistic(z[0])
        z[0] = logistic(-z[0])
    elif loss.kind == MULTILABEL:
        for j in range(loss.n_outputs):
            z[j] = logistic(z[j])
    elif loss.kind == POISSON:
        for j in range(loss.n_outputs):
            z[j] = vec_exp(z[j])
    elif loss.kind == GAUSSIAN:
        for j in range(loss.n_targets, loss.n_outputs):
            z[j] = vec_exp(0.5 * z[j])


cdef inline vec likeliest_class(const Loss* loss, const vec* z) noexcept nogil:
    cdef Py_ssize_t j
    cdef vec top = z[0], index = splat(0)
    if loss.kind == BINARY:
        return masked(splat(1), top)
    for j in range(1, loss.n_outputs):
        index = where_less(top, z[j], splat(j), index)
        top = at_least(top, z[j])
    return index


cdef inline Py_ssize_t n_errors(const Loss* loss) noexcept nogil:
    return 1 if loss.kind <= MULTILABEL else loss.n_targets


cdef inline void prediction_errors(const Loss* loss, const vec* z, const vec* y, vec* errors) noexcept nogil:
    """What accuracy and R2 are made of: whether a row's labels are wrong, or each target's squared error."""
    cdef Py_ssize_t j
    cdef vec point
    if loss.kind < MULTILABEL:
        errors[0] = at_most(vec_abs(likeliest_class(loss, z) - y[0]), splat(1))
    elif loss.kind == MULTILABEL:
        errors[0] = splat(0)
        for j in range(loss.n_targets):
            errors[0] = at_least(errors[0], vec_abs(masked(splat(1), z[j]) - y[j]))
    else:
        for j in range(loss.n_targets):
            point = z[j * loss.n_quantiles + loss.n_quantiles // 2]
            if loss.kind == POISSON:
                point = vec_exp(point)
            errors[j] = (point - y[j]) * (point - y[j])


cdef inline Py_ssize_t loss_scratch(const Loss* loss) noexcept nogil:
    """The reals that hold LANES rows' outputs, targets and measures."""
    return (loss.n_outputs + loss.n_targets + 2 + n_errors(loss)) * LANES
