"""Numbers as text: where a shape keeps its digits, and what its signs, separators and unit mean."""

import re
import warnings
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fastmlp._table.shapes import Alike

# Only a currency may come before the digits, since "shop 12" and "B12" are labels.
CURRENCY = (
    r"[A-Z]{0,3}[$¢£¤¥֏฿៛\u20a0-\u20c0﷼＄￡￥]|Rs\.?|Rp\.?|RM|S?Fr\.?|[Kk]r\.?|zł|Kč|Ft|USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD"
    r"|NZD|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HUF|RUB|TRY|ZAR|KRW|SGD|HKD|TWD|THB|IDR|MYR|PHP|AED|SAR|ILS|NGN|ARS|CLP|COP"
)
WITH_POINT = ("$", "£", "¥", "₹")  # currencies that settle a doubtful separator
MINUS = "\N{MINUS SIGN}\N{EN DASH}-"
LETTER = r"[^\W\d_²³¹¼-¾⅐-⅞]"
MAGNITUDE = re.compile(r"(.* )?([kmbM]|bn|mn|mm|mio|thousand|[mb]illion|lakh|lac|crore|cr)")
# This and GROUPED match shapes, in which every digit is a zero.
AMOUNT = re.compile(
    rf"\s*(?P<before>[(+{MINUS}]?\s*(?:(?P<currency>{CURRENCY}|%)\s*[(+{MINUS}]?\s*)?)"
    rf"(?P<digits>[.,]?0(?:[0.,'’\s]*0)?)(?P<exponent>[eE][+-]?0+)?(?P<after>(?:[.,]-|\.)?\)?\s*"
    rf"(?P<unit>(?:{CURRENCY}|[%‰°\"/]|{LETTER})(?:{LETTER}|[/°²³.]|\s(?={LETTER}))*|[lL]/000\s?km|(?:[kcm]?m|ft)0)?"
    rf"\s*[){MINUS}]?)\s*"
)
GROUPED = {  # for each decimal mark: in threes, or as in India
    mark: re.compile(rf"(0*|0{{1,3}}([{other}'’\s])(000\2)*000|00?([{other}]00)+[{other}]000)([{mark}]0+)?")
    for mark, other in (".,", ",.")
}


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
    if not found:
        return None
    around, digits = found["before"] + re.sub(r"^[.,]-", "", found["after"]), found["digits"]
    negations = sum(map(around.count, f"({MINUS}"))
    marks = "".join(mark for mark, pattern in GROUPED.items() if pattern.fullmatch(digits))
    unit = " ".join(map(_plain_unit, filter(None, found.group("currency", "unit"))))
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


def separator(amount: Amount, text: bytes) -> str:
    """The one in an ambiguous amount. It is the decimal mark after all if the digits start with a zero."""
    return "," if b"," in text[amount.digits] else "."


Amounts = list[tuple[Alike, Amount]]


def amounts_in(groups: list[Alike]) -> Amounts:
    return [(alike, amount) for alike in groups if (amount := amount_of(alike.shape))]


def has_leading_zeros(alike: Alike) -> bool:
    digits = alike.shape.strip()
    return len(digits) > 1 and digits.isdigit() and bool((alike.texts[:, alike.shape.index(b"0")] == ord("0")).any())


def usual_unit(amounts: Amounts) -> str:
    counts: Counter[str] = Counter()
    for alike, amount in amounts:
        counts[amount.unit] += len(alike.texts)
    unit, bare = max(sorted(counts.keys() - {""}), key=counts.__getitem__, default=""), counts[""]
    # Bare numbers may have left out a currency, or a unit that is usual; but 500 is not like 1.2k, nor 12 like 12b.
    if not bare or re.fullmatch(CURRENCY, unit):
        return unit
    if len(unit) == 1 or MAGNITUDE.fullmatch(unit):
        return unit if bare == 1 and counts[unit] > 4 else ""
    return unit if 4 * counts[unit] >= bare else ""


def decimal_mark(amounts: Amounts, where: str) -> str:
    """What the texts show together, or "" if none has a separator. It warns if they leave it open."""
    votes: Counter[str] = Counter()
    doubtful = [(alike, amount) for alike, amount in amounts if amount.is_ambiguous]
    for alike, amount in amounts:
        if amount.is_ambiguous:
            led_by_zero = np.count_nonzero(alike.texts[:, amount.digits.start] == ord("0"))
            votes[separator(amount, alike.shape)] += int(led_by_zero)
        else:
            votes[amount.marks] += len(alike.texts)
    if votes["."] + votes[","]:
        return max(".,", key=votes.__getitem__)
    if not doubtful:
        return ""
    alike, amount = doubtful[0]
    has_comma = separator(amount, alike.shape) == ","
    # Whatever wrote 567 with no decimals would not always need three of them for the others.
    if votes[".,"] >= 3 and sum(len(alike.texts) for alike, _ in doubtful) >= 30:
        return "." if has_comma else ","
    if not (has_comma and amount.unit in WITH_POINT):
        warnings.warn(
            f"In {where}, numbers such as {alike.example!r} may have a decimal mark or a thousands separator. It is"
            f" taken as the {'latter' if has_comma else 'former'}; if that is wrong, convert the column to numbers.",
            stacklevel=2,
        )
    return "."
