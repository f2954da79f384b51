"""What one column's cells mean: numbers, moments in time or labels, however they are spelled."""

import datetime as dt
import math
import re
from collections.abc import Callable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from fastmlp._core.records import Array

SECOND = np.timedelta64(1, "s")
EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
DAY, WEEK, YEAR = 86_400, 7 * 86_400, 365.2425 * 86_400
FIRST_MONDAY = 4 * DAY
BOOLEANS = {"true": "1", "false": "0"}
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?)?")


def is_missing(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    if cell is None or type(cell).__name__ == "NAType":  # pandas.NA refuses to be compared
        return True
    return bool(cell != cell)


def as_number(cell: Any) -> float:
    """Raises ValueError or TypeError for anything else. A duration or a time of day is its seconds."""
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
    return float(cell)


def as_moment(cell: Any) -> float:
    """Seconds since 1970, in UTC where the cell has a time zone. Text must be ISO 8601, which is unambiguous."""
    if is_missing(cell):
        return math.nan
    if isinstance(cell, np.datetime64):
        return float(seconds(np.array(cell)))
    if isinstance(cell, str) and ISO_DATE.fullmatch(cell):
        cell = dt.datetime.fromisoformat(cell)
    if not isinstance(cell, dt.date):
        raise ValueError(f"{cell!r} is not a date")
    if not isinstance(cell, dt.datetime):
        cell = dt.datetime.combine(cell, dt.time())
    return float(((cell if cell.tzinfo else cell.replace(tzinfo=dt.UTC)) - EPOCH).total_seconds())


def as_label(cell: Any) -> str:
    """One spelling for each category, so that 1, 1.0 and "1" agree. A missing cell is the empty label."""
    if is_missing(cell):
        return ""
    if isinstance(cell, str):
        return str(cell)
    if isinstance(cell, Real | Decimal) and not isinstance(cell, bool):
        number: Any = cell
        return str(int(number)) if math.isfinite(number) and number == int(number) else f"{float(number):.7g}"
    return cell.decode() if isinstance(cell, bytes) else str(cell)


def reads_as(convert: Callable[[Any], float], cell: Any) -> bool:
    try:
        convert(cell)
    except (ValueError, TypeError):
        return False
    return True


def seconds(times: Array) -> Array:
    if times.dtype.kind == "M":
        times = times.astype("datetime64[us]") - np.datetime64(0, "us")
    return np.asarray(times / SECOND)


def map_cells(convert: Callable[[Any], float], values: Array) -> Array:
    """Converts each distinct cell once."""
    cells = values.tolist()
    converted = {cell: convert(cell) for cell in set(cells)}
    return np.fromiter(map(converted.__getitem__, cells), float, len(cells))


def calendar_features(moments: Array) -> list[Array]:
    """The moment itself, and its place in the day, the week and the year."""
    return [moments, moments % DAY, (moments - FIRST_MONDAY) % WEEK // DAY, moments % YEAR]
