import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tests.table.reading import column, kind_of, learn, read, values

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

MINUTES = np.random.default_rng(0).integers(30 * 365 * 1440, size=300)
TIMES = pd.Series(pd.Timestamp("1995-01-01") + pd.to_timedelta(MINUTES, unit="min"))
DAYS = TIMES.dt.floor("D")
NEW_YORK = TIMES.dt.tz_localize("UTC").dt.tz_convert("America/New_York")


def wall_clock(times):
    return (times.dt.tz_localize(None) - pd.Timestamp(0)).dt.total_seconds()


def assert_read_as(texts, times):
    assert_array_equal(values(list(texts)), wall_clock(times))
    assert_array_equal(values(times, fitted_on=list(texts)), wall_clock(times))


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d/%m/%y"]
    + ["%m/%d/%y", "%d.%m.%y", "%y-%m-%d", "%d %B %Y", "%b %d, %Y", "%d-%b-%y", "%d%b%Y", "%A, %B %d, %Y"]
    + [
        "%Y-%b-%d",
        "%G-W%V-%u",
        " %Y-%m-%d ",
        "%d\N{NO-BREAK SPACE}%b\N{NO-BREAK SPACE}%Y",
        "%Y年%m月%d日",
        "%d. %m. %Y",
    ],
)
def test_days(form):
    assert_read_as([day.strftime(form) for day in DAYS], DAYS)


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S.%f", "%Y%m%dT%H%M%S", "%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M %p"]
    + ["%m/%d/%y, %I:%M:%S\N{NARROW NO-BREAK SPACE}%p", "%a %b %d %H:%M:%S %Y", "%B %d, %Y at %I:%M%p"]
    + ["%d%b%Y:%H:%M:%S", "%H:%M %d.%m.%Y", "%Y-%m-%d %H:%M:%S,000", "%Y-%m-%d %H:%M:%S CET"],
)
def test_times(form):
    assert_read_as([time.strftime(form) for time in TIMES], TIMES)


@pytest.mark.parametrize("separator", "./-")
def test_unpadded_days_with_short_years(separator):
    assert_read_as([separator.join((str(day.day), str(day.month), f"{day:%y}")) for day in DAYS], DAYS)


def test_dates_in_a_form_that_is_not_read_are_reported():
    with pytest.warns(UserWarning, match="'x'.*März.*looks like dates"):
        assert kind_of([f"{day.day}. März {day.year}" for day in DAYS] * 2) == "category"


def test_unpadded_and_mixed_forms():
    forms = [
        "{0.month}/{0.day}/{0.year} {0.hour}:{0.minute:02}",
        "{0:%Y-%m-%d %H:%M}",
        "{0:%b} {0.day}th, {0:%Y %H:%M}",
    ]
    assert_read_as([forms[row % 3].format(time) for row, time in enumerate(TIMES)], TIMES)


@pytest.mark.parametrize(
    ("frequency", "form"),
    [("M", None), ("M", "%b-%Y"), ("M", "%B %Y"), ("M", "%m/%Y"), ("M", "%b-%y"), ("Q", None), ("Q", "Q%q %Y")]
    + [("W", None), ("h", None)],
)
def test_a_period_is_its_start(frequency, form):
    periods = TIMES.dt.to_period(frequency)
    for cells in (periods, list(periods), list(periods.dt.strftime(form) if form else periods.astype(str))):
        assert_array_equal(values(cells), wall_clock(periods.dt.start_time))


@pytest.mark.parametrize(("first", "last"), [(1931, 2005), (1960, 1999), (2015, 2062)])
def test_two_digit_years_stay_together(first, last):
    days = pd.Series(pd.date_range(str(first), str(last), freq="97D"))
    assert_read_as(days.dt.strftime("%d/%m/%y"), days)


def test_day_or_month_first_is_decided_once():
    assert values(["01/02/2024"], fitted_on=["13/02/2024"]) == values(["2024-02-01"])
    assert values(["01/02/2024"], fitted_on=["02/13/2024"]) == values(["2024-01-02"])
    assert values(["01.02.2024"]) == values(["2024-02-01"])
    with pytest.raises(ValueError, match="'x'.*'02/13/2024'.*day first"):
        values(["02/13/2024"], fitted_on=["13/02/2024"])


