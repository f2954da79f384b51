"""Recognises rows: copies and neighbours in time within a table, and rows that an earlier fit has seen."""

import math

import numpy as np

from fastmlp._core.records import Array, Source, SparseRows
from fastmlp._table.arrays import as_csr, row_chunks

# A larger table is not worth another pass, nor four bytes a row in a saved model: a network cannot memorise it.
MOST_ROWS, MOST_CELLS = 2**20, 2**28
SAMPLED_ROWS, SAMPLED_COLUMNS = 1000, 500
LARGEST_UNIT = 0.02  # of the rows. A row that is commoner than this will come again, and is worth memorising
AGREEMENT = 0.8  # the share of repeated rows whose targets must all be equal
RUNS = 30
IN_ORDER = 0.9  # of the steps from one date to the next, net of those back


def fingerprints(X: Source, rows: Array | None) -> Array | None:
    """32 bits for each row, whatever its container. None for a table that is too large."""
    n_rows = X.shape[0] if rows is None else len(rows)
    n_cells = len(X.values) if isinstance(X, SparseRows) else X.size
    if n_rows > MOST_ROWS or n_cells / X.shape[0] * n_rows > MOST_CELLS:
        return None
    if isinstance(X, SparseRows):
        running = np.append(np.uint64(0), np.cumsum(_bits(X.values) * _factors(X.columns)))
        sums = np.diff(running[X.row_starts])
    else:
        sums, factors = np.zeros(len(X), np.uint64), _factors(np.arange(X.shape[1]))
        sums[slice(None) if rows is None else rows] = np.concatenate(
            [_bits(chunk) @ factors for _, chunk in row_chunks(X, rows)]
        )
    return (sums >> np.uint64(32)).astype(np.uint32)


def _bits(values: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        values = values.astype(np.float32) + np.float32(0)  # which turns -0 into 0
    values[np.isnan(values)] = np.nan
    return values.view(np.uint32)


def _factors(columns: Array) -> Array:
    """Odd 64-bit numbers that look random, by SplitMix64's constants."""
    x = (columns.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    return (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB) | np.uint64(1)


def is_among(prints: Array, known: Array) -> Array:
    """``known`` is sorted."""
    if not len(known):
        return np.zeros(len(prints), bool)
    return np.asarray(known[np.minimum(known.searchsorted(prints), len(known) - 1)] == prints)


def units_of(X: Source, rows: Array, prints: Array, targets: Array) -> Array | None:
    """A number for each row, which its copies share. None if rows repeat only as chance would have them, or never.

    Repeats that come by chance, as in a table of a few labels, will come in new data too, and must not be kept apart.
    """
    ordered = np.sort(prints[rows])
    if (ordered[1:] != ordered[:-1]).all():
        return None
    _, firsts, which, sizes = np.unique(prints[rows], return_index=True, return_inverse=True, return_counts=True)
    is_repeated = (sizes > 1) & (sizes <= max(LARGEST_UNIT * len(rows), 3))
    is_mixed = np.bincount(which, (targets[rows] != targets[rows[firsts[which]]]).any(axis=1)) > 0
    is_copied = is_repeated & ~is_mixed
    if sizes[is_copied].sum() <= AGREEMENT * sizes[is_repeated].sum() or _repeats_by_chance(X, rows):
        return None
    units = np.arange(len(prints))
    units[rows] = np.where(is_copied[which], rows[firsts[which]], rows)
    return units


def runs_of_time(moments: Array, rows: Array) -> Array | None:
    """For a table that is in the order of this date: a number for each row, which a whole run of dates shares.

    Such a table is a record over time, whose model will meet later days. Its neighbours in time are near copies.
    """
    known = moments[rows][~np.isnan(moments[rows])]
    steps = np.sign(np.diff(known))
    if (
        len(known) < len(rows)
        or np.count_nonzero(steps) < 2 * RUNS
        or abs(steps.sum()) < IN_ORDER * np.count_nonzero(steps)
    ):
        return None
    edges = np.unique(np.quantile(known, np.arange(1, RUNS) / RUNS, method="lower"))
    return edges.searchsorted(moments) if len(edges) > RUNS / 2 else None


def _repeats_by_chance(X: Source, rows: Array) -> bool:
    """Whether a row would have a twin one time in a hundred, if the columns were independent."""
    picks = np.random.default_rng(0).choice(rows, min(len(rows), SAMPLED_ROWS), replace=False)
    if isinstance(X, SparseRows):
        part = as_csr(X)[picks]
        used, counts = np.unique(part.indices, return_counts=True)
        sample = part[:, used[np.argsort(-counts, kind="stable")[:SAMPLED_COLUMNS]]].toarray()
    else:
        sample = X[picks][:, :: math.ceil(X.shape[1] / SAMPLED_COLUMNS)]
    shares = (np.unique(column, return_counts=True)[1] / len(picks) for column in sample.T)
    return len(rows) * math.prod(float(np.square(each).sum()) for each in shares) > 0.01
