"""The data that many fits share, and one fit on a part of it. No part is copied: weights and a split select it."""

from copy import copy
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import PredefinedSplit

from fastmlp._core.records import Array
from fastmlp._estimators import labels, targets
from fastmlp._estimators.rows import check_length, checked_weights, pick, rows_with_weight
from fastmlp._table.shared import SharedTable

# Some rows, with their outputs from fits that did not train on them.
HeldOut = tuple[Array, Array] | None


class Data:
    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        if y is None:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        self.table = SharedTable(X)
        self.n_rows = self.table.shape[0]
        self.y = check_length("y", (labels if is_classifier(estimator) else targets).as_array(y), self.n_rows)
        self.weights = checked_weights("sample_weight", sample_weight, self.n_rows)
        self.groups = None if groups is None else check_length("groups", np.asarray(groups), self.n_rows)
        self.kept = rows_with_weight("sample_weight", self.weights)
        self.rows = np.arange(self.n_rows) if self.kept is None else self.kept

        self.classes = self.strata = None
        if not is_classifier(estimator):
            numbers = targets.checked_numbers(self.y[self.rows], estimator.loss)
        else:
            self.classes = labels.classes_of(self.y[self.rows]) if self.y.ndim == 1 else np.arange(self.y.shape[1])
            numbers = labels.encode(self.y[self.rows], self.classes, self.y.ndim == 2)
            self.strata = numbers[:, 0] if self.y.ndim == 1 else None  # of the kept rows
        self.numbers = np.zeros((self.n_rows, *self.y.shape[1:]), numbers.dtype)
        self.numbers[self.rows] = numbers.reshape(len(numbers), *self.y.shape[1:])
        self.y = self.numbers if self.classes is None or self.strata is None else self.classes[self.numbers]

    def take(self, rows: Array) -> Any:
        return self.table.take(rows)

    def weights_of(self, rows: Array) -> Array | None:
        return pick(self.weights, rows)


class Part(NamedTuple):
    """The rows of one fit."""

    training: Array  # a row that is listed k times counts k times
    held_out: Array
    validates: bool = True  # whether the fit stops early on the held-out rows, or never sees them


def fit_on(data: Data, estimator: Any, part: Part, y: Any = None, callback: Any = None, **params: Any) -> Any:
    """A fitted copy. ``params`` apply to this fit alone."""
    counts = np.bincount(part.training, minlength=data.n_rows)
    if part.validates and len(part.held_out):
        folds = np.full(data.n_rows, -1, np.int8)
        folds[part.held_out] = 0
        counts[part.held_out] = 1
        params["validation_split"] = PredefinedSplit(folds)
    weights = data.weights if (counts == 1).all() else counts * (1.0 if data.weights is None else data.weights)
    params = {"warm_start": False, **params, "verbose": False}

    model = (copy if params["warm_start"] else clone)(estimator).set_params(**params)
    groups = None if params.get("validation_split") else data.groups
    model.fit(data.table, data.y if y is None else y, weights, groups=groups, callback=callback)
    return model.set_params(**{name: getattr(estimator, name) for name in params})


def refitted(data: Data, model: Any, part: Part, kind: bool | str, **params: Any) -> Any:
    """A model that stopped early on ``part``, after a refit of this kind on the held-out rows too."""
    if kind != "continue":
        return fit_on(data, model, part, refit=kind, **params)
    # A warm start of one epoch leads into the refit without repeating the first stage.
    params |= {"warm_start": True, "max_iter": 1, "n_iter_no_change": None, "refit": kind}
    result = fit_on(data, model, part, **params)
    result.n_iter_ += model.n_iter_
    result.stop_reason_, result.resolved_params_ = model.stop_reason_, model.resolved_params_
    return result


def held_out_outputs(data: Data, model: Any, part: Part) -> Array | None:
    if not len(part.held_out):
        return None
    return outputs_of(model, data.take(part.held_out), data.classes)


def outputs_of(model: Any, X: Any, classes: Array | None) -> Array:
    """A regressor's predictions, or a classifier's probabilities of all classes, even those that it never met."""
    if classes is None:
        return np.asarray(model.predict(X), float)
    probabilities = model.predict_proba(X)
    aligned = np.zeros((len(probabilities), len(classes)))
    aligned[:, np.searchsorted(classes, model.classes_)] = probabilities
    return aligned


def pooled(data: Data, parts: list[Part], outputs: list[Array | None]) -> HeldOut:
    """The rows that some fit held out, and for each the mean output of the fits that did."""
    held = [(part.held_out, values) for part, values in zip(parts, outputs, strict=True) if values is not None]
    if not held:
        return None
    totals, counts = np.zeros((data.n_rows, *held[0][1].shape[1:])), np.zeros(data.n_rows)
    for rows, values in held:
        totals[rows] += values
        counts[rows] += 1
    rows = np.flatnonzero(counts)
    return rows, (totals[rows].T / counts[rows]).T
