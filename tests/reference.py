"""A naive float64 network in NumPy, against which every fast path is held."""

from itertools import pairwise

import numpy as np
from scipy import optimize, special, stats

DROPOUT, INPUT_DROPOUT, INPUT_NOISE, WEIGHT_NOISE, TARGET_NOISE = range(5)


def subkey(key, index):
    x = (key + (index + 1) * 0x9E3779B97F4A7C15) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def noise_key(seed, step, purpose, layer=0):
    return subkey(subkey(subkey(seed, purpose), layer), step)


def uniform(key, count):
    x = np.arange(count, dtype=np.uint32) * np.uint32(0x9E3779B1) + np.uint32(key % 2**32)
    x = (x ^ x >> 16) * np.uint32(0x7FEB352D)
    x = (x ^ x >> 15 ^ np.uint32(key >> 32)) * np.uint32(0x846CA68B)
    return (x >> 8) / 2**24


def gaussian(key, count):
    return np.sqrt(-2 * np.log(1 - uniform(key, count))) * np.sin(np.pi * (uniform(subkey(key, 0), count) - 0.5))


def draws(distribution, key, shape):
    return np.array([distribution(subkey(key, row), shape[1]) for row in range(shape[0])])


def kept_scale(key, shape, rate):
    return (draws(uniform, key, shape) >= rate) / (1 - rate) if rate else 1.0


def encode(encoding, matrix):
    """The network's inputs for the rows of a compact matrix."""
    e, matrix = encoding, np.asarray(matrix, float)
    gains = np.ones(e.n_columns) if e.gains is None else e.gains
    z = (matrix[:, e.number_columns] - e.centers) * e.scales
    number_gains = gains[e.number_columns]
    parts = [z / np.sqrt(1 + (z / e.limit) ** 2) * number_gains]
    for i, number in enumerate(e.embedded):
        own, at = slice(*e.ramp_starts[i : i + 2]), z[:, [number]]
        slopes, offsets = e.ramp_slopes[own], e.ramp_offsets[own]
        low, high = -offsets[0] / slopes[0], (e.ramp_height - offsets[-1]) / slopes[-1]
        reach = 0 if e.ramp_reaches is None else e.ramp_reaches[i]
        beyond = e.ramp_height * np.clip((at - np.clip(at, low, high)) / (high - low), -reach, reach)
        ramps = np.clip(at * slopes + offsets, 0, e.ramp_height) + e.ramp_floors[own] + beyond
        parts.append(ramps * number_gains[number])
    for column, count in zip(e.categorical_columns, np.diff(e.category_starts), strict=True):
        parts.append((np.floor(matrix[:, [column]]) == np.arange(count)) * gains[column])
    parts.append(np.isnan(matrix[:, e.flag_columns]) * gains[e.flag_columns])
    for i, number in enumerate(e.curved):
        own = slice(*e.curve_starts[i : i + 2])
        for values in e.curve_values[own].T:
            parts.append(np.interp(z[:, [number]], e.curve_knots[own], values) * number_gains[number])
    return np.nan_to_num(np.hstack(parts))


# Each maps z to the value and the slope.
ACTIVATIONS = {
    "relu": lambda z: (np.maximum(z, 0), z > 0),
    "leaky_relu": lambda z: (np.where(z > 0, z, 0.01 * z), np.where(z > 0, 1, 0.01)),
    "silu": lambda z: (z * special.expit(z), special.expit(z) * (1 + z * special.expit(-z))),
    "gelu": lambda z: (z * special.ndtr(z), special.ndtr(z) + z * stats.norm.pdf(z)),
    "tanh": lambda z: (np.tanh(z), 1 - np.tanh(z) ** 2),
    "logistic": lambda z: (special.expit(z), special.expit(z) * special.expit(-z)),
    "identity": lambda z: (z, np.ones_like(z)),
}


