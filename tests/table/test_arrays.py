import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import PredefinedSplit

from fastmlp import MLPClassifier, MLPRegressor
from fastmlp._table.statistics import quantiles
from tests.data import assert_same_weights

X = np.random.default_rng(0).integers(0, 2, (90, 19)).astype(float)
Y = X[:, :3].sum(axis=1)


def fit(X, y=Y, **params):
    return MLPRegressor((8,), max_iter=2, n_iter_no_change=None, random_state=0, **params).fit(X, y)


@given(
    dtype=st.sampled_from(["f2", "f4", "f8", "g", ">f4", ">f8", "i1", ">i2", "i8", "u1", "u4", "?", "O"]),
    order=st.sampled_from("CF"),
    steps=st.tuples(*[st.sampled_from([1, -1, 2, -3])] * 2),
    preprocess=st.sampled_from([None, "auto"]),
)
def test_any_layout_gives_the_same_bits(dtype, order, steps, preprocess):
    view = np.zeros(np.multiply(X.shape, np.abs(steps)), dtype, order)[:: steps[0], :: steps[1]]
    view[:] = X
    view.flags.writeable = False
    model, clean = fit(view, preprocess=preprocess), fit(X, preprocess=preprocess)
    assert_same_weights(model, clean)
    assert_array_equal(model.predict(view), clean.predict(X))


def test_unaligned_masked_and_nested_input():
    unaligned = np.ndarray(X.shape, float, bytearray(X.nbytes + 1), offset=1)
    unaligned[:] = X
    for other in (unaligned, X.tolist()):
        assert_same_weights(fit(other), fit(X))
        assert_array_equal(fit(X).predict(other), fit(X).predict(X))
    gaps = np.eye(*X.shape, dtype=bool)
    assert_same_weights(fit(np.ma.array(X, mask=gaps)), fit(np.where(gaps, np.nan, X)))


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr"])
@pytest.mark.parametrize("dtype", ["f4", "i8", "?"])
def test_every_sparse_format_gives_the_same_bits(form, dtype):
    assert_same_weights(fit(sparse.csr_matrix(X.astype(dtype)).asformat(form)), fit(sparse.csr_array(X)))


def test_sparse_and_dense_can_be_mixed():
    for model in (fit(X), fit(sparse.csr_array(X * 50))):
        assert_allclose(model.predict(sparse.csr_array(X)), model.predict(X), rtol=1e-5)


def test_duplicate_sparse_entries_add_up_and_are_left_alone():
    half = sparse.csr_array(X / 2)
    doubled = sparse.csr_array((half.data.repeat(2), half.indices.repeat(2), 2 * half.indptr), shape=X.shape)
    assert_same_weights(fit(doubled), fit(sparse.csr_array(X)))
    assert doubled.nnz == 2 * half.nnz


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize(("part", "value"), [("indices", -1), ("indices", 10**6), ("indptr", 10**6), ("indptr", -4)])
def test_malformed_sparse_indices_are_refused(form, part, value):
    matrix = form(X)
    getattr(matrix, part)[5] = value
    for call in (fit, fit(sparse.csr_array(X)).predict):
        with pytest.raises(ValueError, match="malformed sparse"):
            call(matrix)


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_sparse_input_is_never_made_dense(rng):
    n = 50_000
    wide = sparse.csr_array((np.ones(n), rng.permutation(n), np.arange(n + 1)), shape=(n, n))
    assert peak_bytes(lambda: fit(wide, rng.normal(size=n)).predict(wide)) < n * n / 10


def test_a_memory_map_is_never_copied_whole(tmp_path, rng):
    np.save(tmp_path / "X.npy", rng.random((500_000, 100), np.float32))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert peak_bytes(lambda: fit(mapped, mapped[:, 0])) < mapped.nbytes / 2


def test_a_predictions_extra_memory_does_not_grow_with_the_rows():
    model = MLPClassifier((8,), max_iter=1, n_iter_no_change=None).fit(X, Y > 1)
    few, many = (np.broadcast_to(np.int16(1), (n, 19)) for n in (300_000, 3_000_000))
    assert peak_bytes(lambda: model.predict(many)) - len(many) < 1.1 * peak_bytes(lambda: model.predict(few))


def test_rows_beyond_two_billion_elements_are_found(tmp_path):
    n_rows, n_columns = 2**21 + 100, 1024
    huge = np.memmap(tmp_path / "sparse-file", np.uint8, "w+", shape=(n_rows, n_columns))
    huge[-90:, :19] = X
    weights, y, folds = np.zeros(n_rows), np.zeros(n_rows), np.full(n_rows, -1)
    weights[-90:], y[-90:], folds[-9:] = 1, Y, 0
    settings = {"max_iter": 2, "n_iter_no_change": None, "random_state": 0}
    far = MLPRegressor((8,), validation_split=PredefinedSplit(folds), **settings).fit(huge, y, weights)
    near = MLPRegressor((8,), validation_split=PredefinedSplit(folds[-90:]), **settings)
    assert_same_weights(far, near.fit(np.array(huge[-90:]), Y, np.ones(90)))
    assert far.validation_loss_curve_ == near.validation_loss_curve_


def test_weighted_quantiles_are_those_of_repeated_rows(rng):
    values, weights, levels = rng.normal(size=(40, 3)), rng.integers(1, 5, 40), np.linspace(0, 1, 17)
    values[::7, 1] = np.nan
    repeated = values.repeat(weights, axis=0)
    expected = np.nanquantile(repeated, levels, axis=0, method="inverted_cdf").T
    assert_array_equal(quantiles(values, weights.astype(float), levels), expected)
    assert_array_equal(quantiles(repeated, None, levels), expected)
