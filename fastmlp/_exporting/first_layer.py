"""From the schema's matrix to the first layer's sums. ``Coding`` and ``Encoding`` describe each step."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from fastmlp._core.records import Array, Encoding
from fastmlp._exporting.graph import Graph
from fastmlp._model.coding import KEY_BITS, Codes, Coding
from fastmlp._model.model import Model

LARGEST_Z = 1e15  # as in the core: its square stays finite


def first_sums(graph: Graph, model: Model, matrix: str) -> str:
    """In the network's precision, without the biases."""
    encoding, coding, dtype = model.architecture.encoding, model.coding, model.architecture.dtype
    if encoding is None:
        return graph.op("MatMul", graph.cast(matrix, dtype), model.weights[0])
    gains = np.ones(encoding.n_columns) if encoding.gains is None else encoding.gains
    counts = len(encoding.number_columns), encoding.ramp_starts[-1], encoding.category_starts[-1]
    weights = model.weights[0] * gains[encoding.input_columns, None]
    numbers, ramps, labels, flags, curves = np.split(weights, np.cumsum([*counts, len(encoding.flag_columns)]))
    terms = []
    if coding is not None:
        terms.append(_label_sums(graph, coding, encoding, matrix, labels.astype(dtype)))
        if coding.codes is not None:
            matrix = graph.joined([matrix, _code_values(graph, coding.codes, matrix)])

    parts = list(_number_inputs(graph, encoding, matrix, numbers, ramps, curves)) if len(numbers) else []
    if len(flags):
        parts.append((_is_gap(graph, graph.columns(matrix, encoding.flag_columns)), flags))
    if parts:
        inputs = graph.joined([graph.cast(values, dtype) for values, _ in parts])
        terms.append(graph.op("MatMul", inputs, np.vstack([rows for _, rows in parts]).astype(dtype)))
    return graph.op("Add", *terms) if len(terms) == 2 else terms[0]


def _label_sums(graph: Graph, coding: Coding, encoding: Encoding, matrix: str, weights: Array) -> str:
    """Each label picks one row of weights. A last row of zeros serves those that have no input."""
    inputs = coding.positions + encoding.category_starts[:-1].repeat(np.diff(coding.starts))
    rows = np.where(coding.positions < 0, len(weights), inputs).astype(np.int32)
    places = graph.op("Add", _labels(graph, matrix, coding.columns), coding.starts[:-1].astype(np.int64) + 1)
    picked = graph.op("Gather", np.pad(weights, ((0, 1), (0, 0))), graph.op("Gather", rows, places))
    return graph.op("ReduceSum", picked, np.array([1], np.int64), keepdims=0)


def _code_values(graph: Graph, codes: Codes, matrix: str) -> str:
    n_codes = len(codes.firsts)
    of_zeros = codes.keys_of(np.zeros((1, max(codes.firsts.max(), codes.seconds.max()) + 1)))
    firsts = graph.op("Mul", _labels(graph, matrix, codes.firsts), np.int64(1 << KEY_BITS))
    keys = graph.op("Add", graph.op("Add", firsts, _labels(graph, matrix, codes.seconds)), of_zeros)
    places = graph.look_up(keys, {key: place for place, key in enumerate(codes.keys.tolist())}, len(codes.keys) - 1)
    values = graph.op("Gather", codes.values, places)
    return graph.cast(graph.op("Reshape", values, np.array([-1, n_codes * codes.width], np.int64)), float)


def _labels(graph: Graph, matrix: str, columns: Array) -> str:
    return graph.cast(graph.columns(matrix, columns), np.int64)


def _is_gap(graph: Graph, values: str) -> str:
    return graph.op("IsNaN", graph.cast(values, np.float32))  # not every runtime asks this of a double


def _number_inputs(
    graph: Graph, encoding: Encoding, matrix: str, numbers: Array, ramps: Array, curves: Array
) -> Iterator[tuple[str, Array]]:
    """Some inputs with their weights. Ramps, reaches and curves all become stretches that rise from 0 to 1."""
    centred = graph.op("Sub", graph.columns(matrix, encoding.number_columns), encoding.centers.astype(float))
    z = graph.op("Mul", centred, encoding.scales.astype(float))
    is_gap = _is_gap(graph, z)
    z = graph.op("Min", graph.op("Max", graph.op("Where", is_gap, 0.0, z), -LARGEST_Z), LARGEST_Z)
    if encoding.limit == np.inf:
        yield z, numbers
    else:
        soft = graph.op("Div", z, float(encoding.limit))
        yield graph.op("Div", z, graph.op("Sqrt", graph.op("Add", graph.op("Mul", soft, soft), 1.0))), numbers

    levels = np.zeros_like(numbers)  # what a number adds just by being there
    stretches = [*_of_ramps(encoding, ramps, levels), *_of_curves(encoding, curves, levels)]
    if stretches:
        owners = np.concatenate([np.full(len(feet), number) for number, feet, _, _ in stretches])
        feet, tops, rises = (np.concatenate([stretch[part] for stretch in stretches]) for part in (1, 2, 3))
        share = graph.op("Div", graph.op("Sub", graph.columns(z, owners), feet), tops - feet)
        is_present = graph.cast(graph.op("Not", is_gap), float)
        yield graph.op("Min", graph.op("Max", share, 0.0), graph.columns(is_present, owners)), rises
        yield graph.columns(is_present, np.unique(owners)), levels[np.unique(owners)]


def _of_ramps(encoding: Encoding, weights: Array, levels: Array) -> Iterator[tuple[Any, Array, Array, Array]]:
    """A number, and for each of its stretches the z of its foot, that of its top, and what it adds there."""
    (feet, tops), height = encoding.ramp_edges, encoding.ramp_height
    for index, (first, end) in enumerate(pairwise(encoding.ramp_starts)):
        number, own = encoding.embedded[index], weights[first:end]
        levels[number] += encoding.ramp_floors[first:end] @ own
        yield number, feet[first:end], tops[first:end], height * own
        if encoding.ramp_reaches is not None and encoding.ramp_reaches[index] > 0:
            edges, reaches = np.array([feet[first], tops[end - 1]]), encoding.ramp_reaches[index] * np.array([-1, 1])
            yield number, edges, edges + reaches * (edges[1] - edges[0]), np.outer(reaches, height * own.sum(axis=0))


def _of_curves(encoding: Encoding, weights: Array, levels: Array) -> Iterator[tuple[Any, Array, Array, Array]]:
    n_curves = encoding.curve_values.shape[1]
    for index, (first, end) in enumerate(pairwise(encoding.curve_starts)):
        number, knots = encoding.curved[index], encoding.curve_knots[first:end].astype(float)
        sums = encoding.curve_values[first:end] @ weights[index * n_curves : (index + 1) * n_curves]
        levels[number] += sums[0]
        yield number, knots[:-1], knots[1:], np.diff(sums, axis=0)