def test_one_telling_cell_among_many_decides():
    days = pd.Series([pd.Timestamp(2000 + n // 144, 1 + n % 12, 1 + n // 12 % 12) for n in range(1000)])
    days[501] = pd.Timestamp("2003-04-25")
    assert_read_as(days.dt.strftime("%m/%d/%Y"), days)


def test_an_order_that_nothing_shows_is_refused():
    with pytest.raises(ValueError, match="'x'.*'01/02/2024'.*dayfirst"):
        learn(column(["01/01/2024", "01/02/2024"]))
    with pytest.raises(ValueError, match="'x'.*'01/02/2024'.*dayfirst"):
        values(["01/02/2024"], fitted_on=DAYS)
    assert_array_equal(values(["31/01/2024", "01/31/2024", "31 Jan 2024", 20240131], fitted_on=DAYS), 1706659200)


def test_gaps_and_damage():
    assert_array_equal(values(["1970-01-02", "N/A", None, "0000-00-00", pd.NaT]), [86_400, *[np.nan] * 4])
    with pytest.raises(ValueError, match="'x' is dates, but row 300 holds '2023-02-30'"):
        learn(column([*DAYS.astype(str), "2023-02-30"]))
    with pytest.raises(ValueError, match="'x'.*'2023-02-30' of row 3000 is not a date"):
        values([*pd.date_range("2000", periods=3000).astype(str), "2023-02-30"], fitted_on=DAYS)
    with pytest.raises(ValueError, match="'x'.*45000.*not a date"):
        values([45_000], fitted_on=DAYS)


@pytest.mark.parametrize(
    "texts", [["May", "June"], ["Mon", "Tue"], ["3/4", "1/2"], ["2019-20", "2020-21"], ["1234-05"]]
)
def test_labels_that_resemble_dates(texts):
    assert kind_of(texts * 20) == "category"


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d %H:%M:%S%z", "%Y-%m-%d %H:%M %z", "%a, %d %b %Y %H:%M:%S %z", "%d/%b/%Y:%H:%M:%S %z"]
    + ["%a %b %d %Y %H:%M:%S GMT%z (Eastern Time)", "%Y-%m-%dT%H:%M%z[America/New_York]"],
)
def test_times_with_offsets_are_local(form):
    assert_read_as(NEW_YORK.dt.strftime(form), NEW_YORK)


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe", "UTC", dt.timezone(dt.timedelta(hours=9))])
def test_an_instant_is_put_on_the_clock_of_training(zone):
    local, elsewhere = NEW_YORK.dt.tz_convert(zone), NEW_YORK.dt.tz_convert("Asia/Kolkata")
    for fitted_on in (local, list(local)):
        for later in (local, elsewhere, list(elsewhere), list(elsewhere.astype(str))):
            assert_array_equal(values(later, fitted_on), wall_clock(local))


def test_the_hours_around_a_change_of_the_clocks():
    times = pd.Series(pd.date_range("2024-10-26", "2024-10-28", freq="20min", tz=ZoneInfo("Europe/Paris")))
    assert_array_equal(values(times), wall_clock(times))


def test_summer_follows_a_fit_on_winters_offset():
    assert values(["2024-07-01 09:00+02:00"], fitted_on=["2024-01-01 09:00+01:00"]) == values(["2024-07-01 09:00"])


def test_a_clock_that_cannot_be_known_is_reported():
    for later in (TIMES, list(TIMES.astype(str))):
        with pytest.raises(ValueError, match="'x'.*no time zone.*tz_localize"):
            values(later, fitted_on=NEW_YORK)
    with pytest.raises(ValueError, match="'x'.*is in UTC.*local time"):
        values(NEW_YORK.dt.tz_convert("UTC"), fitted_on=list(NEW_YORK.astype(str)))
    with pytest.warns(UserWarning, match="'x' had no time zone"):
        assert_array_equal(values(NEW_YORK, fitted_on=TIMES), wall_clock(NEW_YORK))


def test_the_four_features():
    schema = learn(column(NEW_YORK))
    _, time_of_day, weekday, time_of_year = read(schema, column(NEW_YORK)).T
    assert list(schema.roles) == ["moment", "time_of_day", "weekday", "time_of_year"]
    assert_array_equal(time_of_day, 3600 * NEW_YORK.dt.hour + 60 * NEW_YORK.dt.minute)
    assert_array_equal(weekday, NEW_YORK.dt.day_of_week)
    days_off = (time_of_year / 86_400 - NEW_YORK.dt.day_of_year + 100) % 365.2425 - 100
    assert np.abs(days_off).max() < 2
