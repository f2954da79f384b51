import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.table.reading import column, kind_of, learn, read, values

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RNG = np.random.default_rng(0)
AMOUNTS = np.round(RNG.choice([-1, 1], 200) * 10 ** RNG.uniform(-1, 8, 200), 2)


def grouped(x, separator, mark):
    return f"{x:,.2f}".translate(str.maketrans({",": separator, ".": mark}))


def indian(x):
    whole, cents = f"{abs(x):.2f}".split(".")
    pairs = [whole[max(end - 2, 0) : end] for end in range(len(whole) - 3, 0, -2)]
    return f"{'-' * int(x < 0)}₹{','.join([*pairs[::-1], whole[-3:]])}.{cents}"


SPELLINGS = {
    "plain": str,
    "padded": "{:015.2f}".format,
    "exponent": "{:.12E}".format,
    "sign after the currency": "${:,.2f}".format,
    "sign before the currency": lambda x: f"{'-' if x < 0 else '+'}£{abs(x):,.2f}",
    "accounting": lambda x: f"(${-x:,.2f})" if x < 0 else f" ${x:,.2f} ",
    "accounting, currency outside": lambda x: f"$ ({-x:,.2f})" if x < 0 else f"$ {x:,.2f}",
    "trailing minus": lambda x: grouped(abs(x), ".", ",") + "-" * int(x < 0),
    "typeset minus": lambda x: f"{x:.2f}".replace("-", "\N{MINUS SIGN}"),
    "German": lambda x: grouped(x, ".", ",") + "\N{NO-BREAK SPACE}€",
    "French": lambda x: grouped(x, "\N{NARROW NO-BREAK SPACE}", ",") + " EUR",
    "Swiss": lambda x: "CHF " + grouped(x, "'", "."),
    "typeset Swiss": lambda x: "Fr. " + grouped(x, "’", "."),
    "Brazilian": lambda x: "R$ " + grouped(x, ".", ","),
    "Swedish": lambda x: grouped(x, " ", ",") + " kr",
    "Indian": indian,
    "percent": "{:.2f} %".format,
    "unit": "{:.2f}km/h".format,
    "unit in either case": lambda x: f"{x:.2f} {'KG' if x < 0 else 'kg'}",
    "plural unit": lambda x: f"{x:.2f} year{'s' * int(x > 1)}",
    "rate": "${:.2f}/hr".format,
    "degrees": "{:.2f} °C".format,
    "area": "{:.2f} m²".format,
    "decimals": lambda x: Decimal(str(x)),
    "some as text": lambda x: f"${x:,.2f}" if x < 0 else x,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_spelling_gives_the_clean_numbers(spelling):
    texts = list(map(SPELLINGS[spelling], AMOUNTS.tolist()))
    assert_array_equal(values(texts), AMOUNTS)
    assert_array_equal(read(learn(column(texts)), column(AMOUNTS))[:, 0], AMOUNTS)


@pytest.mark.parametrize("spelling", ["plain", "accounting", "German", "Swiss", "Indian"])
def test_unambiguous_text_is_read_after_a_clean_fit(spelling):
    assert_array_equal(values(list(map(SPELLINGS[spelling], AMOUNTS.tolist())), fitted_on=AMOUNTS), AMOUNTS)


@pytest.mark.parametrize("mark", ["", " ", "N/A", "n/a", "NA", "-", "—", "?", "null", "NULL", "None", "#DIV/0!", None])
def test_marks_for_a_gap(mark):
    assert_array_equal(values(["$1.50", mark, "$2.25", mark, mark]), [1.5, np.nan, 2.25, np.nan, np.nan])
    assert_array_equal(values([mark, "3"], fitted_on=AMOUNTS), [np.nan, 3])


@pytest.mark.parametrize("word", ["refused", "<0.1"])
def test_a_word_that_recurs_among_many_numbers_is_a_gap(word):
    with pytest.warns(UserWarning, match=f"'x'.*'{word}'.*gaps"):
        assert_array_equal(values([word] * 40 + list(map(str, AMOUNTS))), [np.nan] * 40 + list(AMOUNTS))


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["$1,234", "$12"], [1234, 12]),
        (["$ 5.00", "$ -"], [5, 0]),
        (["12,- €", "1.200,50 €"], [12, 1200.5]),
        (["３５．５", "2"], [35.5, 2]),
        (["TRUE", "false"], [1, 0]),
        (["10:15", "1:02:03 PM", "12:00 am"], [36_900, 46_923, 0]),
        ([f"{n:,}".replace(",", ".") for n in range(100, 9000, 97)], range(100, 9000, 97)),
    ],
)
def test_the_column_settles_what_one_cell_leaves_open(texts, expected):
    assert_array_equal(values(texts), expected)


