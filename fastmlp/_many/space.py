"""The candidates of a search."""

from typing import Any

import numpy as np
from scipy.stats import loguniform
from sklearn.model_selection import ParameterGrid, ParameterSampler

from fastmlp._training.defaults import MEMBER_KINDS, NEED_MINIBATCHES

MOST_GRID_POINTS = 100_000


def default_space(estimator: Any) -> dict[str, Any]:
    space = {
        "hidden_layer_sizes": [
            "auto",
            (128, 128),
            (256, 128),
            (256, 256),
            (128,) * 3,
            (192,) * 3,
            (256,) * 3,
            (128,) * 4,
        ],
        "activation": ["silu", "silu", "gelu", "relu"],
        "learning_rate_init": loguniform(0.002, 0.012),
        "batch_size": ["scaled", "scaled", 128],
        "epsilon": ["auto", "auto", 1e-8, 1e-4, 1e-3],
        "weight_decay": loguniform(0.03, 0.25),
        "l1": [0.0, 0.0, 0.0, 0.03, 0.1, 0.5],
        "l2": [0.0, 0.0, 0.0, 0.0, 0.3, 2.0],
        "dropout": ["auto", 0.0, 0.05, 0.1, 0.2, 0.35],
    }
    if estimator.preprocess is not None:
        space["preprocess"] = ["auto", "auto", "auto", "smooth", "smooth", "scale"]
    if estimator.solver == "lbfgs":
        unused = (*NEED_MINIBATCHES, "batch_size", "learning_rate_init", "epsilon")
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
    given = {name: getattr(estimator, name) for name in sorted(space)}
    known = [given | kind for kind in MEMBER_KINDS if kind.keys() <= space.keys()][:n_trials]
    return [*known, *_draw(space, n_trials - len(known), seed)]


def _draw(space: Any, count: int, seed: int) -> list[dict[str, Any]]:
    sampler = ParameterSampler(space, count, random_state=seed)
    sampler.n_iter = len(sampler)  # a small grid has fewer points, which is no cause for a warning
    return [{name: v.item() if isinstance(v, np.generic) else v for name, v in point.items()} for point in sampler]
