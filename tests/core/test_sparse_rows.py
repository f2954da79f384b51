"""A scaled sparse X with many columns, of which a step updates only those that its batch has."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastmlp import MLPClassifier
from fastmlp._table.arrays import sparse_rows
from fastmlp._table.encoding import _scale_sparse
from tests import reference
from tests.core.tables import Fit, flat, settings_of

pytestmark = pytest.mark.usefixtures("isa")


def documents(n_rows=130, n_words=900, length=6):
    """Some words are in most rows, some in none; one row is empty and one is long."""
    rng = np.random.default_rng(0)
    dense = np.zeros((n_rows, n_words))
    words = np.exp(rng.uniform(0, np.log(n_words), (n_rows, length))).astype(int) * 7 % n_words
    np.put_along_axis(dense, words, rng.uniform(0.5, 2, words.shape), axis=1)
    dense[3], dense[5, ::3] = 0, 1
    X = sparse_rows(sparse.csr_array(dense))
    return _scale_sparse(X, None, False), X, dense, rng.normal(size=(n_rows, 2))


def distance_from_dense_updates(settings, is_scaled=True, **shape):
    encoding, X, dense, y = documents(**shape)
    fit = Fit(settings, encoding if is_scaled else None, X, y, "float64").run()
    expected, _ = reference.train(settings, dense * encoding.scales if is_scaled else dense, y, 2)
    return np.abs(fit.weights - flat(expected)).max()


@pytest.mark.parametrize("shape", [{}, {"n_words": 30_000, "length": 2, "n_rows": 45}], ids=["scanned", "unordered"])
@pytest.mark.parametrize("options", [{"epsilon": 1e-30}, {"solver": "sgd", "input_dropout": 0.25}], ids=str)
def test_words_that_steps_left_out_catch_up(options, shape):
    settings = settings_of(hidden_layer_sizes=(21,), weight_decay=0.7, average=0.9, dropout=0.1, **options)
    assert distance_from_dense_updates(settings, **shape) < 1e-7


def test_only_many_scaled_columns_are_left_out():
    """The catching up of L2 is close but not exact, which tells the two ways apart."""
    settings = settings_of(hidden_layer_sizes=(9,), l2=0.01, epsilon=0.1)
    assert 1e-9 < distance_from_dense_updates(settings) < 1e-3
    assert distance_from_dense_updates(settings, is_scaled=False) < 1e-11
    assert distance_from_dense_updates(settings, n_words=150) < 1e-11


def test_the_bits_depend_on_no_threads_pauses_or_resumptions():
    encoding, X, _, y = documents()
    settings = settings_of(input_dropout=0.1, l1=0.01, l2=0.1, average=0.9)
    first = Fit(settings, encoding, X, y, "float32").run()
    for how in ({"n_threads": 2}, {"n_threads": 5}, {"seconds": 0.0}, {"resumes": True}):
        other = Fit(settings, encoding, X, y, "float32").run(**how)
        assert_array_equal(other.weights, first.weights)
        assert other.curve == first.curve


def test_the_default_model_is_that_of_dense_updates():
    """A norm that is never reached changes nothing, but makes every step update every row."""
    dense = documents(900, 3000)[2]
    X, y = sparse.csr_array(dense), dense[:, 7] > 0
    params = {"hidden_layer_sizes": (16,), "max_iter": 30, "n_iter_no_change": None, "random_state": 0}
    lazy, full = (MLPClassifier(**params, max_norm=norm).fit(X, y).predict_proba(X) for norm in (None, 1e9))
    assert np.ptp(full) > 0.9
    assert_allclose(lazy, full, atol=1e-3)
