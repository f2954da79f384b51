"""Random encodings with matrices to match, and networks on them, made without the estimators."""

from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

from fastmlp import _core
from fastmlp._core import records
from fastmlp._core.records import ACTIVATIONS, LOSSES, SOLVERS, Encoding, Head
from tests import reference


def starts(counts):
    return np.cumsum([0, *counts]).astype(np.int64)


def random_table(rng, n_rows=60, bins=(1, 5, 30), labels=(3, 40), n_curves=3):
    """Numbers and labels in mixed order, with gaps, unknown labels, and values on and beyond the edges."""
    n_numbers, height = len(bins) + 2, 0.4
    columns = rng.permutation(n_numbers + len(labels) + 1)
    numbers, categorical = columns[:n_numbers], columns[n_numbers:-1]
    edges = [np.cumsum(rng.uniform(0.2, 1, count + 1)) * 5 / (count + 1) - 1.5 for count in bins]
    slopes = np.concatenate([[], *(height / np.diff(own) for own in edges)])
    knots = [np.sort(rng.normal(size=count)) for count in (2, 9)]
    encoding = Encoding(
        len(columns),
        numbers,
        rng.normal(size=n_numbers),
        rng.uniform(0.5, 2, n_numbers),
        3.0,
        np.arange(len(bins)) + 1,
        starts(bins),
        slopes,
        -np.concatenate([[], *(own[:-1] for own in edges)]) * slopes,
        -rng.uniform(0, height, len(slopes)),
        height,
        categorical,
        starts(labels),
        numbers[:2],
        gains=rng.uniform(0.2, 1.5, len(columns)),
        ramp_reaches=rng.choice([0.0, 0.3, 2.0], len(bins)),
        curved=np.array([1, 0]),
        curve_starts=starts([2, 9]),
        curve_knots=np.concatenate(knots),
        curve_values=rng.normal(size=(11, n_curves)),
    )
    z = rng.normal(size=(n_rows, n_numbers)) * 1.5
    for index, own in enumerate(edges):
        z[::7, index + 1] = rng.choice(own, len(z[::7]))
    z[rng.random(z.shape) < 0.1] = np.nan
    matrix = np.zeros((n_rows, len(columns)))
    matrix[:, numbers] = z / encoding.scales + encoding.centers
    for column, count in zip(categorical, labels, strict=True):
        matrix[:, column] = rng.integers(-1, count + 1, n_rows)
        matrix[::11, column] = np.nan
    return encoding, matrix


def network_of(arrays, encoding, dtype, activation="silu"):
    """A regressor with these weights and then biases."""
    sizes = [len(arrays[0]), *map(len, arrays[len(arrays) // 2 :])]
    head = Head(LOSSES.index("squared_error"), sizes[-1], sizes[-1])
    engine = _core.engine(dtype)
    return engine.Network(engine.Weights(sizes).assign(arrays), ACTIVATIONS.index(activation), head, encoding)


def settings_of(**changes):
    """What reference.train reads of a regressor."""
    shape = {"hidden_layer_sizes": (70, 25), "activation": "silu", "loss": "squared_error", "huber_delta": 1.0}
    schedule = {"batch_size": 21, "max_iter": 2, "learning_rate": "constant", "learning_rate_init": 0.01}
    solver = {"solver": "adam", "momentum": 0.9, "nesterovs_momentum": True, "beta_1": 0.9, "beta_2": 0.999}
    others = {"epsilon": 1e-3, "l1_method": "proximal", "random_state": 3}
    off = "l1 l2 alpha weight_decay max_norm average warmup_steps dropout input_dropout input_noise weight_noise"
    off = dict.fromkeys([*off.split(), "target_noise", "group_l1"], 0)
    return SimpleNamespace(**shape | schedule | solver | others | off | changes)


class Fit:
    """The compiled twin of reference.train."""

    def __init__(self, settings, encoding, X, y, dtype, bfloat16=False):
        s, self.engine, n_layers = settings, _core.engine(dtype), len(settings.hidden_layer_sizes) + 1
        coefs, intercepts = reference.initial_weights(s, encoding.n_inputs if encoding else X.shape[1], y.shape[1])
        self.settings, self.examples = s, records.Examples(X, y.astype(dtype))
        self.live, self.averaged = (network_of(coefs + intercepts, encoding, dtype, s.activation) for _ in range(2))
        moments = (self.engine.Weights(self.live.weights.sizes) for _ in range(2))
        self.state = records.OptimiserState(0, *moments, self.averaged.weights if s.average else None)
        self.network = self.averaged if s.average else self.live
        moves = s.momentum, s.nesterovs_momentum, s.beta_1, s.beta_2, s.epsilon, s.warmup_steps, s.average
        l1, l2 = ((strength / len(y),) * n_layers for strength in (s.l1, s.l2))
        grouped = s.group_l1 / len(y), encoding.input_columns if encoding else None
        self.recipe = records.Recipe(
            records.Batches(s.batch_size, shuffle=False),
            records.Optimiser(SOLVERS.index(s.solver), *moves),
            records.Penalties(l1, l2, s.alpha, s.weight_decay, s.max_norm, s.l1_method == "proximal", *grouped),
            records.Noise(s.random_state, (s.dropout,) * n_layers, s.input_dropout, s.input_noise, s.weight_noise),
            bfloat16,
        )
        self.trainer, self.curve = self.new_trainer(0), []

    def new_trainer(self, steps):
        return self.engine.Trainer(self.live, self.examples, self.recipe, self.state._replace(steps=steps))

    def run(self, n_threads=1, seconds=np.inf, resumes=False):
        for epoch in range(self.settings.max_iter):
            if resumes:
                self.trainer = self.new_trainer(self.trainer.steps)
            rows = 0
            while rows == 0 or self.trainer.in_epoch:
                rows += self.trainer.run(epoch, self.settings.learning_rate_init, seconds, n_threads)
            self.curve.append(self.trainer.take_loss() / rows)
        return self

    @property
    def weights(self):
        return flat(self.network.weights.arrays())


@contextmanager
def tuned(dtype, **changes):
    before = _core.engine(dtype).tune(**changes)
    try:
        yield before
    finally:
        _core.engine(dtype).tune(**before)


def flat(arrays):
    return np.concatenate([array.ravel() for array in arrays])
