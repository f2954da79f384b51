"""Predictive spread that adapts to the row, calibrated on rows that the members did not train on.

Two small networks learn the size of the held-out errors, each from one half of the rows. An error over the
size that the *other* half's network gave it is a conformal score, and intervals are quantiles of those.
"""

import math
import time
from typing import Any

import numpy as np

from fastmlp._core.records import Array
from fastmlp._estimators.regressor import MLPRegressor
from fastmlp._many.members import Data, HeldOut, Part, fit_on
from fastmlp._many.workers import Workers
from fastmlp._table.statistics import mean_of_present, quantiles

FEWEST_ROWS_TO_ADAPT = 200
SMALLEST_SIZE = 0.05  # of the mean error, so that no score explodes


def learn_spread(
    workers: Workers, data: Data, held_out: HeldOut, member: Any, seed: int, deadline: float
) -> dict[str, Any] | None:
    """With too few rows, or no time left, every row gets the same size."""
    if held_out is None or held_out[1].shape[1:] != data.numbers.shape[1:]:
        return None
    rows, predictions = held_out
    errors = np.zeros((data.n_rows, predictions[0].size))
    errors[rows] = np.abs(data.numbers[rows] - predictions).reshape(len(rows), -1)
    weights = data.weights_of(rows)
    typical = np.maximum(mean_of_present(errors[rows], weights), 1e-300)
    errors /= typical
    sizes, models = np.ones_like(errors), []
    seconds = deadline - time.time()
    if len(rows) >= FEWEST_ROWS_TO_ADAPT and seconds > 0:
        halves = _halves(data, rows, seed)
        learner = MLPRegressor(
            (32, 32),
            loss="poisson",
            max_iter=40,
            n_iter_no_change=None,
            dropout=0.1,
            categorical_features=member.categorical_features,
            max_time=seconds / 2 if math.isfinite(seconds) else None,
            random_state=seed,
        )
        tasks = [(learner, Part(*pair), errors) for pair in (halves, halves[::-1])]
        models = workers.map(_fit_sizes, tasks)
        for model, other_half in zip(models, halves[::-1], strict=True):
            sizes[other_half] = _sizes([model], data.take(other_half))
    scores = (errors / sizes)[rows]
    deviation = np.sqrt(mean_of_present(scores**2, weights))
    return {
        "models": models,
        "unit": typical * deviation,
        "scores": scores / np.maximum(deviation, 1e-300),
        "weights": weights,
    }


def _halves(data: Data, rows: Array, seed: int) -> tuple[Array, Array]:
    units = np.arange(len(rows))
    if data.groups is not None and len(set(data.groups[rows].tolist())) > 1:
        units = np.unique(data.groups[rows], return_inverse=True)[1]
    is_first = np.random.default_rng(seed).permutation(units.max() + 1)[units] % 2 == 0
    return rows[is_first], rows[~is_first]


def _fit_sizes(data: Data, task: tuple[Any, Part, Array]) -> Any:
    learner, part, errors = task
    return fit_on(data, learner, part, y=errors)


def _sizes(models: list[Any], X: Any) -> Array:
    sizes = np.mean([model.predict(X) for model in models], axis=0)
    return np.maximum(sizes.reshape(len(sizes), -1), SMALLEST_SIZE)


def deviations(spread: dict[str, Any], X: Any, disagreement: Array) -> Array:
    """Far from the training rows the errors' model knows nothing, so the members' disagreement is a floor."""
    sizes = _sizes(spread["models"], X) if spread["models"] else np.ones((len(disagreement), 1))
    return np.maximum((sizes * spread["unit"]).reshape(disagreement.shape), disagreement)


def deviations_to_cover(spread: dict[str, Any], coverage: float) -> Array:
    """For each target, the half-width of the interval in deviations."""
    n_rows = len(spread["scores"])
    level = math.ceil((n_rows + 1) * coverage - 1e-9) / n_rows
    if level > 1:
        raise ValueError(f"{n_rows} held-out rows can vouch for a coverage of at most {n_rows / (n_rows + 1):.4g}.")
    return quantiles(spread["scores"], spread["weights"], np.array([level]))[:, 0]
