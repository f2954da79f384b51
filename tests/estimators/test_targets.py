"""Targets as people have them."""

import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import fastmlp
from fastmlp import MLPClassifier, MLPEnsembleRegressor, MLPRegressor
from tests.data import classification, regression


def test_a_target_that_is_never_negative_gets_no_negative_prediction_or_bound(rng):
    X = rng.normal(size=(2000, 3))
    y = np.c_[np.maximum(X[:, 0] + 0.2 * rng.normal(size=2000), 0), X[:, 1]]
    model = MLPEnsembleRegressor(MLPRegressor((16,)), n_estimators=3, random_state=0).fit(X[:400], y[:400])
    for values in (model.predict(X), model.estimators_[0].predict(X), model.predict_interval(X)[..., 0]):
        assert values[:, 0].min() == 0 and values[:, 1].min() < -2
    assert MLPRegressor(loss="quantile", quantile=[0.01, 0.5]).fit(X[:200], y[:200, 0]).predict(X).min() >= 0


def test_the_floor_goes_once_a_negative_target_comes():
    X, y = regression()
    model = MLPRegressor((16,), random_state=0).partial_fit(X, np.abs(y))
    for _ in range(100):
        model.partial_fit(X, y)
    assert model.predict(X).min() < -1


def test_the_predictions_of_rare_amounts_add_up_to_their_total(rng):
    X = rng.normal(size=(3000, 3))
    y = (X[:, 0] + rng.normal(size=3000) > 2.3) * rng.lognormal(5, 1, 3000)
    assert MLPRegressor((32,), random_state=0).fit(X, y).predict(X).sum() == pytest.approx(y.sum(), rel=0.01)


def test_a_few_wild_targets_are_named_and_survived_but_a_long_tail_is_left_alone(rng):
    X, y = regression(800)
    spoilt = np.r_[-9999, 9999, y[2:]]
    with pytest.warns(UserWarning, match="2 outlier.*-9999"):
        assert MLPRegressor((32,), random_state=0).fit(X, spoilt).score(X, y) > 0.85
    with warnings.catch_warnings(action="error"):
        for y in (rng.lognormal(0, 1.5, 800), 1000.0 * (np.arange(800) < 3)):
            MLPRegressor((4,), max_iter=1, n_iter_no_change=None).fit(X, y)


LABELS = {
    "intervals": pd.IntervalIndex.from_breaks([0, 1.5, 3]),
    "periods": pd.period_range("2020-01", periods=2, freq="Q"),
    "zoned times": pd.date_range("2020-01", periods=2, tz="Asia/Tokyo"),
    "decimals": np.array([Decimal(1), Decimal(2)]),
    "boxed booleans": np.array([False, True], object),
    "text": np.array(["no", "yes"], getattr(np.dtypes, "StringDType", np.dtypes.ObjectDType)()),
}


@pytest.mark.parametrize("kind", LABELS)
def test_any_labels_are_scored_and_saved(tmp_path, kind):
    X, y = classification(n_classes=2)
    y = LABELS[kind][y]
    MLPClassifier((16,), random_state=0).fit(X, y).save(tmp_path / "model")
    loaded = fastmlp.load(tmp_path / "model")
    assert list(loaded.classes_) == list(LABELS[kind]) and loaded.score(X, y) > 0.8
