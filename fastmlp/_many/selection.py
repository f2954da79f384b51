"""Greedy ensemble selection with replacement (Caruana and others, 2004), on held-out outputs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastmlp._core.records import Array
from fastmlp._training.dataset import Dataset, pick
from fastmlp._training.splits import deal
from fastmlp._training.targets import ROBUST_LOSSES

ROUNDS = 16
HEAD_START = 3  # the best few begin in the ensemble, which keeps it from fitting the held-out rows' noise
CHECKING_FOLDS = 4
MOST_VALUES = 100_000  # of each candidate's predictions; more would change no choice


def select(data: Dataset, rows: Array, outputs: list[Array], estimator: Any, seed: int) -> tuple[Array, Array]:
    """Each candidate's share. Also the rows' mixed predictions, each by shares that were chosen without it."""
    stacked, folds = np.array(outputs), deal(data, rows, CHECKING_FOLDS, seed)
    order = np.random.default_rng(seed).permutation(len(rows))[: max(MOST_VALUES // outputs[0][0].size, 1000)]

    def shares(chosen: Array) -> Array:
        return _greedy(stacked[:, chosen], cost_on(data, rows[chosen], estimator))

    mixed = np.zeros(stacked.shape[1:])
    for fold in np.unique(folds):
        others = order[folds[order] != fold]
        mixed[folds == fold] = np.einsum(
            "i,i...->...", shares(others if len(others) else order), stacked[:, folds == fold]
        )
    return shares(order), mixed


def _greedy(outputs: Array, cost: Callable[[Array], float]) -> Array:
    alone = np.array([cost(values) for values in outputs])
    chosen = [int(i) for i in np.argsort(alone, kind="stable")[:HEAD_START] if alone[i] <= 1.2 * alone.min()]
    total: Any = sum(outputs[index] for index in chosen)
    while len(chosen) < ROUNDS:
        chosen.append(int(np.argmin([cost((total + values) / (len(chosen) + 1)) for values in outputs])))
        total = total + outputs[chosen[-1]]
    return np.bincount(chosen, minlength=len(outputs)) / len(chosen)


def cost_on(data: Dataset, rows: Array, estimator: Any) -> Callable[[Array], float]:
    """The mean log loss, the squared error, or for a robust regressor the pinball loss."""
    truth, weights, target = data.numbers[rows], pick(data.weights, rows), data.target
    levels = np.asarray(estimator.quantile if getattr(estimator, "loss", None) == "quantile" else 0.5)

    def losses(values: Array) -> Array:
        if target.classes is not None:
            chances = (
                np.where(truth, values, 1 - values) if target.is_multilabel else np.take_along_axis(values, truth, 1)
            )
            return -np.log(np.maximum(chances, 1e-15))
        errors = values.reshape(*truth.shape, -1) - truth[..., None]
        return np.maximum(-levels * errors, (1 - levels) * errors) if estimator.loss in ROBUST_LOSSES else errors**2

    return lambda values: float(np.average(losses(values).reshape(len(rows), -1).sum(axis=1), weights=weights))
