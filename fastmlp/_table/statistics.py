"""Column statistics in which a row of weight k counts exactly as k rows."""

import numpy as np

from fastmlp._core.records import Array
from fastmlp._table.arrays import row_chunks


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
        ranks = np.array([np.searchsorted(total, levels * total[-1]) for total in totals]).reshape(-1, len(levels))
    return np.take_along_axis(ordered, np.clip(ranks, 0, np.maximum(present - 1, 0)), axis=1).astype(float)


def bin_edges(column: Array, weights: Array | None, bins: int) -> Array:
    """Quantiles, but no value counts for more than one bin: a column of mostly zeros still gets its bins."""
    is_present = ~np.isnan(column)
    values, which = np.unique(column[is_present], return_inverse=True)
    if len(values) <= bins + 1:
        return values
    masses = np.bincount(which, None if weights is None else weights[is_present]).astype(float)
    descending = np.sort(masses)[::-1]
    # The cap at which the capped masses make just `bins` full bins.
    cap = ((masses.sum() - np.cumsum(descending[:bins]) + descending[:bins]) / np.arange(bins, 0, -1)).min()
    return np.unique(quantiles(values[:, None], np.minimum(masses, cap), np.linspace(0, 1, bins + 1)))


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
