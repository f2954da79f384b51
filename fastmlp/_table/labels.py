"""A column of labels. Its value is a label's position among those of training, or -1."""

import datetime as dt
import math
import re
import unicodedata
from collections import Counter, defaultdict
from decimal import Decimal
from functools import cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastmlp._core.records import Array
from fastmlp._table.cells import (
    BOOLEANS,
    GAP_MARKS,
    NULLS,
    YES_AND_NO,
    Cells,
    Reader,
    is_missing,
    read_rest,
    require_single_value,
)
from fastmlp._table.numbers import CLOCK, DURATION, NumberColumn

MOST_LABELS = 2**22
NUMBER = re.compile(r"[+-]?(\d{1,40}\.?\d{0,40}|\.\d{1,40})(e[+-]\d\d)?")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([t ].{2,30})?")
INTERVAL = re.compile(r"[(\[]\S+, \S+[)\]]")
ZERO_DECIMALS = re.compile(r"(?<=\d)\.0+\b")
WORDS = {**BOOLEANS, **YES_AND_NO, **dict.fromkeys(GAP_MARKS, "")}


def spell(cell: Any) -> str:
    """A cell as text, the same from every container, dtype and time unit. A gap is ""."""
    if isinstance(cell, str):
        return str(cell) if cell.strip() else ""
    if is_missing(cell):
        return ""
    if isinstance(cell, np.datetime64 | np.timedelta64):
        unit = "D" if cell.dtype == "datetime64[D]" else "us"
        return str(cell.astype(f"{cell.dtype.kind}8[{unit}]").item())
    if isinstance(cell, int | float | Real | Decimal) and not isinstance(cell, bool):
        number: Any = cell
        # Seven digits are what float32 and float64 agree on.
        return str(int(number)) if abs(number) != math.inf and number == int(number) else f"{float(number):.7g}"
    if isinstance(cell, dt.datetime):
        return str(dt.datetime.combine(cell.date(), cell.time()) - (cell.utcoffset() or dt.timedelta()))
    if isinstance(cell, dt.timedelta):
        return str(dt.timedelta(cell.days, cell.seconds, cell.microseconds))
    require_single_value(cell)
    return cell.decode() if isinstance(cell, bytes) else str(cell)


def fold(label: str) -> str:
    """What is left of a label without the differences that retyping or a trip through a file brings."""
    text = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    if text in WORDS:
        return WORDS[text]
    if text[0].isalpha():
        return text
    if NUMBER.fullmatch(text):
        return spell(Decimal(text))
    if INTERVAL.fullmatch(text):
        return ZERO_DECIMALS.sub("", text)
    try:
        if ISO_DATE.fullmatch(text):
            return spell(dt.datetime.fromisoformat(text.upper()))
        if CLOCK.fullmatch(text):
            return spell(dt.timedelta(seconds=NumberColumn(unit=DURATION).reader("")(text)))
    except (ValueError, OverflowError):
        pass
    return text


def _identity(label: str) -> str:
    """Spellings that fold alike are still two labels if they differ in this: 01 and 1, Aa and AA, NA and a gap."""
    text = " ".join(unicodedata.normalize("NFKC", label).split())
    lower = text.casefold()
    if lower in NULLS:
        return ""
    if lower in WORDS:
        return lower
    if NUMBER.fullmatch(lower):
        return ZERO_DECIMALS.sub("", lower)
    is_ordinary_case = text.islower() or text.isupper() or text.istitle() or text == text.capitalize()
    return fold(text) if text[0] in "([0123456789" or (len(text) > 2 and is_ordinary_case) else text


