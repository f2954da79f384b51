"""A first layer that looks up labels and ramps, against the reference on the dense inputs."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastmlp._core.records import Output, Sampling
from tests import reference
from tests.core.tables import Fit, flat, random_table, settings_of

pytestmark = pytest.mark.usefixtures("isa")

TOLERANCE = {"float32": 2e-5, "float64": 1e-11}
MANY_LABELS = (3, 150, 300)  # the last two columns are updated lazily
OPTIONS = [
    {"l2": 3.0, "alpha": 0.5, "l1": 0.1, "average": 0.9},
    {"l1": 0.2, "l1_method": "sign"},
    {"weight_decay": 0.7, "average": 0.9, "dropout": 0.25, "warmup_steps": 4},
    {"max_norm": 0.6, "average": 0.5},
    {"group_l1": 4.0, "average": 0.9},
    {"group_l1": 60.0, "l1": 0.1, "max_norm": 0.6, "average": 0.9, "weight_noise": 0.01},
    {"input_dropout": 0.25},
    {"input_noise": 0.3, "input_dropout": 0.1},
    {"weight_noise": 0.05},
    {"activation": "relu", "dropout": 0.25},
    {"hidden_layer_sizes": ()},
]


def problem(n_rows=50, **table):
    rng = np.random.default_rng(1)
    return *random_table(rng, n_rows, **table), rng.normal(size=(n_rows, 2))


def check(settings, encoding, X, y, dtype, tolerance=None):
    fit, tolerance = Fit(settings, encoding, X, y, dtype).run(), tolerance or TOLERANCE[dtype]
    expected, curve = reference.train(settings, reference.encode(encoding, X), y, 2, None, encoding.input_columns)
    assert_allclose(fit.weights, flat(expected), rtol=0, atol=tolerance)
    assert_allclose(fit.curve, curve, rtol=tolerance)


@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_training_matches_the_dense_network(options, solver, dtype):
    check(settings_of(solver=solver, **options), *problem(), dtype)


@given(
    bins=st.lists(st.integers(1, 60), max_size=3),
    labels=st.lists(st.integers(0, 128), max_size=3),
    n_curves=st.integers(0, 9),
    width=st.integers(1, 150),
    batch_size=st.integers(1, 60),
    input_dropout=st.sampled_from([0.0, 0.25]),
)
def test_any_table(bins, labels, n_curves, width, batch_size, input_dropout):
    settings = settings_of(hidden_layer_sizes=(width,), batch_size=batch_size, input_dropout=input_dropout, max_iter=1)
    check(settings, *problem(bins=bins, labels=labels, n_curves=n_curves), "float64")


def test_a_table_of_labels_alone():
    encoding, X, y = problem(bins=(), n_curves=0)
    none, first = np.zeros(0, np.int64), np.zeros(1, np.int64)
    numbers = dict.fromkeys(["number_columns", "centers", "scales", "flag_columns", "curved", "curve_knots"], none)
    encoding = encoding._replace(**numbers, curve_starts=first, curve_values=np.zeros((0, 0)))
    check(settings_of(max_norm=0.6), encoding, X, y, "float64")


@pytest.mark.parametrize(
    "options",
    [
        {"epsilon": 1e-30},  # only this differs from dense Adam
        {"epsilon": 1e-30, "beta_1": 0.0, "beta_2": 0.9},
        {"solver": "sgd"},
        {"solver": "sgd", "nesterovs_momentum": False},
        {"solver": "sgd", "momentum": 0.0},
        {"beta_2": 0.5, "l2": 1.0},  # these four update every row
        {"max_norm": 0.6, "l2": 1.0},
        {"weight_noise": 0.05, "l2": 1.0},
        {"group_l1": 4.0, "l2": 1.0},
    ],
    ids=str,
)
def test_rows_that_steps_left_out_catch_up_on_momentum_decay_and_the_average(options):
    settings = settings_of(weight_decay=0.7, average=0.9, warmup_steps=6, input_dropout=0.1, **options)
    settings.hidden_layer_sizes = (21,)
    check(settings, *problem(200, labels=MANY_LABELS), "float64", 1e-7)


@pytest.mark.parametrize("epsilon", [1e-4, 1e-2, 1.0])
def test_rows_that_were_left_out_drift_as_in_dense_adam_whatever_its_epsilon(epsilon):
    encoding, X, y = problem(400, bins=(), labels=(300,))
    settings = settings_of(hidden_layer_sizes=(), beta_2=0.95, epsilon=epsilon, learning_rate_init=1e-3)
    fit = Fit(settings, encoding, X, y, "float64")
    start, expected = fit.weights, flat(reference.train(settings, reference.encode(encoding, X), y, 2)[0])
    assert np.linalg.norm(fit.run().weights - expected) < 0.003 * np.linalg.norm(expected - start)


def test_a_long_epoch_catches_up_on_the_way(dtype):
    settings = settings_of(solver="sgd", learning_rate_init=1e-4, weight_decay=2.0, average=0.999, max_iter=1)
    settings.hidden_layer_sizes, settings.batch_size = (), 1
    check(settings, *problem(2100, bins=(), labels=(400,)), dtype, 10 * TOLERANCE[dtype])


@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize("penalty", [{"l2": 5.0}, {"l1": 0.5}, {"l1": 0.5, "l1_method": "sign"}], ids=str)
def test_penalties_on_rows_that_were_left_out_lead_to_the_same_optimum(solver, penalty):
    encoding, X, y = problem(400, bins=(), labels=(150,), n_curves=0)
    rate = {"adam": 0.002, "sgd": 0.02}[solver]
    settings = settings_of(hidden_layer_sizes=(), solver=solver, learning_rate_init=rate, max_iter=200, **penalty)
    settings.average, settings.epsilon = 0.99, 1e-8
    fit = Fit(settings, encoding, X, y, "float64").run()
    expected, curve = reference.train(settings, reference.encode(encoding, X), y, 2)
    assert np.linalg.norm(fit.weights - flat(expected)) < 0.05 * np.linalg.norm(flat(expected))
    assert fit.curve[-1] == pytest.approx(curve[-1], rel=0.01)


def test_an_early_end_leaves_every_row_caught_up():
    encoding, X, y = problem(200, labels=MANY_LABELS)
    settings = settings_of(solver="sgd", weight_decay=0.7, average=0.9, max_iter=1)
    fit, inputs = Fit(settings, encoding, X, y, "float64"), reference.encode(encoding, X)
    rows = 0
    for _ in range(2):
        rows += sum(fit.trainer.run(0, settings.learning_rate_init, 0.0, 1) for _ in range(3))
        fit.trainer.take_loss()
        assert fit.trainer.in_epoch
        assert_allclose(fit.weights, flat(reference.train(settings, inputs[:rows], y[:rows], 2)[0]), atol=1e-11)


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (MANY_LABELS, {}),
        (MANY_LABELS, {"max_norm": 1.0, "weight_noise": 0.01, "group_l1": 9.0}),
        ((3, 40), {"batch_size": 450}),
    ],
    ids=["lazy", "every row", "slices"],
)
def test_the_bits_depend_on_no_threads_pauses_or_resumptions(labels, options, bfloat16):
    settings = settings_of(hidden_layer_sizes=(70, 33), dropout=0.1, l1=0.01, l2=0.1, average=0.9, **options)
    table = problem(503, labels=labels)
    first = Fit(settings, *table, "float32", bfloat16).run()
    for how in ({"n_threads": 2}, {"n_threads": 3}, {"seconds": 0.0}, {"resumes": True}):
        other = Fit(settings, *table, "float32", bfloat16).run(**how)
        assert_array_equal(other.weights, first.weights)
        assert other.curve == first.curve


def test_slices_match_the_dense_network():
    check(settings_of(batch_size=450), *problem(503), "float64")


def test_the_full_gradient_follows_weights_that_are_assigned(dtype):
    encoding, X, y = problem(labels=MANY_LABELS)
    settings = settings_of(solver="lbfgs")
    fit = Fit(settings, encoding, X, y, dtype)
    for _ in range(2):
        arrays = [0.5 * array for array in fit.live.weights.arrays()]
        fit.live.weights.assign(arrays)
        fit.trainer.gradient.clear()
        fit.trainer.run(0, 0.0, np.inf, 1)
        inputs = reference.encode(encoding, X)
        loss, gradients = reference.batch_gradients(settings, 0, arrays[:3], arrays[3:], inputs, y, np.ones(len(y)))
        assert fit.trainer.take_loss() / len(y) == pytest.approx(loss, rel=TOLERANCE[dtype])
        assert_allclose(flat(fit.trainer.gradient.arrays()), flat(gradients), atol=TOLERANCE[dtype] / 100)


def test_predictions_follow_the_live_weights_whatever_the_batch(dtype):
    encoding, X, y = problem(230, labels=MANY_LABELS)
    fit = Fit(settings_of(average=0.5, max_iter=1), encoding, X, y, dtype)
    weights = fit.network.weights
    for change in (fit.run, fit.run, lambda: weights.copy_from(fit.live.weights), weights.clear):
        change()
        arrays, together = weights.arrays(), fit.network.predict(X, Output.RAW, 3)
        values, _ = reference.forward(arrays[:3], arrays[3:], "silu", reference.encode(encoding, X))
        assert_allclose(together, values[-1], atol=TOLERANCE[dtype])
        assert_array_equal([fit.network.predict_quickly(row[None], Output.RAW, 1)[0] for row in X], together)


def test_sampled_predictions_drop_each_input_by_itself():
    encoding, X, y = problem(130)
    network = Fit(settings_of(hidden_layer_sizes=()), encoding, X, y, "float64").network
    inputs, (coefs, intercepts) = reference.encode(encoding, X), network.weights.arrays()
    inputs *= reference.kept_scale(reference.noise_key(7, 0, reference.INPUT_DROPOUT), inputs.shape, 0.25)
    sampled = network.predict(X[9:], Output.RAW, 1, sampling=Sampling(np.array([0.25]), 7, 9))
    assert_allclose(sampled, (inputs @ coefs + intercepts)[9:], atol=1e-11)


def test_memory_grows_with_labels_times_width_and_not_with_the_batch():
    encoding, X, y = problem(512, labels=(100_000,))
    settings = settings_of(hidden_layer_sizes=(16,), batch_size=512, input_dropout=0.1, max_iter=1)
    tracemalloc.start()
    Fit(settings, encoding, X, y, "float32").run().network.predict(X, Output.RAW, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * 100_000 * 16 * 4  # one batch of dense inputs would be 32 such arrays
