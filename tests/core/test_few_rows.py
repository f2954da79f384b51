"""A few rows of a large network, whose layers the threads share."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_limits

from fastmlp import MLPRegressor
from fastmlp._core.records import Output, Sampling
from fastmlp._model import few_rows
from fastmlp._resources import thread_limit
from fastmlp._table.arrays import sparse_rows
from tests.core.tables import Fit, random_table, settings_of, tuned


@pytest.mark.parametrize("kind", ["short rows", "long rows", "sparse", "table"])
@pytest.mark.parametrize(("activation", "n_outputs"), [("relu", 1), ("silu", 3), ("relu", 150)])
def test_threads_that_share_the_layers_give_the_same_bits(isa, rng, kind, activation, n_outputs):
    encoding, X = random_table(rng, 40) if kind == "table" else (None, rng.normal(size=(40, 300)).astype(np.float32))
    X = X[:, :50].copy() if kind == "short rows" else X
    settings = settings_of(hidden_layer_sizes=(330, 129, 260), activation=activation)
    with tuned("float32", l2_bytes=1 << 20):
        network = Fit(settings, encoding, X, np.zeros((40, n_outputs)), "float32").network
    sampling = Sampling(np.full(4, 0.2), 7, 0)
    for n_rows, n_threads in ((1, 2), (5, 3), (23, 2), (40, 7)):
        assert network.divides_by_columns(n_rows, n_threads)
        rows = sparse_rows(sparse.csr_array(X[:n_rows])) if kind == "sparse" else X[:n_rows]
        for output, how in ((Output.RAW, {}), (Output.RAW, {"sampling": sampling}), (Output.ACTIVATIONS, {"layer": 0})):
            assert_array_equal(*(network.predict(rows, output, count, **how) for count in (n_threads, 1)))
    assert not network.divides_by_columns(24, 2)


@pytest.fixture(scope="module")
def large():
    X = np.random.default_rng(0).normal(size=(50, 600)).astype(np.float32)
    model = MLPRegressor.plain((600,), max_iter=1, n_iter_no_change=None, random_state=0).fit(X, X[:, 0])
    return model, X, model.predict(X)


def threads_tried(model, X, monkeypatch):
    """On a clock by which each call takes a millisecond."""
    shared, counts = few_rows.SharedLayers(model._fitted.model.network, 10**6), set()
    monkeypatch.setattr(few_rows, "perf_counter", iter(np.arange(200) / 1000).__next__)
    for _ in range(100):
        shared.predict_quickly(X[:1], Output.RAW, model.n_threads)
        counts.add(shared._governor.threads)
    return counts


@pytest.mark.skipif(thread_limit(None) < 2, reason="needs OpenMP and two cores")
def test_more_threads_are_tried_only_where_they_are_allowed(large, monkeypatch):
    model, X, _ = large
    assert max(threads_tried(model, X, monkeypatch)) > 1
    with threadpool_limits(1):
        assert threads_tried(model, X, monkeypatch) == {1}
    monkeypatch.setattr(model, "n_threads", 1)
    assert threads_tried(model, X, monkeypatch) == {1}


def test_callers_at_once_get_their_own_rows_and_errors(large):
    model, X, expected = large
    assert model._fitted.model.shared_layers is not None
    with ThreadPoolExecutor(3) as pool:
        assert_array_equal(np.hstack(list(pool.map(model.predict, np.split(X, 50) * 4))), np.tile(expected, 4))
    with pytest.raises(ValueError, match="NaN"):
        model.predict(X[:1] * np.nan)
