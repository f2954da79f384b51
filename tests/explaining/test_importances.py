import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.inspection import permutation_importance

from fastmlp import MLPClassifier, MLPEnsembleRegressor, MLPRegressor, load
from fastmlp._explaining import importances
from tests.explaining.models import NAMES, QUICK, fitted

LONGER = QUICK | {"hidden_layer_sizes": (32,), "max_iter": 40, "learning_rate_init": 0.01}


@pytest.mark.parametrize("name", NAMES)
def test_there_is_a_share_for_each_column(name):
    model, X = fitted(name)
    shares = model.feature_importances_
    assert shares.shape == (X.shape[1],) and shares.min() >= 0 and shares.sum() == pytest.approx(1)
    assert [share > 0 for share in shares] == [column.kind != "ignored" for column in model.columns_.values()]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_linear_model_has_the_shares_of_its_terms_variances(container, rng):
    """The scales of raw columns count, and so do rare values and columns that are never zero."""
    X = rng.normal(size=(500, 4)) * [1, 100, 0.01, 1] + [0, 0, 0, 30]
    X = np.column_stack([X, np.arange(500) % 25 == 0, rng.normal(size=500) * (np.arange(500) % 5 == 0)])
    model = MLPRegressor.plain((), **QUICK).fit(container(X), X[:, 0])
    model.coefs_ = [np.array([[1.0], [0.02], [0], [1.5], [5], [2]])]
    terms = (X * model.coefs_[0].T).var(axis=0)
    np.testing.assert_allclose(model.feature_importances_, terms / terms.sum(), rtol=0.25)


@pytest.mark.parametrize(
    "model", [MLPRegressor(**LONGER), MLPRegressor.plain(**LONGER), MLPEnsembleRegressor(MLPRegressor(**LONGER))]
)
def test_columns_rank_as_by_permutation(model, rng):
    X = rng.normal(size=(1500, 6))
    y = 0.5 * X[:, 0] + 2 * X[:, 1] ** 2 + X[:, 3] * X[:, 4] + X[:, 4] + 0.1 * rng.normal(size=1500)
    model.fit(X[:1000], y[:1000])
    wanted = permutation_importance(model, X[1000:], y[1000:], random_state=0).importances_mean
    assert np.argsort(model.feature_importances_)[2:].tolist() == np.argsort(wanted)[2:].tolist() == [0, 3, 4, 1]
    np.testing.assert_allclose(model.feature_importances_, wanted / wanted.sum(), atol=0.08)


@pytest.mark.parametrize("kind", [MLPRegressor, MLPClassifier])
def test_many_labels_count_only_where_they_tell_something(kind, rng):
    n_rows = 3000
    shop, noise = rng.integers(100, size=n_rows), rng.integers(500, size=n_rows)
    frame = pd.DataFrame(
        {"weak": rng.normal(size=n_rows), "shop": pd.Categorical(shop), "noise": pd.Categorical(noise)}
    )
    y = 0.35 * frame["weak"] + rng.normal(size=100)[shop] + rng.normal(size=n_rows)
    weak, real, idle = kind((32,), random_state=0).fit(frame, y if kind is MLPRegressor else y > 0).feature_importances_
    assert real > 2 * weak > 4 * idle


def test_selectors_find_the_useful_columns(rng):
    X = rng.normal(size=(600, 8))
    y = X[:, 1] - X[:, 4] + np.abs(2 * X[:, 6]) > 1.5
    for selector in SelectFromModel(MLPClassifier(**LONGER)), RFE(MLPClassifier(**LONGER), n_features_to_select=3):
        assert selector.fit(X, y).get_support(indices=True).tolist() == [1, 4, 6]


def test_they_survive_saving_and_are_not_worked_out_by_a_fit(tmp_path, monkeypatch):
    model, X = fitted("frame")
    model.save(tmp_path / "model.npz")
    for copy in load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.feature_importances_, model.feature_importances_)
    monkeypatch.delattr(importances, "Layers")
    assert MLPRegressor.plain(**QUICK).fit(X[["size"]], X["count"]).n_iter_
    assert not hasattr(MLPRegressor(), "feature_importances_")


def test_a_stream_that_starts_with_one_row_learns_its_columns_later(rng):
    X = rng.normal(size=(200, 2)) * [1, 10]
    model = MLPRegressor.plain((), random_state=0).partial_fit(X[:1], X[:1, 0])
    assert model.feature_importances_.all()
    model.partial_fit(X, X[:, 0]).coefs_ = [np.ones((2, 1))]
    assert model.feature_importances_[1] == pytest.approx(100 / 101, abs=0.005)


def test_a_constant_model_has_no_important_column():
    model = MLPRegressor.plain((), **QUICK).fit(np.eye(9), np.arange(9.0))
    model.coefs_ = [np.zeros((9, 1))]
    assert not model.feature_importances_.any()
