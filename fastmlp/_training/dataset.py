"""The arguments of ``fit``, checked and converted once. Any number of fits may share the result."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastmlp._core.records import Array, Source
from fastmlp._model.model import Model, Target
from fastmlp._table.arrays import stack
from fastmlp._table.frames import Table
from fastmlp._table.schema import Schema, learn_schema
from fastmlp._training import copies, labels, targets
from fastmlp._training.parameters import Settings


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows of weight zero stay in place, but nothing reads them."""

    table: Table
    schema: Schema
    X: Source
    target: Target
    y: Array  # as the user gave it
    numbers: Array  # shape (rows, targets): values, class indices or 0/1 labels
    weights: Array | None
    kept: Array | None  # the rows that have weight; None for all
    groups: Array | None  # numbered from zero

    @property
    def rows(self) -> Array:
        return np.arange(len(self.y)) if self.kept is None else self.kept

    @property
    def strata(self) -> Array | None:
        return None if self.target.classes is None or self.target.is_multilabel else self.numbers[:, 0]

    def exact_targets(self, rows: Array) -> Array:
        """A regressor's, with any wild ones, which ``numbers`` has cut back."""
        return targets.checked_numbers(self.y[rows], "squared_error")

    @cached_property
    def fingerprints(self) -> Array | None:
        return copies.fingerprints(self.X, self.kept)

    @cached_property
    def units(self) -> Array | None:
        """Rows of one unit stay on one side of any split: a user's group, a run of days, or copies of one row."""
        if self.groups is not None:
            return self.groups
        for column in np.flatnonzero(self.schema.roles == "moment") if self.schema.columns else ():
            if (runs := copies.runs_of_time(np.asarray(self.X)[:, column], self.rows)) is not None:
                return runs
        if self.fingerprints is None:
            return None
        return copies.units_of(self.X, self.rows, self.fingerprints, self.numbers)


def pick(values: Any, rows: Array | None) -> Any:
    return values if rows is None or values is None else values[rows]


def distinct(values: Array) -> Array:
    """As np.unique, which takes fifty times as long as a sort for a million different integers."""
    ordered = np.sort(values, axis=None)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def check_length(name: str, values: Array, n_rows: int) -> Array:
    if values.ndim == 0 or len(values) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows, {name} has shape {values.shape}."
        )
    return values


def checked_weights(name: str, sample_weight: Any, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    try:
        weights = np.asarray(sample_weight, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from error
    if weights.ndim > 1:
        raise ValueError(f"{name} must be 1D, but has shape {weights.shape}.")
    weights = check_length(name, np.full(n_rows, weights) if weights.ndim == 0 else weights, n_rows)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"{name} must be finite and not negative, but holds NaN, infinity or a negative number.")
    if weights.max() > 1e280:
        raise ValueError(f"{name} holds {weights.max():g}, so large that the total could overflow. Scale it down.")
    if not weights.any():
        raise ValueError(f"Every {name} is zero: at least one weight must be above zero.")
    return weights


def check_order(X: Any, **others: Any) -> None:
    """Rows are paired by position, which is unlikely to be meant where pandas' indices are shuffles of each other."""
    index: Any = getattr(X, "index", None)
    for name, values in others.items():
        other: Any = getattr(values, "index", None)
        if not (hasattr(index, "equals") and hasattr(other, "equals")) or index.equals(other):
            continue
        if len(index) == len(other) and index.nlevels == other.nlevels and index.isin(other).all():
            warnings.warn(
                f"X and {name} have the same index in different orders, and their rows are paired by position."
                f" To pair them by index, pass {name}.loc[X.index]; to keep this pairing, pass {name}.to_numpy().",
                stacklevel=2,
            )


def dtype_for(settings: Settings, basis: Model | Table) -> str:
    """Without a precision it follows the model that goes on, or else the table."""
    if settings.precision is not None:
        return "float64" if settings.precision == "float64" else "float32"
    if isinstance(basis, Model):
        return basis.architecture.dtype
    return "float32" if basis.is_float32 else "float64"


def read(
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    settings: Settings,
    owner: str,
    like: Model | Dataset | None = None,
    classes: Array | None = None,
    suffix: str = "",
) -> Dataset:
    """``like`` has the columns and classes that are already decided. ``suffix`` ends the arguments' names."""
    table = Table(X)
    n_rows = table.shape[0]
    if y is None:
        raise ValueError(f"{owner} requires y{suffix} to be passed, but the target y is None.")
    check_order(X, **{f"y{suffix}": y, f"sample_weight{suffix}": sample_weight, "groups": groups})
    y = check_length(f"y{suffix}", (labels if settings.is_classification else targets).as_array(y), n_rows)
    weights = checked_weights(f"sample_weight{suffix}", sample_weight, n_rows)
    kept = None if weights is None or weights.all() else np.flatnonzero(weights)
    target, numbers = _read_y(pick(y, kept), settings, None if like is None else like.target, classes)
    if kept is not None:
        numbers, of_kept = np.zeros((n_rows, numbers.shape[1]), numbers.dtype), numbers
        numbers[kept] = of_kept
    if groups is not None:
        groups = _numbered(check_length("groups", np.asarray(groups), n_rows))

    is_encoded = settings.preprocess is not None
    if like is None:
        schema = learn_schema(table, kept, settings.categorical_features, is_encoded, settings.is_partial)
        keeps_sparse = True
    else:
        schema = like.schema
        if isinstance(like, Model) and like.coding is not None:
            schema = schema.with_new_labels(table, kept)
        keeps_sparse = like.keeps_sparse if isinstance(like, Model) else not (is_encoded and hasattr(like.X, "ndim"))
    matrix = schema.to_matrix(table, schema.locate(table, owner), keeps_sparse, True, kept)
    dtype = dtype_for(settings, like.table if isinstance(like, Dataset) else like or table)
    schema.check_values(matrix, kept, is_encoded, dtype, name=f"X{suffix}")
    return Dataset(table, schema, matrix, target, y, numbers, weights, kept, groups)


def _read_y(y: Array, settings: Settings, known: Target | None, classes: Array | None) -> tuple[Target, Array]:
    if settings.loss is not None:
        numbers = targets.checked_numbers(y, settings.loss)
        if settings.preprocess is not None and settings.loss in ("squared_error", "gaussian"):
            numbers = targets.tamed(numbers)
        return targets.regression_target(settings, numbers, known), numbers
    if known is None:
        classes = np.arange(y.shape[1]) if y.ndim == 2 else labels.classes_of(y) if classes is None else classes
        known = Target(classes, y.ndim == 2)
    assert known.classes is not None
    return known, labels.encode(y, known.classes, known.is_multilabel)


def _numbered(groups: Array) -> Array:
    if groups.ndim != 1:
        raise ValueError(f"groups must be 1D, but has shape {groups.shape}.")
    return np.unique(groups.astype(str) if groups.dtype == object else groups, return_inverse=True)[1]


def joined(upper: Dataset, lower: Dataset) -> Dataset:
    """For training alone: ``table`` stays the upper one."""
    parts = upper, lower
    weights = np.concatenate([np.ones(len(part.y)) if part.weights is None else part.weights for part in parts])
    y, numbers = (np.concatenate([getattr(part, name) for part in parts]) for name in ("y", "numbers"))
    groups = upper.groups
    if groups is not None:
        groups = np.append(groups, groups.max() + 1 + np.arange(len(lower.y)))
    X = stack(upper.X, lower.X)
    return replace(upper, X=X, y=y, numbers=numbers, weights=weights, kept=np.flatnonzero(weights), groups=groups)
