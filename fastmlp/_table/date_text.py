"""Dates as text. The standard library parses ISO 8601, and dateutil works out every other form.

dateutil takes 60 microseconds for a cell, and swaps day and month where it sees fit. So it is shown one made-up date of
each shape, which tells where that shape keeps its fields. The cells' digits are then copied into ISO order.
"""

import datetime as dt
import re
from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from fastmlp._core.records import Array
from fastmlp._table.shapes import FEWEST_AT_ONCE, LONGEST_VALUE, NARROWED, Alike, as_strings, shape_of

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = ORDERS = "day first", "month first", "year first"
FIRST_YEAR = 1950  # of the hundred that a two-digit year can mean, unless a column shows otherwise

# These match shapes, in which every digit is a zero.
ISO = re.compile(r"0000(-00-00|0000|-?W00(-?0)?)([T ]00(:?00){0,2}([.,]0+)?(Z|[+-]00(:?00)?)?)?")
FOR_NUMPY = re.compile(r"0000-00-00([T ]00(:00(:00(\.0{1,9})?)?)?)?(?P<zone>Z|[+-][0:]+|)")
CLOCK = re.compile(
    r"(?:(?<=0)[T:_]|(?<![0:]))(?P<hour>00?)(?=:00| ?[ap]\.?m\b)(?P<rest>(?::00){0,2}(?:[.,]0+)?)"
    r" *(?:(?P<half>[ap])\.?m\b\.?)? *(?P<utc>Z\b|UTC|GMT)? ?(?:(?P<sign>[+-])(?P<ahead>00?)(?P<minutes>:?00)?)?"
    r"(?-i: ?[A-Z]{1,3}T\b| ?[(\[].*)?",
    re.IGNORECASE,
)
SHORT_YEAR = re.compile(r"00?([-./])00?\1(00)|(?=.*[a-z]{3})(\D*00?\D+00|[a-z]+(-| ?')00)", re.IGNORECASE)

# Periods, which stand for their first day.
QUARTER = re.compile(r"(?P<year>\d{4})[- ]?Q(?P<quarter>[1-4])|Q(?P<first>[1-4])[-/ ]?(?P<last>\d{4})", re.IGNORECASE)
YEAR_OR_WEEK = re.compile(r"(?P<year>1[6-9]\d\d|2[0-2]\d\d)|(?P<day>\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d")
EAST_ASIAN = str.maketrans("年月日년월일", "-- -- ") | NARROWED


class Layout(NamedTuple):
    """How to respell the text of one shape in ISO 8601."""

    template: str
    fields: Callable[[str], Any]
    has_short_year: bool = False
    half_day: int | None = None  # the hours that AM or PM adds


def parse(text: str, order: str, first_year: int) -> dt.datetime:
    """With no ``order``, only text that can be read in one way."""
    text = tidy(text)
    if not order and depends_on_order(shape := shape_of(text)):
        return _parse_either_way(text, shape, first_year)
    layout = layout_of(shape_of(text), order or DAY_FIRST) if len(text) <= LONGEST_VALUE else None
    if layout is None:
        return _start_of_period(text)
    template, fields, has_short_year, half_day = layout
    moment = dt.datetime.fromisoformat(template % fields(text))
    if has_short_year:
        moment = moment.replace(_full_year(moment.year, first_year))
    return moment if half_day is None else moment.replace(hour=_full_hour(moment.hour, half_day))


def _full_year(year: Any, first_year: int) -> Any:
    return first_year + (year - first_year) % 100


def _full_hour(hour: Any, half_day: int) -> Any:
    return hour + (hour <= 12) * (hour % 12 + half_day - hour)


def parse_alike(alike: Alike, order: str, first_year: int) -> tuple[Array, Array] | None:
    """What ``parse`` gives, all at once: the times as written, and their offsets in seconds (NaN for none).

    None leaves the texts to ``parse``.
    """
    shape = alike.shape.strip()
    if len(alike.texts) < FEWEST_AT_ONCE or (not order and depends_on_order(shape)):
        return None
    if (layout := layout_of(shape, order or DAY_FIRST)) is None:
        return None
    # Respelling a text whose letters are their own positions, counted from 256, tells where each byte comes from.
    start = 256 + alike.shape.index(shape)
    sources = np.array(list(map(ord, layout.template % layout.fields(_letters(start, len(shape))))))
    iso = alike.texts[:, np.maximum(sources - 256, 0)]
    iso[:, sources < 256] = sources[sources < 256]
    if not (found := FOR_NUMPY.fullmatch(shape_of(iso[0].tobytes().decode()).decode())):
        return None
    if layout.has_short_year:
        _change_digits(iso[:, :4], lambda year: _full_year(year, first_year))
    if (half_day := layout.half_day) is not None:
        _change_digits(iso[:, 11:13], lambda hour: _full_hour(hour, half_day))
    try:
        # Through a list, since NumPy's cast of a long array of strings can crash on an impossible date.
        times = np.array(as_strings(iso[:, : found.start("zone")]).tolist(), "datetime64[us]")
        offsets = _offsets(as_strings(iso[:, found.start("zone") :])) if found["zone"] else np.full(len(iso), np.nan)
    except ValueError:
        return None
    return None if times.min() < np.datetime64("0001") else (times, offsets)


