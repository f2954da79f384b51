"""A column of dates. Its value is the seconds since 1970 on the column's own wall clock."""

import datetime as dt
import math
import warnings
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from fastmlp._core.records import Array
from fastmlp._table import date_text
from fastmlp._table.cells import (
    REMEMBERED_TEXTS,
    Cells,
    Reader,
    Zoned,
    is_gap,
    read_all,
    read_rest,
    require_single_value,
    seconds,
    spread_sample,
)
from fastmlp._table.date_text import DAY_FIRST, FIRST_YEAR, MONTH_FIRST, ORDERS, YEAR_FIRST
from fastmlp._table.shapes import Alike, group_by_shape, shape_of
from fastmlp._table.zones import DAY, HOUR, name_of, offset_at, offsets_at, spell_offset, zone_named

WEEK, YEAR = 7 * DAY, 365.2425 * DAY
FIRST_MONDAY = 4 * DAY
EPOCH, UTC_EPOCH = dt.datetime(1970, 1, 1), dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
MICROSECOND = dt.timedelta(microseconds=1)
_since = dt.datetime.__sub__  # not pandas' own subtraction, which is slow and can overflow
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

        @lru_cache(REMEMBERED_TEXTS)
        def parse(text: str) -> dt.datetime | None:
            return None if text.strip() in self.gap_marks else as_datetime(text, self.order, self.first_year)

        def read(cell: Any) -> float:
            moment = parse(cell) if isinstance(cell, str) else as_datetime(cell, self.order, self.first_year)
            if moment is None:
                return math.nan
            if (own := moment.utcoffset()) is None:
                if not self.takes_naive:
                    raise ValueError(self._lacks_zone())
                return _since(moment, EPOCH).total_seconds()
            instant = _since(moment, UTC_EPOCH).total_seconds()
            return instant + (offset_at(instant, zone) if zone else self._offset_for(own.total_seconds(), where))

        return read

    def read_array(self, cells: Cells, where: str) -> Array | None:
        """All at once, if the cells' type allows it."""
        if isinstance(cells, Zoned):
            instants = seconds(cells.instants)
            try:
                return self._on_wall_clock(instants, instants if self.zone else offsets_at(instants, cells.zone), where)
            except ValueError as error:
                raise ValueError(f"In {where}, a time {error}.") from None
        return (
            seconds(cells) if isinstance(cells, np.ndarray) and cells.dtype.kind == "M" and self.takes_naive else None
        )

    def read_many(self, cells: list[Any], read: Reader, where: str) -> tuple[Array, Array]:
        """Each cell's value, and the positions of those that have none."""
        times, offsets = _parse_alike(list(group_by_shape(cells)), len(cells), self.order, self.first_year)
        try:
            values = self._values(times, offsets, where)
        except ValueError:  # the cell's own reader names it
            values = np.full(len(cells), np.nan)
        return read_rest(read, cells, values)

    def _values(self, times: Array, offsets: Array, where: str) -> Array:
        values = seconds(times) if self.takes_naive else np.full(len(times), np.nan)
        if (has_zone := ~np.isnan(offsets)).any():
            instants = times[has_zone] - offsets[has_zone].astype("timedelta64[s]")
            values[has_zone] = self._on_wall_clock(seconds(instants), offsets[has_zone], where)
        return values

    def _on_wall_clock(self, instants: Array, own_offsets: Array, where: str) -> Array:
        if self.zone:
            return instants + offsets_at(instants, zone_named(self.zone))
        distinct, which = np.unique(own_offsets, return_inverse=True)
        return (
            instants + np.array([x if math.isnan(x) else self._offset_for(x, where) for x in distinct.tolist()])[which]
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
    return _with_offsets(DateColumn(takes_naive=False), offsets)


def _with_offsets(column: DateColumn, offsets: Array) -> DateColumn:
    seen = tuple(np.unique(offsets[~np.isnan(offsets)]).tolist())
    return column._replace(zone="UTC") if seen == (0,) else column._replace(offsets=seen)


def looks_like_date(cell: Any) -> bool:
    """Whether it can be read in some order. Codes such as 1234-05 can be too, so the year must be likely."""
    if isinstance(cell, int | float | np.number):
        return False
    for order in ORDERS:
        for moment in filter(None, read_all(partial(as_datetime, order=order), [cell], None)[0]):
            return 1600 < moment.year < 2300 or not isinstance(cell, str) or shape_of(cell).startswith(b"0000-00-00")
    return False


def _parse_alike(groups: list[Alike], size: int, order: str, first_year: int) -> tuple[Array, Array]:
    """The times as written and their offsets, of the texts that can be parsed together. The others are gaps."""
    times, offsets = np.full(size, np.datetime64("NaT", "us")), np.full(size, np.nan)
    for alike in groups:
        if parsed := date_text.parse_alike(alike, order, first_year):
            times[alike.positions], offsets[alike.positions] = parsed
    return times, offsets


def learn_dates(cells: list[Any], where: str) -> tuple[DateColumn, Array, Array]:
    """The column, each cell's value, and the positions of those that are not dates."""
    groups = list(group_by_shape(cells))
    shapes = [shape_of(date_text.tidy(alike.example)) for alike in groups]
    numeric = [
        alike.positions for alike, shape in zip(groups, shapes, strict=True) if date_text.depends_on_order(shape)
    ]
    order = _order_of([cells[position] for position in np.concatenate(numeric).tolist()], where) if numeric else ""
    column = DateColumn(order)
    times, offsets, zones, misfits = _parse(cells, groups, column)
    if any(layout and layout.has_short_year for layout in (date_text.layout_of(s, DAY_FIRST) for s in shapes)):
        years = np.unique(times[~np.isnat(times)].astype("datetime64[Y]").astype(int) + 1970)
        column = column._replace(first_year=_first_year(set((years % 100).tolist())))
        if column.first_year != FIRST_YEAR:
            times, offsets, zones, misfits = _parse(cells, groups, column)
    column = column._replace(takes_naive=bool(np.isnan(offsets[~np.isnat(times)]).any()))
    column = (
        column._replace(zone=zones.pop()) if len(zones) == 1 and "" not in zones else _with_offsets(column, offsets)
    )
    return column, column._values(times, offsets, where), misfits


def _parse(cells: list[Any], groups: list[Alike], column: DateColumn) -> tuple[Array, Array, set[str], Array]:
    """The times as written, their offsets, the names of their zones, and the positions of the misfits."""
    times, offsets = _parse_alike(groups, len(cells), column.order, column.first_year)
    rest = np.flatnonzero(np.isnat(times))
    read = partial(as_datetime, order=column.order, first_year=column.first_year)
    moments, misfits = read_all(read, [cells[position] for position in rest.tolist()], None)
    found, moments = rest[[moment is not None for moment in moments]], list(filter(None, moments))
    own = [moment.utcoffset() for moment in moments]
    offsets[found] = [math.nan if offset is None else offset.total_seconds() for offset in own]
    times[found] = [
        (_since(x, EPOCH) if offset is None else _since(x, UTC_EPOCH) + offset) // MICROSECOND
        for x, offset in zip(moments, own, strict=True)
    ]
    return times, offsets, {name_of(moment.tzinfo) for moment in moments if moment.tzinfo}, rest[misfits]


def _order_of(texts: list[str], where: str) -> str:
    """The order in which the most of these numeric dates can be read."""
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
