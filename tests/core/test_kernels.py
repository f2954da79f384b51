import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from fastmlp import _core, kernels
from tests import reference

pytestmark = pytest.mark.usefixtures("isa")

SIZES = [0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33, 4095, 4096, 4097, 9000]


def close(actual, expected, roundings=8):
    scale = roundings * np.finfo(actual.dtype).eps
    assert_allclose(actual, expected, rtol=scale, atol=scale)


def check_product(a, b):
    # Guards on both sides catch a write out of bounds, and NaN a cell that is never written.
    guarded = np.full(a.shape[0] * b.shape[1] + 128, np.nan, a.dtype.type)
    out = kernels.matmul(a, b, out=guarded[64:-64].reshape(a.shape[0], b.shape[1]))
    exact_a, exact_b = a.astype(float), b.astype(float)
    bound = (a.shape[1] + 1) * np.finfo(out.dtype).eps * np.einsum("ik,kj->ij", abs(exact_a), abs(exact_b))
    assert (abs(out - np.einsum("ik,kj->ij", exact_a, exact_b)) <= bound).all()
    assert np.isnan(guarded[:64]).all() and np.isnan(guarded[-64:]).all()


@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
def test_matmul_around_every_tile_edge(rng, dtype, orders):
    lanes = _core.engine(dtype).lanes
    widths = {max(vectors * lanes + offset, 1) for vectors in (0, 1, 2, 3, 4, 5, 8) for offset in (-1, 0, 1)}
    shapes = [(m, k, n) for m in range(1, 19) for n in widths for k in (1, lanes + 1)]
    shapes += [(m, k, 67) for m in (263, 264, 265) for k in (511, 512, 513)] + [
        (600, 1100, 70),
        (70, 1100, 3),
        (9, 9, 1),
        (3, 0, 2),
        (0, 2, 2),
    ]
    for m, k, n in shapes:
        a, b = rng.normal(size=(m, k)), rng.normal(size=(k, n))
        check_product(a.astype(dtype, order=orders[0]), b.astype(dtype, order=orders[1]))


@st.composite
def strided(draw, shape, dtype):
    steps = [draw(st.sampled_from([1, 1, -1, 2, -3])) for _ in shape]
    base = np.random.default_rng(0).normal(size=[n * abs(step) for n, step in zip(shape, steps, strict=True)])
    stored = np.dtype(dtype).newbyteorder(draw(st.sampled_from("==S")))
    view = base.astype(stored, order=draw(st.sampled_from("CF")))[:: steps[0], :: steps[1]]
    view.flags.writeable = False
    return np.broadcast_to(view[:1], shape) if draw(st.integers(0, 9)) == 0 else view


@given(data=st.data(), m=st.integers(1, 40), k=st.integers(1, 40), n=st.integers(1, 140))
def test_matmul_takes_any_strides(dtype, data, m, k, n):
    check_product(data.draw(strided((m, k), dtype)), data.draw(strided((k, n), dtype)))


@pytest.mark.parametrize("size", SIZES)
def test_dropout_matches_the_reference(rng, dtype, size):
    a, grad = rng.normal(size=(2, size)).astype(dtype)
    result, mask = kernels.dropout_forward(a, 0.25, seed=7)
    expected = reference.draws(reference.uniform, reference.noise_key(7, 0, reference.DROPOUT), (3, 4096))
    assert_array_equal(mask, expected.ravel()[:size] >= 0.25)
    close(result, a.astype(float) * mask / 0.75)
    close(kernels.dropout_backward(grad, mask, 0.25), grad.astype(float) * mask / 0.75)


@pytest.mark.parametrize("rate", [0.01, 0.5, 0.9])
def test_masks_are_independent_bernoulli_draws(rate):
    ones = np.ones((256, 4096), np.float32)
    mask, other = (kernels.dropout_forward(ones, rate, seed=seed)[1] for seed in (0, 1))
    assert stats.binomtest(int(mask.sum()), mask.size, 1 - rate).pvalue > 1e-3
    for partner in (other, np.roll(mask, 1, 0), *(np.roll(mask, lag, 1) for lag in (1, 2, 16, 64))):
        assert abs(np.corrcoef(mask.ravel(), partner.ravel())[0, 1]) < 4 / 1024
    assert mask.sum(axis=1).var() == pytest.approx(4096 * rate * (1 - rate), rel=0.3)


