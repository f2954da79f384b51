"""A short pilot fit finds how much each column matters, so that the real one can attend to those that do."""

import math
from time import perf_counter
from typing import Any

import numpy as np

from fastmlp._core.records import Array, Examples, Output, SparseRows
from fastmlp._model.architecture import Architecture, initial_weights
from fastmlp._training import recipe
from fastmlp._training.dataset import Dataset, distinct
from fastmlp._training.descent import descend
from fastmlp._training.learner import Learner
from fastmlp._training.monitor import Monitor, StopRule
from fastmlp._training.parameters import Settings
from fastmlp._training.progress import CURVES, Checkpoint, History, Pilot
from fastmlp._training.splits import hold_out

FEWEST_ROWS, MOST_ROWS = 300, 30_000
PILOT_LAYERS, PILOT_EPOCHS, PILOT_PATIENCE = (64, 64), 30, 3
FEWEST_SHUFFLED_ROWS, MOST_SHUFFLED_ROWS = 100, 1200
SHUFFLING_WORK = 3e9  # weights times rows times columns
SHIFTS, CLEAR = 11, 2.0  # wrong pairings of rows and targets, and the lead over them, in their deviations
TYPICAL_GAIN, POWER, LOWEST_GAIN = 1.5, 0.7, 0.05


def pilot_split(data: Dataset, rows: Array | None, settings: Settings) -> tuple[Array, Array] | None:
    """Two parts of the training rows, if the fit is to have a pilot. It never sees the fit's validation rows."""
    is_wanted = settings.preprocess != "scale" and settings.early_stopping and not settings.is_partial
    if not is_wanted or isinstance(data.X, SparseRows):
        return None
    rows = data.rows if rows is None else distinct(rows)
    if len(rows) > MOST_ROWS:
        rows = np.sort(np.random.default_rng(settings.seed).choice(rows, MOST_ROWS, replace=False))
    if len(rows) < FEWEST_ROWS:
        return None
    training, held_out, *_ = hold_out(data, rows, min(0.2, MOST_SHUFFLED_ROWS / len(rows)), settings.seed)
    return None if training is None or held_out is None else (training, held_out)


def explore(
    architecture: Architecture, training: Examples, held_out: Array, settings: Settings
) -> tuple[Array | None, Pilot | None]:
    """A factor for each column of the matrix, or None where they cannot be told apart; and how the pilot fared."""
    small = architecture.with_hidden(PILOT_LAYERS)
    network, pilot = _pilot(small, training, held_out, settings)
    rows = np.random.default_rng(0).permutation(held_out)[:MOST_SHUFFLED_ROWS]
    X, y = np.asarray(training.X)[rows], training.targets[rows]
    if not _has_skill(network, X, y):  # the signal may only be slow to show, as that of a checkerboard is
        return None, None
    n_rows = int(SHUFFLING_WORK / (X.shape[1] * small.row_work))
    if n_rows < FEWEST_SHUFFLED_ROWS:
        return None, pilot
    effects = _effects(network, X[:n_rows], y[:n_rows])
    if not (effects.any() and np.isfinite(effects).all()):
        return None, pilot
    typical = math.sqrt(np.sum(effects**4) / np.sum(effects**2))
    return np.maximum(TYPICAL_GAIN * (effects / typical) ** POWER, LOWEST_GAIN), pilot


def _pilot(
    architecture: Architecture, training: Examples, held_out: Array, given: Settings
) -> tuple[Any, Pilot | None]:
    """Its best network, and how it fared, unless the user's max_iter or max_time cut it short."""
    settings = Settings(
        hidden_layer_sizes=PILOT_LAYERS,
        batch_size=int(np.clip(training.n_rows // 20, 32, 256)),
        learning_rate_init=0.006,
        warmup_steps=20,
        weight_decay=0.1,
        dropout=0.07,
        average=0.98,
        epsilon=1e-4,
        seed=given.seed,
    )
    start = Checkpoint(given.seed, initial_weights(architecture, given.seed))
    learner = Learner(
        architecture, training, recipe.recipe_of(settings, training, "float32", None), start, given.n_threads
    )
    deadline = perf_counter() + (given.max_time or math.inf) / 4
    rule = StopRule(min(PILOT_EPOCHS, given.max_iter), PILOT_PATIENCE, early_stopping=True, deadline=deadline)
    monitor = Monitor(learner, training._replace(rows=held_out), rule, History())
    monitor.begin()
    is_cut_short = descend(monitor, recipe.schedule_of(settings)) != "n_iter_no_change" and monitor.count < PILOT_EPOCHS
    best = monitor.best_epoch or 0
    mistakes = round((1 - monitor.epochs[best][CURVES.index("validation_scores")]) * len(held_out))
    return architecture.network(learner.kept), None if is_cut_short else Pilot(best + 1, mistakes)


def _has_skill(network: Any, X: Array, y: Array) -> bool:
    """Whether it predicts the rows' own targets clearly better than those of other rows."""
    pairings = (np.roll(y, shift, axis=0) for shift in range(1 + SHIFTS))
    own, *others = (network.predict(X, Output.MEASURES, 1, targets=each)[:, 0].mean() for each in pairings)
    return bool(own < np.mean(others) - CLEAR * np.std(others))


def _effects(network: Any, X: Array, y: Array) -> Array:
    """The root of the rise in the loss when one column is shuffled.

    That rise is noisy, and the change of the outputs is not, but counts what the pilot has merely memorised. So the
    second gives the prior of the first, with a deviation as large as itself.
    """
    outputs, losses = network.predict(X, Output.RAW, 1), network.predict(X, Output.MEASURES, 1, targets=y)[:, 0]
    changes, rises, noise = np.zeros((3, X.shape[1]))
    for column in range(X.shape[1]):
        own = X[:, column].copy()
        X[:, column] = np.roll(own, 1)
        changes[column] = np.square(network.predict(X, Output.RAW, 1) - outputs).mean()
        rise = network.predict(X, Output.MEASURES, 1, targets=y)[:, 0] - losses
        rises[column], noise[column] = rise.mean(), rise.var() / len(X)
        X[:, column] = own
    expected = changes * max(rises.sum(), 1e-9) / max(changes.sum(), 1e-300)
    trust = expected**2 / np.maximum(expected**2 + noise, 1e-300)
    return np.sqrt(np.maximum(expected + trust * (rises - expected), 0.02 * expected))
