"""A column of numbers, which may be written with a currency, a unit, grouped digits or a decimal comma."""

import datetime as dt
import math
import re
import warnings
from functools import lru_cache
from typing import Any, NamedTuple, cast

import numpy as np

from fastmlp._core.records import Array
from fastmlp._table.cells import (
    BOOLEANS,
    REMEMBERED_TEXTS,
    YES_AND_NO,
    Cells,
    Reader,
    as_number,
    is_gap,
    read_all,
    read_rest,
    require_single_value,
    seconds,
)
from fastmlp._table.number_text import (
    CURRENCY,
    WITH_POINT,
    amount_of,
    amounts_in,
    decimal_mark,
    has_leading_zeros,
    separator,
    usual_unit,
)
from fastmlp._table.shapes import (
    FEWEST_AT_ONCE,
    LONGEST_VALUE,
    NARROWED,
    ZEROED,
    Alike,
    as_strings,
    group_by_shape,
    shape_of,
)

CLOCK = re.compile(r"(?:(-?\d+) days?,? ?)?(?:([+-]?)(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s?(?:([ap])\.?m\.?)?)?")
PLAIN_TYPES = frozenset((float, int, np.float64, np.int64))
FEW_VALUES = 32  # up to here, labels do the work of numbers
DURATION = "seconds"  # the unit of durations and times of day
UNIT_SECONDS = {"": 1, DURATION: 1, "s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60, "hour": 3600, "day": 86_400}
NOT_DIGITS = {mark: bytes(set(range(256)) - set(f"0123456789eE+-{mark}".encode())) for mark in ".,"}
AMBIGUOUS = "may have a decimal mark or a thousands separator, and training did not show which. Convert it to a number"
COMMA_TO_POINT = bytes.maketrans(b",", b".")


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
        read_text, read_object = lru_cache(REMEMBERED_TEXTS)(self._read_text), self._read_object

        def read(cell: Any) -> float:
            if type(cell) in PLAIN_TYPES:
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

    def read_many(self, cells: list[Any], read: Reader, where: str) -> tuple[Array, Array]:
        """Each cell's value, and the positions of those that have none."""
        return read_rest(read, cells, self._read_alike(list(group_by_shape(cells)), len(cells)))

    def _read_alike(self, groups: list[Alike], size: int) -> Array:
        """The values of the texts that can be read together, and NaN for the others."""
        values = np.full(size, np.nan)
        for alike in groups:
            amount = amount_of(alike.shape) if len(alike.texts) >= FEWEST_AT_ONCE else None
            if amount is None or amount.unit not in ("", self.unit):
                continue
            mark, digits = self.decimal or amount.marks[0], alike.texts[:, amount.digits]
            shape = alike.shape[amount.digits]
            is_grouped = amount.is_ambiguous and mark.encode() not in shape
            if mark in amount.marks and not (is_grouped and (not self.decimal or (digits[:, 0] == ord("0")).any())):
                digits = digits[:, [byte not in NOT_DIGITS[mark] for byte in shape]]
                digits[digits == ord(",")] = ord(".")
                with np.errstate(over="ignore"):
                    values[alike.positions] = amount.sign * as_strings(digits).astype(float)
        return values

    def check_together(self, cells: list[Any], where: str) -> None:
        """Speaks up where the cells of a batch, each of which can be read, look misread as a whole."""
        if self.unit == "%":
            sizes = [abs(cast(float, x)) for x in cells if isinstance(x, int | float | np.floating) and x == x]
            if 0 < max(sizes, default=0) <= 1:
                message = f"In training, {where} held percentages, and 12% was read as 12. Now no value is above 1"
                warnings.warn(f"{message}: if they are fractions, multiply them by 100.", stacklevel=2)
        if self.decimal or len(cells) == 1 or not any(isinstance(cell, str) for cell in cells):
            return
        # On its own, 1.234 is taken at its word; but not beside 1.234,5.
        amounts = amounts_in(list(group_by_shape(cells)))
        doubtful = [alike for alike, amount in amounts if amount.is_ambiguous and separator(amount, alike.shape) == "."]
        if doubtful and decimal_mark(amounts, where) == ",":
            raise ValueError(f"In {where}, the cell {doubtful[0].example!r} {AMBIGUOUS}.")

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
        text = text if text.isascii() else text.translate(NARROWED)
        encoded = text.encode()
        amount = amount_of(encoded.translate(ZEROED)) if len(text) <= LONGEST_VALUE else None
        if amount is None or (amount.unit == "day" and self.unit == DURATION):
            return self._read_words(text.strip())
        digits, sign, unit, marks, is_ambiguous = amount
        if unit and unit != self.unit and (self.unit or not re.fullmatch(CURRENCY, unit)):
            raise ValueError(f"is in {unit}, but training had {f'numbers in {self.unit}' if self.unit else 'no unit'}")
        if is_ambiguous and encoded[digits].startswith(b"0"):
            marks = separator(amount, encoded)
        mark = self.decimal or marks[0]
        if mark not in marks:
            raise ValueError(f"is not a number with a decimal {'point' if mark == '.' else 'comma'}")
        if is_ambiguous and not self.decimal and len(marks) == 2 and b"," in encoded[digits] and unit not in WITH_POINT:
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


PLAIN = NumberColumn()


def looks_like_number(cell: Any) -> bool:
    if isinstance(cell, str):
        text = cell.strip().lower()
        if len(text) > LONGEST_VALUE or text in YES_AND_NO or "_" in text:
            return False
        if text in BOOLEANS or amount_of(shape_of(cell)):
            return True
    return not read_all(PLAIN.reader(""), [cell])[1]


def learn_numbers(cells: list[Any], where: str) -> tuple[NumberColumn, Array, Array] | None:
    """The column, each cell's value, and the positions of those that are not numbers. None for 007 or 4G."""
    groups = list(group_by_shape(cells))
    are_grades = len(cells) <= FEW_VALUES and any(re.fullmatch(rb"0+[A-Z]", alike.shape) for alike in groups)
    if are_grades or any(map(has_leading_zeros, groups)):
        return None
    amounts = amounts_in(groups)
    has_times = any(CLOCK.fullmatch(alike.example.strip().lower()) for alike in groups if b":" in alike.shape)
    has_times |= any(issubclass(kind, dt.timedelta | np.timedelta64 | dt.time) for kind in set(map(type, cells)))
    column = NumberColumn(decimal_mark(amounts, where), DURATION if has_times else usual_unit(amounts))
    return column, *read_rest(column.reader(where), cells, column._read_alike(groups, len(cells)))
