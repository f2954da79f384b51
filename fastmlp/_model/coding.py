"""What the training rows taught about the labels: which input each one sets, and their target codes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastmlp import _core
from fastmlp._core.records import Array, Encoding
from fastmlp._model.architecture import LayerArrays
from fastmlp._table.arrays import allocate_table

KEY_BITS = 24  # for each of a key's two labels
SHRINKAGE = 5.0  # rows of the mean target that every label starts with
TRUSTED_RARE_ROWS = 50  # with this many rows of rare labels, their own weights count for half


@dataclass(frozen=True, eq=False)
class Codes:
    """The targets and the rows of each label, or pair of labels, of some columns."""

    firsts: Array  # each code's column of the matrix
    seconds: Array  # its other column, or the same one again
    outputs: Array  # the classes or targets that they tell of
    means: Array  # of those, over all rows
    keys: Array  # sorted; see keys_of. The last is above any key, and stands for those that are not here
    totals: Array  # for each key: its rows, their weight, and the weighted sum of each centred target
    unit: float = 1.0  # of those sums, so that they fit float32 whatever the targets' size

    @property
    def width(self) -> int:
        """The columns that each code adds to the matrix."""
        return self.totals.shape[1] - 1

    def keys_of(self, X: Array) -> Array:
        """Shape (rows, codes): the code's position, and then its two labels, in one integer."""
        return _core.engine().label_keys(np.ascontiguousarray(X, float), *self._pairs, KEY_BITS)

    def places_of(self, X: Array) -> Array:
        return _core.engine().label_keys(np.ascontiguousarray(X, float), *self._pairs, KEY_BITS, self._keys)

    @cached_property
    def _pairs(self) -> tuple[Array, Array]:
        return _indices(self.firsts), _indices(self.seconds)

    @cached_property
    def _keys(self) -> Array:
        return _indices(self.keys)

    @staticmethod
    def values_of(totals: Array) -> Array:
        """The logarithm of the count, and the mean of each target, shrunk towards zero."""
        return np.concatenate([np.log1p(totals[..., :1]), totals[..., 2:] / (totals[..., 1:2] + SHRINKAGE)], axis=-1)

    @cached_property
    def values(self) -> Array:
        return self.values_of(self.totals).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Coding:
    """Turns the schema's matrix into the one that the encoding reads.

    A label becomes the position of its input within its column. Labels that are unknown, or were in fewer than two
    training rows, share one: "other", which is 0, or -1 for no input at all. The values of the ``codes`` follow the
    matrix's own columns.
    """

    columns: Array  # of the matrix, that hold labels
    starts: Array  # of each column's part of ``positions``
    positions: Array  # for the unknown label, and then for each of the schema's
    counts: Array  # of training rows, for each input of each column
    codes: Codes | None = None

    @property
    def n_inputs(self) -> Array:
        """Of each column."""
        return np.maximum.reduceat(self.positions, self.starts[:-1]) + 1

    @cached_property
    def _for_core(self) -> tuple[Array, Array, Array]:
        return _indices(self.columns), _indices(self.starts), np.require(self.positions, np.int32, ("C", "A"))

    @cached_property
    def added_origins(self) -> Array:
        """The matrix's column behind each added one. A pair counts as its first."""
        return np.zeros(0, np.int64) if self.codes is None else self.codes.firsts.repeat(self.codes.width)

    def apply(self, X: Array) -> Array:
        X, (n_rows, n_columns) = np.ascontiguousarray(X, float), X.shape
        coded = allocate_table((n_rows, n_columns + len(self.added_origins)), float)
        _core.engine().code_labels(X, *self._for_core, coded)
        if self.codes is not None:
            coded[:, n_columns:] = self.codes.values.take(self.codes.places_of(X), axis=0).reshape(n_rows, -1)
        return coded

    def with_average_others(self, arrays: LayerArrays, encoding: Encoding) -> LayerArrays:
        """Moves each "other" input's weights to the mean of its column's, as far as few rows have trained them."""
        first_layer, starts = arrays[0].copy(), encoding.category_starts
        weights = first_layer[first_label_input(encoding) :]
        has_other = self.positions[self.starts[:-1]] == 0
        for first, end in zip(starts[:-1][has_other].tolist(), starts[1:][has_other].tolist(), strict=True):
            counts = self.counts[first:end]
            mean = np.einsum("i,ij->j", (counts / counts.sum()).astype(weights.dtype), weights[first:end])
            weights[first] += (mean - weights[first]) * (TRUSTED_RARE_ROWS / (TRUSTED_RARE_ROWS + counts[0]))
        return [first_layer, *arrays[1:]]

    def check(self, category_counts: Array, encoding: Encoding | None) -> None:
        """For a coding that was read from a file."""
        codes = self.codes
        fits = (
            encoding is not None
            and np.array_equal(self.columns, np.flatnonzero(category_counts > 0))
            and np.array_equal(self.columns, encoding.categorical_columns)
            and np.array_equal(self.starts, np.append(0, np.cumsum(category_counts[self.columns] + 1)))
            and self.positions.shape == (self.starts[-1],)
            and self.positions.min() >= -1
            and np.array_equal(self.n_inputs, np.diff(encoding.category_starts))
            and self.counts.shape == (encoding.category_starts[-1],)
            and (self.counts >= 0).all()
        )
        if fits and codes is not None:
            fits = (
                codes.firsts.shape == codes.seconds.shape
                and np.isin([codes.firsts, codes.seconds], self.columns).all()
                and codes.totals.shape == (len(codes.keys), 2 + len(codes.outputs))
                and 0 < codes.unit < np.inf
                and codes.outputs.shape == codes.means.shape
                and (np.diff(codes.keys) > 0).all()
                and codes.keys[-1] == np.iinfo(np.int64).max
                and (codes.totals[:, :2] >= 0).all()
                and np.isfinite(codes.totals).all()
            )
        if not fits:
            raise ValueError("its labels do not fit its inputs")


def _indices(values: Array) -> Array:
    return np.require(values, np.int64, ("C", "A"))


def first_label_input(encoding: Encoding) -> int:
    return len(encoding.number_columns) + int(encoding.ramp_starts[-1])
