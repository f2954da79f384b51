"""Random encodings with matrices to match, and networks on them, made without the estimators."""

import numpy as np

from fastmlp import _core
from fastmlp._core.records import ACTIVATIONS, LOSSES, Encoding, Head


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
