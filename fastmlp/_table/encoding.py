"""Learns the ``Encoding`` that the core applies, from the training rows of a compact matrix."""

import math

import numpy as np

from fastmlp._core.records import Array, Encoding, Source, SparseRows
from fastmlp._table.arrays import as_csr
from fastmlp._table.statistics import (
    bin_edges,
    column_ranges,
    mean_of_present,
    quantiles,
    value_masses,
    without_sentinels,
)

SAMPLED_CELLS, FEWEST_SAMPLED_ROWS, MOST_SAMPLED_ROWS = 2_000_000, 500, 10_000
LIMIT = 3.0  # of a scaled number
CODE_SPREAD = 1.35  # deviations: the interquartile range of a normal distribution
FEWEST_BINS, MOST_BINS = 12, 48
BIN_BUDGET = 800
LOWEST_RAMP, HIGHEST_RAMP = 0.3, 0.5  # with up to 20 bins
REACH = 0.25  # of a number's range: how far beyond it a trend goes on
RANK_KNOTS, RANK_HEIGHT = 48, 2.4
SMOOTH_WAVES = 8
HEAVIEST_VALUE = 0.2  # of the ranks, so that a column of mostly zeros keeps room for the rest
NO_INDICES = np.zeros(0, np.int64)


def learn_encoding(
    X: Source, rows: Array | None, weights: Array | None, counts: Array, roles: Array, style: str, more_to_come: bool
) -> Encoding:
    """``counts`` are each column's labels, or -1 for a number. ``weights`` are those of ``rows``.

    With ``more_to_come``, a column that is constant so far stays alive.
    """
    if isinstance(X, SparseRows):
        return _scale_sparse(X, rows, more_to_come)
    numbers, categorical = np.flatnonzero(counts < 0), np.flatnonzero(counts > 0)
    low, high, has_gaps = (part[numbers] for part in column_ranges(X, rows))
    sample, weights = _sample(X, rows, weights, numbers)
    usual, roles = without_sentinels(sample), roles[numbers]

    centers, spreads = _centers_and_spreads(usual, weights, low, high)
    if (is_code := np.isin(roles, ("code", "count"))).any():  # most labels are rare, and so have nearly one value
        centers[is_code] = mean_of_present(sample[:, is_code], weights)
        spreads[is_code] = np.sqrt(mean_of_present((sample - centers)[:, is_code] ** 2, weights)) * CODE_SPREAD
    idle_scales = 1 / np.maximum(np.abs(centers), 1) if more_to_come else np.zeros(len(numbers))
    scales = np.divide(1, spreads, out=idle_scales, where=spreads > 1e-300)
    flags = numbers[has_gaps & ~np.isnan(low)]
    if not len(numbers) + len(categorical):
        flags = np.zeros(1, np.int64)  # a network needs some input, even one that is always zero
    encoding = _scaling(X.shape[1], numbers, centers, scales, LIMIT)._replace(
        categorical_columns=categorical, category_starts=_starts(counts[categorical]), flag_columns=flags
    )
    if style == "scale":
        return encoding

    has_many_values = ((sample > low) & (sample < high)).any(axis=0)
    chosen = np.flatnonzero(has_many_values & ~is_code & (spreads > 1e-300))
    bins = min(int(np.clip(math.sqrt(len(sample)) * 0.5, FEWEST_BINS, MOST_BINS)), BIN_BUDGET // max(len(chosen), 1))
    if bins < 3:
        return encoding
    z, usual_z = (np.clip((part[:, chosen] - centers[chosen]) * scales[chosen], -1e6, 1e6) for part in (sample, usual))
    tallies = [value_masses(column, weights) for column in z.T]
    ranges = np.nanmin(usual_z, axis=0, initial=0), np.nanmax(usual_z, axis=0, initial=0)
    reaches = np.where(roles[chosen] == "number", REACH, 0)
    encoding = _with_curves(encoding, chosen, tallies, reaches, min(SMOOTH_WAVES, bins) if style == "smooth" else 1)
    if style == "smooth":
        return encoding
    edges = [_edges(*tally, bins, *ends) for tally, *ends in zip(tallies, *ranges, strict=True)]
    # Lower ramps overfit less.
    height = min(max(math.sqrt(len(sample)) / 120, LOWEST_RAMP), HIGHEST_RAMP) * math.sqrt(min(20 / bins, 1))
    return _with_ramps(encoding._replace(ramp_height=height), chosen, tallies, edges, reaches)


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
    """The median and the interquartile range. Where most values are the same, the others' usual distance from it."""
    lower, median, upper = quantiles(sample, weights, np.array([0.25, 0.5, 0.75])).T
    centers, spreads = np.nan_to_num(np.where(np.isnan(median), low, median)), upper - lower
    if (is_flat := ~(spreads > 0)).any():
        distances = np.abs(sample[:, is_flat] - centers[is_flat])
        usual = quantiles(np.where(distances > 0, distances, np.nan), weights, np.array([0.75]))[:, 0]
        spreads[is_flat] = np.where(np.isnan(usual), (high - low)[is_flat], usual)
    return centers, np.nan_to_num(spreads)


def _distinct(edges: Array) -> Array:
    """Edges that float32 could hardly tell apart count as one."""
    return edges[np.diff(edges, prepend=-np.inf) > 1e-4 * np.maximum(np.abs(edges), 1e-3)]


def _edges(values: Array, masses: Array, bins: int, low: float, high: float) -> Array:
    """Each sentinel, beyond ``low`` or ``high``, gets a bin of its own."""
    is_usual = (values >= low) & (values <= high)
    return _distinct(np.union1d(bin_edges(values[is_usual], masses[is_usual], bins), values[~is_usual]))


def _with_ramps(
    encoding: Encoding, chosen: Array, tallies: list[tuple[Array, Array]], all_edges: list[Array], reaches: Array
) -> Encoding:
    """A piecewise-linear code over the bins of each chosen number. Each ramp has a mean of zero."""
    kept = [index for index, edges in enumerate(all_edges) if len(edges) > 2]
    if not kept:
        return encoding
    slopes, offsets, floors = [], [], []
    for index in kept:
        (values, masses), edges = tallies[index], all_edges[index]
        slopes.append(encoding.ramp_height / np.diff(edges))
        offsets.append(-edges[:-1] * slopes[-1])
        fractions, places = np.modf(np.interp(values, edges, np.arange(len(edges))))
        inside, partly = (np.bincount(places.astype(int), part, len(edges)) for part in (masses, masses * fractions))
        floors.append(-encoding.ramp_height * (masses.sum() - inside.cumsum() + partly)[:-1] / masses.sum())
    return encoding._replace(
        embedded=chosen[kept],
        ramp_starts=_starts([len(part) for part in slopes]),
        ramp_slopes=np.concatenate(slopes),
        ramp_offsets=np.concatenate(offsets),
        ramp_floors=np.concatenate(floors),
        ramp_reaches=reaches[kept],
    )


def _with_curves(
    encoding: Encoding, chosen: Array, tallies: list[tuple[Array, Array]], reaches: Array, n_curves: int
) -> Encoding:
    """Each chosen number's rank, and then cosines of it, the faster ones lower. Each has a mean of about zero."""
    waves, knots, curves = np.arange(2, n_curves + 1), {}, []
    for index, (values, masses), reach in zip(chosen, tallies, reaches, strict=True):
        if len(own := _distinct(bin_edges(values, masses, RANK_KNOTS))) < 3:
            continue
        capped = np.minimum(masses, masses.sum() * HEAVIEST_VALUE)
        ranks = np.interp(own, values, (capped.cumsum() - capped / 2) / capped.sum())[:, None]
        curve = np.hstack([RANK_HEIGHT * ranks, np.cos(np.pi * ranks * waves) / np.sqrt(waves)])
        nearest = np.minimum(own.searchsorted(values), len(own) - 1)
        curve -= np.average(curve, axis=0, weights=np.bincount(nearest, masses, len(own)))
        if reach:  # the rank goes on as the ramps do
            beyond, rise = reach * (own[-1] - own[0]), reach * (curve[-1] - curve[0]) * (np.arange(n_curves) == 0)
            own, curve = (
                np.r_[own[0] - beyond, own, own[-1] + beyond],
                np.vstack([curve[0] - rise, curve, curve[-1] + rise]),
            )
        knots[index] = own
        curves.append(curve)
    if not knots:
        return encoding
    return encoding._replace(
        curved=np.array(list(knots), np.int64),
        curve_starts=_starts([len(own) for own in knots.values()]),
        curve_knots=np.concatenate(list(knots.values())),
        curve_values=np.concatenate(curves),
    )
