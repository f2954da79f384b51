"""Learns a ``Coding`` from the training rows, and codes those rows so that none sees its own target."""

import math
from dataclasses import replace
from itertools import combinations

import numpy as np

from fastmlp._core.records import Array
from fastmlp._model.coding import SHRINKAGE, Codes, Coding
from fastmlp._training.dataset import Dataset, distinct, pick
from fastmlp._training.parameters import Settings
from fastmlp._training.splits import deal

MOST_UNCODED_LABELS = 12
MOST_OUTPUTS = 8  # classes or targets that a code tells of
MOST_CODES = 32_000  # what a key has room for
FOLDS = 10
MOST_PAIRS, MOST_PAIRED_COLUMNS, MOST_PAIRING_ROWS = 8, 12, 20_000
PAIR_GAIN = 12  # in mean squared errors of one row: a useless pair gains about one


def learn_coding(data: Dataset, rows: Array | None, settings: Settings) -> Coding | None:
    """None for a table without labels."""
    sizes = data.schema.category_counts
    columns = np.flatnonzero(sizes > 0)
    if not len(columns):
        return None
    rows = data.rows if rows is None else distinct(rows)
    positions, counts = [], []
    for column in columns:
        labels = np.asarray(data.X)[rows, column].astype(np.int64) + 1
        present, first_rows, tally = np.unique(labels, return_index=True, return_counts=True)
        has_input = (present > 0) & ((tally >= 2) | settings.is_partial)
        # In the order in which the training rows bring them, which no other row can change.
        ordered = present[has_input][np.argsort(first_rows[has_input])]
        position = np.zeros(sizes[column] + 1, np.int32)
        position[ordered] = 1 + np.arange(len(ordered))
        positions.append(position)
        counts.append(np.bincount(position[present], tally))
    starts = np.append(0, np.cumsum(sizes[columns] + 1))
    coding = Coding(columns, starts, np.concatenate(positions), np.concatenate(counts))
    if settings.preprocess == "scale" or settings.is_partial:
        return coding
    singles = columns[coding.n_inputs - 1 > MOST_UNCODED_LABELS]
    # A pair would keep alive a column that group_l1 has removed.
    pairs = [] if settings.group_l1 else _useful_pairs(data, rows, columns, settings.seed)
    pairs = [(column, column) for column in singles.tolist()] + pairs
    if len(pairs) > MOST_CODES:
        raise ValueError(
            f"{len(singles):,} columns have many labels; the limit is {MOST_CODES:,}. Use preprocess='scale'."
        )
    return replace(coding, codes=_tallied(_empty_codes(data, rows, pairs), data, rows)) if pairs else coding


def recounted(coding: Coding, data: Dataset, rows: Array) -> Coding:
    """With the same codes, from more rows."""
    return coding if coding.codes is None else replace(coding, codes=_tallied(coding.codes, data, distinct(rows)))


def training_matrix(coding: Coding, data: Dataset, counted: Array | None, seed: int) -> Array:
    """``counted`` are the rows whose targets are in the codes. All other rows are coded as new rows will be."""
    X, rows = np.asarray(data.X), data.rows if counted is None else distinct(counted)
    coded = coding.apply(X)
    if coding.codes is not None and len(rows):
        coded[rows, X.shape[1] :] = _ordered(coding.codes, data, rows, seed).reshape(len(rows), -1)
    return coded


def _outcomes(data: Dataset, rows: Array, outputs: Array) -> Array:
    numbers = data.numbers[rows]
    return (numbers[:, outputs] if data.strata is None else numbers == outputs).astype(float)


def _shares(codes: Codes, data: Dataset, rows: Array) -> Array:
    """What each row adds to its key's totals."""
    weights = np.ones(len(rows)) if data.weights is None else data.weights[rows] / data.weights[rows].mean()
    return np.column_stack(
        [
            np.ones(len(rows)),
            weights,
            weights[:, None] * (_outcomes(data, rows, codes.outputs) - codes.means) / codes.unit,
        ]
    )


def _empty_codes(data: Dataset, rows: Array, pairs: list[tuple[int, int]]) -> Codes:
    outputs = np.arange(min(data.numbers.shape[1], MOST_OUTPUTS))
    if data.strata is not None:  # of two classes, one tells all
        ranked = np.argsort(-np.bincount(data.strata[rows]), kind="stable")
        outputs = ranked[1:] if len(ranked) == 2 else ranked[:MOST_OUTPUTS]
    outcomes = _outcomes(data, rows, outputs)
    means = np.average(outcomes, axis=0, weights=pick(data.weights, rows))
    unit = 2.0 ** math.frexp(np.abs(outcomes - means).max())[1]
    firsts, seconds = np.array(pairs, np.int64).reshape(-1, 2).T.copy()
    return Codes(firsts, seconds, outputs, means, np.zeros(0), np.zeros(0), unit)


