"""Decides from the training rows what kind each column is."""

import math
import re
import warnings
from typing import Any, NamedTuple

import numpy as np

from fastmlp._core.records import Array
from fastmlp._table.cells import Coded, Reader, Zoned, as_coded, is_gap, is_missing, read_all, spread_sample
from fastmlp._table.dates import CONVERT_FIRST, DateColumn, learn_dates, learn_zoned, looks_like_date
from fastmlp._table.frames import Table
from fastmlp._table.labels import CategoryColumn, learn_labels, spell
from fastmlp._table.numbers import DURATION, FEW_VALUES, PLAIN, NumberColumn, learn_numbers, looks_like_number

NEARLY_ALL = 0.9  # text with this share of numbers or dates is a damaged column, not a set of labels
ROWS_OF_A_LEVEL = 5  # values that recur this often on average can serve as labels
MOST_GAP_MARKS = 3
BOUND = re.compile(r"[<>≤≥].*|.*\d\+")  # as <5 or 90+
VERSION = re.compile(r"\d[-.]\d\d?[-.]\d\d|\d\d[-.]\d[-.]\d\d")  # or a date, if there are many
DAY_MONTH_YEAR = re.compile(r"\s*\d\d?\W+(de )?\w+\W+(de )?(19|20)\d\d\b")
# An identifier may have a few duplicates: this share of the rows, with no label in more than so many.
STRAY_SHARE, STRAY_ROWS = 0.05, 10


class IgnoredColumn(NamedTuple):
    note: str  # why
    role: str  # it stays in the matrix, as a "number" that is always a gap or a "category" with no labels

    @property
    def value(self) -> float:
        return math.nan if self.role == "number" else -1

    @property
    def kind(self) -> str:
        return "ignored"

    def is_consistent(self) -> bool:
        return type(self.note) is str and self.role in ("number", "category")

    def reader(self, where: str) -> Reader:
        return lambda cell: self.value


Column = NumberColumn | DateColumn | CategoryColumn | IgnoredColumn
EMPTY = IgnoredColumn("empty in training", "number")
IDENTIFIER = IgnoredColumn("an identifier: its labels hardly ever recur", "category")


def describe(names: Any, index: int) -> str:
    return f"column {index if names is None else names[index]!r}"


