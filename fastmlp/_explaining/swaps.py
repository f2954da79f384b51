"""Predictions for rows that take some columns from one row and the rest from another, without a new first layer."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from fastmlp._core.records import Array, Output, Source, SparseRows
from fastmlp._explaining.layers import Layers
from fastmlp._table.arrays import as_csr

MOST_BLOCK_ROWS = 128
BLOCK_CELLS = 2**24  # of the columns' parts


def block_rows(layers: Layers) -> int:
    if layers.model.keeps_sparse:
        return MOST_BLOCK_ROWS
    return min(max(BLOCK_CELLS // (len(layers.used) * layers.width), 1), MOST_BLOCK_ROWS)


def rows_of(matrix: Source) -> Any:
    """As something that can be sliced."""
    return as_csr(matrix) if isinstance(matrix, SparseRows) else matrix


class Block:
    """A few rows of a schema's matrix, with their first layer's sums, apart from what pairs of columns add."""

    def __init__(self, layers: Layers, matrix: Any) -> None:
        if layers.model.keeps_sparse:  # a column's part is its value times one row of weights
            self.matrix = sparse.csr_array(matrix, dtype=float, copy=True)
            values, columns = self.matrix.data, self.matrix.indices
            values[:] = np.nan_to_num(values) * layers.encoding.scales[columns] * layers.used[columns]
            self.parts, sums = None, self.matrix.astype(layers.dtype) @ layers.first_weights
        else:
            self.matrix, self.parts = matrix, layers.parts(matrix)
            sums = self.parts.sum(axis=0)
        self.sums = sums + layers.first_biases


class Swaps:
    """For pairs of an old row and a new one, an entry for each used column in which they differ.

    Entries are in the order of their pairs. The state of a mix of two rows is its sums and, for each code of a pair
    of columns, which of those it has from the new row: the first counts 1, and the second 2.
    """

    def __init__(self, layers: Layers, old: Block, old_rows: Array, new: Block, new_rows: Array) -> None:
        self.layers, self.old, self.old_rows, self.new, self.new_rows = layers, old, old_rows, new, new_rows
        before, after = old.matrix[old_rows], new.matrix[new_rows]
        if old.parts is None:
            change = (after - before).tocoo()
            self.pairs, self.columns, self._amounts = change.row, change.col, change.data.astype(layers.dtype)
        else:
            differs = (before != after) & ((before == before) | (after == after))  # two gaps are alike
            firsts = np.searchsorted(layers.model.schema.origins, np.arange(len(layers.used)))
            self.pairs, self.columns = np.nonzero(np.logical_or.reduceat(differs, firsts, axis=1) & layers.used)
        self._sources = np.zeros((2, 0), int)
        if old.parts is not None and layers.paired_part is not None:
            self._code_pairs(before, after)

    def _code_pairs(self, before: Array, after: Array) -> None:
        coding: Any = self.layers.model.coding
        codes = coding.codes
        is_pair = codes.firsts != codes.seconds
        self._sources = self.layers.origins[np.array([codes.firsts, codes.seconds])[:, is_pair]]
        apart = replace(codes, seconds=codes.seconds + before.shape[1])
        mixes = (np.hstack([first, second]) for second in (before, after) for first in (before, after))
        self._code_values = np.stack([codes.values[apart.places_of(mix)[:, is_pair]] for mix in mixes])

    def start(self, pairs: Array) -> tuple[Array, Array]:
        """The state of the old rows."""
        return self.old.sums[self.old_rows[pairs]], np.zeros((len(pairs), self._sources.shape[1]), np.int8)

    def swap(self, entries: Array, sums: Array, taken: Array) -> None:
        """Changes one state for each entry, in place."""
        pairs, columns = self.pairs[entries], self.columns[entries]
        if self.old.parts is None:
            sums += self.layers.first_weights.take(columns, axis=0) * self._amounts[entries, None]
            return
        change = _pick(self.new.parts, columns, self.new_rows[pairs])
        change -= _pick(self.old.parts, columns, self.old_rows[pairs])
        sums += change
        if taken.size:
            taken += (columns[:, None] == self._sources[0]) + 2 * (columns[:, None] == self._sources[1])

    def predict(self, pairs: Array, sums: Array, taken: Array) -> Array:
        if taken.size:
            values = self._code_values[taken, pairs[:, None], np.arange(taken.shape[1])].reshape(len(pairs), -1)
            sums = sums + self.layers.paired_part.predict(values, Output.RAW, 1)
        return self.layers.finish(sums)


def _pick(parts: Any, columns: Array, rows: Array) -> Array:
    return parts.reshape(-1, parts.shape[2]).take(columns * parts.shape[1] + rows, axis=0)
