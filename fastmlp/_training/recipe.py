"""Turns an estimator's parameters into the records of the training loop."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fastmlp import _core
from fastmlp._checks import is_sequence
from fastmlp._core.records import (
    SOLVERS,
    Array,
    Batches,
    Examples,
    Noise,
    Optimiser,
    Penalties,
    Recipe,
    SparseRows,
    bfloat16_layers,
)
from fastmlp._model.architecture import Architecture
from fastmlp._training import defaults
from fastmlp._training.descent import Schedule
from fastmlp._training.lbfgs import BATCH_ROWS
from fastmlp._training.parameters import Settings

# A table of more cells than this may not fit in memory, and is shuffled in blocks.
BLOCK_SHUFFLE_CELLS = 2**27
BLOCK_CELLS = 2**15
WINDOW_CELLS = 2**25
FEWEST_BFLOAT16_ROWS = 16  # in a batch: every step converts the weights, whatever its rows


def resolve(given: Settings, problem: defaults.Problem) -> tuple[Settings, dict[str, Any]]:
    """The settings with every "auto" decided, and the values of those that can be "auto"."""
    resolved = {
        name: choice if isinstance(value := getattr(given, name), str) and value == "auto" else value
        for name, choice in defaults.choose(given, problem).items()
        if given.is_classification or name != "label_smoothing"
    }
    resolved["batch_size"] = defaults.batch_size(given.batch_size, problem.n_rows)
    resolved["hidden_layer_sizes"] = tuple(int(size) for size in np.atleast_1d(resolved["hidden_layer_sizes"]))
    settings = replace(given, **resolved)
    if callable(settings.scoring):  # a model holds only data
        del resolved["scoring"]
    if settings.scoring == "brier" and not settings.is_classification:
        raise ValueError("scoring='brier' is for classifiers.")
    if settings.is_partial and settings.n_total is None and (np.any(settings.l1) or np.any(settings.l2)):
        raise ValueError("With l1 or l2, partial_fit needs n_total: the total weight of all training rows.")
    if settings.is_partial and settings.n_total is None and settings.group_l1:
        raise ValueError("With group_l1, partial_fit needs n_total: the total weight of all training rows.")
    if settings.solver == "lbfgs":
        for name in defaults.NEED_MINIBATCHES:
            if np.any(getattr(settings, name)):
                raise ValueError(f"solver='lbfgs' cannot apply {name}. Turn it off, or use solver='adam' or 'sgd'.")
    if settings.solver == "sgd" and settings.momentum == 1 and settings.l1_method == "proximal" and np.any(settings.l1):
        raise ValueError("With momentum=1 the proximal threshold is infinite. Lower it, or use l1_method='sign'.")
    if settings.solver == "sgd" and settings.momentum == 1 and settings.group_l1:
        raise ValueError("With momentum=1 the proximal threshold of group_l1 is infinite. Lower it.")
    return settings, resolved


def precision_of(settings: Settings, architecture: Architecture, examples: Examples) -> str:
    """The precision that will really run."""
    is_wanted = settings.precision == "bfloat16" or (
        settings.precision == "auto" and settings.batch_size >= FEWEST_BFLOAT16_ROWS
    )
    layers = bfloat16_layers(architecture.sizes, architecture.encoding, examples.X)
    if is_wanted and layers and settings.solver != "lbfgs" and _core.runs_bfloat16():
        return "bfloat16"
    return architecture.dtype


def per_layer(name: str, setting: Any, count: int, what: str, divisor: float = 1.0) -> tuple[float, ...]:
    values = setting if is_sequence(setting) else [setting] * count
    if len(values) != count:
        raise ValueError(f"{name} has {len(values)} values, but the network has {count} {what}.")
    return tuple(float(value) / divisor for value in values)


def batches_of(settings: Settings, examples: Examples) -> Batches:
    if settings.solver == "lbfgs":
        return Batches(min(BATCH_ROWS, examples.n_rows), shuffle=False)
    size, n_columns = min(settings.batch_size, examples.n_rows), examples.X.shape[1]
    if isinstance(examples.X, SparseRows) or examples.n_rows * n_columns <= BLOCK_SHUFFLE_CELLS:
        return Batches(size, settings.shuffle)
    block_rows = math.ceil(BLOCK_CELLS / n_columns)
    return Batches(size, settings.shuffle, block_rows, block_rows * (WINDOW_CELLS // BLOCK_CELLS))


def recipe_of(settings: Settings, examples: Examples, precision: str, input_origins: Array | None) -> Recipe:
    """``input_origins`` are needed only for ``group_l1``."""
    if settings.input_noise and isinstance(examples.X, SparseRows):
        raise ValueError("input_noise would make sparse X dense. Use input_dropout, or pass a dense X.")
    n = settings.n_total or examples.n_rows * examples.mean_weight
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
        group_l1=settings.group_l1 / n,
        groups=input_origins,
    )
    noise = Noise(
        seed=settings.seed,
        dropout=per_layer("dropout", settings.dropout, n_hidden, "hidden layers"),
        input_dropout=settings.input_dropout,
        input_noise=settings.input_noise,
        weight_noise=settings.weight_noise,
        target_noise=settings.target_noise,
        label_smoothing=settings.label_smoothing,
    )
    return Recipe(batches_of(settings, examples), optimiser, penalties, noise, precision == "bfloat16")


def schedule_of(settings: Settings) -> Schedule:
    applies = settings.solver == "sgd" or settings.learning_rate == "cosine"
    kind = settings.learning_rate if applies else "constant"
    return Schedule(kind, settings.learning_rate_init, settings.power_t, settings.max_iter)
