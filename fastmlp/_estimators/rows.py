"""Which rows count, how much, and which of them validate."""

import math
from typing import Any

import numpy as np
from sklearn.model_selection import GroupShuffleSplit, PredefinedSplit

from fastmlp._core.records import Array

FEWEST_VALIDATION_ROWS = 2


def pick(values: Any, rows: Array | None) -> Any:
    return values if rows is None or values is None else values[rows]


def check_length(name: str, values: Array, n_rows: int) -> Array:
    if values.ndim == 0 or len(values) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows, {name} has shape {values.shape}."
        )
    return values


def checked_weights(name: str, sample_weight: Any, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    try:
        weights = np.asarray(sample_weight, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from error
    if weights.ndim > 1:
        raise ValueError(f"{name} must be 1D, but has shape {weights.shape}.")
    weights = check_length(name, np.full(n_rows, weights) if weights.ndim == 0 else weights, n_rows)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"{name} must be finite and not negative, but holds NaN, infinity or a negative number.")
    if weights.max() > 1e280:
        raise ValueError(f"{name} holds {weights.max():g}, so large that the total could overflow. Scale it down.")
    return weights


def rows_with_weight(name: str, weights: Array | None) -> Array | None:
    """None for all rows."""
    if weights is None or weights.all():
        return None
    if not weights.any():
        raise ValueError(f"Every {name} is zero: at least one weight must be above zero.")
    return np.flatnonzero(weights)


def shuffled_by_stratum(n_rows: int, strata: Array | None, seed: int) -> Array:
    """Evenly spaced picks from this order give each stratum its share."""
    order = np.random.default_rng(seed).permutation(n_rows)
    return order if strata is None else order[np.argsort(strata[order], kind="stable")]


def random_split(n_rows: int, fraction: float, strata: Array | None, seed: int) -> tuple[Array, Array] | None:
    """Training and validation rows, or None if there are too few. Every stratum keeps a row for training."""
    n_validation = min(math.ceil(fraction * n_rows), n_rows - 1)
    if n_validation < FEWEST_VALIDATION_ROWS:
        return None
    order = shuffled_by_stratum(n_rows, strata, seed)
    chosen = order[((np.arange(n_validation) + 0.5) * (n_rows / n_validation)).astype(int)]
    if strata is not None:
        sizes = np.bincount(strata)
        is_emptied = np.bincount(strata[chosen], minlength=len(sizes)) == sizes
        present, firsts = np.unique(strata[chosen], return_index=True)
        chosen = np.delete(chosen, firsts[is_emptied[present]])
    is_validation = np.zeros(n_rows, bool)
    is_validation[chosen] = True
    return None if len(chosen) < FEWEST_VALIDATION_ROWS else (np.flatnonzero(~is_validation), np.sort(chosen))


def grouped_splitter(groups: Array, fraction: float, seed: int) -> Any:
    n_groups = len(set(groups.tolist()))
    if n_groups < 2:
        raise ValueError("groups holds one group, so no rows can be held out. Pass X_val, or no groups.")
    n_held = min(max(math.ceil(fraction * n_groups), 1), n_groups - 1)
    return GroupShuffleSplit(1, test_size=n_held, random_state=seed)


def splits_of(splitter: Any, kept: Array | None, y: Array, groups: Array | None) -> list[tuple[Array, Array]]:
    """Splits the kept rows alone, and returns positions among all rows."""
    if kept is not None and isinstance(splitter, PredefinedSplit):
        splitter = PredefinedSplit(check_length("PredefinedSplit", splitter.test_fold, len(y))[kept])
    y = pick(y, kept)
    rows = np.arange(len(y)) if kept is None else kept
    grouping = {} if groups is None else {"groups": pick(groups, kept)}
    try:
        splits = [(rows[train], rows[test]) for train, test in splitter.split(np.empty((len(y), 0)), y, **grouping)]
    except IndexError as error:
        raise ValueError(f"The splitter chose rows that X does not have: {error}") from error
    if not splits or not all(len(part) for split in splits for part in split):
        raise ValueError(f"{splitter!r} left no training rows or no validation rows.")
    return splits
