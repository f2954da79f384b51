"""Turns the attributes that format version 1 saved into today's records. Nothing else knows of that format."""

from typing import Any

import numpy as np

from fastmlp._core.records import Encoding, Head
from fastmlp._model.architecture import Architecture
from fastmlp._model.coding import Coding
from fastmlp._model.mixture import Mixture, Spread
from fastmlp._model.model import Calibration, Model, Target
from fastmlp._saving.old_schema import schema_from_version_1
from fastmlp._training.parameters import Settings
from fastmlp._training.progress import CURVES, Checkpoint, Fitted, History, Progress, Seen, Summary
from fastmlp._training.resuming import fixed_parameters


def _history(best_epoch: int | None, rows_seen: int, stale_epochs: int, rate_cuts: int, **curves: Any) -> History:
    epochs = np.full((len(curves["loss"]), len(CURVES)), np.nan)
    for index, name in enumerate(CURVES):
        epochs[: len(curves[name]), index] = curves[name]
    return History(epochs, None, len(epochs), best_epoch, min(curves["loss"]), rows_seen, stale_epochs, rate_cuts)


RECORDS: dict[str, Any] = {
    **{record.__name__: record for record in (Architecture, Checkpoint, Encoding, Head)},
    "Column": lambda kind, categories: (kind, categories),
    "Schema": schema_from_version_1,
    "History": _history,
}
_PRIVATE = ("_schema", "_architecture", "_checkpoint", "_history", "_is_multilabel", "_quantile_ranks", "_spread")
_PUBLIC = """best_iteration best_loss best_validation_score chance_score classes coefs estimators feature_names_in
    input_columns intercepts loss loss_curve n_features_in n_iter n_layers n_outputs oob_score out_activation precision
    resolved_params stop_reason t temperature training_loss_curve training_scores validation_loss_curve
    validation_scores weights"""
_FITTED = {*_PRIVATE, *(f"{name}_" for name in _PUBLIC.split())}


def migrate(old: dict[str, Any]) -> dict[str, Any]:
    state: Any = None
    if "estimators_" in old:
        state = old["estimators_"], _mixture(old)
    elif "_architecture" in old:
        state = _fitted(old)
    elif "coefs_" in old:
        state = old["coefs_"], old.get("intercepts_")
    return {name: value for name, value in old.items() if name not in _FITTED} | {"_state": state}


def _fitted(old: dict[str, Any]) -> Fitted:
    architecture, checkpoint = old["_architecture"], old["_checkpoint"]
    if old["n_features_in_"] != old["_schema"].n_columns:
        raise ValueError("its columns do not fit its count of features")
    weights, raw = architecture.holding([*old["coefs_"], *old["intercepts_"]])[1], checkpoint.predicting
    temperature, last = old.get("temperature_", 1.0), len(weights) // 2 - 1
    calibration = Calibration(temperature, weights[-1].astype(float) - raw[-1] / temperature)
    is_folded = np.allclose(weights[last], raw[last] / temperature) and (temperature != 1 or calibration.biases.any())
    target = Target(old.get("classes_"), old.get("_is_multilabel", False), old.get("_quantile_ranks"))
    model = Model(
        old["_schema"],
        _coding(architecture.encoding),
        architecture,
        weights,
        target,
        calibration if is_folded else None,
    )

    preprocess = None if architecture.encoding is None else old["preprocess"] or "auto"
    given = Settings(
        preprocess=preprocess, categorical_features=old["categorical_features"], random_state=old["random_state"]
    )
    reports = old["precision_"], old["chance_score_"], None, old["stop_reason_"], old["n_iter_"]
    summary = Summary(fixed_parameters(given), old["resolved_params_"], *reports, old["best_loss_"] is None)
    return Fitted(model, Progress(checkpoint, old["_history"], Seen(is_complete=False), summary))


def _coding(encoding: Encoding | None) -> Coding | None:
    """Every label has an input, and an unknown one sets none."""
    if encoding is None or not len(encoding.categorical_columns):
        return None
    starts = encoding.category_starts
    positions = np.concatenate([np.arange(-1, count) for count in np.diff(starts)])
    return Coding(encoding.categorical_columns, starts + np.arange(len(starts)), positions, np.ones(starts[-1]))


def _mixture(old: dict[str, Any]) -> Mixture:
    spread = old.get("_spread")
    if spread is not None:
        spread = Spread(**spread | {"models": [model._current().model for model in spread["models"]]})
    return Mixture(old["weights_"], old.get("classes_"), old["oob_score_"], spread)
