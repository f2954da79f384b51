import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model, neural_network
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastmlp import MLPClassifier, MLPRegressor
from tests.data import classification, regression, weights_of

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SMALL = {"hidden_layer_sizes": (16,), "max_iter": 60, "learning_rate_init": 0.02}
EXACT = SMALL | {"batch_size": 1000, "dropout": 0.0, "early_stopping": False, "precision": "float64"}


def expected_failures(model):
    if not model.early_stopping:
        return {}
    reason = "minibatches, dropout and a random split treat a weight and a repeated row differently"
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@parametrize_with_checks(
    [
        MLPClassifier(),
        MLPRegressor(),
        MLPClassifier.plain(**SMALL),
        MLPRegressor.plain(**SMALL),
        MLPClassifier(**EXACT, calibrate=False),
        MLPRegressor(**EXACT),
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


PAIRS = [(MLPClassifier, neural_network.MLPClassifier), (MLPRegressor, neural_network.MLPRegressor)]


@pytest.mark.parametrize(("ours", "theirs"), PAIRS)
def test_plain_has_every_parameter_default_and_attribute(ours, theirs):
    assert theirs().get_params().items() <= ours.plain().get_params().items()
    positional = [p.name for p in inspect.signature(ours).parameters.values() if p.kind != p.KEYWORD_ONLY]
    assert positional == ["hidden_layer_sizes"]
    X, y = classification()
    for early_stopping in (False, True):
        mine, other = (make(max_iter=3, early_stopping=early_stopping).fit(X, y) for make in (ours.plain, theirs))
        for name, value in vars(other).items():
            if name.endswith("_") and not name.startswith("_"):
                assert (getattr(mine, name) is None) == (value is None), name
        for name in ("n_iter_", "t_", "n_layers_", "n_outputs_", "out_activation_", "n_features_in_"):
            assert getattr(mine, name) == getattr(other, name), name


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"activation": "tanh", "alpha": 2.0},
        {"activation": "logistic", "solver": "sgd", "learning_rate_init": 0.1},
        {"solver": "sgd", "nesterovs_momentum": False, "learning_rate": "invscaling", "learning_rate_init": 0.1},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 0.01, "n_iter_no_change": 2},
        {"learning_rate": "invscaling", "tol": 0.02, "n_iter_no_change": 3},
        {"batch_size": 33, "shuffle": False, "alpha": 1.0},
        {"solver": "lbfgs", "max_iter": 8, "alpha": 1.0},
    ],
    ids=str,
)
@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel", "regression", "poisson", "sparse"])
def test_plain_follows_sklearn_step_for_step(task, params):
    X, y = regression() if task == "regression" else classification(n_classes=2 if task == "binary" else 4)
    if task == "multilabel":
        y = (X[:, :3] > 0).astype(int)
    if task == "sparse":
        X = sparse.csr_array(X * (X > 0.5))
    ours, theirs = PAIRS[task in ("regression", "poisson")]
    params = {"hidden_layer_sizes": (20, 9), "max_iter": 40, "random_state": 0} | params
    params |= {"loss": "poisson"} if task == "poisson" else {}
    mine, other = ours.plain(**params).fit(X, y), theirs(**params).fit(X, y)
    assert mine.n_iter_ == other.n_iter_
    assert_allclose(weights_of(mine), weights_of(other), atol=1e-9)
    assert_allclose(
        getattr(other, "loss_curve_", other.loss_), mine.loss_curve_ if "loss_curve_" in vars(other) else mine.loss_
    )
    assert_allclose(mine.predict(X), other.predict(X), atol=1e-8)


LINEAR = {"alpha": 0.0, "solver": "sgd", "learning_rate_init": 0.1, "max_iter": 1500, "n_iter_no_change": None}


@pytest.mark.parametrize("solver", ["sgd", "adam", "lbfgs"])
def test_a_linear_model_is_ridge(rng, solver):
    X, y = regression()
    y, weights = np.c_[y, X[:, 3] + 5], rng.uniform(0.1, 3, len(X))
    settings = LINEAR | {"solver": solver, "learning_rate": "cosine", "tol": 1e-10}
    model = MLPRegressor.plain((), l2=30.0, random_state=0, **settings).fit(X, y, weights)
    ridge = linear_model.Ridge(alpha=30.0).fit(X, y, weights)
    assert_allclose(model.coefs_[0].T, ridge.coef_, atol=1e-4 if solver == "lbfgs" else 1e-6)
    assert_allclose(model.intercepts_[0], ridge.intercept_, atol=1e-4 if solver == "lbfgs" else 1e-6)


@pytest.mark.parametrize("settings", [{"momentum": 0.0}, {}, {"solver": "adam", "learning_rate": "cosine"}], ids=str)
def test_a_linear_model_is_lasso_zeros_and_all(settings):
    X, y = regression(n_columns=15)
    model = MLPRegressor.plain((), l1=12.0, random_state=0, **LINEAR | settings).fit(X, y)
    lasso = linear_model.Lasso(alpha=12.0 / len(X), tol=1e-12).fit(X, y)
    assert 0 < np.count_nonzero(lasso.coef_) < 10
    assert_allclose(model.coefs_[0][:, 0], lasso.coef_, atol=1e-6)
    assert_array_equal(model.coefs_[0][:, 0] == 0, lasso.coef_ == 0)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3.0}])
def test_a_linear_model_is_logistic_regression(n_classes, class_weight):
    X, y = classification(n_classes=5)
    y = np.minimum(y, n_classes - 1)
    model = MLPClassifier.plain((), l2=4.0, class_weight=class_weight, random_state=0, **LINEAR).fit(X, y)
    logistic = linear_model.LogisticRegression(C=1 / 4.0, class_weight=class_weight, tol=1e-10).fit(X, y)
    assert_allclose(model.coefs_[0].T, logistic.coef_, atol=1e-5)
    assert_allclose(model.predict_proba(X), logistic.predict_proba(X), atol=1e-5)


def test_works_inside_sklearns_meta_estimators():
    X, y = classification(300)
    pipeline = make_pipeline(StandardScaler(), MLPClassifier.plain(random_state=0, **SMALL))
    search = GridSearchCV(pipeline, {"mlpclassifier__l2": [1e4, 0.1]}, cv=3).fit(X, y)
    assert search.best_params_ == {"mlpclassifier__l2": 0.1}
    assert CalibratedClassifierCV(MLPClassifier(random_state=0, **SMALL), cv=3).fit(X, y).score(X, y) > 0.75