def loss_and_gradient(model, z, y):
    """Each row's loss, and its gradient in z. For a classifier, y holds class indices or 0/1 labels."""
    loss = getattr(model, "loss", "log_loss")
    if loss == "log_loss":
        smoothing = model.label_smoothing
        if y.shape[1] < z.shape[1]:
            target = (1 - smoothing) * (y == np.arange(z.shape[1])) + smoothing / z.shape[1]
            return -(target * special.log_softmax(z, axis=1)).sum(axis=1), special.softmax(z, axis=1) - target
        target = (1 - smoothing) * y + smoothing / 2
        return (np.logaddexp(0, z) - target * z).sum(axis=1), special.expit(z) - target
    if loss == "gaussian":
        mean, log_variance = np.split(z, 2, axis=1)
        variance = np.exp(log_variance)
        gradient = np.hstack([(mean - y) / variance, (1 - (mean - y) ** 2 / variance) / 2])
        return -stats.norm.logpdf(y, mean, np.sqrt(variance)).sum(axis=1), gradient
    if loss == "quantile":
        levels = np.sort(np.atleast_1d(model.quantile))
        under, levels = np.repeat(y, len(levels), axis=1) - z, np.tile(levels, y.shape[1])
        return np.maximum(levels * under, (levels - 1) * under).sum(axis=1), (under < 0) - levels
    error, delta = z - y, model.huber_delta
    losses, gradient = {
        "squared_error": lambda: (error**2 / 2, error),
        "absolute_error": lambda: (np.abs(error), np.sign(error)),
        "huber": lambda: (special.huber(delta, error), np.clip(error, -delta, delta)),
        "poisson": lambda: (special.kl_div(y, np.exp(z)), np.exp(z) - y),
    }[loss]()
    return losses.sum(axis=1), gradient


def forward(coefs, intercepts, activation, X, scales=None):
    """Every layer's input and then the raw output, and each hidden layer's slopes."""
    values, slopes = [X], []
    for layer, (W, b) in enumerate(zip(coefs[:-1], intercepts[:-1], strict=True)):
        value, slope = ACTIVATIONS[activation](values[-1] @ W + b)
        scale = 1 if scales is None else scales[layer]
        values.append(value * scale)
        slopes.append(slope * scale)
    return [*values, values[-1] @ coefs[-1] + intercepts[-1]], slopes


def raw_outputs(model, X):
    coefs, intercepts = ([a.astype(float) for a in part] for part in (model.coefs_, model.intercepts_))
    return forward(coefs, intercepts, model.activation, X)[0][-1]


def dropout_scales(model, step, n_rows):
    sizes = model.hidden_layer_sizes
    rates = np.broadcast_to(model.dropout, len(sizes))
    return [
        kept_scale(noise_key(model.random_state, step, DROPOUT, layer), (n_rows, size), rate)
        for layer, (size, rate) in enumerate(zip(sizes, rates, strict=True))
    ]


def initial_weights(model, n_inputs, n_outputs):
    random = np.random.RandomState(model.random_state)
    coefs, intercepts = [], []
    for fan_in, fan_out in pairwise([n_inputs, *model.hidden_layer_sizes, n_outputs]):
        bound = np.sqrt((2 if model.activation == "logistic" else 6) / (fan_in + fan_out))
        coefs.append(random.uniform(-bound, bound, (fan_in, fan_out)))
        intercepts.append(random.uniform(-bound, bound, fan_out))
    return coefs, intercepts


def perturbed_batch(model, step, X, y, n_outputs):
    seed = model.random_state
    if model.input_noise:
        X = X + model.input_noise * draws(gaussian, noise_key(seed, step, INPUT_NOISE), X.shape)
    X = X * kept_scale(noise_key(seed, step, INPUT_DROPOUT), X.shape, model.input_dropout)
    key = noise_key(seed, step, TARGET_NOISE)
    if model.target_noise and hasattr(model, "loss"):
        y = y + model.target_noise * draws(gaussian, key, y.T.shape).T
    elif model.target_noise:
        n_classes = n_outputs if y.shape[1] < n_outputs else 2
        labels = np.floor(n_classes * draws(lambda key, count: uniform(subkey(key, 0), count), key, y.T.shape).T)
        y = np.where(model.target_noise > draws(uniform, key, y.T.shape).T, labels, y)
    return X, y


def batch_gradients(model, step, coefs, intercepts, X, y, weights):
    """The mean loss, and the gradients of every layer's weights and then of every layer's biases."""
    X, y = perturbed_batch(model, step, X, y, len(intercepts[-1]))
    if model.weight_noise:
        coefs = list(coefs)
        for layer, W in enumerate(coefs):
            is_flat = 0 < layer == len(coefs) - 1 and W.shape[1] == 1  # its weights draw as one row
            key = noise_key(model.random_state, step, WEIGHT_NOISE, layer)
            coefs[layer] = W + model.weight_noise * draws(gaussian, key, W.T.shape if is_flat else W.shape).reshape(
                W.shape
            )
    values, slopes = forward(coefs, intercepts, model.activation, X, dropout_scales(model, step, len(X)))
    losses, delta = loss_and_gradient(model, values[-1], y)
    deltas = [delta * weights[:, None] / len(X)]
    for W, slope in zip(coefs[:0:-1], slopes[::-1], strict=True):
        deltas.insert(0, deltas[0] @ W.T * slope)
    gradients = [a.T @ delta for a, delta in zip(values, deltas, strict=False)] + [d.sum(axis=0) for d in deltas]
    return np.mean(weights * losses), gradients