def _letters(first: int, count: int) -> str:
    return "".join(map(chr, range(first, first + count)))


def _change_digits(digits: Array, change: Callable[[Array], Array]) -> None:
    powers = 10 ** np.arange(digits.shape[1])[::-1]
    digits[:] = change((digits - ord("0")) @ powers)[:, None] // powers % 10 + ord("0")


def _offsets(texts: Array) -> Array:
    distinct, which = np.unique(texts, return_inverse=True)
    offsets = [dt.time.fromisoformat(f"00:00{text.decode()}").utcoffset() for text in distinct.tolist()]
    return np.array(offsets, "timedelta64[s]").astype(float)[which]


def tidy(text: str) -> str:
    return (
        text.strip() if text.isascii() else " ".join(text.translate(EAST_ASIAN).split()).replace("- ", "-").strip("-")
    )


class AmbiguousDateError(ValueError):
    pass


def _parse_either_way(text: str, shape: bytes, first_year: int) -> dt.datetime:
    readings = []
    for order in (DAY_FIRST, MONTH_FIRST):
        try:
            readings.append(parse(text, order, first_year))
        except ValueError:
            continue
    if not readings:
        raise ValueError(f"{text!r} is not a date")
    if readings[0] != readings[-1] and not is_dotted(shape):
        raise AmbiguousDateError(text)
    return readings[0]


def is_dotted(shape: bytes) -> bool:
    """Wherever dates are written with dots, the day comes before the month."""
    return shape.startswith((b"0.", b"00."))


def _start_of_period(text: str) -> dt.datetime:
    if found := QUARTER.fullmatch(text):
        return dt.datetime(int(found["year"] or found["last"]), 3 * int(found["quarter"] or found["first"]) - 2, 1)
    if found := YEAR_OR_WEEK.fullmatch(text):
        return dt.datetime.fromisoformat(found["day"] or f"{found['year']}-01-01")
    raise ValueError(f"{text!r} is not a date")


@lru_cache(maxsize=4096)
def depends_on_order(shape: bytes) -> bool:
    first, second = layout_of(shape, DAY_FIRST), layout_of(shape, MONTH_FIRST)
    places = _letters(0, len(shape))
    return first is not None and second is not None and first.fields(places) != second.fields(places)


@lru_cache(maxsize=4096)
def layout_of(encoded_shape: bytes, order: str) -> Layout | None:
    if not encoded_shape.isascii() or len(encoded_shape) > LONGEST_VALUE:
        return None
    shape = encoded_shape.decode()
    if ISO.fullmatch(shape):
        return Layout("%s", str)
    clock = CLOCK.search(shape)
    if clock:
        shape = shape[: clock.start()] + " " * len(clock[0]) + shape[clock.end() :]
    parts = _day_parts(shape, order)
    if parts is None:
        return None
    has_short_year = parts[0] == "20"
    parts += _clock_parts(clock) if clock else []
    template = "".join(part if isinstance(part, str) else "%s" for part in parts)
    fields = itemgetter(*(part for part in parts if isinstance(part, slice)))
    half_day = {"a": 0, "p": 12}[clock["half"].lower()] if clock and clock["half"] else None
    return Layout(template, fields, has_short_year, half_day)


def _two_digits(start: int, end: int) -> list[str | slice]:
    return ["0" * (2 - end + start), slice(start, end)]


def _day_parts(shape: str, order: str) -> list[str | slice] | None:
    """Literal text and slices of the cell, which join to YYYY-MM-DD."""
    from dateutil import parser  # slow to import, and most tables never need it

    runs = [run.span() for run in re.finditer("0+", shape)]
    years = [run for run in runs if run[1] - run[0] == 4]
    if not years and SHORT_YEAR.fullmatch(shape.strip(" ,")):
        years = [runs[0] if order == YEAR_FIRST else runs[-1]]
    others = [run for run in runs if run not in years]
    if len(years) != 1 or len(others) > 2 or any(end - start > 2 for start, end in others):
        return None
    year = years[0]
    numbers = iter("2001" if run == year else f"{11 + others.index(run)}" for run in runs)
    example = re.sub("0+", lambda _: next(numbers), shape)
    try:
        found, again = (
            parser.parse(example, default=default, dayfirst=order == DAY_FIRST and year != runs[0], ignoretz=True)
            for default in (dt.datetime(1999, 1, 1), dt.datetime(1999, 2, 1))
        )
    except (ValueError, OverflowError):
        return None
    if found != again or found.year != 2001 or found.time() != dt.time():
        return None
    places = {11 + index: _two_digits(*run) for index, run in enumerate(others)}
    day = places.pop(found.day, ["01"])
    month = places.pop(found.month, [f"{found.month:02}"])
    return None if places else ["20" * (year[1] - year[0] == 2), slice(*year), "-", *month, "-", *day]


def _clock_parts(clock: re.Match[str]) -> list[str | slice]:
    parts = ["T", *_two_digits(*clock.span("hour")), slice(*clock.span("rest"))]
    if clock["sign"]:
        return [*parts, clock["sign"], *_two_digits(*clock.span("ahead")), slice(*clock.span("minutes"))]
    return [*parts, "Z"] if clock["utc"] else parts
