"""A column of dates. Its value is the seconds since 1970 on the column's own wall clock."""

import datetime as dt
import math
import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastmlp._core.records import Array
from fastmlp._table import date_text
from fastmlp._table.cells import (
    Cells,
    Reader,
    Zoned,
    is_gap,
    read_all,
    require_single_value,
    seconds,
    shape_of,
    spread_sample,
)
from fastmlp._table.date_text import DAY_FIRST, FIRST_YEAR, MONTH_FIRST, ORDERS, YEAR_FIRST
from fastmlp._table.zones import DAY, HOUR, name_of, offset_at, offsets_at, spell_offset, zone_named

WEEK, YEAR = 7 * DAY, 365.2425 * DAY
FIRST_MONDAY = 4 * DAY
EPOCH, UTC_EPOCH = dt.datetime(1970, 1, 1), dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
ROLES = ("moment", "time_of_day", "weekday", "time_of_year")
CONVERT_FIRST = "Convert the column to dates first, as with pandas.to_datetime(column, dayfirst=...)"


def calendar_features(moments: Any) -> list[Any]:
    """The moment itself, and its place in the day, the week and the year; of one number or an array."""
    return [moments, moments % DAY, (moments - FIRST_MONDAY) % WEEK // DAY, moments % YEAR]


class DateColumn(NamedTuple):
    order: str = ""  # of numeric text such as 01/02/2024: one of ORDERS, or "" if training had none
    first_year: int = FIRST_YEAR  # of the hundred that a two-digit year can mean
    zone: str = ""  # the IANA name of the wall clock, if it is known
    offsets: tuple[float, ...] = ()  # or else the seconds by which training's times were ahead of UTC
    takes_naive: bool = True  # whether a time without a zone is known to be on the wall clock
    gap_marks: tuple[str, ...] = ()  # the column's own, beside the usual ones

    @property
    def kind(self) -> str:
        return "date"

    @property
    def note(self) -> str:
        clock = self.zone or ", ".join(map(spell_offset, self.offsets[:4])) + ", ..." * (len(self.offsets) > 4)
        return "; ".join(filter(None, (self.order, f"local time in {clock}" if clock else "no time zone")))

    def is_consistent(self) -> bool:
        return (
            self.order in ("", *ORDERS)
            and type(self.first_year) is int
            and 1 <= self.first_year <= 9900
            and (self.zone == "" or zone_named(self.zone) is not None)
            and all(abs(offset) < DAY for offset in self.offsets)
            and all(type(mark) is str for mark in self.gap_marks)
        )

    def reader(self, where: str) -> Reader:
        zone = zone_named(self.zone) if self.zone else None

        def read(cell: Any) -> float:
            if self.gap_marks and isinstance(cell, str) and cell.strip() in self.gap_marks:
                return math.nan
            moment = as_datetime(cell, self.order, self.first_year)
            if moment is None:
                return math.nan
            if (own := moment.utcoffset()) is None:
                if not self.takes_naive:
                    raise ValueError(self._lacks_zone())
                return dt.datetime.__sub__(moment, EPOCH).total_seconds()
            instant = dt.datetime.__sub__(moment, UTC_EPOCH).total_seconds()
            return instant + (offset_at(instant, zone) if zone else self._offset_for(own.total_seconds(), where))

        return read

    def read_array(self, cells: Cells, where: str) -> Array | None:
        """All at once, if the cells' type allows it."""
        if isinstance(cells, Zoned):
            instants = seconds(cells.instants)
            if self.zone:
                return instants + offsets_at(instants, zone_named(self.zone))
            own, which = np.unique(np.nan_to_num(offsets_at(instants, cells.zone), nan=DAY), return_inverse=True)
            try:
                return instants + np.array([self._offset_for(x, where) if x < DAY else 0 for x in own.tolist()])[which]
            except ValueError as error:
                raise ValueError(f"In {where}, a time {error}.") from None
        return (
            seconds(cells) if isinstance(cells, np.ndarray) and cells.dtype.kind == "M" and self.takes_naive else None
        )

    def _lacks_zone(self) -> str:
        return (
            f"has no time zone, but training had one ({self.note}). Say which it is in, as with pandas' tz_localize"
            " or an offset in the text"
        )

    def _offset_for(self, own: float, where: str) -> float:
        """The wall clock's offset from UTC at a time that is itself written with the offset ``own``."""
        seen = self.offsets
        if not seen:
            message = f"In training, {where} had no time zone, and now it has. Its times are read as they are written"
            warnings.warn(f"{message}; convert them to the zone that training meant, and remove it.", stacklevel=2)
            return own
        if own in seen:
            return own
        if len(seen) == 1:  # an hour's difference is the other half of the year, if it is not UTC
            return own if own and abs(own - seen[0]) == HOUR else seen[0]
        if own and (len(seen) > 2 or seen[1] - seen[0] > HOUR):  # times from many places
            return own
        raise ValueError(
            f"is in {spell_offset(own)}, and training ({self.note}) does not tell what the local time then was."
            " Convert it to local time, or fit on a column that has a named time zone"
        )


def as_datetime(cell: Any, order: str = "", first_year: int = FIRST_YEAR) -> dt.datetime | None:
    """None for a gap."""
    if isinstance(cell, str):
        try:
            return date_text.parse(cell, order, first_year)
        except date_text.AmbiguousDateError:
            raise ValueError(f"may have the day or the month first. {CONVERT_FIRST}") from None
        except ValueError:
            if is_gap(cell):
                return None
            raise ValueError(f"is not a date{f' with the {order}' if order else ''}") from None
    if is_gap(cell):
        return None
    if isinstance(cell, np.datetime64):
        cell = cell.astype("datetime64[us]").item()
    if isinstance(cell, dt.date):
        return cell if isinstance(cell, dt.datetime) else dt.datetime(cell.year, cell.month, cell.day)
    if hasattr(cell, "start_time"):  # a pandas period
        return cell.start_time
    if isinstance(cell, int | float | np.integer) and cell % 1 == 0:  # 20240131, once a CSV file has been read
        return as_datetime(str(int(cell)))
    if isinstance(cell, bytes):
        return as_datetime(cell.decode(), order, first_year)
    require_single_value(cell)
    raise ValueError("is not a date")


def learn_zoned(cells: Zoned, rows: Array | None) -> DateColumn:
    if name := name_of(cells.zone):
        return DateColumn(zone=name, takes_naive=False)
    offsets = offsets_at(seconds(cells.instants if rows is None else cells.instants[rows]), cells.zone)
    return _with_offsets(DateColumn(takes_naive=False), set(np.unique(offsets[~np.isnan(offsets)]).tolist()))


def _with_offsets(column: DateColumn, offsets: set[float]) -> DateColumn:
    return column._replace(zone="UTC") if offsets == {0} else column._replace(offsets=tuple(sorted(offsets)))


def looks_like_date(cell: Any) -> bool:
    """Whether it can be read in some order. Codes such as 1234-05 can be too, so the year must be likely."""
    if isinstance(cell, int | float | np.number):
        return False
    for order in ORDERS:
        for moment in filter(None, read_all(partial(as_datetime, order=order), [cell], None)[0]):
            return not isinstance(cell, str) or 1600 < moment.year < 2300 or bool(date_text.ISO.match(_shape(cell)))
    return False


def _shape(text: str) -> str:
    return shape_of(text).decode() if "-" in text else ""


def learn_dates(cells: list[Any], where: str) -> tuple[DateColumn, list[float], list[int]]:
    """The column, each cell's value, and the positions of those that are not dates."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    shapes = list(map(shape_of, map(date_text.tidy, texts)))
    layouts = {shape: date_text.layout_of(shape, DAY_FIRST) for shape in set(shapes)}
    numeric = set(filter(date_text.depends_on_order, layouts))
    order = _order_of([text for text, shape in zip(texts, shapes, strict=True) if shape in numeric], where)

    def parse_all(first_year: int) -> tuple[list[Any], list[int]]:
        return read_all(lambda cell: as_datetime(cell, order or DAY_FIRST, first_year), cells, None)

    moments, misfits = parse_all(first_year := FIRST_YEAR)
    if any(layout and layout.has_short_year for layout in layouts.values()):
        first_year = _first_year({moment.year % 100 for moment in moments if moment})
        moments, misfits = (moments, misfits) if first_year == FIRST_YEAR else parse_all(first_year)

    zones = {moment.tzinfo and name_of(moment.tzinfo) for moment in moments if moment}
    column = DateColumn(order, first_year, takes_naive=None in zones)
    if zones == {None}:
        return column, [dt.datetime.__sub__(x, EPOCH).total_seconds() if x else math.nan for x in moments], misfits
    if len(names := {name for name in zones if name is not None}) == 1 and "" not in names:
        column = column._replace(zone=names.pop())
    else:
        offsets = {moment.utcoffset() for moment in moments if moment} - {None}
        column = _with_offsets(column, {offset.total_seconds() for offset in offsets})
    return column, list(map(column.reader(where), moments)), misfits


def _order_of(texts: list[str], where: str) -> str:
    """The order in which the most of these numeric dates can be read."""
    if not texts:
        return ""
    for tried in (spread_sample(texts, 200), texts):
        readings = {order: read_all(partial(as_datetime, order=order), tried, None) for order in ORDERS}
        misfits = {order: len(reading[1]) for order, reading in readings.items()}
        years = {order: len({moment.year for moment in reading[0] if moment}) for order, reading in readings.items()}
        best = min(DAY_FIRST, MONTH_FIRST, key=misfits.__getitem__)
        # Read with the year last, the days of 24-01-31 and its like would be some thirty different years.
        has_days_last = years[YEAR_FIRST] < 25 <= years[best] <= 31 and misfits[YEAR_FIRST] == misfits[best]
        has_short_year = getattr(date_text.layout_of(shape_of(date_text.tidy(tried[0])), best), "has_short_year", False)
        if has_short_year and (has_days_last or misfits[YEAR_FIRST] < misfits[best]):
            return YEAR_FIRST
        if misfits[DAY_FIRST] != misfits[MONTH_FIRST]:
            return best
    pairs = zip(texts, readings[DAY_FIRST][0], readings[MONTH_FIRST][0], strict=True)
    doubtful = next((text for text, first, second in pairs if first != second), None)
    if doubtful is None or date_text.is_dotted(shape_of(doubtful.strip())):
        return "" if doubtful is None else DAY_FIRST
    raise ValueError(
        f"In {where}, dates such as {doubtful!r} may have the day or the month first, and the column does not show"
        f" which. {CONVERT_FIRST}; or, if they are labels, name it in categorical_features."
    )


def _first_year(short_years: set[int]) -> int:
    """The start of a hundred years that is nearest the usual one, and does not cut through the column's years."""

    def cost(first: int) -> tuple[int, int]:
        return sum(year % 100 in short_years for year in range(first - 3, first + 3)), abs(first - FIRST_YEAR)

    return min(range(1900, 2000), key=cost)
