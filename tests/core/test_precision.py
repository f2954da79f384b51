"""Where bfloat16 runs, and what it rounds."""

import numpy as np
import pytest

from fastmlp import MLPRegressor, _core
from tests import reference
from tests.data import assert_same_weights, regression, weights_of

needs_bfloat16 = pytest.mark.skipif(not _core.runs_bfloat16(), reason="this processor gains nothing from bfloat16")
QUICK = {"hidden_layer_sizes": (40, 40), "max_iter": 2, "n_iter_no_change": None, "random_state": 0}


def to_bfloat16(values):
    bits = values.astype(np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32).astype(float)


@needs_bfloat16
@pytest.mark.parametrize("precision", ["auto", "bfloat16"])
@pytest.mark.parametrize("width", [32, 33, 47, 48, 65, 97, 130])
def test_bfloat16_rounds_the_operands_of_each_product_and_nothing_else(rng, width, precision):
    X, y = rng.normal(size=(width + 4, width)), rng.normal(size=(width + 4, 35))
    settings = {"solver": "sgd", "momentum": 0.0, "learning_rate_init": 0.1, "alpha": 0.0, "batch_size": len(X)}
    model = MLPRegressor.plain((width + 3,), precision=precision, max_iter=1, n_iter_no_change=None, **settings)
    model.set_params(random_state=0, shuffle=False).fit(X, y)
    assert model.precision_ == "bfloat16"

    (W0, W1), (b0, b1) = reference.initial_weights(model, width, 35)
    hidden = np.maximum(to_bfloat16(X) @ to_bfloat16(W0) + b0, 0)
    delta1 = to_bfloat16((to_bfloat16(hidden) @ to_bfloat16(W1) + b1 - y) / len(X))
    delta0 = to_bfloat16(delta1 @ to_bfloat16(W1).T * (hidden > 0))
    gradients = to_bfloat16(X).T @ delta0, to_bfloat16(hidden).T @ delta1, delta0.sum(axis=0), delta1.sum(axis=0)
    expected = np.concatenate([(p - 0.1 * g).ravel() for p, g in zip((W0, W1, b0, b1), gradients, strict=True)])
    errors = np.abs(weights_of(model) - expected)
    # A value on the edge between two bfloat16 numbers may round the other way, but that is rare.
    assert np.median(errors) < 1e-7 and errors.max() < 1e-4


@needs_bfloat16
def test_the_default_is_bfloat16_where_it_gains():
    X, y = regression()
    default, short, full = (
        MLPRegressor(**QUICK | given).fit(X, y) for given in ({}, {"precision": "bfloat16"}, {"precision": "float32"})
    )
    assert default.precision_ == "bfloat16"
    assert_same_weights(default, short)
    assert np.abs(weights_of(default) - weights_of(full)).max() > 0


@pytest.mark.parametrize(
    "settings",
    [{"hidden_layer_sizes": (40,)}, {"hidden_layer_sizes": (40, 31)}, {"batch_size": 8}, {"solver": "lbfgs"}],
    ids=["a table's first layer", "a narrow layer", "a small batch", "L-BFGS"],
)
def test_the_default_is_float32_where_it_does_not(settings):
    X, y = regression(n_columns=40)
    default, full = (MLPRegressor(**QUICK | settings | given).fit(X, y) for given in ({}, {"precision": "float32"}))
    assert default.precision_ == "float32"
    assert_same_weights(default, full)


@pytest.mark.parametrize("precision", ["auto", "bfloat16"])
def test_a_processor_that_would_not_gain_runs_float32_and_says_so(monkeypatch, precision):
    monkeypatch.setattr(_core, "runs_bfloat16", lambda: False)
    X, y = regression()
    asked, full = (MLPRegressor(**QUICK, precision=name).fit(X, y) for name in (precision, "float32"))
    assert asked.precision_ == "float32"
    assert_same_weights(asked, full)


def test_plain_follows_the_data(dtype):
    X, y = regression(n_columns=40)
    assert MLPRegressor.plain(**QUICK).fit(X.astype(dtype), y).precision_ == dtype
