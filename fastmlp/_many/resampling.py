"""Which rows each member or trial trains on, and which it holds out."""

from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold

from fastmlp._core.records import Array
from fastmlp._estimators.rows import grouped_splitter, random_split, shuffled_by_stratum, splits_of
from fastmlp._many.members import Data, Part

NO_ROWS = np.zeros(0, int)


def from_splitter(data: Data, splitter: Any) -> list[Part]:
    return [Part(*split) for split in splits_of(splitter, data.kept, data.numbers, data.groups)]


def hold_out(data: Data, fraction: float, seed: int) -> Part:
    if data.groups is not None and fraction > 0:
        return from_splitter(data, grouped_splitter(data.groups[data.rows], fraction, seed))[0]
    split = random_split(len(data.rows), fraction, data.strata, seed)
    return Part(data.rows, NO_ROWS) if split is None else Part(data.rows[split[0]], data.rows[split[1]])


def folds(data: Data, count: int, seed: int) -> list[Part]:
    if count < 2:
        raise ValueError("Folds need a count of at least 2. For one member, use resample=None.")
    if data.groups is not None:
        return from_splitter(data, GroupKFold(count, shuffle=True, random_state=seed))
    if len(data.rows) < 2:
        raise ValueError("Folds need at least 2 rows, but there is 1 sample.")
    fold_of = np.empty(len(data.rows), int)
    fold_of[shuffled_by_stratum(len(data.rows), data.strata, seed)] = np.arange(len(data.rows)) % count
    return [Part(data.rows[fold_of != fold], data.rows[fold_of == fold]) for fold in range(count)]


def bootstrap(data: Data, count: int, seed: int) -> list[Part]:
    """Draws whole groups, where there are groups."""
    units: Array = np.arange(len(data.rows))
    if data.groups is not None:
        units = np.unique(data.groups[data.rows], return_inverse=True)[1]
    generator, n_units = np.random.default_rng(seed), units.max() + 1
    draws = (np.bincount(generator.integers(n_units, size=n_units), minlength=n_units)[units] for _ in range(count))
    return [Part(data.rows.repeat(counts), data.rows[counts == 0]) for counts in draws]
