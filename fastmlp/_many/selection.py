"""Greedy ensemble selection with replacement (Caruana and others, 2004), on held-out outputs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastmlp._core.records import Array
from fastmlp._many.members import Data

ROUNDS = 16
HEAD_START = 3  # the best few begin in the ensemble, which keeps it from fitting the held-out rows' noise


def select(data: Data, rows: Array, outputs: list[Array], model: Any) -> Array:
    """How often each candidate was chosen."""
    losses = _losses(data.numbers[rows], outputs[0], model)
    weights = data.weights_of(rows)

    def cost(values: Array) -> float:
        return float(np.average(losses(values).reshape(len(rows), -1).sum(axis=1), weights=weights))

    alone = np.array([cost(values) for values in outputs])
    chosen = [int(i) for i in np.argsort(alone, kind="stable")[:HEAD_START] if alone[i] <= 1.2 * alone.min()]
    total: Any = sum(outputs[index] for index in chosen)
    while len(chosen) < ROUNDS:
        chosen.append(int(np.argmin([cost((total + values) / (len(chosen) + 1)) for values in outputs])))
        total = total + outputs[chosen[-1]]
    return np.bincount(chosen, minlength=len(outputs))


def _losses(truth: Array, example: Array, model: Any) -> Callable[[Array], Array]:
    """The Brier score, the squared error, or for a robust regressor the pinball loss."""
    loss = getattr(model, "loss", None)
    if truth.ndim < example.ndim:
        truth = truth[..., None] == np.arange(example.shape[1]) if loss is None else truth[..., None]
    if loss not in ("absolute_error", "huber", "quantile"):
        return lambda values: np.square(values - truth)
    levels = np.asarray(model.quantile if loss == "quantile" else 0.5)
    return lambda values: np.maximum(levels * (truth - values), (1 - levels) * (values - truth))
