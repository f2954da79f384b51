"""The schema of a version 1 model, in today's records."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastmlp._table.columns import EMPTY, IDENTIFIER, Column
from fastmlp._table.dates import DateColumn
from fastmlp._table.labels import INTERVAL, CategoryColumn, fold, spell
from fastmlp._table.numbers import PLAIN
from fastmlp._table.schema import Schema

ZONED_TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[+-]\d\d:\d\d")


def schema_from_version_1(n_columns: int, names: Any, columns: Sequence[Any] | None) -> Schema:
    """``columns`` holds a (kind, categories) for each."""
    converted = None if columns is None else tuple(_column(kind, tuple(labels)) for kind, labels in columns)
    return Schema(n_columns, None if names is None else tuple(names), converted)


def _column(kind: str, labels: tuple[str, ...]) -> Column:
    if kind != "category":
        others: dict[str, Column] = {"number": PLAIN, "date": DateColumn(zone="UTC"), "empty": EMPTY}
        return others[kind]
    aliases = tuple((alias, code) for code, label in enumerate(labels) for alias in _aliases(label))
    return CategoryColumn(labels, aliases, folds=False) if labels else IDENTIFIER


def _aliases(label: str) -> list[str]:
    """Today's spellings of what version 1 spelled by its dtype: zoned or nanosecond times, intervals beside a gap."""
    if INTERVAL.fullmatch(label) or ZONED_TIME.fullmatch(label):
        return [fold(label)]
    if label.removeprefix("-").isdecimal() and label.endswith("0" * 9) and abs(int(label)) < 2**63:
        return [spell(np.datetime64(int(label), "ns")), spell(np.timedelta64(int(label), "ns"))]
    return []