@pytest.mark.parametrize(("texts", "expected"), [(["1.234", "12.345"], [1.234, 12.345]), (["1,234", "5"], [1234, 5])])
def test_a_separator_that_stays_open_is_reported(texts, expected):
    with pytest.warns(UserWarning, match="'x'.*thousands separator"):
        assert_array_equal(values(texts), expected)


def test_points_that_may_group_thousands_are_reported_after_a_clean_fit():
    with pytest.warns(UserWarning, match="'x'.*'1.234'.*thousands separator"):
        read(learn(column(AMOUNTS)), column(["1.234", "567"]))


@pytest.mark.parametrize(
    ("fitted_on", "later", "message"),
    [
        ([1.0, 2.0], ["1,234"], "'1,234'.*thousands separator"),
        ([1.0, 2.0], ["1.234", "1.234,5"], "'1.234'.*thousands separator"),
        ([1.0, 2.0], ["12%"], "is in %"),
        (["1.5", "2.5"], ["12,5"], "decimal point"),
        (["1.5 kg", "2.5 kg"], ["1 kg", "3 lb"], "'3 lb' of row 1 is in lb.*kg"),
        (["$1.50", "$2.50"], ["€3.00"], "is in €"),
        ([1.0, 2.0], ["twelve"], "is not a number"),
        ([1.0, 2.0], [dt.date(2024, 1, 1)], "is not a number"),
        ([1.0, 2.0], [10**400], "cannot be read"),
    ],
)
def test_what_training_cannot_vouch_for_is_refused(fitted_on, later, message):
    with pytest.raises(ValueError, match=f"column 'x'.*{message}"):
        read(learn(column(fitted_on)), column(later))


def test_fractions_after_percentages_are_reported():
    for later in ({"x": 0.125}, column(np.full(50, 0.125))):
        with pytest.warns(UserWarning, match="'x'.*multiply them by 100"):
            read(learn(column(["12.5%", "50%"])), later)


@pytest.mark.parametrize(
    "texts",
    [["007", "120"], ["1_11", "11_1"], ["0", "1", "2", "3+"], ["B12", "B13"], ["shop 1", "shop 2"], ["1st", "2nd"]]
    + [
        ["2PM", "7PM"],
        ["1-3", "4-8"],
        ["yes", "no"],
        ["1.2.10", "1.3.11"],
        ["5 kg", "5 lb"],
        ["unknown", None],
        ["3G", "4G"],
        ["2", "2a", "3", "3a"],
        ["1", "1½"],
        ["500", "1.2k"],
    ],
    ids=str,
)
def test_labels_that_resemble_numbers(texts):
    assert kind_of(texts * 20) == "category"


def test_numbers_in_two_units_are_reported():
    with pytest.warns(UserWarning, match="identifiers"), pytest.warns(UserWarning, match="'x'.*is in lb"):
        learn(column([f"{n} {'kg' if n % 3 else 'lb'}" for n in range(100)]))


@pytest.mark.parametrize("unit", ["D", "min"])
def test_durations_are_read_from_their_own_text(unit):
    durations = pd.Series(pd.to_timedelta(np.arange(-40, 4000, 37), unit=unit))
    for texts in (durations.astype(str), durations.map(str), [str(x.to_pytimedelta()) for x in durations]):
        assert_array_equal(values(list(texts), fitted_on=durations), durations.dt.total_seconds())
        assert_allclose(values(durations, fitted_on=list(texts)), values(list(texts)))
