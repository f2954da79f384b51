"""The candidates of a search."""

from typing import Any

import numpy as np
from scipy.stats import loguniform
from sklearn.model_selection import ParameterGrid, ParameterSampler

from fastmlp._training.defaults import NEED_MINIBATCHES

MOST_GRID_POINTS = 100_000


def default_space(estimator: Any) -> dict[str, Any]:
    space = {
        "hidden_layer_sizes": [(width,) * depth for width in (64, 128, 192, 256) for depth in (2, 3, 4)],
        "activation": ["silu", "silu", "gelu", "relu"],
        "learning_rate_init": loguniform(0.0015, 0.008),
        "batch_size": [64, 128, 256],
        "weight_decay": loguniform(0.02, 0.25),
        "l1": [0.0, 0.0, 0.0, 0.003, 0.03],
        "l2": [0.0, 0.0, 0.0, 0.03, 0.3],
        "dropout": [0.0, 0.03, 0.07, 0.1, 0.15, 0.25],
    }
    if estimator.preprocess is not None:
        space["preprocess"] = ["auto", "auto", "scale"]
    if estimator.solver == "lbfgs":
        unused = (*NEED_MINIBATCHES, "batch_size", "learning_rate_init")
        return {name: values for name, values in space.items() if name not in unused}
    return space


def candidates(estimator: Any, space: Any, strategy: str, n_trials: int, seed: int) -> list[dict[str, Any]]:
    if strategy == "grid":
        if space is None:
            raise ValueError("strategy='grid' needs param_distributions: a list of values for each parameter.")
        if (size := len(ParameterGrid(space))) > MOST_GRID_POINTS:
            raise ValueError(f"The grid has {size:,} points; the limit is {MOST_GRID_POINTS:,}. Use strategy='random'.")
        return list(ParameterGrid(space))
    if space is not None:
        return _draw(space, n_trials, seed)
    space = default_space(estimator)
    return [{name: getattr(estimator, name) for name in sorted(space)}, *_draw(space, n_trials - 1, seed)]


def _draw(space: Any, count: int, seed: int) -> list[dict[str, Any]]:
    sampler = ParameterSampler(space, count, random_state=seed)
    sampler.n_iter = len(sampler)  # a small grid has fewer points, which is no cause for a warning
    return [{name: v.item() if isinstance(v, np.generic) else v for name, v in point.items()} for point in sampler]
