"""Nothing is validated, calibrated or scored on rows that it has learnt from."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastmlp import MLPClassifier, MLPEnsembleClassifier, MLPRegressor
from fastmlp._training.dataset import read
from fastmlp._training.parameters import Settings
from tests.data import classification, regression

MEMORISES = {"hidden_layer_sizes": (64,), "dropout": 0.0, "learning_rate_init": 0.02, "random_state": 0}


def noise(rng, n_rows):
    return rng.normal(size=(n_rows, 30)), rng.normal(size=n_rows)


@pytest.mark.parametrize("later", [slice(0, 300), slice(0, 330), slice(0, 600), slice(150, 600), slice(300, 600)])
@pytest.mark.parametrize("refit", [False, "auto"])
@pytest.mark.filterwarnings("error")
def test_a_warm_start_validates_on_rows_that_never_trained(rng, later, refit):
    X, y = noise(rng, 600)
    model = MLPRegressor(refit=refit, scoring=lambda *_: next(epochs), max_iter=40, n_iter_no_change=None, **MEMORISES)
    epochs = iter(range(10**6))  # so that the last epoch is the best, and has memorised its rows
    model = pickle.loads(pickle.dumps(model.fit(X[:300], y[:300]).set_params(scoring="auto")))
    assert model.score(X[:300], y[:300]) > 0.5
    order = rng.permutation(np.arange(600)[later])
    model.set_params(warm_start=True, max_iter=1, learning_rate_init=1e-6).fit(X[order], y[order])
    assert model.validation_scores_[-1] < 0


def test_a_warm_start_that_has_no_fresh_rows_says_so(rng):
    X, y = noise(rng, 200)
    model = MLPRegressor(early_stopping=False, **MEMORISES).fit(X, y)
    with pytest.warns(UserWarning, match="may have trained on"):
        model.set_params(warm_start=True, early_stopping=True).fit(X, y)


@pytest.mark.parametrize("rows", [slice(0, 400), slice(400, 800)])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_going_on_by_a_step_of_no_size_changes_nothing(method, rows):
    X, y = classification(800)
    model = MLPClassifier((32,), random_state=0).fit(X[:400], y[:400])
    before, temperature = model.predict_proba(X), model.temperature_
    model.set_params(warm_start=True, learning_rate_init=1e-12, max_iter=2, n_iter_no_change=None, refit=False)
    assert_allclose(getattr(model, method)(X[rows], y[rows]).predict_proba(X), before, atol=0.02)
    assert model.temperature_ == temperature != 1


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_copies_of_a_row_stay_on_one_side(rng, convert):
    X, y = noise(rng, 200)
    copies = rng.integers(200, size=1000)
    assert MLPRegressor(**MEMORISES).fit(convert(X[copies]), y[copies]).best_validation_score_ < 0.3
    ensemble = MLPEnsembleClassifier(MLPClassifier(**MEMORISES), n_estimators=3)
    assert ensemble.fit(convert(X[copies]), y[copies] > 0).oob_score_ < 0.7


@pytest.mark.parametrize("n_labels", [3, 150])
def test_rows_that_repeat_by_chance_are_not_copies(rng, n_labels):
    labels = rng.integers(n_labels, size=(1000, 1))
    data = read(labels, labels[:, 0], None, None, Settings(loss="squared_error"), "test")
    assert data.units is None


def test_the_out_of_bag_score_allows_for_the_choice_of_epoch(rng):
    member = MLPClassifier((16,), max_iter=60, n_iter_no_change=None, learning_rate_init=0.01)
    ensemble = MLPEnsembleClassifier(member, n_jobs=1, random_state=0)
    scores = [ensemble.fit(rng.normal(size=(60, 8)), np.arange(60) % 2).oob_score_ for _ in range(30)]
    assert np.mean(scores) == pytest.approx(0.5, abs=0.035)


@pytest.mark.parametrize("change", [{"preprocess": "scale"}, {"preprocess": None}, {"categorical_features": [1]}])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_change_of_how_columns_are_read_is_refused(method, change):
    X, y = regression()
    model = MLPRegressor((4,), max_iter=2, n_iter_no_change=None, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match=f"^{next(iter(change))} was"):
        getattr(model.set_params(**change), method)(X, y)


def test_a_new_random_state_is_applied():
    X, y = regression()
    model = MLPRegressor((8,), random_state=0).partial_fit(X, y)
    same, again, other = (pickle.loads(pickle.dumps(model)).set_params(random_state=seed) for seed in (0, 0, 1))
    assert same.partial_fit(X, y).loss_ == again.partial_fit(X, y).loss_ != other.partial_fit(X, y).loss_


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_labels_that_come_later_are_learnt(rng, method):
    shop = rng.integers(6, size=900)
    X = pd.DataFrame({"shop": np.array(list("uvwxyz"))[shop], "size": rng.normal(size=900), "open": ["a", "b"] * 450})
    y, is_early = np.array([3.0, -2, 0, 5, -4, 1])[shop] + X["size"], shop < 3
    model = MLPRegressor((32,), random_state=0).fit(X[is_early], y[is_early]).set_params(warm_start=True)
    unmoved = pickle.loads(pickle.dumps(model)).set_params(learning_rate_init=1e-12).partial_fit(X, y)
    assert_allclose(unmoved.predict(X), model.predict(X), atol=1e-3)
    for _ in range(1 if method == "fit" else 60):
        getattr(model, method)(X, y)
    assert pickle.loads(pickle.dumps(model)).score(X, y) > 0.95
    assert model.columns_["shop"].note == "6 labels"


def test_a_callback_sees_the_epoch_that_has_just_ended(tmp_path):
    X, y = regression()
    model, scores = MLPRegressor((16,), max_iter=5, n_iter_no_change=None, random_state=0).fit(X, -y), []

    def look(report):
        copy = pickle.loads(pickle.dumps(model))
        assert_array_equal(copy.coefs_[0], model.coefs_[0])
        scores.append(copy.score(X[150:], y[150:]))

    model.fit(X[:150], y[:150], X_val=X[150:], y_val=y[150:], callback=look)
    assert_allclose(scores, model.validation_scores_, atol=1e-5)


def test_a_call_of_partial_fit_copies_no_earlier_epochs():
    X, y = regression(8)
    model = MLPRegressor((4,))
    for _ in range(2000):
        model.partial_fit(X, y)
    assert len(model._fitted.progress.history.epochs) == 1
    assert len(pickle.loads(pickle.dumps(model)).loss_curve_) == 2000


def test_mismatched_arguments_are_reported(rng):
    X, y = regression()
    X, y, model = pd.DataFrame(X), pd.Series(y), MLPRegressor((4,), max_iter=1, n_iter_no_change=None)
    with pytest.warns(UserWarning, match="X and y have the same index in different orders"):
        model.fit(X, y[::-1])
    for y_val in (y * 100, y / 100, y + 100):
        with pytest.warns(UserWarning, match="y_val is on another scale"):
            model.fit(X, y, X_val=X, y_val=y_val)
    with warnings.catch_warnings(action="error"):
        model.fit(X[::-1], y[::-1], X_val=X, y_val=y + 1)
