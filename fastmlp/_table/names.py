"""Finds a fitted model's columns in a later table, by their names."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastmlp._table.columns import Column

ABSENT = -1  # the position of an ignored column that a table lacks


def plain_name(name: Any) -> str | int:
    return int(name) if isinstance(name, int | np.integer) else str(name)


def require_unique(repeated: list[Any]) -> None:
    if repeated:
        raise ValueError(f"X has more than one column with each of the names {repeated[:20]}. Rename or drop them.")


def match_names(names: Sequence[Any] | None, columns: Sequence[Column], given: Sequence[Any], owner: str) -> list[int]:
    """The position of each of ``names`` among the ``given`` ones. Columns without names go by their positions."""
    wanted = names or range(len(columns))
    # A file turns the name 1 into "1".
    places = {str(name): index for index, name in enumerate(given)} | {name: index for index, name in enumerate(given)}
    positions = [places.get(name, places.get(str(name), ABSENT)) for name in wanted]
    used = [(wanted[index], positions[index]) for index, column in enumerate(columns) if column.kind != "ignored"]
    if missing := [name for name, position in used if position == ABSENT]:
        advice = "" if names else " It was fitted without names, so a dict's keys must be positions."
        raise ValueError(f"X lacks {len(missing)} column(s) that {owner} was fitted with: {missing[:20]}.{advice}")
    repeats = Counter(given)
    require_unique([name for name, position in used if repeats[given[position]] > 1])
    return positions
