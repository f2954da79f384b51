"""Small fitted models of every kind, each with the table that it was fitted on."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse

from fastmlp import MLPClassifier, MLPEnsembleClassifier, MLPEnsembleRegressor, MLPRegressor, MLPSearch, load
from fastmlp._core.records import ACTIVATIONS, REGRESSION_LOSSES
from fastmlp._model.architecture import initial_weights
from fastmlp._model.coding import Codes, Coding
from fastmlp._table.frames import Table
from tests.core.tables import random_table
from tests.data import classification, mixed_frame, regression
from tests.saved import models as saved

QUICK = {"max_iter": 6, "n_iter_no_change": None, "learning_rate_init": 0.02, "random_state": 0}


def with_every_encoding():
    """Random weights behind gains, reaches, curves, and codes of single columns and of a pair."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({name: rng.choice(list("pqrstu"), 200) for name in "abc"})
    frame["x"], frame["z"] = np.where(rng.random(200) < 0.2, np.nan, rng.normal(0, 3, 200)), rng.normal(0, 3, 200)
    estimator = MLPRegressor((9, 5), **QUICK).fit(frame, rng.normal(size=200))
    model = estimator._current().model
    codes = Codes(np.array([1, 0]), np.array([1, 2]), np.arange(1), np.zeros(1), None, None)
    keys = np.unique(codes.keys_of(model.schema.to_matrix(Table(frame[:40]), None, False, True)))
    totals = np.vstack([rng.uniform(1, 9, (len(keys), 3)), np.zeros(3)])
    codes = replace(codes, keys=np.append(keys, np.iinfo(np.int64).max), totals=totals)
    coding = Coding(np.arange(3), np.arange(4) * 7, np.tile([-1, 0, 0, 1, 2, 3, 4], 3), np.ones(15), codes)
    encoding = random_table(rng, bins=(1, 5, 30, 4), labels=(5, 5, 5))[0]._replace(
        n_columns=9,
        number_columns=np.array([7, 3, 4, 5, 8, 6]),
        categorical_columns=np.arange(3),
        flag_columns=np.array([3]),
        gains=rng.uniform(0.5, 1.5, 9),
        ramp_reaches=np.array([0.3, 2.0, 0.0, 1.0]),
    )
    architecture = model.architecture._replace(sizes=(encoding.n_inputs, 9, 5, 1), encoding=encoding)
    weights = [3 * array for array in initial_weights(architecture, 0)]
    model = replace(model, coding=coding, architecture=architecture, weights=weights)
    model.check()
    return estimator._showing(estimator._current()._replace(model=model)), frame


def _tables():
    frame, y = mixed_frame()
    frame["day"] -= np.arange(len(frame)) * np.timedelta64(6_000_007, "s")  # on both sides of 1970
    frame.insert(2, "id", [f"row {index}" for index in range(len(frame))])
    X, classes = classification()
    return frame, y, X, classes, regression()[1], sparse.csr_array(np.where(np.abs(X) > 0.7, X, 0))


def _recipes():
    frame, y, X, classes, values, rows = _tables()
    words, both = np.array(["low", "high", "middle"])[np.digitize(y, [0, 2])], np.column_stack([values, 1e3 * X[:, 2]])
    coded = np.column_stack([X[:, :3], classes * 10**6, np.array([0.1, 1 / 3, np.nan])[(X[:, 3] * 9).astype(int) % 3]])
    rare = np.append(classes[:-1], -1)
    unseen = type("Split", (), {"split": lambda *_: [np.split(np.arange(200), 2), np.split(np.arange(200)[::-1], 2)]})()
    unseen.get_n_splits = lambda *_: 2
    small, few = MLPClassifier((8,), **QUICK), {"n_estimators": 2, "random_state": 0}
    recipes = {
        "frame": (MLPRegressor((20, 10), **QUICK), frame, y),
        "words": (MLPClassifier((12,), **QUICK), frame, words),
        "binary": (MLPClassifier((12,), **QUICK), frame, y > 1),
        "multilabel": (MLPClassifier((12,), **QUICK), X, (X[:, :3] > 0).astype(int)),
        "linear": (MLPClassifier.plain((), **QUICK), X, classes),
        "plain frame": (MLPRegressor.plain((7,), **QUICK), pd.DataFrame(X), values),
        "sparse": (MLPRegressor((12,), **QUICK), rows, values),
        "plain sparse": (MLPClassifier.plain((12,), **QUICK), rows, classes),
        "labels in an array": (MLPRegressor((12,), categorical_features=[3, 4], **QUICK), coded, values),
        "quantiles": (MLPRegressor((12,), loss="quantile", quantile=[0.6, 0.4, 0.5], **QUICK), X, both),
        "ensemble": (MLPEnsembleRegressor(MLPRegressor((8,), **QUICK), **few), frame, y),
        "ensemble of classifiers": (MLPEnsembleClassifier(small, **few), frame, words),
        "ensemble with a rare class": (MLPEnsembleClassifier(small, resample=unseen), X, rare),
        "search": (MLPSearch(MLPRegressor((8,), **QUICK), {"dropout": [0, 0.1]}, strategy="grid"), frame, y),
    }
    for loss in REGRESSION_LOSSES:
        recipes[loss] = MLPRegressor((12,), loss=loss, **QUICK), X, np.maximum(both, 0)
    for activation in ACTIVATIONS:
        for precision in ("float32", "float64"):
            model = MLPRegressor.plain((33, 6), activation=activation, precision=precision, **QUICK)
            recipes[f"{activation} in {precision}"] = model, X, values
    return recipes


RECIPES = _recipes()
OLD = {f"old {name}": name for name in saved.MODELS}
NAMES = ["every encoding", *RECIPES, *OLD]


@cache
def fitted(name):
    if name == "every encoding":
        return with_every_encoding()
    if name in OLD:
        return load(saved.FOLDER / "format_1" / f"{OLD[name]}.npz"), saved.MODELS[OLD[name]][1]
    model, X, y = RECIPES[name]
    return model.fit(X, y), X


def predictions(model, X):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)
