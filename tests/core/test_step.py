"""The compiled step, through the estimators, against the naive reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastmlp import MLPClassifier, MLPRegressor
from tests import reference
from tests.data import assert_same_weights, classification, weights_of

pytestmark = pytest.mark.usefixtures("isa")

# Estimator, its parameters, how y is drawn, and the number of outputs.
TASKS = {
    "binary": (MLPClassifier, {}, lambda rng, n: rng.permutation(n) % 2, 1),
    "multiclass": (MLPClassifier, {}, lambda rng, n: rng.permutation(n) % 19, 19),
    "multilabel": (MLPClassifier, {}, lambda rng, n: rng.integers(0, 2, (n, 3)), 3),
    "squared_error": (MLPRegressor, {}, lambda rng, n: rng.normal(size=(n, 2)), 2),
    "absolute_error": (MLPRegressor, {"loss": "absolute_error"}, lambda rng, n: rng.normal(size=n), 1),
    "huber": (MLPRegressor, {"loss": "huber", "huber_delta": 0.5}, lambda rng, n: rng.normal(size=n), 1),
    "quantile": (MLPRegressor, {"loss": "quantile", "quantile": (0.9, 0.2)}, lambda rng, n: rng.normal(size=(n, 2)), 4),
    "poisson": (MLPRegressor, {"loss": "poisson"}, lambda rng, n: rng.poisson(1, n), 1),
    "gaussian": (MLPRegressor, {"loss": "gaussian"}, lambda rng, n: rng.normal(size=(n, 2)), 4),
}
OPTIONS = [
    {"l2": 3.0},
    {"l2": (3.0, 0.0, 1.0), "alpha": 0.5},
    {"l1": (0.3, 0.0, 0.1)},
    {"l1": 0.2, "l1_method": "sign"},
    {"group_l1": 6.0, "average": 0.9},
    {"weight_decay": 0.7},
    {"max_norm": 0.6},
    {"dropout": (0.5, 0.125)},
    {"dropout": 0.25, "activation": "silu"},
    {"input_dropout": 0.25},
    {"input_noise": 0.3},
    {"weight_noise": 0.05},
    {"target_noise": 0.4},
    {"label_smoothing": 0.2},
    {"average": 0.4},
    {"average": 0.9, "l1": 0.3, "max_norm": 0.6, "weight_noise": 0.02},
    {"learning_rate": "cosine", "warmup_steps": 4},
    {"momentum": 0.0},
    {"nesterovs_momentum": False},
]
TOLERANCE = {"float32": 2e-5, "float64": 1e-11}


def problem(task, n_rows=50, n_inputs=27, **params):
    estimator, settings, draw, n_outputs = TASKS[task]
    rng = np.random.default_rng(1)
    # A large epsilon keeps Adam from magnifying the rounding of a gradient that is nearly zero.
    base = {
        "hidden_layer_sizes": (70, 25),
        "batch_size": 21,
        "max_iter": 2,
        "learning_rate_init": 0.01,
        "epsilon": 1e-3,
    }
    model = estimator.plain(**base | settings | params, shuffle=False, n_iter_no_change=None, random_state=3)
    return model, rng.normal(size=(n_rows, n_inputs)), draw(rng, n_rows), n_outputs


def check(task, dtype, weighted=False, density=None, **params):
    model, X, y, n_outputs = problem(task, precision=dtype, **params)
    weights = np.random.default_rng(2).uniform(0.1, 3, len(X)) if weighted else None
    if density:
        X *= np.random.default_rng(3).random(X.shape) < density
    model.fit(sparse.csr_array(X) if density else X, y, weights)
    expected, curve = reference.train(model, X, y, n_outputs, weights)
    assert_allclose(weights_of(model), np.concatenate([a.ravel() for a in expected]), rtol=0, atol=TOLERANCE[dtype])
    assert_allclose(model.loss_curve_, curve, rtol=TOLERANCE[dtype])


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("weighted", [False, True])
def test_losses(task, dtype, weighted):
    check(task, dtype, weighted, l2=1.0)


@pytest.mark.parametrize("activation", reference.ACTIVATIONS)
def test_activations(activation, dtype):
    check("multiclass", dtype, activation=activation, dropout=0.25)


@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("task", ["multiclass", "binary"])  # a single output's weights lie differently
def test_regularisers(task, options, solver, dtype):
    check(task, dtype, solver=solver, **options)


@pytest.mark.parametrize("task", ["binary", "multilabel", "squared_error"])
def test_perturbed_targets(task, dtype):
    check(task, dtype, target_noise=0.3, **({} if task == "squared_error" else {"label_smoothing": 0.1}))


@pytest.mark.parametrize("hidden", [(), (70, 25)])
@pytest.mark.parametrize(
    "options", [{}, {"input_dropout": 0.25, "dropout": 0.25, "l1": 0.1, "group_l1": 2.0, "activation": "tanh"}]
)
def test_sparse_rows(hidden, options, dtype):
    check("multiclass", dtype, density=0.1, n_inputs=61, hidden_layer_sizes=hidden, **options)


@pytest.mark.parametrize(
    "width", [1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 23, 24, 25, 31, 32, 33, 47, 48, 49, 63, 64, 65, 129]
)
@pytest.mark.parametrize("task", ["squared_error", "huber"])
def test_every_tile_edge_in_all_three_products(task, width, dtype):
    sizes = {"n_inputs": width, "hidden_layer_sizes": (width, width), "batch_size": width, "n_rows": 2 * width + 1}
    check(task, dtype, solver="sgd", activation="tanh", max_iter=1, **sizes)


@given(
    task=st.sampled_from(list(TASKS)),
    hidden=st.lists(st.integers(1, 90), max_size=3),
    n_inputs=st.integers(1, 70),
    batch_size=st.integers(1, 60),
    activation=st.sampled_from(list(reference.ACTIVATIONS)),
    dropout=st.sampled_from([0.0, 0.25]),
)
def test_any_shape(task, hidden, n_inputs, batch_size, activation, dropout):
    sizes = {"hidden_layer_sizes": hidden, "n_inputs": n_inputs, "batch_size": batch_size}
    check(task, "float64", **sizes, activation=activation, dropout=dropout, max_iter=1, learning_rate_init=1e-3)


@pytest.mark.parametrize(
    ("task", "activation"),
    [(task, "tanh") for task in TASKS] + [("multiclass", name) for name in reference.ACTIVATIONS],
)
def test_gradient_matches_finite_differences_under_a_fixed_mask(task, activation):
    settings = {"solver": "sgd", "momentum": 0.0, "learning_rate_init": 0.01, "max_iter": 1, "batch_size": 50}
    model, X, y, n_outputs = problem(task, activation=activation, dropout=0.3, l2=2.0, warm_start=True, **settings)
    coefs, intercepts = reference.initial_weights(model, X.shape[1], n_outputs)
    start = coefs + intercepts

    def fitted_from(arrays):
        # The first step always draws the same mask, and reports the objective before it moves.
        trial = type(model)(**model.get_params())
        trial.coefs_, trial.intercepts_ = arrays[:3], arrays[3:]
        return trial.fit(X, y)

    stepped = fitted_from(start)
    for index, after in enumerate(stepped.coefs_ + stepped.intercepts_):
        direction = np.random.default_rng(index).normal(size=after.shape)
        up, down = (
            fitted_from([*start[:index], start[index] + h * direction, *start[index + 1 :]]) for h in (1e-7, -1e-7)
        )
        slope = np.sum((start[index] - after) / 0.01 * direction)
        assert slope == pytest.approx((up.loss_ - down.loss_) / 2e-7, rel=1e-5, abs=1e-7)


EVERYTHING = {"dropout": 0.2, "input_dropout": 0.1, "weight_noise": 0.01, "target_noise": 0.1, "l1": 0.01, "l2": 0.1}


@pytest.mark.parametrize("precision", ["float32", "float64", "bfloat16"])
@pytest.mark.parametrize(
    ("convert", "options"),
    [
        (np.asarray, {"activation": "relu"}),
        (np.asarray, EVERYTHING | {"max_norm": 1.0, "input_noise": 0.1}),
        (sparse.csr_array, EVERYTHING),
        (np.asarray, {"solver": "lbfgs"}),
    ],
)
def test_same_bits_from_any_number_of_threads(force_threads, precision, convert, options):
    X, y = classification(451, 37)
    models = []
    for count in (1, 2, 3):
        force_threads(count)
        model = MLPClassifier((70, 33), batch_size=45, max_iter=2, n_iter_no_change=None, precision=precision)
        models.append(model.set_params(random_state=0, **options).fit(convert(X), y))
        assert_same_weights(models[0], model)
        assert model.loss_curve_ == models[0].loss_curve_
        assert_array_equal(model.predict_proba(convert(X)), models[0].predict_proba(convert(X)))


# Each ends an epoch on a batch too short for every thread or slice to get a row.
DIVIDED_SHAPES = {
    "two slices": {"n_inputs": 33, "hidden_layer_sizes": (70, 35), "batch_size": 101, "n_rows": 203},
    "slices of several chunks": {"n_inputs": 70, "hidden_layer_sizes": (150, 130), "batch_size": 401, "n_rows": 405},
    "many slices": {"n_inputs": 5, "hidden_layer_sizes": (33, 3), "batch_size": 1700, "n_rows": 1703},
    "wide layers": {"n_inputs": 150, "hidden_layer_sizes": (250, 380), "batch_size": 19, "n_rows": 40},
}


@pytest.mark.parametrize("task", ["binary", "multilabel"])
@pytest.mark.parametrize("shape", DIVIDED_SHAPES)
def test_each_division_of_a_step_matches_the_reference(force_threads, shape, task):
    force_threads(2)
    options = EVERYTHING | {"input_noise": 0.1, "activation": "logistic", "max_iter": 1, "average": 0.5}
    check(task, "float64", weighted=True, **DIVIDED_SHAPES[shape] | options)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("task", ["binary", "multilabel"])
@pytest.mark.parametrize("shape", DIVIDED_SHAPES)
def test_each_division_of_a_step_gives_the_same_bits(force_threads, shape, task, precision):
    models = []
    for count in (1, 2, 3, 4, 8):
        force_threads(count)
        model, X, y, _ = problem(task, precision=precision, **DIVIDED_SHAPES[shape] | EVERYTHING)
        models.append(model.fit(X, y))
        assert_same_weights(models[0], model)
        assert model.loss_curve_ == models[0].loss_curve_
