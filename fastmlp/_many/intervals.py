"""Learns a ``Spread`` that adapts to the row, from predictions for rows that the members did not train on.

Two small networks learn the size of the held-out errors, each from one half of the rows. An error over the
size that the *other* half's network gave it is a conformal score, and intervals are quantiles of those.
"""

import math
import time
from dataclasses import replace

import numpy as np

from fastmlp._core.records import Array
from fastmlp._many.members import Data, HeldOut
from fastmlp._many.workers import Workers
from fastmlp._model.mixture import SMALLEST_SIZE, Spread
from fastmlp._model.model import Model, Target
from fastmlp._table.statistics import mean_of_present
from fastmlp._training.dataset import pick
from fastmlp._training.parameters import Settings
from fastmlp._training.splits import Split, deal
from fastmlp._training.train import train

FEWEST_ROWS_TO_ADAPT = 200


def learn_spread(workers: Workers, data: Data, held_out: HeldOut, seed: int, deadline: float) -> Spread | None:
    """With too few rows, or no time left, every row gets the same size."""
    main = data.main
    if held_out is None or main.target.quantile_ranks is not None:
        return None
    rows, predictions = held_out
    errors = np.zeros(main.numbers.shape)
    errors[rows] = np.abs(main.y[rows].astype(float) - predictions).reshape(len(rows), -1)
    weights = pick(main.weights, rows)
    typical = np.maximum(mean_of_present(errors[rows], weights), 1e-300)
    errors /= typical
    sizes, models = np.ones_like(errors), []
    seconds, halves = deadline - time.time(), deal(main, rows, 2, seed)
    if len(rows) >= FEWEST_ROWS_TO_ADAPT and seconds > 0 and halves.any():
        settings = Settings(
            hidden_layer_sizes=(32, 32),
            loss="poisson",
            max_iter=40,
            n_iter_no_change=None,
            dropout=0.1,
            refit=False,
            max_time=seconds / 2 if math.isfinite(seconds) else None,
            seed=seed,
        )
        splits = [Split(rows[halves == half], rows[halves != half]) for half in (0, 1)]
        models = workers.map(_fit_sizes, [(settings, split, errors) for split in splits])
        for model, split in zip(models, splits, strict=True):
            sizes[split.held_out] = model.predict_rows(main.X, split.held_out).reshape(-1, len(typical))
    scores = (errors / np.maximum(sizes, SMALLEST_SIZE))[rows]
    deviation = np.sqrt(mean_of_present(scores**2, weights))
    models = [replace(model, schema=main.schema) for model in models]
    return Spread(models, typical * deviation, scores / np.maximum(deviation, 1e-300), weights)


def _fit_sizes(data: Data, task: tuple[Settings, Split, Array]) -> Model:
    settings, split, errors = task
    return train(replace(data.main, numbers=errors, target=Target()), split, settings).model
