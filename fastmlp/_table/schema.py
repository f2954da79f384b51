"""Turns a table into a compact matrix of numbers and category codes, the same way at fit and at prediction."""

import math
import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fastmlp._core.records import Array, Source, SparseRows
from fastmlp._table.arrays import allocate_table, find_bad_value, readable, sparse_rows
from fastmlp._table.cells import as_label, as_moment, as_number, calendar_features, map_cells, reads_as, seconds
from fastmlp._table.columns import Column, chosen_categorical, describe, learn_columns, unreadable
from fastmlp._table.frames import Table

DATE_FEATURES = 4


class Schema(NamedTuple):
    n_columns: int
    names: tuple[str | int, ...] | None
    columns: tuple[Column, ...] | None  # None when all are numbers

    @property
    def has_text_names(self) -> bool:
        return self.names is not None and all(isinstance(name, str) for name in self.names)

    @property
    def origins(self) -> Array:
        """The table's column behind each column of the matrix."""
        widths = [DATE_FEATURES if column.kind == "date" else 1 for column in self.columns or ()]
        return np.repeat(np.arange(self.n_columns), widths or 1)

    @property
    def category_counts(self) -> Array:
        """For each column of the matrix, its number of categories, or -1 for a number."""
        if self.columns is None:
            return np.full(self.n_columns, -1)
        return np.array([len(c.categories) if c.kind == "category" else -1 for c in self.columns])[self.origins]

    def check(self, matrix_columns: int) -> None:
        """For a schema that was read from a file."""
        lengths = {len(part) for part in (self.names, self.columns) if part is not None}
        if lengths - {self.n_columns} or self.n_columns > matrix_columns or len(self.origins) != matrix_columns:
            raise ValueError("its columns do not fit its network")

    def locate(self, table: Table, owner: str) -> list[int] | None:
        """Where the table has each of our columns. None means just where they were."""
        if self.names is not None and table.names is not None and tuple(table.names) != self.names:
            positions = {_plain_name(name): index for index, name in enumerate(table.names)}
            missing = [name for name in self.names if name not in positions]
            if missing:
                raise ValueError(f"X lacks {len(missing)} column(s) that {owner} was fitted with: {missing[:20]}.")
            return [positions[name] for name in self.names]
        if table.shape[1] != self.n_columns:
            raise ValueError(
                f"X has {table.shape[1]} features, but {owner} is expecting {self.n_columns} features as input."
            )
        if table.names is None and self.has_text_names:
            message = f"X does not have valid feature names, but {owner} was fitted with feature names."
            warnings.warn(f"{message} Its columns are taken in order.", stacklevel=2)
        return None

    def to_matrix(self, table: Table, positions: list[int] | None, keep_sparse: bool, for_training: bool) -> Source:
        if self.columns is None and table.is_numeric_array:
            if table.csr is None:
                return readable(table.array, random_access=for_training)
            if keep_sparse:
                return sparse_rows(table.csr)
            return table.csr.astype(float).toarray(out=allocate_table(table.shape, float))
        features = []
        for index, column in enumerate(self.columns or [Column("number")] * self.n_columns):
            values = table.column(index if positions is None else positions[index])
            features += _features(column, values, describe(self.names, index))
        is_narrow = all(feature.dtype == np.float32 for feature in features)
        shape = table.shape[0], len(features)
        return np.stack(features, axis=1, out=allocate_table(shape, np.float32 if is_narrow else float))

    def check_values(
        self, X: Source, rows: Array | None, is_encoded: bool, dtype: str, first_row: int = 0, name: str = "X"
    ) -> None:
        """Raises for the first value that the network could not take."""
        is_encoded = is_encoded and not isinstance(X, SparseRows)
        found = find_bad_value(X, rows, is_encoded, float(np.finfo("float64" if is_encoded else dtype).max))
        if found is None:
            return
        row, column, value = found
        if math.isnan(value):
            what, advice = "NaN", "Fill it in, or pass a dense X with preprocess='auto'."
        elif math.isinf(value):
            what, advice = "infinity", "Replace it with a number or a missing value."
        else:
            what, advice = f"{value:g}, which is too large for {dtype},", "Scale it, or use precision='float64'."
        where = describe(self.names, int(self.origins[column]))
        raise ValueError(f"{name} contains {what} in {where}, row {first_row + row}. {advice}")


def learn_schema(
    table: Table,
    rows: Array | None,
    weights: Array | None,
    categorical_features: Any,
    is_encoded: bool,
    more_to_come: bool,
) -> Schema:
    names = None if table.names is None else tuple(map(_plain_name, table.names))
    if table.is_numeric_array and (categorical_features is None or isinstance(categorical_features, str)):
        return Schema(table.shape[1], names, None)
    categorical = chosen_categorical(table, categorical_features)
    if any(categorical) and table.csr is not None:
        raise ValueError("categorical_features cannot be used with sparse X. One-hot encode it first.")
    if table.csr is not None:
        return Schema(table.shape[1], names, None)
    columns = learn_columns(table, rows, weights, categorical)
    if more_to_come or not is_encoded:
        columns = [Column("number") if column.kind == "empty" else column for column in columns]
    others = [index for index, column in enumerate(columns) if column.kind != "number"]
    if others and not is_encoded:
        raise ValueError(
            f"With preprocess=None every column must hold numbers, but {describe(names, others[0])} holds"
            f" {columns[others[0]].kind} values. Use preprocess='auto', or encode it first."
        )
    return Schema(table.shape[1], names, tuple(columns) if others else None)


def _plain_name(name: Any) -> str | int:
    return int(name) if isinstance(name, int | np.integer) else str(name)


@lru_cache(maxsize=1024)
def _codes(categories: tuple[str, ...]) -> dict[str, int]:
    return {label: code for code, label in enumerate(categories)}


def _features(column: Column, values: Array, where: str) -> list[Array]:
    kind = values.dtype.kind
    if column.kind == "empty":
        return [np.full(len(values), np.nan, np.float32)]
    if column.kind == "category":
        codes = _codes(column.categories)
        return [_convert(lambda cell: codes.get(as_label(cell), -1), values, where, "label")]
    if column.kind == "date":
        return calendar_features(seconds(values) if kind == "M" else _convert(as_moment, values, where, "date"))
    if kind in "biuf":
        return [values]
    if kind == "M":
        raise ValueError(f"In training, {where} held numbers, but now it holds dates.")
    return [seconds(values) if kind == "m" else _convert(as_number, values, where, "number")]


def _convert(convert: Callable[[Any], float], values: Array, where: str, expected: str) -> Array:
    try:
        return map_cells(convert, values)
    except ValueError as error:
        cell = next(cell for cell in values.tolist() if not reads_as(convert, cell))
        raise ValueError(f"In {where}, the cell {cell!r} is not a {expected}.") from error
    except TypeError as error:
        raise unreadable(where, error) from error
