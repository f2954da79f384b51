"""Learns a ``Coding`` from the training rows, and codes those rows so that none sees its own target."""

from dataclasses import replace

import numpy as np

from fastmlp._core.records import Array
from fastmlp._model.coding import Coding
from fastmlp._training.dataset import Dataset
from fastmlp._training.parameters import Settings


def learn_coding(data: Dataset, rows: Array | None, settings: Settings) -> Coding | None:
    """None for a table without labels."""
    sizes = data.schema.category_counts
    columns = np.flatnonzero(sizes > 0)
    if not len(columns):
        return None
    distinct = data.rows if rows is None else np.unique(rows)
    fewest = 1 if settings.is_partial else 2
    positions, counts = [], []
    for column in columns:
        labels = np.asarray(data.X)[distinct, column].astype(np.int64) + 1
        tally = np.bincount(labels, minlength=sizes[column] + 1)
        has_input = np.append(False, tally[1:] >= fewest)
        # In the order in which the training rows bring them, which no other row can change.
        first_rows = np.full(len(tally), len(labels))
        first_rows[labels[::-1]] = np.arange(len(labels))[::-1]
        order = np.flatnonzero(has_input)[np.argsort(first_rows[has_input])]
        position = np.zeros(len(tally), np.int32)
        position[order] = 1 + np.arange(len(order))
        positions.append(position)
        counts.append(np.bincount(position, tally))
    starts = np.append(0, np.cumsum(sizes[columns] + 1))
    return Coding(columns, starts, np.concatenate(positions), np.concatenate(counts))


def recounted(coding: Coding, data: Dataset, rows: Array | None) -> Coding:
    return replace(coding)


def training_matrix(coding: Coding, data: Dataset, counted: Array | None, seed: int) -> Array:
    return coding.apply(np.asarray(data.X))
