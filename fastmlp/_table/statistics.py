"""Column statistics in which a row of weight k counts exactly as k rows."""

from itertools import product

import numpy as np

from fastmlp._core.records import Array
from fastmlp._table.arrays import row_chunks

MOST_SENTINELS = 3  # at each end of a column
SENTINEL_REACH = 10  # in ranges of the other values


def quantiles(values: Array, weights: Array | None, levels: Array) -> Array:
    """Shape (columns, levels): the least value that has each level's share at or below it. NaN is left out."""
    columns = np.ascontiguousarray(values.T)
    present = np.count_nonzero(~np.isnan(columns), axis=1)[:, None]
    levels = levels - 1e-9  # so that rounding cannot decide an exact tie
    if weights is None:
        ordered = np.sort(columns, axis=1)
        ranks = np.ceil(levels * present).astype(int) - 1
    else:
        order = np.argsort(columns, axis=1)
        ordered = np.take_along_axis(columns, order, axis=1)
        totals = np.cumsum(np.where(np.isnan(ordered), 0, weights[order]), axis=1)
        ranks = np.array([np.searchsorted(total, levels * total[-1]) for total in totals], int).reshape(-1, len(levels))
    return np.take_along_axis(ordered, np.clip(ranks, 0, np.maximum(present - 1, 0)), axis=1).astype(float)


def value_masses(column: Array, weights: Array | None) -> tuple[Array, Array]:
    """A column's distinct values without NaN, and the weight of each."""
    is_present = ~np.isnan(column)
    if weights is None:
        values, counts = np.unique(column[is_present], return_counts=True)
        return values, counts.astype(float)
    values, which = np.unique(column[is_present], return_inverse=True)
    return values, np.bincount(which, weights[is_present])


def without_sentinels(sample: Array) -> Array:
    """NaN in place of a column's few outermost values, however common, where they lie far beyond all the others."""
    ordered = np.sort(sample, axis=0)
    with np.errstate(over="ignore"):
        gaps = np.nan_to_num(np.diff(ordered, axis=0))
        is_suspect = (gaps.max(axis=0, initial=0) > gaps.sum(axis=0) / (3 * MOST_SENTINELS)) & (
            (gaps > 0).sum(axis=0) > 1
        )
    usual = sample.copy()
    for column in np.flatnonzero(is_suspect):
        values = np.unique(ordered[:, column])
        values = values[~np.isnan(values)].tolist()
        for below, above in sorted(product(range(MOST_SENTINELS + 1), repeat=2), key=sum, reverse=True):
            if len(values) - below - above < (2 if below + above == 1 else 2 + 2 * (below + above)):
                continue
            low, high = values[below], values[-1 - above]
            reach = SENTINEL_REACH * (high - low)
            if (not below or values[below - 1] < low - reach) and (not above or values[-above] > high + reach):
                usual[(sample[:, column] < low) | (sample[:, column] > high), column] = np.nan
                break
    return usual


def bin_edges(values: Array, masses: Array, bins: int) -> Array:
    """Quantiles, but no value counts for more than one bin: a column of mostly zeros still gets its bins."""
    if len(values) <= bins + 1:
        return values
    descending = np.sort(masses)[::-1]
    # The cap at which the capped masses make just `bins` full bins.
    cap = ((masses.sum() - np.cumsum(descending[:bins]) + descending[:bins]) / np.arange(bins, 0, -1)).min()
    totals = np.minimum(masses, cap).cumsum()
    return np.unique(values[totals.searchsorted((np.linspace(0, 1, bins + 1) - 1e-9) * totals[-1])])


def mean_of_present(values: Array, weights: Array | None) -> Array:
    """Each column's mean without its NaNs; zero if it has nothing else."""
    is_present = ~np.isnan(values)
    weights = np.ones(len(values)) if weights is None else weights
    totals = np.einsum("i,ij->j", weights, is_present)
    return np.einsum("i,ij->j", weights, np.where(is_present, values, 0)) / np.where(totals > 0, totals, 1)


def column_ranges(X: Array, rows: Array | None) -> tuple[Array, Array, Array]:
    """Each column's least and greatest value (NaN if it is empty), and whether it has gaps."""
    low, high = np.full((2, X.shape[1]), np.nan)
    has_gaps = np.zeros(X.shape[1], bool)
    for _, chunk in row_chunks(X, rows):
        least, greatest = chunk.min(axis=0), chunk.max(axis=0)
        gaps = np.isnan(least)
        if gaps.any():
            least[gaps], greatest[gaps] = np.fmin.reduce(chunk[:, gaps]), np.fmax.reduce(chunk[:, gaps])
        low, high, has_gaps = np.fmin(low, least), np.fmax(high, greatest), has_gaps | gaps
    return low, high, has_gaps