@pytest.mark.parametrize("size", SIZES)
def test_updates_match_their_formulas(rng, dtype, size):
    w, grad, m, v = rng.normal(size=(4, size)).astype(dtype)
    w[::3], v = 0, 0.1 + v**2
    w0, m0, v0 = w.astype(float), m.astype(float), v.astype(float)
    full = grad + 0.3 * w0 + 0.2 * np.sign(w0)

    stepped = w.copy()
    kernels.sgd_update(stepped, grad, learning_rate=0.1, l1=0.2, l2=0.3)
    close(stepped, w0 - 0.1 * full)

    kernels.adam_update(w, grad, m, v, step=3, learning_rate=0.1, l1=0.2, l2=0.3, beta_1=0.8, beta_2=0.9, epsilon=0.01)
    close(m, m1 := 0.8 * m0 + 0.2 * full)
    close(v, v1 := 0.9 * v0 + 0.1 * full**2)
    close(w, w0 - 0.1 * np.sqrt(1 - 0.9**3) / (1 - 0.8**3) * m1 / (np.sqrt(v1) + 0.01))


@pytest.mark.parametrize("size", [1, 7, 40])
def test_an_update_does_not_depend_on_where_its_arrays_start(rng, dtype, size):
    values, results = rng.random((4, size)), []
    for start in range(17):
        room = np.zeros((4, 80), dtype)
        room[:, start : start + size] = values
        kernels.adam_update(*room[:, start : start + size], step=3, learning_rate=0.1, l1=0.2)
        results.append(np.roll(room, -start, axis=1))
        assert_array_equal(results[-1], results[0])


def test_views_are_written_in_place(rng):
    base = rng.normal(size=(9, 10))
    before, grad = base.copy(), rng.normal(size=(5, 9))
    kernels.sgd_update(base[:, ::2].T, grad, learning_rate=1.0)
    assert_array_equal(base[:, ::2], before[:, ::2] - grad.T)
    assert_array_equal(base[:, 1::2], before[:, 1::2])
    assert kernels.matmul(grad, before, out=(out := np.empty((5, 10), order="F"))) is out
    assert_allclose(out, grad @ before)
    expected, _ = kernels.dropout_forward(base, 0.5, seed=0)
    assert_array_equal(kernels.dropout_forward(base, 0.5, seed=0, out=base)[0], expected)


def test_any_thread_count_gives_the_same_bits(rng, dtype, force_threads):
    a, b = rng.normal(size=(2, 101, 333)).astype(dtype)
    results = []
    for count in (1, 2, 3):
        force_threads(count)
        w, m, v = a.copy(), np.zeros_like(a), np.zeros_like(a)
        kernels.adam_update(w, b, m, v, step=1, learning_rate=0.1, l2=0.1)
        dropped = kernels.dropout_forward(a, 0.3, seed=1)
        results.append([kernels.matmul(a, b.T), kernels.matmul(a.T, b), *dropped, w, m, v])
    for arrays in zip(*results, strict=True):
        assert_array_equal(arrays[0], arrays[1])
        assert_array_equal(arrays[0], arrays[2])


A, B = np.ones((4, 4)), np.ones((4, 4))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kernels.matmul(A, B[:3]), "Cannot multiply"),
        (lambda: kernels.matmul(A, B.astype("float32")), "one dtype"),
        (lambda: kernels.matmul(A.astype(int), B), "a must be a float32"),
        (lambda: kernels.matmul(A, B.tolist()), "b must be"),
        (lambda: kernels.matmul(A, B, out=B), "overlaps b"),
        (lambda: kernels.matmul(A, B, out=np.ones((4, 3))), "out has shape"),
        (lambda: kernels.matmul(A, B, out=np.broadcast_to(1.0, (4, 4))), "read-only"),
        (lambda: kernels.matmul(A, B, n_threads=0), "n_threads"),
        (lambda: kernels.dropout_forward(A, 1.0, seed=0), "rate"),
        (lambda: kernels.dropout_forward(A, 0.5, seed=-1), "seed"),
        (lambda: kernels.dropout_forward(A[:3], 0.5, seed=0, out=A[1:]), "overlaps"),
        (lambda: kernels.dropout_backward(A, B, 0.5), "boolean"),
        (lambda: kernels.dropout_backward(A, B[:2] > 0, 0.5), "mask has shape"),
        (lambda: kernels.sgd_update(A, A, learning_rate=0.1), "overlaps"),
        (lambda: kernels.sgd_update(A, B, learning_rate=np.nan), "learning_rate"),
        (lambda: kernels.adam_update(A, B, A + 1, A + 1, step=0, learning_rate=0.1), "step"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
    assert (A == 1).all() and (B == 1).all()
