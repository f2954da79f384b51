"""Learns a ``Spread`` that adapts to the row, from predictions for rows that the members did not train on.

Two small networks learn the size of the held-out errors, each from one half of the rows. An error over the
size that the *other* half's network gave it is a conformal score, and intervals are quantiles of those.
"""

import math
import time
from collections import defaultdict
from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from fastmlp._core.records import Array
from fastmlp._many.members import Data, HeldOut, Member
from fastmlp._many.workers import Workers
from fastmlp._model.mixture import SMALLEST_SIZE, Spread
from fastmlp._model.model import Model, Target
from fastmlp._table.statistics import mean_of_present
from fastmlp._training.dataset import Dataset, distinct, pick
from fastmlp._training.parameters import Settings
from fastmlp._training.splits import Split, deal
from fastmlp._training.train import train

FEWEST_ROWS_TO_ADAPT = 200
NEW_ROWS, NEIGHBOURS, POOL_CELLS = 150, 6, 100_000
FAR_SCORE = 2.5
LEAST_SHARE = 0.5
DOUBT = 0.04  # of the squared error: mixtures of rows overstate the gain a little, and too narrow is the worse fault
MEASURED_ROWS = 500
STEEPEST = 2.0  # the power of the number of rows by which an error may fall
NOISELESS = 0.4  # the error on training rows, over that on held-out ones, below which it is mostly not noise


def learn_spread(
    workers: Workers, data: Data, members: list[Member], shares: Array, held_out: HeldOut, seed: int, deadline: float
) -> Spread | None:
    """With too few rows, or no time left, every row gets the same size."""
    main = data.main
    if held_out is None or main.target.quantile_ranks is not None:
        return None
    rows, predictions = held_out
    errors = np.zeros(main.numbers.shape)
    errors[rows] = np.abs(main.exact_targets(rows) - predictions.reshape(len(rows), -1))
    weights = pick(main.weights, rows)
    typical = np.maximum(mean_of_present(errors[rows], weights), 1e-300)
    errors /= typical
    sizes, models = np.ones_like(errors), []
    seconds, halves = deadline - time.time(), deal(main, rows, 2, seed)
    if len(rows) >= FEWEST_ROWS_TO_ADAPT and seconds > 0 and halves.any():
        settings = Settings(
            hidden_layer_sizes=(32, 32),
            loss="poisson",
            max_iter=30,
            n_iter_no_change=6,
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
    spread = Spread(models, typical * deviation, scores / np.maximum(deviation, 1e-300), weights)
    is_comparable = all(data.of(member.estimator) is main and member.split.validates for member in members)
    if not is_comparable or not isinstance(main.X, np.ndarray):
        return spread
    gain = _remaining_share(main, members, shares, spread, seed) * _share_with_all_rows(main, members, typical, seed)
    return spread._replace(scores=spread.scores * gain)


def _share_with_all_rows(data: Dataset, members: list[Member], held_out_error: Array, seed: int) -> Array:
    """Where a target has next to no noise, the error comes from a want of rows, and falls steeply with their number.

    The sign of that is a fit that stopped early, explains nearly everything, and still errs far less on its own rows.
    """
    split, fitted = members[0].split, members[0].fitted
    if not fitted.progress.summary.restored_best or split.training is None:
        return np.ones_like(held_out_error)
    rows = np.random.default_rng(seed).permutation(split.training)[:MEASURED_ROWS]
    truth = data.numbers[rows]
    own_error = np.abs(fitted.model.predict_rows(data.X, rows).reshape(truth.shape) - truth).mean(axis=0)
    explained = 1 - (held_out_error / np.maximum(np.abs(truth - truth.mean(axis=0)).mean(axis=0), held_out_error)) ** 2
    steepness = STEEPEST * np.maximum(1 - own_error / held_out_error / NOISELESS, 0) * explained**2
    return np.asarray(max(len(distinct(np.asarray(split.training))) / len(data.rows), 0.8) ** steepness)


def _remaining_share(data: Dataset, members: list[Member], shares: Array, spread: Spread, seed: int) -> Array:
    """The ensemble's error, over that of the members that held a row out: it averages more of them, on more rows.

    What it removes is their distance from it on new rows. No row is new to all members, so mixtures of rows stand in.
    """
    X = _new_rows(data, seed)

    def mean(models: list[Model], weights: Array) -> Array:
        values = [model.predict_rows(X, None).reshape(len(X), -1) for model in models]
        return np.average(values, axis=0, weights=weights)

    whole, distances = mean([member.fitted.model for member in members], shares), []
    sizes = np.maximum(mean(spread.models, np.ones(2)), SMALLEST_SIZE) if spread.models else 1
    teams = defaultdict(list)
    for index, member in enumerate(members):
        teams[np.asarray(member.split.held_out).tobytes()].append(index)
    for team in teams.values():
        models = [(members[index].fitted.before_refit or members[index].fitted).model for index in team]
        distances.append((mean(models, shares[team]) - whole) / np.maximum(sizes * spread.unit, 1e-300))
    scores = mean_of_present(np.minimum(spread.scores, FAR_SCORE) ** 2, spread.weights)
    removed = np.minimum(np.square(np.concatenate(distances)), FAR_SCORE**2).mean(axis=0) / np.maximum(scores, 1e-300)
    return np.sqrt(np.maximum(1 - np.maximum(removed - DOUBT, 0), LEAST_SHARE**2))


def _new_rows(data: Dataset, seed: int) -> Array:
    """Each takes its columns from a few rows that lie near each other, and so is about as strange as a new row."""
    generator, origins = np.random.default_rng(seed), data.schema.origins
    pool = np.asarray(data.X)[np.sort(generator.permutation(data.rows)[: max(POOL_CELLS // len(origins), 200)])].astype(
        float
    )
    ranks = rankdata(np.nan_to_num(pool, nan=-np.inf), axis=0)
    ranks /= np.maximum(ranks.std(axis=0), 1e-9)
    is_label, rows = data.schema.category_counts > 0, []
    for centre in generator.integers(len(pool), size=NEW_ROWS):
        gaps = np.abs(ranks - ranks[centre])
        near = np.argsort(np.where(is_label, 2 * (gaps > 0), gaps**2).sum(axis=1), kind="stable")[:NEIGHBOURS]
        rows.append(pool[generator.choice(near, data.schema.n_columns)[origins], np.arange(len(origins))])
    return np.array(rows)


def _fit_sizes(data: Data, task: tuple[Settings, Split, Array]) -> Model:
    settings, split, errors = task
    return train(replace(data.main, numbers=errors, target=Target()), split, settings).model
