"""Time zones: their names, and their offsets from UTC in seconds."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np

from fastmlp._core.records import Array

HOUR, DAY = 3600, 86_400
EARLIEST, LATEST = -719_160 * DAY, 2_932_894 * DAY  # just inside the years 1 to 9999, which datetime can hold


def zone_named(name: str) -> dt.tzinfo:
    """From a name in the IANA database, or an offset such as "+02:00"."""
    if name == "UTC":
        return dt.UTC
    if name.startswith(("+", "-")):
        return dt.timezone(dt.datetime.strptime(name, "%z").utcoffset() or dt.timedelta())
    try:
        return ZoneInfo(name)
    except (KeyError, OSError) as error:
        raise ValueError(f"The time zone {name!r} is not known here. Install or upgrade tzdata.") from error


def name_of(zone: dt.tzinfo | None) -> str:
    """The IANA name of a zone from zoneinfo or pytz. Others have only their offsets, and the name ""."""
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or ""


def offset_at(instant: float, zone: dt.tzinfo) -> float:
    utc = dt.datetime(1970, 1, 1, tzinfo=dt.UTC) + dt.timedelta(0, min(max(instant, EARLIEST), LATEST))
    return (utc.astimezone(zone).utcoffset() or dt.timedelta()).total_seconds()


def offsets_at(instants: Array, zone: dt.tzinfo) -> Array:
    """Asks once for each week, and for each instant only in the weeks in which the clocks change."""
    is_present = ~np.isnan(instants)
    present = instants[is_present]
    weeks, which = np.unique(present // (7 * DAY), return_inverse=True)
    first, last = (np.array([offset_at(week * 7 * DAY, zone) for week in edge.tolist()]) for edge in (weeks, weeks + 1))
    found, is_changing = first[which], (first != last)[which]
    found[is_changing] = [offset_at(instant, zone) for instant in present[is_changing].tolist()]
    offsets = np.full(len(instants), np.nan)
    offsets[is_present] = found
    return offsets


def spell_offset(offset: float) -> str:
    return dt.timezone(dt.timedelta(seconds=offset)).tzname(None)
