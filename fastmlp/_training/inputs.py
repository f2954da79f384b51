"""From a table's training rows to an untrained model, and to the examples that the core trains it on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastmlp._core.records import Array, Examples, Head, Source, SparseRows
from fastmlp._model.architecture import Architecture, initial_weights
from fastmlp._model.coding import Coding
from fastmlp._model.model import Model
from fastmlp._table.encoding import learn_encoding
from fastmlp._training import label_codes, labels, relevance, targets
from fastmlp._training.dataset import Dataset, pick
from fastmlp._training.learner import require_training_memory
from fastmlp._training.parameters import Settings
from fastmlp._training.progress import Pilot


def with_class_weights(data: Dataset, settings: Settings, basis: Dataset) -> Dataset:
    """``basis`` holds the rows that "balanced" balances."""
    if settings.class_weight is None:
        return data
    assert data.target.classes is not None
    known = pick(basis.numbers, basis.kept), pick(basis.weights, basis.kept)
    weights = labels.class_factors(settings.class_weight, data.target.classes, *known)(data.numbers)
    if data.weights is not None:
        weights = weights * data.weights
    if not weights.any():
        raise ValueError("Every class_weight is zero: at least one weight must be above zero.")
    return replace(data, weights=weights)


def head_of(data: Dataset, rows: Array | None, settings: Settings) -> Head:
    if settings.is_classification:
        return data.target.classification_head
    return targets.regression_head(settings, pick(data.numbers, rows), pick(data.weights, rows))


class Inputs(NamedTuple):
    """All that the training rows decide before the layers are chosen."""

    X: Source  # to train on
    coding: Coding | None
    linear: Architecture  # without hidden layers
    pilot: Pilot | None


def learn_inputs(data: Dataset, rows: Array | None, settings: Settings, dtype: str) -> Inputs:
    """From ``rows`` alone."""
    X, coding, encoding = data.X, None, None
    if settings.preprocess is not None:
        counts, roles = data.schema.category_counts, data.schema.roles
        coding = label_codes.learn_coding(data, rows, settings)
        if coding is not None:
            X = label_codes.training_matrix(coding, data, rows, settings.seed)
            counts = np.append(counts, np.full(len(coding.added_origins), -1))
            if coding.codes is not None:
                roles = np.append(roles, (["count"] + ["code"] * len(coding.codes.outputs)) * len(coding.codes.firsts))
            counts[coding.columns] = coding.n_inputs
        weights = pick(data.weights, rows)
        encoding = learn_encoding(X, rows, weights, counts, roles, settings.preprocess, settings.is_partial)
    head = head_of(data, rows, settings)
    n_inputs = X.shape[1] if encoding is None else encoding.n_inputs
    linear = Architecture((n_inputs, head.n_outputs), settings.activation, dtype, head, encoding)
    if encoding is None or (inner := relevance.pilot_split(data, rows, settings)) is None:
        return Inputs(X, coding, linear, None)
    gains, pilot = relevance.explore(linear, examples_of(linear, X, data, inner[0]), inner[1], settings)
    if pilot is not None:  # the pilot of a large table saw only some of its rows, and so overfitted sooner
        unseen = max(len(data.y if rows is None else rows) / relevance.MOST_ROWS, 1)
        pilot = pilot._replace(epochs=round(pilot.epochs * unseen**0.5))
    return Inputs(X, coding, linear._replace(encoding=encoding._replace(gains=gains)), pilot)


def untrained_model(data: Dataset, inputs: Inputs, settings: Settings) -> Model:
    architecture = inputs.linear.with_hidden(settings.hidden_layer_sizes)
    require_training_memory(
        architecture, settings.batch_size, isinstance(inputs.X, SparseRows), settings.input_noise > 0
    )
    if settings.initial_weights is None:
        weights = initial_weights(architecture, settings.seed)
    else:
        architecture, weights = architecture.holding(settings.initial_weights)
    return Model(data.schema, inputs.coding, architecture, weights, data.target)


def examples_of(architecture: Architecture, X: Source, data: Dataset, rows: Array | None, name: str = "y") -> Examples:
    """With the targets in the network's units."""
    head, numbers = architecture.head, data.numbers
    if numbers.shape[1] != head.n_targets:
        raise ValueError(f"{name} has {numbers.shape[1]} column(s), but the model has {head.n_targets}.")
    if head.output_scales is not None and head.output_offsets is not None:
        first_outputs = np.arange(head.n_targets) * max(len(head.quantiles), 1)
        numbers = (numbers - head.output_offsets[first_outputs]) / head.output_scales[first_outputs]
    with np.errstate(over="ignore"):
        values = np.require(numbers, architecture.dtype, ("C", "A"))
    if np.isinf(pick(values, data.kept)).any():
        raise ValueError(f"{name} holds a value too large for {values.dtype}. Scale it, or use precision='float64'.")
    if data.weights is None:
        return Examples(X, values, rows)
    mean = float(pick(data.weights, rows).mean()) or 1.0
    return Examples(X, values, rows, (data.weights / mean).astype(values.dtype), mean)
