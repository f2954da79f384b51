"""Skipping zeros gives the dense tile's bits, and runs where it should."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastmlp import _core
from fastmlp._core.records import Output
from tests.core.tables import Fit, random_table, settings_of, tuned

pytestmark = pytest.mark.usefixtures("isa")


def assert_same_bits(settings, encoding, X, y, dtype):
    results = []
    for densest, n_threads in ((0, 1), (0.4, 1), (2, 1), (2, 3)):
        with tuned(dtype, densest_skipped=densest):
            fit = Fit(settings, encoding, X, y, dtype).run(n_threads)
        predictions = [fit.network.predict(part, Output.RAW, n_threads) for part in (X, X[:1])]
        results.append([fit.weights, fit.curve, *predictions])
        for result, dense in zip(results[-1], results[0], strict=True):
            assert_array_equal(result, dense)


@given(
    sizes=st.lists(st.sampled_from([9, 33, 63, 64, 65, 100, 128, 129, 191, 270]), min_size=2, max_size=4),
    batch_size=st.sampled_from([1, 2, 31, 33, 64, 65, 130, 420]),
    activation=st.sampled_from(["relu", "relu", "silu"]),
    dtype=st.sampled_from(["float32", "float64"]),
)
def test_any_shape_gives_the_dense_bits(sizes, batch_size, activation, dtype):
    rng = np.random.default_rng(0)
    X = np.maximum(rng.normal(-0.5, 1, (batch_size + 3, sizes[0])), 0).astype(dtype)
    settings = settings_of(hidden_layer_sizes=sizes[1:], batch_size=batch_size, activation=activation, max_iter=1)
    settings.dropout, settings.l2 = 0.4, 0.1
    assert_same_bits(settings, None, X, rng.normal(size=(len(X), 2)), dtype)


def test_a_batch_with_more_marks_than_are_kept_gives_the_dense_bits(rng):
    X = np.maximum(rng.normal(size=(300, 1000)), 0).astype(np.float32)
    settings = settings_of(hidden_layer_sizes=(1000, 130), activation="relu", batch_size=300, max_iter=1)
    assert_same_bits(settings, None, X, rng.normal(size=(300, 1)), "float32")


def test_a_table_gives_the_dense_bits(rng, dtype):
    encoding, X = random_table(rng, 90, bins=(2,) * 70, n_curves=40)
    settings = settings_of(hidden_layer_sizes=(140, 130), activation="relu", batch_size=70)
    assert_same_bits(settings, encoding, X, rng.normal(size=(90, 1)), dtype)


def is_finite_despite_infinity(product, density):
    """Puts infinity where it meets only zeros of one product's left operand. Only the dense tile then makes NaN."""
    X = np.ones((64, 128), np.float32)
    settings = settings_of(hidden_layer_sizes=(128, 128), activation="relu", batch_size=64, max_iter=1)
    fit = Fit(settings, None, X, np.zeros((64, 1)), "float32")
    arrays = [np.full_like(array, 0.01) for array in fit.live.weights.arrays()]
    is_dead = np.arange(128) % 8 >= 8 * density
    if product == "forward":
        X[:, is_dead], arrays[0][-1] = 0, np.inf
    elif product == "backward":
        arrays[1][:, is_dead] = -np.inf
    elif product == "gradient by inputs":
        X[:, is_dead], arrays[1][:] = 0, np.inf  # the first delta is then infinite, and has no zeros
        fit.live.weights.assign(arrays)
        return np.isfinite(fit.run().live.weights.arrays()[0][is_dead]).all()
    else:
        arrays[0][:, is_dead], arrays[0][0], X[0, 0] = -1, -1e-3, np.inf  # it switches off every unit of that row
    fit.live.weights.assign(arrays)
    if product == "forward":
        return np.isfinite(fit.live.predict(X, Output.RAW, 1)).all()
    return np.isfinite(fit.run().live.weights.arrays()[0]).all()


@pytest.mark.parametrize("product", ["forward", "backward", "gradient", "gradient by inputs"])
def test_the_count_of_zeros_chooses_the_path(product):
    if not _core.engine().tune()["densest_skipped"]:
        pytest.skip("this instruction set never skips zeros")
    assert is_finite_despite_infinity(product, density=1 / 8)
    assert not is_finite_despite_infinity(product, density=7 / 8)
    with tuned("float32", densest_skipped=0):
        assert not is_finite_despite_infinity(product, density=1 / 8)
