import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

from fastmlp import MLPClassifier, MLPRegressor
from fastmlp._model import prediction
from tests import reference
from tests.data import classification, regression

pytestmark = pytest.mark.usefixtures("isa")
QUICK = {"max_iter": 2, "n_iter_no_change": None, "random_state": 0}


@pytest.mark.parametrize("activation", reference.ACTIVATIONS)
def test_activations_are_accurate_over_their_whole_range(activation, dtype):
    z = np.concatenate([np.linspace(-12, 12, 4001), [-1e30, -800, -90, -1e-20, 1e-20, 90, 800, 1e30]]).astype(dtype)
    model = MLPRegressor.plain((1,), activation=activation, precision=dtype, **QUICK).fit([[0.0], [1.0]], [0, 1])
    model.coefs_, model.intercepts_ = [np.ones((1, 1))] * 2, [np.zeros(1)] * 2
    tolerance = 4 * np.finfo(dtype).eps
    expected = reference.ACTIVATIONS[activation](z.astype(float))[0]
    assert_allclose(model.predict(z[:, None]), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("n_classes", [2, 3, 17, 70])
def test_probabilities_match_the_reference(n_classes, dtype):
    X, y = classification(301, 19, n_classes)
    model = MLPClassifier.plain((65, 20), precision=dtype, **QUICK).fit(X, y)
    logits = reference.raw_outputs(model, X)
    tolerance = 50 * np.finfo(dtype).eps
    assert_allclose(model.decision_function(X), logits.squeeze(), atol=tolerance)
    logits = np.hstack([0 * logits, logits]) if n_classes == 2 else logits
    assert_allclose(model.predict_proba(X), special.softmax(logits, axis=1), atol=tolerance)
    assert_allclose(model.predict_log_proba(X), special.log_softmax(logits, axis=1), atol=tolerance)
    assert_allclose(model.predict_proba(sparse.csr_array(X)), model.predict_proba(X), atol=tolerance)
    assert_array_equal(model.predict(X), logits.argmax(axis=1))
    values, _ = reference.forward(model.coefs_, model.intercepts_, "relu", X)
    assert_allclose(model.hidden_activations(X, 0), values[1], atol=tolerance)
    assert_allclose(model.hidden_activations(X), values[2], atol=tolerance)


def test_a_row_does_not_depend_on_its_neighbours_or_on_chunks(monkeypatch, force_threads):
    X, y = regression(500, 21)
    model = MLPRegressor(**QUICK).fit(X, y)
    together, sampled = model.predict(X), model.sample_predictions(X, 2, random_state=0)
    assert_array_equal([model.predict(row[None])[0] for row in X], together)
    monkeypatch.setattr(prediction, "CONVERTED_CELLS", 203)
    force_threads(3)
    assert_array_equal(model.predict(X), together)
    assert_array_equal(model.sample_predictions(X, 2, random_state=0), sampled)


@pytest.mark.parametrize("n_columns", [5, 64, 200])
def test_a_view_predicts_and_is_checked_as_its_copy(rng, dtype, n_columns):
    room = np.full((400, n_columns + 3), np.nan, dtype)
    room[::2, 1:-2] = rng.normal(size=(200, n_columns))
    X = room[::2, 1:-2]
    model = MLPRegressor.plain((20,), max_iter=1, n_iter_no_change=None).fit(X, X[:, 0])
    for view in (X, X[::-1], np.broadcast_to(X[0], X.shape)):
        assert_array_equal(model.predict(view), model.predict(np.asfortranarray(view)))
    X[150, -1] = -np.inf
    with pytest.raises(ValueError, match="inf"):
        model.predict(X)
