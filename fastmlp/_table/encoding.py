"""Learns the ``Encoding`` that the core applies, from the training rows of a compact matrix."""

import math

import numpy as np

from fastmlp._core.records import Array, Encoding, Source, SparseRows
from fastmlp._table.arrays import as_csr
from fastmlp._table.statistics import bin_edges, column_ranges, mean_of_present, quantiles

SAMPLED_CELLS, FEWEST_SAMPLED_ROWS, MOST_SAMPLED_ROWS = 2_000_000, 500, 10_000
LIMIT = 3.0  # of a scaled number
FEWEST_BINS, MOST_BINS = 16, 20
RAMP_BUDGET = 256
LOWEST_RAMP, HIGHEST_RAMP = 0.3, 0.5
NO_INDICES = np.zeros(0, np.int64)


def learn_encoding(
    X: Source, rows: Array | None, weights: Array | None, category_counts: Array, embed: bool, more_to_come: bool
) -> Encoding:
    """``weights`` are those of ``rows``. With ``more_to_come``, a column that is constant so far stays alive."""
    if isinstance(X, SparseRows):
        return _scale_sparse(X, rows, more_to_come)
    numbers = np.flatnonzero(category_counts < 0)
    categorical = np.flatnonzero(category_counts > 0)
    low, high, has_gaps = (part[numbers] for part in column_ranges(X, rows))
    sample, weights = _sample(X, rows, weights, numbers)

    centers, spreads = _centers_and_spreads(sample, weights, low, high)
    idle_scales = 1 / np.maximum(np.abs(centers), 1) if more_to_come else np.zeros(len(numbers))
    scales = np.divide(1, spreads, out=idle_scales, where=spreads > 1e-300)
    flags = numbers[has_gaps & ~np.isnan(low)]
    if not len(numbers) + len(categorical):
        flags = np.zeros(1, np.int64)  # a network needs some input, even one that is always zero

    encoding = _scaling(X.shape[1], numbers, centers, scales, LIMIT)._replace(
        categorical_columns=categorical, category_starts=_starts(category_counts[categorical]), flag_columns=flags
    )
    bins = min(
        max(math.isqrt(len(sample)) // 5, FEWEST_BINS), MOST_BINS, RAMP_BUDGET // max(int(np.count_nonzero(spreads)), 1)
    )
    if not embed or bins < 2:
        return encoding
    # Lower ramps overfit less.
    height = min(max(math.sqrt(len(sample)) / 120, LOWEST_RAMP), HIGHEST_RAMP)
    return _with_ramps(encoding._replace(ramp_height=height), (sample - centers) * scales, weights, bins)


def _starts(counts: Array | list[int]) -> Array:
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


def _scaling(n_columns: int, numbers: Array, centers: Array, scales: Array, limit: float) -> Encoding:
    ramps = NO_INDICES, _starts([]), np.zeros(0), np.zeros(0), np.zeros(0), 0.0
    return Encoding(n_columns, numbers, centers, scales, limit, *ramps, NO_INDICES, _starts([]), NO_INDICES)


def _scale_sparse(X: SparseRows, rows: Array | None, more_to_come: bool) -> Encoding:
    matrix = as_csr(X) if rows is None else as_csr(X)[rows]
    largest = np.zeros(X.shape[1], X.values.dtype)
    np.maximum.at(largest, matrix.indices, np.abs(matrix.data))
    scales = np.divide(1, largest, out=np.full(X.shape[1], float(more_to_come)), where=largest > 0, dtype=float)
    return _scaling(X.shape[1], np.arange(X.shape[1]), np.zeros(X.shape[1]), scales, np.inf)


def _sample(X: Array, rows: Array | None, weights: Array | None, columns: Array) -> tuple[Array, Array | None]:
    n_rows = len(X) if rows is None else len(rows)
    size = min(max(SAMPLED_CELLS // X.shape[1], FEWEST_SAMPLED_ROWS), MOST_SAMPLED_ROWS)
    picks = np.arange(n_rows)
    if n_rows > size:
        picks = np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))
    sample = X[picks if rows is None else rows[picks]][:, columns].astype(float)
    return sample, None if weights is None else weights[picks]


def _centers_and_spreads(sample: Array, weights: Array | None, low: Array, high: Array) -> tuple[Array, Array]:
    """The median and the interquartile range. Where most values are the same, half the whole range."""
    lower, median, upper = quantiles(sample, weights, np.array([0.25, 0.5, 0.75])).T
    spreads = np.where(upper > lower, upper - lower, high / 2 - low / 2)
    return np.nan_to_num(np.where(np.isnan(median), low, median)), np.nan_to_num(spreads)


def _with_ramps(encoding: Encoding, z: Array, weights: Array | None, bins: int) -> Encoding:
    """Adds a piecewise-linear code over quantile bins for each number that has more than two values."""
    embedded, counts, slopes, offsets, floors = [], [], [], [], []
    for index, column in enumerate(z.T):
        edges = np.clip(bin_edges(column, weights, bins), -1e6, 1e6)
        # Edges that float32 could hardly tell apart count as one.
        edges = edges[np.diff(edges, prepend=-np.inf) > 1e-4 * np.maximum(np.abs(edges), 1e-3)]
        if len(edges) < 3:
            continue
        slope = encoding.ramp_height / np.diff(edges)
        offset = -edges[:-1] * slope
        embedded.append(index)
        counts.append(len(slope))
        slopes.append(slope)
        offsets.append(offset)
        floors.append(-mean_of_present(np.clip(z[:, [index]] * slope + offset, 0, encoding.ramp_height), weights))
    if not embedded:
        return encoding
    return encoding._replace(
        embedded=np.array(embedded, np.int64),
        ramp_starts=_starts(counts),
        ramp_slopes=np.concatenate(slopes),
        ramp_offsets=np.concatenate(offsets),
        ramp_floors=np.concatenate(floors),
    )
