import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import MultiTaskLasso

from fastmlp import MLPRegressor


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        ({"solver": "sgd", "momentum": 0.0}, 1e-6),
        ({"solver": "sgd"}, 1e-6),
        ({"learning_rate": "cosine"}, 1e-6),
        ({"learning_rate": "cosine", "learning_rate_init": 0.003, "batch_size": 50}, 3e-3),
    ],
    ids=str,
)
def test_a_linear_model_is_the_multi_task_lasso_zeros_and_all(rng, convert, settings, tolerance):
    X = rng.normal(size=(200, 15)) * rng.uniform(0.5, 2, 15)
    y = X[:, :4] @ rng.normal(size=(4, 3)) + rng.normal(size=(200, 3))
    linear = {"alpha": 0.0, "learning_rate_init": 0.1, "max_iter": 1500, "n_iter_no_change": None, "random_state": 0}
    model = MLPRegressor.plain((), group_l1=50.0, **linear | settings).fit(convert(X), y)
    lasso = MultiTaskLasso(alpha=50.0 / len(X), tol=1e-12).fit(X, y)
    assert 4 <= np.count_nonzero(lasso.coef_[0]) < 12
    assert_allclose(model.coefs_[0].T, lasso.coef_, atol=tolerance)
    assert_array_equal(model.coefs_[0].T == 0, lasso.coef_ == 0)
    penalty = 50.0 * np.linalg.norm(lasso.coef_, axis=0).sum()
    assert model.loss_ == pytest.approx((np.sum((lasso.predict(X) - y) ** 2) / 2 + penalty) / len(X), rel=tolerance)


@pytest.mark.parametrize("strength", [10, 50, 250])
def test_the_defaults_find_five_columns_among_a_hundred(rng, strength):
    X = rng.normal(size=(2000, 100))
    y = X[:, :5] @ [1.2, -1.0, 0.8, -0.6, 1.0] + 0.3 * rng.normal(size=len(X))
    model = MLPRegressor(group_l1=strength, random_state=0).fit(X, y)
    norms = np.sqrt(np.bincount(model.input_columns_, np.square(model.coefs_[0]).sum(axis=1)))
    assert norms[:5].min() > 5 * norms[5:].max()
    assert np.count_nonzero(norms[5:]) <= 5
    assert model.score(X, y) > 0.95


def test_a_column_of_a_frame_goes_as_a_whole(rng):
    frame = pd.DataFrame({"useful": rng.normal(size=1000), "label": rng.choice(list("abcdefghijklmnopq"), 1000)})
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 1000), "D")
    frame["gappy"] = np.where(rng.random(1000) < 0.2, np.nan, rng.normal(size=1000))
    model = MLPRegressor((), group_l1=150, random_state=0).fit(frame, frame["useful"] + 0.3 * rng.normal(size=1000))
    assert set(model.input_columns_[model.coefs_[0].any(axis=1)]) == {"useful"}


@pytest.mark.parametrize(
    ("settings", "method", "message"),
    [
        ({"solver": "lbfgs"}, "fit", "cannot apply group_l1"),
        ({"solver": "sgd", "momentum": 1.0}, "fit", "threshold of group_l1 is infinite"),
        ({}, "partial_fit", "group_l1, partial_fit needs n_total"),
        ({"group_l1": -1.0}, "fit", "group_l1"),
    ],
)
def test_what_cannot_be_applied_is_refused(rng, settings, method, message):
    with pytest.raises(ValueError, match=message):
        getattr(MLPRegressor(**{"group_l1": 1.0} | settings), method)(rng.normal(size=(50, 3)), rng.normal(size=50))
