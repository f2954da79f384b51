"""From the arguments of ``fit`` to checked, encoded examples."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from fastmlp._core.records import Array, Encoding, Examples, Head, Source
from fastmlp._estimators import defaults
from fastmlp._estimators.model import NetworkModel
from fastmlp._estimators.rows import (
    check_length,
    checked_weights,
    grouped_splitter,
    pick,
    random_split,
    rows_with_weight,
    splits_of,
)
from fastmlp._table.arrays import stack
from fastmlp._table.encoding import learn_encoding
from fastmlp._table.frames import Table
from fastmlp._table.schema import Schema, learn_schema


class Labelled:
    """A table with its targets and weights. Rows of weight zero stay in place, but nothing reads them."""

    def __init__(self, model: NetworkModel, X: Any, y: Any, weights: Any, is_new: bool, suffix: str = "") -> None:
        self.suffix = suffix
        self.table = X if isinstance(X, Table) else Table(X)
        n_rows = self.table.shape[0]
        if y is None:
            raise ValueError(f"{type(model).__name__} requires y{suffix} to be passed, but the target y is None.")
        self.y = check_length(f"y{suffix}", model._y_array(y), n_rows)
        self.sample_weights = self.weights = checked_weights(f"sample_weight{suffix}", weights, n_rows)
        self.kept = rows_with_weight(f"sample_weight{suffix}", self.weights)
        self.numbers = numbers = model._y_numbers(pick(self.y, self.kept), is_new)
        if self.kept is not None:
            self.numbers = np.zeros((n_rows, numbers.shape[1]), numbers.dtype)
            self.numbers[self.kept] = numbers

    def weigh_classes(self, factors_of: Callable[[Array], Array] | None) -> None:
        if factors_of is not None:
            self.weights = factors_of(self.numbers) * (1.0 if self.weights is None else self.weights)
            self.kept = rows_with_weight("class_weight", self.weights)

    def targets(self, head: Head, dtype: str) -> Array:
        """In the network's units."""
        numbers = self.numbers
        if head.output_scales is not None and head.output_offsets is not None:
            first_outputs = np.arange(head.n_targets) * max(len(head.quantiles), 1)
            numbers = (numbers - head.output_offsets[first_outputs]) / head.output_scales[first_outputs]
        with np.errstate(over="ignore"):
            return np.require(numbers, dtype, ("C", "A"))


def examples_of(X: Source, targets: Array, rows: Array | None, weights: Array | None) -> Examples:
    if weights is None:
        return Examples(X, targets, rows)
    mean = float(pick(weights, rows).mean())
    return Examples(X, targets, rows, (weights / mean).astype(targets.dtype), mean)


class Prepared(NamedTuple):
    schema: Schema
    encoding: Encoding | None
    head: Head
    training: Examples
    validation: Examples | None
    training_source: Labelled
    validation_source: Labelled

    def all_rows(self) -> Examples:
        """Training and validation rows together, in the user's order."""
        training, validation = self.training, self.validation
        sources = self.training_source, self.validation_source
        assert validation is not None
        if sources[0] is sources[1]:
            is_used = np.zeros(len(training.targets), bool)
            is_used[training.rows] = is_used[validation.rows] = True
            rows = None if is_used.all() else np.flatnonzero(is_used)
            return examples_of(training.X, training.targets, rows, sources[0].weights)
        weights = np.concatenate([np.ones(len(part.y)) if part.weights is None else part.weights for part in sources])
        targets = np.concatenate([training.targets, validation.targets])
        return examples_of(stack(training.X, validation.X), targets, np.flatnonzero(weights), weights)


def hold_out(model: NetworkModel, data: Labelled, groups: Any, seed: int) -> tuple[Array | None, Array | None]:
    """The training rows, and the validation rows if there are to be any."""
    splitter = model.validation_split
    if splitter is None and not defaults.holds_out(model):
        return data.kept, None
    numbers = pick(data.numbers, data.kept)
    fraction = defaults.validation_fraction(model, len(numbers))
    if groups is not None:
        groups = check_length("groups", np.asarray(groups), len(data.y))
        if splitter is None and fraction > 0:
            splitter = grouped_splitter(pick(groups, data.kept), fraction, seed)
    if splitter is not None:
        return splits_of(splitter, data.kept, data.numbers[:, 0] if data.y.ndim == 1 else data.numbers, groups)[-1]
    strata = numbers[:, 0] if is_classifier(model) and numbers.shape[1] == 1 else None
    split = random_split(len(numbers), fraction, strata, seed)
    if split is None:
        return data.kept, None
    return split if data.kept is None else (data.kept[split[0]], data.kept[split[1]])


def prepare(
    model: NetworkModel, data: Labelled, extra: Labelled | None, groups: Any, seed: int, dtype: str, is_partial: bool
) -> Prepared:
    """``extra`` is the user's own validation data. A fitted ``model`` keeps its encoding."""
    factors_of = model._class_weights(pick(data.numbers, data.kept), pick(data.weights, data.kept))
    for part in filter(None, (data, extra)):
        part.weigh_classes(factors_of)
    rows, held_out = (data.kept, None) if is_partial or extra else hold_out(model, data, groups, seed)
    row_weights = pick(data.sample_weights, rows)
    is_encoded, is_new = model.preprocess is not None, model._network is None

    if is_new:
        schema = learn_schema(data.table, rows, row_weights, model.categorical_features, is_encoded, is_partial)
    elif is_encoded != (model._architecture.encoding is not None):
        raise ValueError("preprocess cannot be turned on or off in a warm start.")
    else:
        schema = model._schema

    def read(part: Labelled, keep_sparse: bool) -> Source:
        positions = schema.locate(part.table, type(model).__name__)
        convert = partial(schema.to_matrix, part.table, positions, keep_sparse, True, part.kept)
        matrix = part.table.matrix((schema, keep_sparse and part.table.csr is not None), convert)
        schema.check_values(matrix, part.kept, is_encoded, dtype, name=f"X{part.suffix}")
        return matrix

    X = read(data, is_new or model._keeps_sparse)
    encoding = None if is_new else model._architecture.encoding
    if is_new and is_encoded:
        encoding = learn_encoding(X, rows, row_weights, schema.category_counts, model.preprocess == "auto", is_partial)
    head = model._head(pick(data.numbers, rows), row_weights, None if is_new else model._architecture.head)

    def targets_of(part: Labelled) -> Array:
        targets = part.targets(head, dtype)
        if np.isinf(pick(targets, part.kept)).any():
            raise ValueError(
                f"y{part.suffix} holds a value too large for {dtype}. Scale it, or use precision='float64'."
            )
        return targets

    training = examples_of(X, targets_of(data), rows, data.weights)
    validation = None if held_out is None else training._replace(rows=held_out)
    if extra is not None:
        if extra.numbers.shape[1] != head.n_targets:
            raise ValueError(f"y_val has shape {extra.y.shape}, but y has shape {data.y.shape}.")
        X_val = read(extra, encoding is None or encoding.keeps_zeros)
        validation = examples_of(X_val, targets_of(extra), extra.kept, extra.weights)
    return Prepared(schema, encoding, head, training, validation, data, extra or data)
