"""Which rows train, and which validate."""

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import PredefinedSplit

from fastmlp._core.records import Array
from fastmlp._training import defaults
from fastmlp._training.dataset import Dataset, check_length, pick
from fastmlp._training.parameters import Settings

FEWEST_VALIDATION_ROWS = 2


class Split(NamedTuple):
    training: Array | None  # None for all rows. A row that is listed k times counts k times
    held_out: Array | None = None
    is_ours: bool = True  # rows that the user set aside stay unseen, unless a refit is asked for
    apart: Dataset | None = None  # X_val, whose rows validate in place of held-out ones
    is_fresh: bool = True  # whether the validation rows are sure never to have trained

    @property
    def validates(self) -> bool:
        return self.held_out is not None or self.apart is not None


def usual_split(data: Dataset, settings: Settings) -> Split:
    """The last split of ``validation_split``, or a seeded one if the settings call for any."""
    return split_within(data, data.kept, settings)


def split_within(data: Dataset, among: Array | None, settings: Settings) -> Split:
    rows = np.arange(len(data.y)) if among is None else among
    if settings.validation_split is not None:
        return from_splitter(data, settings.validation_split, rows)[-1]
    if not defaults.holds_out(settings):
        return Split(among)
    return hold_out(data, among, defaults.validation_fraction(settings, len(rows)), settings.seed)


def hold_out(data: Dataset, among: Array | None, fraction: float, seed: int) -> Split:
    """A share of each class, or of the user's groups."""
    rows = np.arange(len(data.y)) if among is None else among
    if not fraction or not len(rows):
        return Split(among)
    units, strata = units_and_strata(data, rows)
    n_units = units.max() + 1
    if data.groups is not None and n_units < 2 and len(rows) == len(data.rows):
        raise ValueError("groups holds one group, so no rows can be held out. Pass X_val, or no groups.")
    is_held = random_share(n_units, fraction, strata, seed)[units]
    return Split(among) if is_held.sum() < FEWEST_VALIDATION_ROWS else Split(rows[~is_held], rows[is_held])


def units_and_strata(data: Dataset, rows: Array) -> tuple[Array, Array | None]:
    """Each row's unit, numbered from zero, and each unit's class if it has only one."""
    strata = pick(data.strata, rows)
    if data.units is None:
        return np.arange(len(rows)), strata
    _, firsts, units = np.unique(data.units[rows], return_index=True, return_inverse=True)
    return units, strata[firsts] if strata is not None and (strata[firsts][units] == strata).all() else None


def shuffled_by_stratum(count: int, strata: Array | None, seed: int) -> Array:
    """Evenly spaced picks from this order give each stratum its share."""
    order = np.random.default_rng(seed).permutation(count)
    return order if strata is None else order[np.argsort(strata[order], kind="stable")]


def random_share(count: int, fraction: float, strata: Array | None, seed: int) -> Array:
    """A mask that leaves out at least one of each stratum."""
    n_chosen, is_chosen = min(math.ceil(fraction * count), count - 1), np.zeros(count, bool)
    if not n_chosen:
        return is_chosen
    chosen = shuffled_by_stratum(count, strata, seed)[((np.arange(n_chosen) + 0.5) * (count / n_chosen)).astype(int)]
    if strata is not None:
        sizes = np.bincount(strata)
        is_emptied = np.bincount(strata[chosen], minlength=len(sizes)) == sizes
        present, firsts = np.unique(strata[chosen], return_index=True)
        chosen = np.delete(chosen, firsts[is_emptied[present]])
    is_chosen[chosen] = True
    return is_chosen


def deal(data: Dataset, rows: Array, count: int, seed: int, by_class: bool = True) -> Array:
    """One of ``count`` folds for each row. A unit stays whole, and so does a row that is listed several times."""
    distinct, which = np.unique(rows, return_inverse=True)
    units, strata = units_and_strata(data, distinct)
    folds = np.empty(units.max() + 1, np.int64)
    folds[shuffled_by_stratum(len(folds), strata if by_class else None, seed)] = np.arange(len(folds)) % count
    return folds[units[which]]


def folds(data: Dataset, count: int, seed: int) -> list[Split]:
    if count < 2:
        raise ValueError("Folds need a count of at least 2. For one member, use resample=None.")
    rows = data.rows
    fold_of = deal(data, rows, count, seed)
    if fold_of.max() == 0 or (data.groups is not None and fold_of.max() < count - 1):
        what = "sample" if data.groups is None else "group"
        raise ValueError(f"Cannot make {count} folds of {fold_of.max() + 1} {what}(s).")
    return [_split(rows[fold_of != fold], rows[fold_of == fold], True) for fold in range(count)]


def bootstrap(data: Dataset, count: int, seed: int) -> list[Split]:
    """Draws whole units."""
    rows, generator = data.rows, np.random.default_rng(seed)
    units = units_and_strata(data, rows)[0]
    n_units = units.max() + 1
    draws = (np.bincount(generator.integers(n_units, size=n_units), minlength=n_units)[units] for _ in range(count))
    return [_split(rows.repeat(counts), rows[counts == 0], False) for counts in draws]


def _split(training: Array, held_out: Array, is_ours: bool) -> Split:
    return Split(training, held_out if len(held_out) else None, is_ours)


def from_splitter(data: Dataset, splitter: Any, among: Array | None = None) -> list[Split]:
    """A splitter splits the rows that have weight. Listed positions are those of all rows."""
    rows, n_rows = data.rows if among is None else among, len(data.y)
    if isinstance(splitter, PredefinedSplit):
        splitter = PredefinedSplit(check_length("PredefinedSplit", splitter.test_fold, n_rows)[rows])
    try:
        if hasattr(splitter, "split"):
            y = data.numbers[rows, 0] if data.y.ndim == 1 else data.numbers[rows]
            grouping = {} if data.groups is None else {"groups": data.groups[rows]}
            pairs = [(rows[a], rows[b]) for a, b in splitter.split(np.empty((len(rows), 0)), y, **grouping)]
        else:
            listed = [[np.arange(n_rows)[part] for part in pair] for pair in splitter]
            pairs = [(a[np.isin(a, rows)], b[np.isin(b, rows)]) for a, b in listed]
    except IndexError as error:
        raise ValueError(f"The splitter chose rows that X does not have: {error}") from error
    if not pairs or not all(len(part) for pair in pairs for part in pair):
        raise ValueError(f"A split of {type(splitter).__name__} left no training rows or no validation rows.")
    return [Split(*pair, is_ours=False) for pair in pairs]
