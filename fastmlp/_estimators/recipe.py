"""Turns an estimator's parameters into the records of the training loop."""

import math
from dataclasses import fields
from typing import Any

import numpy as np

from fastmlp import _core
from fastmlp._checks import is_sequence
from fastmlp._core.records import SOLVERS, Batches, Examples, Noise, Optimiser, Penalties, Recipe, SparseRows
from fastmlp._estimators import defaults
from fastmlp._estimators.parameters import Parameters
from fastmlp._training.descent import Schedule
from fastmlp._training.lbfgs import BATCH_ROWS

# A table of more cells than this may not fit in memory, and is shuffled in blocks.
BLOCK_SHUFFLE_CELLS = 2**27
BLOCK_CELLS = 2**15
WINDOW_CELLS = 2**25

_NAMES = [field.name for field in fields(Parameters)]


def resolve(model: Parameters, problem: defaults.Problem) -> tuple[Parameters, dict[str, Any]]:
    """The parameters with every "auto" decided, and the values of those that can be "auto"."""
    resolved = {
        name: choice if isinstance(given := getattr(model, name), str) and given == "auto" else given
        for name, choice in defaults.choose(model, problem).items()
        if hasattr(model, name)
    }
    resolved["batch_size"] = defaults.batch_size(model.batch_size, problem.n_rows)
    resolved["hidden_layer_sizes"] = tuple(int(size) for size in np.atleast_1d(resolved["hidden_layer_sizes"]))
    settings = Parameters(**{name: resolved.get(name, getattr(model, name)) for name in _NAMES})
    if settings.solver == "lbfgs":
        for name in defaults.NEED_MINIBATCHES:
            if np.any(getattr(settings, name)):
                raise ValueError(f"solver='lbfgs' cannot apply {name}. Turn it off, or use solver='adam' or 'sgd'.")
    if settings.solver == "sgd" and settings.momentum == 1 and settings.l1_method == "proximal" and np.any(settings.l1):
        raise ValueError("With momentum=1 the proximal threshold is infinite. Lower it, or use l1_method='sign'.")
    return settings, resolved


def precision_of(setting: str | None, is_float32: bool, solver: str) -> str:
    """The precision that will really run."""
    if setting == "bfloat16" and (solver == "lbfgs" or not _core.runs_bfloat16()):
        return "float32"
    return setting or ("float32" if is_float32 else "float64")


def per_layer(name: str, setting: Any, count: int, what: str, divisor: float = 1.0) -> tuple[float, ...]:
    values = setting if is_sequence(setting) else [setting] * count
    if len(values) != count:
        raise ValueError(f"{name} has {len(values)} values, but the network has {count} {what}.")
    return tuple(float(value) / divisor for value in values)


def batches_of(settings: Parameters, examples: Examples) -> Batches:
    if settings.solver == "lbfgs":
        return Batches(min(BATCH_ROWS, examples.n_rows), shuffle=False)
    size, n_columns = min(settings.batch_size, examples.n_rows), examples.X.shape[1]
    if isinstance(examples.X, SparseRows) or examples.n_rows * n_columns <= BLOCK_SHUFFLE_CELLS:
        return Batches(size, settings.shuffle)
    block_rows = math.ceil(BLOCK_CELLS / n_columns)
    return Batches(size, settings.shuffle, block_rows, block_rows * (WINDOW_CELLS // BLOCK_CELLS))


def recipe_of(
    settings: Parameters, examples: Examples, n: float | None, seed: int, label_smoothing: float, precision: str
) -> Recipe:
    """``n`` is the objective's total weight, if it is not that of the examples."""
    if settings.input_noise and isinstance(examples.X, SparseRows):
        raise ValueError("input_noise would make sparse X dense. Use input_dropout, or pass a dense X.")
    n = n or examples.n_rows * examples.mean_weight
    n_hidden = len(settings.hidden_layer_sizes)
    optimiser = Optimiser(
        solver=SOLVERS.index(settings.solver),
        momentum=settings.momentum,
        nesterov=settings.nesterovs_momentum,
        beta_1=settings.beta_1,
        beta_2=settings.beta_2,
        epsilon=settings.epsilon,
        warmup_steps=min(settings.warmup_steps, 2**62),
        average=settings.average,
    )
    penalties = Penalties(
        l1=per_layer("l1", settings.l1, n_hidden + 1, "weight matrices", n),
        l2=per_layer("l2", settings.l2, n_hidden + 1, "weight matrices", n),
        alpha=settings.alpha,
        weight_decay=settings.weight_decay,
        max_norm=settings.max_norm or 0.0,
        proximal=settings.l1_method == "proximal",
    )
    noise = Noise(
        seed=seed,
        dropout=per_layer("dropout", settings.dropout, n_hidden, "hidden layers"),
        input_dropout=settings.input_dropout,
        input_noise=settings.input_noise,
        weight_noise=settings.weight_noise,
        target_noise=settings.target_noise,
        label_smoothing=label_smoothing,
    )
    return Recipe(batches_of(settings, examples), optimiser, penalties, noise, precision == "bfloat16")


def schedule_of(settings: Parameters) -> Schedule:
    applies = settings.solver == "sgd" or settings.learning_rate == "cosine"
    kind = settings.learning_rate if applies else "constant"
    return Schedule(kind, settings.learning_rate_init, settings.power_t, settings.max_iter)
