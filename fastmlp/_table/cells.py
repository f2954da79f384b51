"""One column's cells, in the three forms that every container is brought to, and what a gap looks like."""

import datetime as dt
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmlp._core.records import Array
from fastmlp._table.shapes import factorise

Reader = Callable[[Any], float]  # raises ValueError or TypeError, with the rest of the sentence "the cell ..."

REMEMBERED_TEXTS = 256  # by each reader, since the days and prices of single records recur
SECOND = np.timedelta64(1, "s")
BOOLEANS = {"true": "1", "false": "0"}
YES_AND_NO = {"yes": "1", "no": "0"}
# What programs write for a gap, and what people do. Only the latter could also be a label.
NULLS = frozenset(("", "nan", "-nan", "nat", "null", "(null)", "<na>", "n/a", "#n/a", "#na", "\\n"))
GAP_MARKS = NULLS | {
    *("na", "n.a.", "n.a", "n/d", "n.d.", "none", "nil", "missing", "unknown", "undefined", "not available"),
    *("-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "\N{MINUS SIGN}", "?", "??", "???", ".", "..", "..."),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "0000-00-00", "0000-00-00 00:00:00"),
}


class Zoned(NamedTuple):
    """A column of times that has a time zone."""

    instants: Array  # datetime64, in UTC
    zone: dt.tzinfo


class Coded:
    """A column of text or other objects. Each distinct cell is read once."""

    def __init__(self, distinct: list[Any], codes: Array) -> None:
        self.distinct, self.codes = distinct, codes
        # What learning has read already: the column's record, positions in `distinct`, and their values.
        self.known: tuple[Any, Array, Array] | None = None

    def counts(self, rows: Array | None) -> Array:
        return np.bincount(self.codes if rows is None else self.codes[rows], minlength=len(self.distinct))

    def pick(self, positions: Array) -> list[Any]:
        if len(positions) == len(self.distinct):
            return self.distinct
        return [self.distinct[position] for position in positions.tolist()]

    def first_row(self, positions: Any, rows: Array | None) -> int | None:
        """The first of ``rows`` that holds one of these distinct cells."""
        found = np.flatnonzero(np.isin(self.codes, positions))
        found = found if rows is None else found[np.isin(found, rows)]
        return int(found[0]) if len(found) else None


Cells = Array | Zoned | Coded  # an array holds numbers, booleans, durations or times without a zone


def from_objects(cells: list[Any]) -> Array | Coded:
    types = set(map(type, cells))
    if types <= {float, type(None)}:
        return np.array(cells, float)
    # Other cells may be equal and yet read differently, as True and 1 or one instant in two zones.
    if types <= {str, int, float, dt.date, type(None)} or types <= {str, bool, type(None)}:
        return Coded(*factorise(cells))
    return Coded(cells, np.arange(len(cells)))


def from_array(values: Array) -> Array | Coded:
    return values if values.dtype.kind in "biufmM" else from_objects(values.tolist())


def as_coded(cells: Cells) -> Coded:
    if isinstance(cells, Coded):
        return cells
    values = cells.instants if isinstance(cells, Zoned) else cells
    distinct, codes = np.unique(values, return_inverse=True)
    return Coded(list(distinct) if values.dtype.kind in "mM" else distinct.tolist(), codes)


def read_all(read: Callable[[Any], Any], cells: Sequence[Any], unread: Any = math.nan) -> tuple[list[Any], list[int]]:
    """Each cell's value, and the positions of the cells that have none."""
    values: list[Any] = []
    misfits: list[int] = []
    remaining = iter(cells)
    while len(values) < len(cells):
        try:
            for cell in remaining:
                values.append(read(cell))
        except (ValueError, TypeError, OverflowError):
            misfits.append(len(values))
            values.append(unread)
    return values, misfits


def read_rest(read: Reader, cells: list[Any], values: Array) -> tuple[Array, Array]:
    """Fills the NaNs of ``values`` cell by cell. Also returns the positions of the cells that have no value."""
    rest = np.flatnonzero(np.isnan(values))
    values[rest], misfits = read_all(read, [cells[position] for position in rest.tolist()])
    return values, rest[misfits]


def spread_sample(cells: list[Any], size: int) -> list[Any]:
    return cells[:: -(-len(cells) // size) or 1]


def is_missing(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    if cell is None or type(cell).__name__ == "NAType":  # pandas.NA refuses to be compared
        return True
    is_unequal = cell != cell
    return isinstance(is_unequal, bool | np.bool_) and bool(is_unequal)


def is_gap(cell: Any) -> bool:
    """Whether a cell among numbers or dates stands for no value."""
    return cell.strip().lower() in GAP_MARKS if isinstance(cell, str) else is_missing(cell)


def require_single_value(cell: Any) -> None:
    if isinstance(cell, list | dict | set | np.ndarray) or type(cell).__name__ == "Series":
        raise TypeError(
            f"is a {type(cell).__name__}, but each argument must be a string, a number or a date."
            " Give each value a column of its own; a dict is one row"
        )


def as_number(cell: Any) -> float:
    """A plainly written number. A duration or a time of day is its seconds."""
    if is_missing(cell):
        return math.nan
    if isinstance(cell, str):
        return float(BOOLEANS.get(cell.strip().lower(), cell))
    if isinstance(cell, np.timedelta64):
        return float(cell / SECOND)
    if isinstance(cell, dt.timedelta):
        return cell.total_seconds()
    if isinstance(cell, dt.time):
        return 3600 * cell.hour + 60 * cell.minute + cell.second + cell.microsecond / 1e6
    if isinstance(cell, np.datetime64 | np.complexfloating):  # float() would take them
        raise TypeError(f"{cell!r} is not a real number")
    return float(cell)


def map_cells(convert: Reader, values: Array) -> Array:
    return np.fromiter(map(convert, values.tolist()), float, len(values))


def seconds(times: Array) -> Array:
    """Of durations, or of times since 1970."""
    if times.dtype.kind == "M":
        times = times.astype("datetime64[us]") - np.datetime64(0, "us")
    return np.asarray(times / SECOND)
