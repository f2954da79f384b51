import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastmlp import MLPClassifier, MLPRegressor
from tests import reference
from tests.data import assert_same_weights, classification, mixed_frame, regression, weights_of

NOISY = {"dropout": 0.2, "weight_noise": 0.01, "input_noise": 0.1, "average": 0.9, "l1": 0.1, "batch_size": 32}
VARIANTS = [
    NOISY,
    NOISY | {"precision": "bfloat16", "hidden_layer_sizes": (40, 40), "preprocess": "auto"},
    {"solver": "sgd", "learning_rate": "invscaling", "learning_rate_init": 0.1},
]


def repickled(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("params", VARIANTS)
def test_five_epochs_a_pickle_and_five_more_are_ten(params):
    X, y = classification()
    params = params | {"n_iter_no_change": None, "random_state": 0}
    whole = MLPClassifier.plain(max_iter=10, **params).fit(X, y)

    warm = repickled(MLPClassifier.plain(max_iter=5, warm_start=True, **params).fit(X, y)).fit(X, y)
    assert_same_weights(warm, whole)
    assert warm.loss_curve_ == whole.loss_curve_

    partial = MLPClassifier.plain(**params)
    for epoch in range(10):
        partial = repickled(partial) if epoch == 5 else partial
        partial.partial_fit(X, y, classes=[0, 1, 2], n_total=len(X))
    assert_same_weights(partial, whole)


def test_the_calibrated_defaults_resume_exactly():
    frame, y = mixed_frame()
    params = {"early_stopping": False, "n_iter_no_change": None, "random_state": 0}
    warm = repickled(MLPClassifier(max_iter=5, warm_start=True, **params).fit(frame, y > 1)).fit(frame, y > 1)
    assert_same_weights(warm, MLPClassifier(max_iter=10, **params).fit(frame, y > 1))


def test_a_warm_start_with_early_stopping_never_ends_worse():
    X, y = regression()
    model = MLPRegressor(warm_start=True, random_state=0).fit(X, y)
    model.set_params(learning_rate_init=0.5, max_iter=2, n_iter_no_change=None).fit(X, y)
    assert model.best_iteration_ == np.argmin(model.validation_loss_curve_) < len(model.loss_curve_) - 2


def test_partial_fit_learns_a_column_that_was_constant_at_first(rng):
    X = rng.normal(size=(400, 2))
    model = MLPRegressor(random_state=0).partial_fit(X * [1, 0], X[:, 0])
    for _ in range(150):
        model.partial_fit(X, X.sum(axis=1))
    assert model.score(X, X.sum(axis=1)) > 0.95


def test_assigned_weights_predict_and_warm_start(rng):
    X, y = regression()
    model = MLPRegressor.plain((5,), max_iter=1, n_iter_no_change=None, average=0.9).fit(X, y)
    model.coefs_ = [rng.normal(size=W.shape) for W in model.coefs_]
    assert_allclose(model.predict(X), reference.raw_outputs(model, X)[:, 0])
    model.intercepts_[1] = np.array([7.0])
    assert_allclose(repickled(model).predict(X), reference.raw_outputs(model, X)[:, 0])
    model.coefs_[0] = 2 * model.coefs_[0]
    assigned = weights_of(model)
    model.set_params(warm_start=True, learning_rate_init=1e-12).fit(X, y)
    assert_allclose(weights_of(model), assigned, atol=1e-9)


def test_an_edit_in_place_raises():
    model = MLPRegressor(max_iter=1, n_iter_no_change=None).fit(*regression())
    for version in (model, repickled(model)):
        with pytest.raises(ValueError, match="read-only"):
            version.coefs_[0][0] = 0
        with pytest.raises(ValueError, match="WRITEABLE"):
            version.intercepts_[0].flags.writeable = True


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, X, y: model.fit(X[:, :2], y), "has 2 features"),
        (lambda model, X, y: model.fit(X, y + 5), "label 7|label 6|label 5"),
        (lambda model, X, y: model.set_params(hidden_layer_sizes=(3,)).fit(X, y), "hidden layers of"),
        (lambda model, X, y: model.set_params(l2=1.0).partial_fit(X, y), "n_total"),
        (lambda model, X, y: model.partial_fit(X, y, classes=[0, 1]), "not the same"),
        (lambda model, X, y: model.set_params(warm_start=False).fit(X[:, :3] * np.inf, y), "infinity"),
        (lambda model, X, y: model.set_params(solver="sgd", learning_rate_init=1e9).fit(X, y), "diverged"),
    ],
)
def test_a_refused_call_leaves_the_model_as_it_was(call, message):
    X, y = classification()
    model = MLPClassifier(warm_start=True, max_iter=3, n_iter_no_change=None, random_state=0).fit(X, y)
    before, curve = model.predict_proba(X), list(model.loss_curve_)
    with pytest.raises(ValueError, match=message):
        call(model, X, y)
    assert_array_equal(model.predict_proba(X), before)
    assert model.loss_curve_ == curve
