"""Turns a table into a compact matrix of numbers and label codes, the same way at fit and at prediction."""

import math
import warnings
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from operator import call
from typing import Any, NamedTuple

import numpy as np

from fastmlp._core.records import Array, Source, SparseRows
from fastmlp._table.arrays import allocate_table, find_bad_value, readable, sparse_rows
from fastmlp._table.cells import Reader, as_coded
from fastmlp._table.columns import (
    EMPTY,
    IDENTIFIER,
    Column,
    IgnoredColumn,
    chosen_categorical,
    describe,
    learn_column,
    unreadable,
)
from fastmlp._table.dates import ROLES, DateColumn, calendar_features
from fastmlp._table.frames import Table
from fastmlp._table.labels import CategoryColumn, spell
from fastmlp._table.names import match_names, plain_name, require_unique
from fastmlp._table.numbers import PLAIN, NumberColumn
from fastmlp._table.report import ColumnReport, Report

LARGE_BATCH, NEARLY_ALL_NEW = 30, 0.9


class SchemaFields(NamedTuple):
    n_columns: int
    names: tuple[str | int, ...] | None
    columns: tuple[Column, ...] | None  # None when all are plain numbers


class Schema(SchemaFields):
    """A subclass, so that it has a place for what it works out from its fields. That is never saved."""

    _last_located: tuple[Any, list[int] | None] = None, None  # records tend to have the same keys, call after call

    def __getstate__(self) -> None:
        return None

    @property
    def _all_columns(self) -> tuple[Column, ...]:
        return self.columns or (PLAIN,) * self.n_columns

    @cached_property
    def _readers(self) -> list[Reader]:
        return [column.reader(describe(self.names, index)) for index, column in enumerate(self._all_columns)]

    @cached_property
    def _dates_backwards(self) -> list[int]:
        return [index for index, column in enumerate(self.columns or ()) if isinstance(column, DateColumn)][::-1]

    @cached_property
    def _numbers(self) -> list[tuple[int, NumberColumn]]:
        return [(index, column) for index, column in enumerate(self._all_columns) if isinstance(column, NumberColumn)]

    @cached_property
    def _percentages(self) -> list[tuple[int, NumberColumn]]:
        return [(index, column) for index, column in self._numbers if column.unit == "%"]

    @cached_property
    def _watched_labels(self) -> tuple[Array, list[str | int]]:
        """The places in the matrix, and the names, of the columns whose labels mostly recur."""
        watched = {
            place: index if self.names is None else self.names[index]
            for place, index in enumerate(self.origins.tolist())
            if isinstance(column := self._all_columns[index], CategoryColumn) and column.coverage > 0.5
        }
        return np.array(list(watched), np.intp), list(watched.values())

    @cached_property
    def has_text_names(self) -> bool:
        return self.names is not None and all(isinstance(name, str) for name in self.names)

    @property
    def origins(self) -> Array:
        """The table's column behind each column of the matrix."""
        widths = [len(ROLES) if isinstance(column, DateColumn) else 1 for column in self.columns or ()]
        return np.repeat(np.arange(self.n_columns), widths or 1)

    @property
    def roles(self) -> Array:
        """What each column of the matrix is: "number", "category" or one of a date's four ``ROLES``."""
        if self.columns is None:
            return np.full(self.n_columns, "number")
        return np.concatenate([ROLES if c.kind == "date" else [getattr(c, "role", c.kind)] for c in self.columns])

    @property
    def category_counts(self) -> Array:
        """For each column of the matrix, its number of labels, or -1 for a number."""
        if self.columns is None:
            return np.full(self.n_columns, -1)
        counts = np.array([len(getattr(column, "labels", ())) for column in self.columns])
        return np.where(self.roles == "category", counts[self.origins], -1)

    def report(self) -> Report:
        report = Report()
        for name, column in zip(self.names or range(self.n_columns), self._all_columns, strict=True):
            marks = [f"{mark!r} is a gap" for mark in getattr(column, "gap_marks", ())]
            report[name] = ColumnReport(column.kind, "; ".join(filter(None, (column.note, *marks))))
        return report

    def check(self, matrix_columns: int) -> None:
        """For a schema that was read from a file."""
        lengths = {len(part) for part in (self.names, self.columns) if part is not None}
        if lengths - {self.n_columns} or self.n_columns > matrix_columns or len(self.origins) != matrix_columns:
            raise ValueError("its columns do not fit its network")
        if self.names and (len(set(self.names)) < self.n_columns or not set(map(type, self.names)) <= {str, int}):
            raise ValueError("its columns' names are not distinct texts or integers")
        for index, column in enumerate(self.columns or ()):
            if not isinstance(column, Column) or not column.is_consistent():
                raise ValueError(f"its record of {describe(self.names, index)} is inconsistent")

    def locate(self, table: Table, owner: str) -> list[int] | None:
        """Where the table has each of our columns. None means just where they were."""
        if table.names is not None and (self.names is not None or table.is_records):
            given, (last, positions) = tuple(table.names), self._last_located
            if given != last:
                positions = None if given == self.names else match_names(self.names, self._all_columns, given, owner)
                self._last_located = given, positions
            return positions
        if table.shape[1] != self.n_columns:
            raise ValueError(
                f"X has {table.shape[1]} features, but {owner} is expecting {self.n_columns} features as input."
            )
        if table.names is None and self.has_text_names:
            message = f"X does not have valid feature names, but {owner} was fitted with feature names."
            warnings.warn(f"{message} Its columns are taken in order.", stacklevel=2)
        return None

    def to_matrix(
        self,
        table: Table,
        positions: list[int] | None,
        keep_sparse: bool,
        for_training: bool,
        rows: Array | None = None,
    ) -> Source:
        """A cell that cannot be read is an error in ``rows``, and a gap in any other row."""
        if self.columns is None and table.is_numeric_array:
            if table.csr is None:
                return readable(table.array, random_access=for_training)
            csr = table.csr if positions is None else table.csr[:, positions].sorted_indices()
            return sparse_rows(csr) if keep_sparse else csr.astype(float).toarray(out=allocate_table(csr.shape, float))
        try:
            if not for_training and (few := table.few_rows()) is not None:
                return self._read_rows(few, positions)
        except (ValueError, TypeError, OverflowError):
            pass  # reading by columns names the cell
        dtype = np.float32 if self.columns is None and table.is_float32 else float
        matrix = allocate_table((table.shape[0], self.n_columns + (len(ROLES) - 1) * len(self._dates_backwards)), dtype)
        features = iter(matrix.T)
        for index, column in enumerate(self._all_columns):
            values = self._read_column(table, index, index if positions is None else positions[index], rows)
            for feature in calendar_features(values) if isinstance(column, DateColumn) else [values]:
                next(features)[:] = feature
        return matrix

    def _read_rows(self, rows: Sequence[Sequence[Any]], positions: list[int] | None) -> Array:
        values = []
        if positions is not None:
            rows = [[cells[position] for position in positions] for cells in rows]
        for cells in rows:
            values.append(row := list(map(call, self._readers, cells)))
            for index in self._dates_backwards:
                row[index : index + 1] = calendar_features(row[index])
        for index, column in self._percentages if len(rows) == 1 else self._numbers:
            column.check_together([cells[index] for cells in rows], describe(self.names, index))
        return np.array(values, float)

    def _read_column(self, table: Table, index: int, position: int, rows: Array | None) -> Array | float:
        column, where = self.columns[index] if self.columns else PLAIN, describe(self.names, index)
        cells = table.learned.pop(position, None)
        if isinstance(column, IgnoredColumn):
            return column.value
        whole = cells or table.column(position, isinstance(column, CategoryColumn))
        if (values := column.read_array(whole, where)) is not None:
            return values
        coded = as_coded(whole)
        values, unread = np.full(len(coded.distinct), np.nan), np.arange(len(coded.distinct))
        if coded.known is not None and coded.known[0] is column:
            values[coded.known[1]] = coded.known[2]
            unread = np.delete(unread, coded.known[1])
        elif isinstance(column, NumberColumn):
            column.check_together(coded.pick(np.flatnonzero(coded.counts(rows))), where)
        values[unread], misfits = column.read_many(coded.pick(unread), self._readers[index], where)
        if len(misfits) and (row := coded.first_row(unread[misfits], rows)) is not None:
            raise unreadable(self._readers[index], coded.distinct[coded.codes[row]], table.first_row + row, where)
        return values[coded.codes]

    def warn_of_new_labels(self, matrix: Source) -> None:
        """For one call of a prediction: its matrix, or the first chunk of it."""
        if self.columns is None or matrix.shape[0] < LARGE_BATCH or isinstance(matrix, SparseRows):
            return
        places, names = self._watched_labels
        is_new = np.count_nonzero(matrix.take(places, axis=1) < 0, axis=0) >= NEARLY_ALL_NEW * len(matrix)
        if names := list(compress(names, is_new)):
            warnings.warn(
                f"Nearly all labels in the column(s) {names[:20]} were never seen in training, so they tell the model"
                " nothing. Check that they are spelled and coded as they were then.",
                stacklevel=2,
            )

    def new_labels(self, table: Table, rows: Array | None) -> dict[str | int, list[str]]:
        """By column, the labels in these rows that the schema does not hold, the commonest first."""
        positions, found = self.locate(table, "the model"), {}
        for index, column in enumerate(self.columns or ()):
            if not isinstance(column, CategoryColumn):
                continue
            coded = as_coded(table.column(index if positions is None else positions[index], as_labels=True))
            totals: Counter[str] = Counter()
            for cell, count in zip(coded.distinct, coded.counts(rows).tolist(), strict=True):
                if count and self._readers[index](cell) < 0:
                    totals[spell(cell)] += count
            # Where training left out labels that occurred once, such a label may well be one of them.
            if labels := [label for label, total in totals.most_common() if total > 1 or column.coverage == 1]:
                found[index if self.names is None else self.names[index]] = labels
        return found

    def with_new_labels(self, table: Table, rows: Array | None) -> "Schema":
        """Lists them after the known ones, which keep their codes."""
        if not (found := self.new_labels(table, rows)):
            return self
        columns: list[Any] = list(self._all_columns)
        for index, name in enumerate(self.names or range(self.n_columns)):
            if name in found:
                columns[index] = columns[index].with_labels(found[name], describe(self.names, index))
        return Schema(self.n_columns, self.names, tuple(columns))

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
    categorical_features: Any,
    is_encoded: bool,
    more_to_come: bool,
) -> Schema:
    """Only ``rows`` are looked at. With ``more_to_come``, no label is too rare and no column is ignored."""
    names = None if table.names is None else tuple(map(plain_name, table.names))
    require_unique([name for name, count in Counter(names).items() if count > 1])
    if table.is_numeric_array and (categorical_features is None or isinstance(categorical_features, str)):
        return Schema(table.shape[1], names, None)
    categorical = chosen_categorical(table, categorical_features)
    if table.csr is not None and not any(categorical):
        return Schema(table.shape[1], names, None)
    if table.csr is not None and table.frame is None:
        raise ValueError("categorical_features cannot be used with sparse X. One-hot encode it first.")
    columns = [learn_column(table, index, rows, chosen, more_to_come) for index, chosen in enumerate(categorical)]
    if more_to_come or not is_encoded:
        columns = [PLAIN if column is EMPTY else column for column in columns]
    others = [index for index, column in enumerate(columns) if column.kind != "number"]
    if others and not is_encoded:
        raise ValueError(
            f"With preprocess=None every column must hold numbers, but {describe(names, others[0])} holds"
            f" {'date' if columns[others[0]].kind == 'date' else 'category'} values. Use preprocess='auto', or encode"
            " it first."
        )
    if ignored := [index if names is None else names[index] for index in others if columns[index] is IDENTIFIER]:
        warnings.warn(
            f"The column(s) {ignored} are ignored as identifiers, since their labels hardly ever recur. If one holds"
            " numbers or dates, convert it; otherwise drop it.",
            stacklevel=2,
        )
    is_plain = not others and all(column == PLAIN for column in columns)
    return Schema(table.shape[1], names, None if is_plain else tuple(columns))
