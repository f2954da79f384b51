"""Gives inputs to the labels that a warm start or ``partial_fit`` brings."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastmlp._core.records import Array
from fastmlp._model.architecture import LayerArrays
from fastmlp._model.coding import first_label_input
from fastmlp._training.dataset import Dataset
from fastmlp._training.progress import Fitted


def grown(start: Fitted, data: Dataset, rows: Array | None, is_partial: bool) -> Fitted:
    """``data.schema`` lists the new labels after the known ones. Each starts as the unknown label that it was."""
    model, coding, encoding = start.model, start.model.coding, start.model.architecture.encoding
    if coding is None or encoding is None:
        return start
    matrix, sizes = np.asarray(data.X)[data.rows if rows is None else rows], data.schema.category_counts
    positions, others, tallies = [], [], []
    for column, known, n_inputs in zip(
        coding.columns, np.split(coding.positions, coding.starts[1:-1]), coding.n_inputs, strict=True
    ):
        position = np.append(known, np.full(sizes[column] + 1 - len(known), known[0]))
        labels, tally = np.unique(matrix[:, column].astype(np.int64) + 1, return_counts=True)
        is_new = (labels > 0) & (position[labels] == known[0]) & ((tally > 1) | is_partial)
        position[labels[is_new]] = n_inputs + np.arange(is_new.sum())
        positions.append(position)
        others.append(known[0])
        tallies.append(tally[is_new])
    added = np.array([len(tally) for tally in tallies])
    if data.schema is model.schema and not added.any():
        return start

    starts, first = encoding.category_starts, first_label_input(encoding)
    places, unknown = starts[1:].repeat(added), np.repeat(others, added)

    def widened(arrays: LayerArrays | None, like: LayerArrays | None = None) -> Any:
        if arrays is None:
            return None
        new = 0 if like is None else like[0][first + starts[:-1].repeat(added) + unknown] * (unknown >= 0)[:, None]
        return [np.insert(arrays[0], first + places, new, axis=0), *arrays[1:]]

    checkpoint = start.progress.checkpoint
    raw = coding.with_average_others(checkpoint.predicting, encoding)
    checkpoint = checkpoint._replace(
        weights=widened(checkpoint.weights, raw),
        average=widened(checkpoint.average, raw),
        first_moment=widened(checkpoint.first_moment),
        second_moment=widened(checkpoint.second_moment),
    )
    coding = replace(
        coding,
        starts=np.append(0, np.cumsum(sizes[coding.columns] + 1)),
        positions=np.concatenate(positions),
        counts=np.insert(coding.counts, places, np.concatenate(tallies)),
    )
    encoding = encoding._replace(category_starts=starts + np.append(0, np.cumsum(added)))
    architecture = model.architecture._replace(
        sizes=(encoding.n_inputs, *model.architecture.sizes[1:]), encoding=encoding
    )
    weights = widened(model.weights, model.weights)
    model = replace(model, schema=data.schema, coding=coding, architecture=architecture, weights=weights)
    return Fitted(model, start.progress._replace(checkpoint=checkpoint))
