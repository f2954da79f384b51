"""The later layers, the outputs, and the mean of an ensemble's members."""

import math
from functools import reduce
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from fastmlp._core.records import LOSSES, Array
from fastmlp._exporting.first_layer import first_sums
from fastmlp._exporting.graph import Graph, refusal
from fastmlp._exporting.inputs import Inputs, input_names
from fastmlp._model.mixture import Mixture
from fastmlp._model.model import Model

LEAK = 0.01


def to_onnx(models: list[Model], mixture: Mixture, name: str, path: Any) -> Any:
    try:
        graph = _graph_of(models, mixture)
    except UnicodeError as error:
        raise refusal(f"a column's name, a label or a class is not valid Unicode ({error}).") from error
    exported = graph.model(name, producer_name="fastmlp", producer_version=version("fastmlp"))
    if path is not None:
        Path(path).write_bytes(exported.SerializeToString())
    return exported


def _graph_of(models: list[Model], mixture: Mixture) -> Graph:
    first, classes = models[0], mixture.classes
    names = input_names(first.schema)
    "".join(names).encode()
    graph, outputs = Graph(set(names)), ("prediction",) if classes is None else ("label", "probabilities")
    inputs = Inputs(graph, [model.schema for model in models], outputs)
    terms = []
    for weight, model in zip(mixture.weights.tolist(), models, strict=True):
        raw = _raw_outputs(graph, model, inputs.matrix(model.schema))
        values = _values(graph, model, raw) if classes is None else _probabilities(graph, model, raw, mixture)
        terms.append(values if len(models) == 1 else graph.op("Mul", values, weight))
    mean = reduce(lambda total, term: graph.op("Add", total, term), terms)

    if classes is None:
        shape = first.shaped(np.zeros((1, first.architecture.head.n_outputs))).shape[1:]
        graph.output("prediction", graph.op("Reshape", mean, np.array([-1, *shape], np.int64)), float, *shape)
        return graph
    if first.target.is_multilabel:
        graph.output("label", graph.cast(graph.op("Greater", mean, 0.5), np.int64), np.int64, len(classes))
    else:
        labels = _as_tensor(classes)
        graph.output("label", graph.op("Gather", labels, graph.op("ArgMax", mean, axis=1, keepdims=0)), labels.dtype)
    graph.output("probabilities", mean, float, len(classes))
    return graph


def _raw_outputs(graph: Graph, model: Model, matrix: str) -> str:
    """As doubles."""
    n_layers, (_, activation, dtype, _, _) = len(model.weights) // 2, model.architecture
    sums = graph.op("Add", first_sums(graph, model, matrix), model.weights[n_layers])
    for weights, biases in zip(model.weights[1:n_layers], model.weights[n_layers + 1 :], strict=True):
        sums = graph.op("Gemm", _activated(graph, sums, activation, np.dtype(dtype).type), weights, biases)
    return graph.cast(sums, float)


def _activated(graph: Graph, z: str, activation: str, real: Any) -> str:
    """In forms that runtimes have for doubles too."""
    match activation:
        case "identity":
            return z
        case "relu" | "leaky_relu":
            return graph.op("Max", z, real(0) if activation == "relu" else graph.op("Mul", z, real(LEAK)))
        case "tanh":
            return graph.op("Tanh", z)
        case "logistic":
            return graph.op("Sigmoid", z)
        case "silu":
            return graph.op("Div", z, _one_more_than_exp(graph, graph.op("Neg", z), real))
        case "gelu":
            erf = graph.cast(graph.op("Erf", graph.cast(graph.op("Mul", z, real(math.sqrt(0.5))), np.float32)), real)
            return graph.op("Mul", z, graph.op("Add", graph.op("Mul", erf, real(0.5)), real(0.5)))
    raise refusal(f"it has no form for the activation {activation!r}.")


def _one_more_than_exp(graph: Graph, z: str, real: Any) -> str:
    return graph.op("Add", graph.op("Exp", z), real(1))


def _probabilities(graph: Graph, model: Model, raw: str, mixture: Mixture) -> str:
    head = model.architecture.head
    if LOSSES[head.loss] == "softmax":
        chances = graph.op("Softmax", raw, axis=1)
    else:
        against = graph.op("Neg", raw)
        against = graph.joined([raw, against]) if LOSSES[head.loss] == "binary" else against
        chances = graph.op("Reciprocal", _one_more_than_exp(graph, against, np.float64))
    n_known = len(np.asarray(model.target.classes))
    if n_known == len(np.asarray(mixture.classes)):
        return chances
    return graph.op("MatMul", chances, mixture.for_all_classes(model, np.eye(n_known)))


def _values(graph: Graph, model: Model, raw: str) -> str:
    """As ``Model.shaped``, in the shape (rows, targets, values of each)."""
    head, (_, _, ranks, floors) = model.architecture.head, model.target
    values = graph.op("Exp", raw) if LOSSES[head.loss] == "poisson" else raw
    if head.output_scales is not None:
        values = graph.op("Add", graph.op("Mul", values, head.output_scales), head.output_offsets)
    n_each = 1 if ranks is None else len(ranks)
    values = graph.columns(values, np.arange(head.n_targets * n_each).reshape(-1, n_each))
    if ranks is not None:
        ascending = graph.op("TopK", values, np.array([n_each], np.int64), n_outputs=2, axis=2, largest=0)
        values = graph.op("Gather", ascending, ranks.astype(np.int64), axis=2)
    return values if floors is None else graph.op("Max", values, floors.astype(float)[:, None])


def _as_tensor(classes: Array) -> Array:
    """Integers, floats and booleans stay so. Any other class becomes its text."""
    if classes.dtype == object and all(isinstance(label, int | float | np.number | np.bool_) for label in classes):
        classes = np.array(classes.tolist())
    if classes.dtype.kind in "bif" or (classes.dtype.kind == "u" and classes.max() < 2**63):
        return classes.astype({"b": bool, "f": float}.get(classes.dtype.kind, np.int64))
    return np.array([label if isinstance(label, bytes) else str(label) for label in classes], object)
