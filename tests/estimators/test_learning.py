"""The estimators learn what each setting promises."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastmlp import MLPClassifier, MLPRegressor
from tests.data import classification, regression


def test_l1_under_the_defaults_still_learns():
    X, y = regression(600)
    model = MLPRegressor(l1=0.3, random_state=0).fit(X, y)
    assert model.score(X, y) > 0.9 and (model.coefs_[0] == 0).mean() > 0.3


def test_l1_removes_noise_features(rng):
    X = rng.normal(size=(1500, 100))
    y = X[:, 0] * X[:, 1] + np.sin(X[:, 2]) + X[:, 3] - X[:, 4] + 0.3 * rng.normal(size=1500)
    settings = {"learning_rate_init": 0.01, "n_iter_no_change": None, "random_state": 0}
    dense, thin = (MLPRegressor.plain((32,), l1=l1, **settings).fit(X[:500], y[:500]) for l1 in (0.0, 5.0))
    assert (thin.coefs_[0] == 0).mean() >= 0.7
    assert thin.score(X[500:], y[500:]) > dense.score(X[500:], y[500:]) + 0.2


@pytest.mark.parametrize("labels", [["b", "a"], [True, False], [-1, 7, 3], [1.0, 2.0], np.array([4, 5], object)])
def test_labels_of_any_type_come_back(labels):
    X, y = classification(n_classes=len(labels))
    y = np.asarray(labels)[y]
    model = MLPClassifier(random_state=0).fit(X, y)
    assert list(model.classes_) == sorted(labels)
    assert np.mean(model.predict(X) == y) > 0.8


@pytest.fixture(scope="module")
def uneven_noise():
    """X, y in large units, and y's true deviation."""
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (6000, 1))
    deviation = 100 + 400 * X[:, 0]
    return X, 1e9 + 3000 * X[:, 0] + deviation * rng.normal(size=6000), deviation


def test_quantiles_cover_their_share_and_never_cross(uneven_noise):
    X, y, _ = uneven_noise
    model = MLPRegressor((32,), loss="quantile", quantile=(0.9, 0.1, 0.5, 0.501), random_state=0).fit(X, y)
    assert_allclose((y[:, None] < model.predict(X)).mean(axis=0), (0.9, 0.1, 0.5, 0.5), atol=0.03)
    assert (np.diff(model.predict(np.linspace(-50, 50, 999)[:, None])[:, [1, 2, 3, 0]]) >= 0).all()
    assert model.score(X, y) > 0.8


def test_gaussian_loss_learns_the_deviation(uneven_noise):
    X, y, deviation = uneven_noise
    mean, std = MLPRegressor((32,), loss="gaussian", random_state=0).fit(X, y).predict(X, return_std=True)
    assert np.abs(std / deviation - 1).mean() < 0.1
    assert np.abs(mean - 1e9 - 3000 * X[:, 0]).mean() < 40


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_robust_losses_ignore_wild_targets(loss):
    X, y = regression(1000)
    spoilt = np.where(np.arange(1000) % 50, y, 1e4)
    assert MLPRegressor((32,), loss=loss, random_state=0).fit(X, spoilt).score(X, y) > 0.9


def test_poisson_loss_learns_a_rate(rng):
    X = rng.normal(size=(3000, 2))
    rate = 500 * np.exp(0.5 * X[:, 0])
    model = MLPRegressor((32,), loss="poisson", random_state=0).fit(X, rng.poisson(rate))
    assert np.median(np.abs(model.predict(X) / rate - 1)) < 0.03


def test_monte_carlo_dropout_averages_to_the_prediction():
    X, y = regression()
    model = MLPRegressor((64,), dropout=0.3, random_state=0).fit(X, y)
    samples = model.sample_predictions(X[:20], 2000, random_state=0)
    assert samples.shape == (2000, 20)
    assert (np.abs(samples.mean(axis=0) - model.predict(X[:20])) < 4 * samples.std(axis=0) / np.sqrt(2000)).all()
    assert_array_equal(samples[:3], model.sample_predictions(X[:20], 3, random_state=0))


def fifty_linear_rows(return_X_y):
    return datasets.make_regression(50, 3, noise=5.0, random_state=0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "diabetes", "digits", "linear"])
def test_defaults_keep_up_with_a_linear_model(name):
    X, y = getattr(datasets, f"load_{name}", fifty_linear_rows)(return_X_y=True)
    is_regression = name in ("diabetes", "linear")
    ours = (MLPRegressor if is_regression else MLPClassifier)(random_state=0)
    linear = make_pipeline(StandardScaler(), Ridge() if is_regression else LogisticRegression(max_iter=1000))
    assert cross_val_score(ours, X, y).mean() >= cross_val_score(linear, X, y).mean() - 0.03


@pytest.mark.parametrize("seed", range(2))
def test_a_refit_does_not_flatten_the_probabilities(seed):
    X, y = datasets.load_digits(return_X_y=True)
    models = (MLPClassifier(refit=refit, random_state=seed).fit(X[:900], y[:900]) for refit in (False, "continue"))
    before, after = (model.decision_function(X[900:]).std(axis=1).mean() for model in models)
    assert after == pytest.approx(before, rel=0.12)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("early_stopping", [True, False])
def test_probabilities_of_a_rare_class_are_calibrated(early_stopping, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60_000, 8))
    y = rng.random(len(X)) < 1 / (1 + np.exp(4.9 - 1.2 * X[:, 0] - X[:, 1]))
    assert y.mean() == pytest.approx(0.02, abs=0.003)
    model = MLPClassifier(early_stopping=early_stopping, random_state=seed).fit(X[:10_000], y[:10_000])
    chances, outcomes = model.predict_proba(X[10_000:])[:, 1], y[10_000:]
    assert chances.mean() == pytest.approx(outcomes.mean(), rel=0.2)
    bins = np.array_split(np.argsort(chances), 10)
    assert np.mean([abs(chances[rows].mean() - outcomes[rows].mean()) for rows in bins]) < 0.008


@pytest.mark.parametrize(("name", "highest"), [("iris", 0.3), ("wine", 0.11), ("digits", 0.08)])
def test_nearly_separable_classes_do_not_make_it_overconfident(name, highest):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    assert -cross_val_score(MLPClassifier(random_state=0), X, y, cv=folds, scoring="neg_log_loss").mean() < highest
