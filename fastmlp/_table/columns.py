"""Decides from the training rows what kind each column is, and which categories it has."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np

from fastmlp._core.records import Array
from fastmlp._table.cells import as_label, as_moment, as_number, is_missing, reads_as
from fastmlp._table.frames import Table

NEARLY_ALL = 0.9  # text with this share of numbers or dates is a damaged column, not a set of labels
MOST_CATEGORIES = 256  # of one column
CATEGORY_BUDGET = 1024  # of all columns together
CATEGORIES_ALWAYS_ALLOWED = 8  # for each column, whatever the budget


class Column(NamedTuple):
    kind: str  # "number", "date", "category" or "empty"
    categories: tuple[str, ...] = ()  # the commonest first


def describe(names: Any, index: int) -> str:
    return f"column {index if names is None else names[index]!r}"


def unreadable(where: str, error: TypeError) -> TypeError:
    return TypeError(f"In {where}, each argument must be a string, a number or a date, as in training: {error}.")


def chosen_categorical(table: Table, categorical_features: Any) -> list[bool]:
    """Reads ``categorical_features``: "from_dtype", None, names, positions or a mask."""
    n_columns = table.shape[1]
    if isinstance(categorical_features, str):
        return [table.is_declared_categorical(index) for index in range(n_columns)]
    chosen = [] if categorical_features is None else np.asarray(categorical_features, object).tolist()
    if chosen and all(isinstance(item, bool | np.bool_) for item in chosen):
        if len(chosen) != n_columns:
            raise ValueError(f"categorical_features is a mask of {len(chosen)}, but X has {n_columns} columns.")
        return chosen
    mask = [False] * n_columns
    for item in chosen:
        if isinstance(item, str) and item in (table.names or ()):
            item = (table.names or []).index(item)
        if not isinstance(item, int | np.integer) or not 0 <= item < n_columns:
            raise ValueError(f"categorical_features holds {item!r}, which is not the name or position of a column.")
        mask[item] = True
    return mask


def learn_columns(table: Table, rows: Array | None, weights: Array | None, categorical: list[bool]) -> list[Column]:
    """``weights`` are those of ``rows``."""
    columns = []
    for index, is_categorical in enumerate(categorical):
        values = table.column(index)
        if not is_categorical and values.dtype.kind in "biufmM":
            is_empty = values.dtype.kind in "fmM" and np.isnan(values if rows is None else values[rows]).all()
            columns.append(Column("empty" if is_empty else "date" if values.dtype.kind == "M" else "number"))
            continue
        where = describe(table.names, index)
        counts = _count_cells(values if rows is None else values[rows], weights, where)
        kind = "category" if is_categorical else _kind_of(counts, values, where)
        columns.append(Column(kind, _common_labels(counts, weights) if kind == "category" else ()))
    return _within_budget(columns)


def _count_cells(values: Array, weights: Array | None, where: str) -> Any:
    cells = values.tolist()
    try:
        if weights is None:
            return Counter(cells)
        totals: dict[Any, float] = defaultdict(float)
        for cell, weight in zip(cells, weights.tolist(), strict=True):
            totals[cell] += weight
        return totals
    except TypeError as error:
        raise unreadable(where, error) from error


def _kind_of(counts: dict[Any, float], values: Array, where: str) -> str:
    present = {cell: count for cell, count in counts.items() if not is_missing(cell)}
    if not present:
        return "empty"
    tolerated = (1 - NEARLY_ALL) * sum(present.values()) * (1 + 1e-9)
    for kind, convert in (("number", as_number), ("date", as_moment)):
        misfit, misfit_count = None, 0.0
        for cell, count in present.items():
            if not reads_as(convert, cell):
                misfit, misfit_count = misfit or cell, misfit_count + count
                if misfit_count > tolerated:
                    break
        if misfit is None:
            return kind
        if misfit_count <= tolerated:
            row = next(row for row, cell in enumerate(values.tolist()) if not is_missing(cell) and cell == misfit)
            raise ValueError(
                f"Nearly all of {where} is {kind}s, but row {row} holds {misfit!r}. Correct such cells or make them"
                " missing values; or, if they are all labels, name the column in categorical_features."
            )
    return "category"


def _common_labels(counts: dict[Any, float], weights: Array | None) -> tuple[str, ...]:
    """A label that occurs once, as an identifier does, could only be memorised."""
    totals: dict[str, float] = defaultdict(float)
    for cell, count in counts.items():
        totals[as_label(cell)] += count
    one_row = 1.0 if weights is None else min(1.0, float(weights.mean()))
    repeated = [label for label, total in totals.items() if total > 1.5 * one_row]
    return tuple(sorted(repeated, key=lambda label: (-totals[label], label)))


def _within_budget(columns: list[Column]) -> list[Column]:
    sizes = np.array([len(column.categories) for column in columns])
    most = MOST_CATEGORIES
    while most > CATEGORIES_ALWAYS_ALLOWED and np.minimum(sizes, most).sum() > CATEGORY_BUDGET:
        most -= 1
    return [column._replace(categories=column.categories[:most]) for column in columns]
