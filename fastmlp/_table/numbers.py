"""A column of numbers, which may be written with a currency, a unit, grouped digits or a decimal comma."""

import datetime as dt
import math
import re
import warnings
from collections import Counter
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fastmlp._core.records import Array
from fastmlp._table.cells import (
    BOOLEANS,
    LONGEST_VALUE,
    YES_AND_NO,
    ZEROED,
    Cells,
    Reader,
    as_number,
    is_gap,
    read_all,
    require_single_value,
    seconds,
    shape_of,
)

# Only a currency may come before the digits, since "shop 12" and "B12" are labels.
CURRENCY = (
    r"[A-Z]{0,3}[$¢£¤¥֏฿៛\u20a0-\u20c0﷼＄￡￥]|Rs\.?|Rp\.?|RM|S?Fr\.?|[Kk]r\.?|zł|Kč|Ft|USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD"
    r"|NZD|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HUF|RUB|TRY|ZAR|KRW|SGD|HKD|TWD|THB|IDR|MYR|PHP|AED|SAR|ILS|NGN|ARS|CLP|COP"
)
MINUS = "\N{MINUS SIGN}\N{EN DASH}-"
# This and GROUPED match shapes, in which every digit is a zero.
AMOUNT = re.compile(
    rf"\s*(?P<before>[(+{MINUS}]?\s*(?:(?P<currency>{CURRENCY}|%)\s*[(+{MINUS}]?\s*)?)"
    rf"(?P<digits>[.,]?0(?:[0.,'’\s]*0)?)(?P<exponent>[eE][+-]?0+)?(?P<after>(?:[.,]-|\.)?\)?\s*"
    rf"(?P<unit>(?:{CURRENCY}|[%‰°\"]|[^\W\d_])(?:[^\W\d_]|[/°²³.]|\s(?=[^\W\d_]))*|[^\W\d_]+/000\s?km|(?:[kcm]?m|ft)0)?"
    rf"\s*[){MINUS}]?)\s*"
)
GROUPED = {  # for each decimal mark: in threes, or as in India
    mark: re.compile(rf"(0*|0{{1,3}}([{other}'’\s])(000\2)*000|00?([{other}]00)+[{other}]000)([{mark}]0+)?")
    for mark, other in (".,", ",.")
}
CLOCK = re.compile(r"(?:(-?\d+) days?,? ?)?(?:([+-]?)(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s?(?:([ap])\.?m\.?)?)?")
DURATION = "seconds"  # the unit of durations and times of day
UNIT_SECONDS = {"": 1, DURATION: 1, "s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60, "hour": 3600, "day": 86_400}
NOT_DIGITS = {mark: bytes(set(range(256)) - set(f"0123456789eE+-{mark}".encode())) for mark in ".,"}
COMMA_TO_POINT = bytes.maketrans(b",", b".")


class Amount(NamedTuple):
    """What the texts of one shape have in common."""

    digits: slice  # of the UTF-8 bytes
    sign: float
    unit: str
    marks: str  # the decimal marks that it can be read with
    is_ambiguous: bool  # they give different numbers, as for 1,234


@lru_cache(maxsize=4096)
def amount_of(shape: bytes) -> Amount | None:
    text = shape.decode()
    found = AMOUNT.fullmatch(text)
    if not found or (found["currency"] and found["unit"] and not re.fullmatch(CURRENCY, found["unit"])):
        return None
    around, digits = found["before"] + re.sub(r"^[.,]-", "", found["after"]), found["digits"]
    negations = sum(map(around.count, f"({MINUS}"))
    marks = "".join(mark for mark, pattern in GROUPED.items() if pattern.fullmatch(digits))
    unit = _plain_unit(found["unit"] or found["currency"] or "")
    if not marks or negations > 1 or around.count("(") != around.count(")") or unit in ("am", "pm", "a.m", "p.m"):
        return None
    start = len(text[: found.start("digits")].encode())
    span = slice(start, start + len((digits + (found["exponent"] or "")).encode()))
    return Amount(span, -1.0 if negations else 1.0, unit, marks, len(marks) == 2 and bool(set(digits) & set(".,")))


def _plain_unit(unit: str) -> str:
    """One spelling for "KG" and "kg", or "year" and "years"; but two for "MW" and "mW"."""
    if re.fullmatch(CURRENCY, unit) or (unit.startswith("M") and len(unit) <= 2):
        return unit.rstrip(".")
    unit = unit.lower().rstrip(".").replace("/000", "/100").replace("0", "²")
    return unit.removesuffix("s") if len(unit) > 2 and unit.isalpha() else unit


def _marks_of(amount: Amount, encoded: bytes) -> str:
    """The decimal marks that one text can be read with. No group of thousands is led by a zero."""
    if amount.is_ambiguous and encoded[amount.digits].startswith(b"0"):
        return "," if b"," in encoded[amount.digits] else "."
    return amount.marks


class NumberColumn(NamedTuple):
    decimal: str = ""  # the decimal mark of text: "." or ",", or "" if training did not show it
    unit: str = ""  # or currency. It is dropped, so 12% is 12
    gap_marks: tuple[str, ...] = ()  # the column's own, beside the usual ones

    @property
    def kind(self) -> str:
        return "number"

    @property
    def note(self) -> str:
        mark = {"": "", ".": "text with a decimal point", ",": "text with a decimal comma"}[self.decimal]
        return "; ".join(filter(None, (mark, self.unit and f"in {self.unit}")))

    def is_consistent(self) -> bool:
        return self.decimal in ("", ".", ",") and all(type(text) is str for text in (self.unit, *self.gap_marks))

    def reader(self, where: str) -> Reader:
        read_text, read_object = self._read_text, self._read_object

        def read(cell: Any) -> float:
            if type(cell) is float or type(cell) is int:
                return float(cell)
            return read_text(cell) if isinstance(cell, str) else read_object(cell)

        return read

    def read_array(self, cells: Cells, where: str) -> Array | None:
        """All at once, if the cells' type allows it."""
        if not isinstance(cells, np.ndarray) or cells.dtype.kind == "M":
            return None
        if cells.dtype.kind == "m":
            return seconds(cells) / UNIT_SECONDS[self.unit] if self.unit in UNIT_SECONDS else None
        if self.unit == "%":
            self.check_together(cells.tolist(), where)
        return cells

    def check_together(self, cells: list[Any], where: str) -> None:
        """Speaks up where the cells of a batch, each of which can be read, look misread as a whole."""
        if (
            self.unit == "%"
            and 0 < max((abs(x) for x in cells if isinstance(x, int | float) and x == x), default=0) <= 1
        ):
            message = f"In training, {where} held percentages, and 12% was read as 12. Now no value is above 1"
            warnings.warn(f"{message}: if they are fractions, multiply them by 100.", stacklevel=2)
        if self.decimal or not any(isinstance(cell, str) and "," in cell for cell in cells):
            return
        # On its own, 1.234 is taken at its word; but not beside 1.234,5.
        texts = {shape_of(cell): cell for cell in cells if isinstance(cell, str) and len(cell) <= LONGEST_VALUE}
        amounts = [(amount, text) for shape, text in texts.items() if (amount := amount_of(shape))]
        doubtful = [text for amount, text in amounts if amount.is_ambiguous and "." in text]
        if doubtful and any(amount.marks == "," for amount, _ in amounts):
            raise ValueError(f"In {where}, the cell {doubtful[0]!r} {AMBIGUOUS}.")

    def _read_object(self, cell: Any) -> float:
        if isinstance(cell, bytes):
            return self._read_text(cell.decode())
        require_single_value(cell)
        try:
            number = as_number(cell)
        except (TypeError, ValueError):
            raise ValueError("is not a number") from None
        return self._in_unit(number) if isinstance(cell, dt.timedelta | np.timedelta64 | dt.time) else number

    def _in_unit(self, duration: float) -> float:
        if self.unit not in UNIT_SECONDS and not math.isnan(duration):
            raise ValueError(f"is a duration, but training had numbers in {self.unit}")
        return duration / UNIT_SECONDS.get(self.unit, 1)

    def _read_text(self, text: str) -> float:
        encoded = text.encode()
        amount = amount_of(encoded.translate(ZEROED)) if len(text) <= LONGEST_VALUE else None
        if amount is None or (amount.unit == "day" and self.unit == DURATION):
            return self._read_words(text.strip())
        digits, sign, unit, marks, is_ambiguous = amount
        if unit and unit != self.unit and (self.unit or not re.fullmatch(CURRENCY, unit)):
            raise ValueError(f"is in {unit}, but training had {f'numbers in {self.unit}' if self.unit else 'no unit'}")
        marks = _marks_of(amount, encoded) if is_ambiguous else marks
        mark = self.decimal or marks[0]
        if mark not in marks:
            raise ValueError(f"is not a number with a decimal {'point' if mark == '.' else 'comma'}")
        if is_ambiguous and not self.decimal and len(marks) == 2 and b"," in encoded[digits]:
            raise ValueError(AMBIGUOUS)
        return sign * float(encoded[digits].translate(COMMA_TO_POINT, NOT_DIGITS[mark]))

    def _read_words(self, text: str) -> float:
        lower = text.lower()
        if is_gap(text) or text in self.gap_marks:
            return math.nan
        if clock := CLOCK.fullmatch(lower):
            days, sign, hours, minutes, rest, half = clock.groups("0")
            hour = int(hours) % 12 + 12 * (half == "p") if half in "ap" and int(hours) <= 12 else int(hours)
            time = 3600 * hour + 60 * int(minutes) + float(rest)
            return self._in_unit(86_400 * int(days) + (-time if sign == "-" else time))
        if re.fullmatch(rf"({CURRENCY})\s*-", text):  # a spreadsheet's accounting format
            return 0.0
        try:
            return as_number(YES_AND_NO.get(lower, text))
        except ValueError:
            raise ValueError("is not a number") from None


AMBIGUOUS = "may have a decimal mark or a thousands separator, and training did not show which. Convert it to a number"
PLAIN = NumberColumn()


def looks_like_number(cell: Any) -> bool:
    if isinstance(cell, str):
        text = cell.strip().lower()
        if len(text) > LONGEST_VALUE or text in YES_AND_NO or "_" in text:
            return False
        if text in BOOLEANS or amount_of(shape_of(cell)):
            return True
    return not read_all(PLAIN.reader(""), [cell])[1]


def has_leading_zeros(cells: list[Any]) -> bool:
    """Whether they are codes such as 007, rather than padded amounts such as 007.50."""
    texts = [cell.strip() for cell in cells if isinstance(cell, str)]
    return any(text[0] == "0" for text in texts if len(text) > 1 and text.isdigit())


def learn_numbers(cells: list[Any], where: str) -> tuple[NumberColumn, list[float], list[int]]:
    """The column, each cell's value, and the positions of those that are not numbers."""
    texts = [cell for cell in cells if isinstance(cell, str) and len(cell) <= LONGEST_VALUE]
    shapes = list(map(shape_of, texts))
    units: Counter[str] = Counter()
    for shape, count in Counter(shapes).items():
        if (amount := amount_of(shape)) and amount.unit:
            units[amount.unit] += count
    has_times = any(b"0:00" in shape for shape in set(shapes))
    has_times |= any(issubclass(kind, dt.timedelta | np.timedelta64 | dt.time) for kind in set(map(type, cells)))
    unit = max(sorted(units), key=units.__getitem__, default="")
    # A rare suffix, as in 12b, is a misfit and not the unit of all the bare numbers.
    is_usual = 2 * units.total() >= sum(b"0" in shape for shape in shapes) or re.fullmatch(CURRENCY, unit)
    column = NumberColumn(_decimal_mark(texts, shapes, where), DURATION if has_times else unit if is_usual else "")
    return column, *read_all(column.reader(where), cells)


def _decimal_mark(texts: list[str], shapes: list[bytes], where: str) -> str:
    amounts = {shape: amount for shape in set(shapes) if (amount := amount_of(shape))}
    votes: Counter[str] = Counter()
    for shape, count in Counter(shapes).items():
        if shape in amounts and not amounts[shape].is_ambiguous:
            votes[amounts[shape].marks] += count
    doubtful: list[tuple[str, Amount]] = []
    if not votes["."] + votes[","]:
        doubtful = [
            (t, amounts[s]) for t, s in zip(texts, shapes, strict=True) if s in amounts and amounts[s].is_ambiguous
        ]
        votes.update(marks for text, amount in doubtful if len(marks := _marks_of(amount, text.encode())) == 1)
    if votes["."] + votes[","]:
        return max(".,", key=votes.__getitem__)
    if not doubtful:
        return ""
    text, amount = doubtful[0]
    has_comma = b"," in text.encode()[amount.digits]
    # Whatever wrote 567 with no decimals would not always need three of them for the others.
    if (votes[".,"] >= 3 and len(doubtful) >= 30) or (has_comma and amount.unit in ("$", "£")):
        return "." if has_comma else ","
    warnings.warn(
        f"In {where}, numbers such as {text!r} may have a decimal mark or a thousands separator. That one is read as"
        f" {NumberColumn('.', amount.unit).reader(where)(text):g}; if this is wrong, convert the column to numbers.",
        stacklevel=2,
    )
    return "."