def _tallied(like: Codes, data: Dataset, rows: Array) -> Codes:
    X, shares, keys, totals = np.asarray(data.X)[rows], _shares(like, data, rows), [], []
    for own, first, second in zip(like.keys_of(X).T, like.firsts, like.seconds, strict=True):
        found, which, counts = np.unique(own, return_inverse=True, return_counts=True)
        # One row's target would be a training row in the model. An unknown label is many labels.
        is_kept = (counts >= 2) & (np.bincount(which, (X[:, first] < 0) | (X[:, second] < 0)) == 0)
        keys.append(found[is_kept])
        totals.append(np.column_stack([np.bincount(which, part) for part in shares.T])[is_kept])
    keys, totals = [*keys, [np.iinfo(np.int64).max]], [*totals, np.zeros((1, shares.shape[1]))]
    return replace(like, keys=np.concatenate(keys), totals=np.concatenate(totals))


def _ordered(codes: Codes, data: Dataset, rows: Array, seed: int) -> Array:
    """Shape (rows, codes, width): each row's values from the rows of the folds before its own.

    With all other folds, the network could tell a row's target from how its code differs from its label's usual one.
    """
    shares, folds = _shares(codes, data, rows), deal(data, rows, FOLDS, seed)
    values = np.zeros((len(rows), len(codes.firsts), codes.width), np.float32)
    for index, places in enumerate(codes.places_of(np.asarray(data.X)[rows]).T):
        is_known = places < len(codes.keys) - 1
        if not is_known.any():
            continue
        places, own, own_folds = places[is_known], shares[is_known], folds[is_known]
        cells = (places - places.min()) * FOLDS + (FOLDS - 1 - own_folds)
        by_fold = np.array([np.bincount(cells, part, (np.ptp(places) + 1) * FOLDS) for part in own.T])
        rest = (
            codes.totals[places]
            - by_fold.reshape(len(by_fold), -1, FOLDS).cumsum(axis=2).reshape(by_fold.shape)[:, cells].T
        )
        # A count tells nothing of the target, so it leaves out only the row itself, or the fold that holds its unit.
        rest[:, 0] = codes.totals[places, 0] - (1 if data.units is None else by_fold[0, cells])
        rest[:, :2] = np.maximum(rest[:, :2], 0)
        values[is_known, index] = codes.values_of(rest)
    return values


def _useful_pairs(data: Dataset, rows: Array, columns: Array, seed: int) -> list[tuple[int, int]]:
    """Forward selection: those whose codes most improve a linear fit that has each column's own code."""
    if len(columns) < 2:
        return []
    if len(rows) > MOST_PAIRING_ROWS:
        rows = np.sort(np.random.default_rng(seed).choice(rows, MOST_PAIRING_ROWS, replace=False))
    shares, folds = _shares(_empty_codes(data, rows, []), data, rows), deal(data, rows, FOLDS, seed)
    labels = {c: np.unique(np.asarray(data.X)[rows, c], return_inverse=True)[1] for c in columns}
    # One output stands for all: the first, which for classes is the commonest.
    weights, weighted = shares[:, 1], shares[:, 2]
    root = np.sqrt(weights)

    def code(keys: Array) -> Array:
        if keys.max() > 4 * len(keys):
            keys = np.unique(keys, return_inverse=True)[1]
        cells = keys * FOLDS + folds
        total, mass = (np.bincount(keys, part)[keys] - np.bincount(cells, part)[cells] for part in (weighted, weights))
        return root * total / (mass + SHRINKAGE)

    def unit(vector: Array) -> Array:
        return vector / max(np.sqrt(np.einsum("i,i", vector, vector)), 1e-300)

    error = weighted / np.maximum(root, 1e-300)
    own = np.array([unit(code(labels[c])) for c in columns])
    strongest = np.sort(np.argsort(-np.einsum("ij,j", own, error), kind="stable")[:MOST_PAIRED_COLUMNS])
    pairs = list(combinations(columns[strongest].tolist(), 2))
    rest = np.array([*own[strongest], *(unit(code(labels[a] * (labels[b].max() + 1) + labels[b])) for a, b in pairs)])
    gram, along, squares = (
        np.einsum("ik,jk", rest, rest),
        np.einsum("ij,j", rest, error),
        np.einsum("i,i", error, error),
    )
    chosen: list[tuple[int, int]] = []
    for step in range(len(strongest) + MOST_PAIRS):
        gains = np.maximum(along, 0) ** 2 / np.maximum(gram.diagonal(), 1e-6)
        best = step if step < len(strongest) else len(strongest) + int(np.argmax(gains[len(strongest) :]))
        if step >= len(strongest):
            if gains[best] <= PAIR_GAIN * squares / len(rows):
                break
            chosen.append(pairs[best - len(strongest)])
        if gram[best, best] > 1e-6:
            ratios = gram[best] / gram[best, best]
            squares -= along[best] ** 2 / gram[best, best]
            gram, along = gram - np.outer(ratios, gram[best]), along - ratios * along[best]
    return chosen
