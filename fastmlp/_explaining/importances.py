"""``feature_importances_``: the mean squared change of the prediction when one column is drawn again.

That is what shuffling the column adds to the squared error of a model that is right. A model keeps no rows, so they
are made up, each column by itself, from what it knows of the training rows.
"""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from fastmlp._core.records import Array
from fastmlp._explaining.layers import Layers
from fastmlp._explaining.swaps import Block, Swaps, block_rows
from fastmlp._model.marginals import BOUNDS
from fastmlp._model.model import Model

SWAPS, FEWEST_ROWS, MOST_ROWS, MOST_SPARSE_ROWS = 2**17, 32, 2048, 2**14
SWAPS_AT_ONCE = 2048
TELLING_ROWS = 8  # fewer say too little of a column's spread
NORMAL_QUARTILES = 1.349  # standard deviations between them

_known: WeakKeyDictionary[Model, Array] = WeakKeyDictionary()


def importances(models: list[Model], weights: Array, n_threads: int | None) -> Array:
    """They sum to one, unless no column has any effect."""
    for model in models:
        if model not in _known:
            trust = 1 if model.marginals is None or model.marginals.trust is None else model.marginals.trust
            _known[model] = trust * _mean_squared_changes(Layers(model, n_threads))
    changes: Any = sum(weight * _known[model] for weight, model in zip(weights, models, strict=True))
    return changes / (np.sum(changes) or 1)


def _mean_squared_changes(layers: Layers) -> Array:
    matrix = _made_up_rows(layers, np.random.default_rng(0))
    n_rows, head = matrix.shape[0], layers.model.architecture.head
    totals, n_blocks = np.zeros(len(layers.used)), -(-n_rows // max(block_rows(layers), 2))
    for rows in np.array_split(np.arange(n_rows), n_blocks):
        block, pairs = Block(layers, matrix[rows]), np.arange(len(rows))
        swaps = Swaps(layers, block, pairs, block, np.roll(pairs, 1))
        before = swaps.predict(pairs, *swaps.start(pairs)).astype(float)
        units: Any = 1.0
        if head.output_scales is not None:  # each target counts alike, as in R²
            n_each = before.shape[1] // head.n_targets
            units = head.output_scales[: before.shape[1] : n_each].repeat(n_each)
        for first in range(0, len(swaps.pairs), SWAPS_AT_ONCE):
            entries = np.arange(first, min(first + SWAPS_AT_ONCE, len(swaps.pairs)))
            state = swaps.start(owners := swaps.pairs[entries])
            swaps.swap(entries, *state)
            changes = (swaps.predict(owners, *state) - before[owners]) / units
            np.add.at(totals, swaps.columns[entries], np.square(changes).sum(axis=1))
    return totals / n_rows


def _made_up_rows(layers: Layers, random: np.random.Generator) -> Any:
    marginals, coding, encoding = layers.model.marginals, layers.model.coding, layers.encoding
    n_columns = len(layers.model.schema.origins)
    if marginals is not None and marginals.n_rows < TELLING_ROWS:
        marginals = None
    if marginals is not None and marginals.shares is not None:
        return _sparse_rows(marginals.values, marginals.shares, random)

    n_rows = int(np.clip(SWAPS // n_columns, FEWEST_ROWS, MOST_ROWS))
    levels = random.permuted(np.tile((np.arange(n_rows) + 0.5) / n_rows, (n_columns, 1)), axis=1)
    if marginals is not None:
        matrix = np.take_along_axis(marginals.values, np.searchsorted(BOUNDS, levels) - 1, axis=1).astype(float)
    else:
        matrix, is_own = np.zeros(levels.shape), encoding.number_columns < n_columns
        columns, centers, scales = (part[is_own] for part in encoding[1:4])
        spreads = np.divide(1 / NORMAL_QUARTILES, scales, out=np.zeros(len(scales)), where=scales > 0)
        matrix[columns] = centers[:, None] + spreads[:, None] * ndtri(levels[columns])
    if coding is not None:
        for index, column in enumerate(coding.columns):
            positions = coding.positions[slice(*coding.starts[index : index + 2])]
            counts = coding.counts[slice(*encoding.category_starts[index : index + 2])]
            # Labels that share an input share its rows.
            sharers = np.bincount(positions + 1)[positions + 1]
            bounds = np.cumsum(np.where(positions < 0, 0, counts[positions] / sharers))
            matrix[column] = np.searchsorted(bounds, levels[column] * bounds[-1]) - 1
    return np.ascontiguousarray(matrix.T)


def _sparse_rows(values: Array, shares: Array, random: np.random.Generator) -> Any:
    n_rows = int(np.clip(2 * SWAPS / (shares.sum() + 1), FEWEST_ROWS, MOST_SPARSE_ROWS))
    # A cell is hit at least once with the chance of its column's share.
    hits = -np.log1p(-np.minimum(shares, 1 - 1e-7, dtype=float)) * n_rows
    columns = np.repeat(np.arange(len(shares)), (hits + random.random(len(shares))).astype(int))
    rows = random.integers(n_rows, size=len(columns))
    matrix = sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(n_rows, len(shares)))
    matrix.data = values[matrix.indices, random.integers(2, size=matrix.nnz)]
    return matrix