def unreadable(read: Any, cell: Any, row: int, where: str) -> Exception:
    """The error for a cell that ``read`` refuses."""
    try:
        read(cell)
    except (ValueError, TypeError, OverflowError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        reason = error if type(error) is kind else f"cannot be read: {error}"
        return kind(f"In {where}, the cell {cell!r:.80} of row {row} {reason}.")
    raise AssertionError("the cell can be read")


def chosen_categorical(table: Table, categorical_features: Any) -> list[bool]:
    """Reads ``categorical_features``: "from_dtype", None, names, positions or a mask."""
    n_columns = table.shape[1]
    if isinstance(categorical_features, str):
        return table.declared_categorical()
    chosen = [] if categorical_features is None else np.asarray(categorical_features, object).tolist()
    if chosen and all(isinstance(item, bool | np.bool_) for item in chosen):
        if len(chosen) != n_columns:
            raise ValueError(f"categorical_features is a mask of {len(chosen)}, but X has {n_columns} columns.")
        return chosen
    named = {name: index for index, name in enumerate(table.names or ())}
    are_positions = [isinstance(item, int | np.integer) and 0 <= item < n_columns for item in chosen]
    is_name = [isinstance(item, str | int | np.integer) and item in named for item in chosen]
    if all(is_name) and not all(are_positions):
        are_positions = [False] * len(chosen)
    mask = [False] * n_columns
    for item, is_position, is_a_name in zip(chosen, are_positions, is_name, strict=True):
        if not is_position and not is_a_name:
            raise ValueError(f"categorical_features holds {item!r}, which is not the name or position of a column.")
        if is_position and named.get(item, item) != item:
            warnings.warn(
                f"categorical_features holds {item}, which is taken as the position of {describe(table.names, item)}"
                f" and not as the name of column {item}. To leave no doubt, pass a mask.",
                stacklevel=2,
            )
        mask[item if is_position else named[item]] = True
    return mask


def learn_column(table: Table, index: int, rows: Array | None, is_categorical: bool, more_to_come: bool) -> Column:
    cells, where = table.column(index, is_categorical), describe(table.names, index)
    if not is_categorical and not isinstance(cells, Coded):
        return _typed_column(cells, rows, more_to_come)
    coded = table.learned[index] = as_coded(cells)
    counts = coded.counts(rows)
    used = np.flatnonzero(counts)
    distinct = coded.pick(used)
    if not is_categorical:
        if all(map(is_gap if more_to_come or len(distinct) == 1 else is_missing, distinct)):
            return EMPTY
        if (column := _measured_column(coded, used, counts[used], rows, where)) is not None:
            return column
    labels, misfits = read_all(spell, distinct)
    if misfits:
        raise unreadable(spell, distinct[misfits[0]], coded.first_row(used[misfits[0]], rows) or 0, where)
    category, commonest = learn_labels(labels, counts[used], 1 if more_to_come else 2, where)
    return IDENTIFIER if category.coverage < STRAY_SHARE and commonest <= STRAY_ROWS else category


def _typed_column(cells: Array | Zoned, rows: Array | None, more_to_come: bool) -> Column:
    values = cells.instants if isinstance(cells, Zoned) else cells
    kind = values.dtype.kind
    can_be_empty = kind == "f" or (kind in "mM" and not more_to_come)
    if can_be_empty and np.isnan(values if rows is None else values[rows]).all():
        return EMPTY
    if kind == "M":
        return learn_zoned(cells, rows) if isinstance(cells, Zoned) else DateColumn()
    return NumberColumn(unit=DURATION) if kind == "m" else PLAIN


def _measured_column(coded: Coded, used: Array, counts: Array, rows: Array | None, where: str) -> Column | None:
    """A column of numbers or dates, or None for labels. ``counts`` are those of the ``used`` distinct cells."""
    cells = coded.pick(used)
    sample = [cell for cell in spread_sample(cells, 40) if not is_gap(cell)]
    texts = [cell for cell in sample if isinstance(cell, str)]
    column: NumberColumn | DateColumn
    if sample and all(isinstance(cell, str) and len(cell.strip()) == 8 and looks_like_date(cell) for cell in sample):
        column, values, misfits = learn_dates(cells, where)  # as 20240131
    elif 2 * sum(map(looks_like_number, sample)) >= len(sample) > 0:
        if (learned := learn_numbers(cells, where)) is None:
            return None
        column, values, misfits = learned
    elif len(cells) <= FEW_VALUES and any(VERSION.fullmatch(text) for text in texts):
        return None
    elif 2 * sum(map(looks_like_date, sample)) >= len(sample) > 0:
        column, values, misfits = learn_dates(cells, where)
    else:
        dated = list(filter(DAY_MONTH_YEAR.match, texts))
        if len(cells) > FEW_VALUES and 2 * len(dated) > len(sample):
            message = f"In {where}, text such as {dated[0]!r:.80} looks like dates, but not in a form that can be read"
            warnings.warn(f"{message}. It is taken as labels. {CONVERT_FIRST}.", stacklevel=2)
        return None
    if len(misfits):
        is_read = ~np.isnan(values)
        odd = [cells[position] for position in misfits]
        if not _are_gap_marks(odd, counts[misfits], counts[is_read]):
            row = coded.first_row(used[misfits], rows) or 0
            _judge_misfits(column, coded.distinct[coded.codes[row]], row, counts[misfits], counts[is_read], where)
            return None
        column = column._replace(gap_marks=tuple(sorted({cell.strip() for cell in odd})))
        warnings.warn(
            f"In {where}, which holds {column.kind}s, {list(column.gap_marks)} are read as gaps.", stacklevel=2
        )
    coded.known = column, used, values
    return column


def _are_gap_marks(odd: list[Any], odd_counts: Array, counts: Array) -> bool:
    """Whether the cells that are not values are a few words that recur, as "refused" among many incomes."""
    most = MOST_GAP_MARKS if counts.sum() > odd_counts.sum() else 1
    is_few = len(odd) <= most and len(counts) > FEW_VALUES and odd_counts.min() > 1
    if not is_few or not all(isinstance(cell, str) for cell in odd):
        return False
    # Gaps have one flag between them, which can stand for one bound.
    return not any(map(str.isdigit, "".join(odd))) or (len(odd) == 1 and BOUND.fullmatch(odd[0].strip()) is not None)


def _judge_misfits(column: Column, cell: Any, row: int, odd_counts: Array, counts: Array, where: str) -> None:
    """Returns if the column is to be labels, as 0, 1, 2 and 3+ are."""
    is_levels = counts.sum() >= ROWS_OF_A_LEVEL * len(counts)
    if is_levels and (len(counts) <= FEW_VALUES or odd_counts.min() > 1):
        return
    error = unreadable(column.reader(where), cell, row, where)
    if isinstance(error, TypeError):
        raise error
    advice = "Correct such cells or make them missing values; or, if they are all labels, name the column in"
    if counts.sum() >= NEARLY_ALL * (counts.sum() + odd_counts.sum()) - 1e-9:
        raise ValueError(
            f"Nearly all of {where} is {column.kind}s, but row {row} holds {cell!r:.80}. {advice} categorical_features."
        )
    if len(counts) > FEW_VALUES and not is_levels and counts.sum() > odd_counts.sum():
        warnings.warn(
            f"{error} So it is read as labels, not {column.kind}s. {advice} categorical_features.", stacklevel=2
        )