def optimiser_move(model, t, rate, gradient, m, v):
    """Updates the moments in place. Returns what to subtract, and the effective step size."""
    if model.solver == "sgd":
        m[:] = model.momentum * m + rate * gradient
        move = model.momentum * m + rate * gradient if model.nesterovs_momentum else m
        return move, rate / (1 - model.momentum)
    m[:] = model.beta_1 * m + (1 - model.beta_1) * gradient
    v[:] = model.beta_2 * v + (1 - model.beta_2) * gradient**2
    size = rate * np.sqrt(1 - model.beta_2**t) / (np.sqrt(v) + model.epsilon)
    return size * m / (1 - model.beta_1**t), size


def shrunk_group(weights, thresholds):
    """The w that minimises |w| + sum((w - weights)**2 / thresholds) / 2."""
    if np.linalg.norm(weights / thresholds) <= 1:
        return 0
    most = np.linalg.norm(weights)
    norm = optimize.brentq(lambda r: np.linalg.norm(weights / (r + thresholds)) - 1, 0, most, xtol=1e-17)
    return weights * norm / (norm + thresholds)


def train(model, X, y, n_outputs, sample_weight=None, input_groups=None):
    """What an unshuffled ``plain`` estimator should learn: its weights then its biases, and its loss curve."""
    y = y.reshape(len(y), -1)
    weights = np.ones(len(X)) if sample_weight is None else sample_weight
    coefs, intercepts = initial_weights(model, X.shape[1], n_outputs)
    parameters, n_layers = coefs + intercepts, len(coefs)
    first, second = ([np.zeros_like(p) for p in parameters] for _ in range(2))
    average = [p.copy() for p in parameters]
    l1, l2 = (np.broadcast_to(strength, n_layers) / weights.sum() for strength in (model.l1, model.l2))
    group_l1 = getattr(model, "group_l1", 0) / weights.sum()
    input_groups = np.arange(X.shape[1]) if input_groups is None else input_groups
    groups = [input_groups == group for group in np.unique(input_groups)] if group_l1 else []
    curve, step = [], 0
    for epoch in range(model.max_iter):
        curve.append(0)
        pulls = np.zeros_like(coefs[0])
        for start in range(0, len(X), model.batch_size):
            rows = slice(start, start + model.batch_size)
            count = len(X[rows])
            rate = model.learning_rate_init * min(1, (step + 1) / max(model.warmup_steps, 1))
            if model.learning_rate == "cosine":
                rate *= (1 + np.cos(np.pi * epoch / model.max_iter)) / 2
            loss, gradients = batch_gradients(
                model, step, coefs, intercepts, X[rows], y[rows], weights[rows] / weights.mean()
            )
            norms = [np.linalg.norm(coefs[0][group]) for group in groups]
            loss += group_l1 * sum(norms)
            step += 1
            for i, (p, gradient) in enumerate(zip(parameters, gradients, strict=True)):
                is_sparsified = False
                if i >= n_layers:
                    p -= optimiser_move(model, step, rate, gradient, first[i], second[i])[0]
                else:
                    ridge = l2[i] + model.alpha / (count * weights.mean())
                    loss += ridge / 2 * np.sum(p**2) + l1[i] * np.abs(p).sum()
                    gradient = gradient + ridge * p + (model.l1_method == "sign") * l1[i] * np.sign(p)
                    move, size = optimiser_move(model, step, rate, gradient, first[i], second[i])
                    p[:] = p * (1 - rate * model.weight_decay) - move
                    if is_sparsified := model.l1_method == "proximal" and l1[i] > 0:
                        p[:] = np.sign(p) * np.maximum(np.abs(p) - l1[i] * size, 0)
                    for group, norm in zip(groups, norms, strict=True) if i == 0 else []:
                        thresholds = group_l1 * np.broadcast_to(size, p.shape)[group]
                        pulls[group] += (norm == 0) * p[group] / thresholds * count / len(X)
                        is_held = norm == 0 and np.linalg.norm(pulls[group]) <= 1
                        p[group] = 0 if is_held else shrunk_group(p[group], thresholds)
                        is_sparsified = True
                    if model.max_norm:
                        p /= np.maximum(np.linalg.norm(p, axis=0) / model.max_norm, 1)
                decay = min(model.average, (1 + step) / (10 + step))
                average[i] = (decay * average[i] + (1 - decay) * p) * (p != 0 if is_sparsified else 1)
            curve[-1] += loss * count / len(X)
    return average, curve
