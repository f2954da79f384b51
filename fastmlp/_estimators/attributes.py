"""Fills in an estimator's public fitted attributes."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from fastmlp._core.records import LOSSES, Array
from fastmlp._estimators.preparation import Prepared
from fastmlp._estimators.rows import pick
from fastmlp._estimators.scoring import COMPILED
from fastmlp._table.schema import Schema
from fastmlp._training.architecture import Architecture
from fastmlp._training.evaluation import sample_of
from fastmlp._training.monitor import Monitor

OUT_ACTIVATIONS = {"softmax": "softmax", "binary": "logistic", "multilabel": "logistic", "poisson": "exp"}
SAMPLED_LABELS = 20_000


def class_shares(model: Any, data: Prepared, seed: int) -> Array | None:
    """Of a classifier's training rows, where it has validation. Each set of several labels counts as a class."""
    if data.validation is None or not is_classifier(model):
        return None
    sample = sample_of(data.training, max(SAMPLED_LABELS // data.head.n_targets, 500), seed)
    targets = sample.select(sample.targets)
    kinds = np.unique(targets, return_inverse=True, axis=0 if targets.shape[1] > 1 else None)[1].ravel()
    totals = np.bincount(kinds, pick(sample.relative_weights, sample.rows))
    return totals / totals.sum()


def chance_score(data: Prepared, scoring: Any, shares: Array | None) -> float | None:
    """The accuracy or R2 of the best constant prediction, if that is what the score curves hold."""
    if data.validation is None or scoring not in COMPILED:
        return None
    return 0.0 if shares is None else float(shares.max())


def describe_network(model: Any, schema: Schema, architecture: Architecture) -> None:
    encoding = architecture.encoding
    model._schema, model._architecture = schema, architecture
    model.n_features_in_ = schema.n_columns
    model.input_columns_ = schema.origins if encoding is None else schema.origins[encoding.input_columns]
    if schema.names is not None:
        names = np.array(schema.names, dtype=object)
        model.input_columns_ = names[model.input_columns_]
        if schema.has_text_names:
            model.feature_names_in_ = names
    model.n_outputs_ = architecture.head.n_outputs
    model.out_activation_ = OUT_ACTIVATIONS.get(LOSSES[architecture.head.loss], "identity")


def describe_training(model: Any, monitor: Monitor, reason: str) -> None:
    model._history = history = monitor.history
    has_validation = bool(history.validation_loss)
    if has_validation:
        history.fill_gaps()
    model.loss_curve_ = list(history.loss)
    model.validation_loss_curve_ = list(history.validation_loss) or None
    model.validation_scores_ = list(history.validation_scores) or None
    model.training_loss_curve_ = list(history.training_loss) or None
    model.training_scores_ = list(history.training_scores) or None
    model.best_iteration_ = history.best_epoch
    model.best_validation_score_ = history.validation_scores[model.best_iteration_] if has_validation else None
    model.loss_ = history.loss[-1]
    model.best_loss_ = None if monitor.restores_best else min(history.loss)
    model.n_iter_ = monitor.epochs
    model.t_ = history.rows_seen
    model.stop_reason_ = reason