class CategoryColumn(NamedTuple):
    labels: tuple[str, ...]  # the commonest first
    aliases: tuple[tuple[str, int], ...] = ()  # other spellings, each with its label's position
    folds: bool = True  # whether a spelling that is in neither is matched through `fold`
    coverage: float = 1.0  # the share of the training rows whose label is held

    @property
    def kind(self) -> str:
        return "category"

    @property
    def note(self) -> str:
        count = f"{len(self.labels):,} label{'s' * (len(self.labels) != 1)}"
        return (
            count if self.coverage > 0.995 else f"{count}; {1 - self.coverage:.0%} of rows had one that occurred once"
        )

    def is_consistent(self) -> bool:
        return (
            set(map(type, self.labels)) <= {str}
            and len(set(self.labels)) == len(self.labels) <= MOST_LABELS
            and all(type(text) is str and code in range(len(self.labels)) for text, code in self.aliases)
            and 0 <= self.coverage <= 1
        )

    def with_labels(self, new: list[str], where: str) -> "CategoryColumn":
        """Of spellings that fold alike, the first stands for all."""
        firsts = set({fold(label): label for label in reversed(new)}.values()) if self.folds else set(new)
        _require_few_enough(len(self.labels) + len(firsts), where)
        return self._replace(labels=(*self.labels, *filter(firsts.__contains__, new)))

    def reader(self, where: str) -> Reader:
        codes = dict(self.aliases)
        codes.update(zip(self.labels, range(len(self.labels)), strict=True))

        @cache
        def folded_codes() -> dict[str, int]:
            return {fold(label): codes[label] for label in reversed(self.labels)}

        def read(cell: Any) -> float:
            if type(cell) is str and cell in codes:
                return codes[cell]
            label = spell(cell)
            if label in codes:
                return codes[label]
            return folded_codes().get(fold(label), -1) if self.folds else -1

        return read

    def read_array(self, cells: Cells, where: str) -> Array | None:
        return None

    def read_many(self, cells: list[Any], read: Reader, where: str) -> tuple[Array, Array]:
        return read_rest(read, cells, np.full(len(cells), np.nan))


def learn_labels(labels: list[str], counts: Array, fewest: int, where: str) -> tuple[CategoryColumn, int]:
    """The column of the labels that are in ``fewest`` rows or more, and the rows of the commonest."""
    totals: dict[str, int] = defaultdict(int)
    for label, count in zip(labels, counts.tolist(), strict=True):
        totals[label] += count
    _require_few_enough(np.count_nonzero(np.fromiter(totals.values(), int) >= fewest), where)
    folded = list(map(fold, totals))
    sizes = Counter(folded)
    ranked, aliases, respelled = [], {}, defaultdict(list)
    for key, (label, total) in zip(folded, totals.items(), strict=True):
        if sizes[key] > 1:
            respelled[key].append(label)
        elif total >= fewest:
            ranked.append((-total, key, label))
    for key, spellings in respelled.items():
        for group in _groups(spellings, totals):
            if (total := sum(totals[label] for label in group)) >= fewest:
                ranked.append((-total, key, group[0]))
                aliases.update(dict.fromkeys(group[1:], group[0]))
    _require_few_enough(len(ranked), where)
    ranked.sort()
    kept = tuple(label for _, _, label in ranked)
    codes = dict(zip(kept, range(len(kept)), strict=True)) if aliases else {}
    coverage = -sum(total for total, _, _ in ranked) / int(counts.sum())
    column = CategoryColumn(kept, tuple(sorted((text, codes[aliases[text]]) for text in aliases)), True, coverage)
    return column, -ranked[0][0] if ranked else 0


def _groups(spellings: list[str], totals: dict[str, int]) -> list[list[str]]:
    """The labels among spellings that fold alike, each with its commonest spelling first."""
    groups: dict[str, list[str]] = defaultdict(list)
    for label in sorted(spellings, key=lambda label: (-totals[label], label)):
        groups[_identity(label)].append(label)
    commonest, *others = groups.values()
    strays = [group[0] for group in others if len(group) == 1 and totals[group[0]] == 1]
    return [commonest + strays, *(group for group in others if len(group) > 1 or totals[group[0]] > 1)]


def _require_few_enough(n_labels: Any, where: str) -> None:
    if n_labels > MOST_LABELS:
        raise ValueError(f"There are {n_labels:,} labels in {where}; the limit is {MOST_LABELS:,}. Group or drop them.")
