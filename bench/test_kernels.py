"""pytest-benchmark suites for ``fastmlp.kernels``, beside NumPy and PyTorch. ``bench.kernels`` summarises them."""

from itertools import pairwise

import numpy as np
import pytest

from bench.networks import FIVE
from fastmlp import kernels

library = pytest.mark.parametrize("library", ["fastmlp", "numpy", "torch"])
size = pytest.mark.parametrize("size", [4096, 65_536, 1_048_576, 16_777_216])
LAYERS = sorted({(network.batch, *shape) for network in FIVE for shape in pairwise(network.sizes)})
L1, L2, RATE = 1e-4, 1e-3, 1e-6


def arrays(library, *shapes):
    rng = np.random.default_rng(0)
    made = [rng.standard_normal(shape, np.float32) for shape in shapes]
    return list(map(pytest.importorskip("torch").from_numpy, made)) if library == "torch" else made


@library
@pytest.mark.parametrize("product", ["forward", "backward", "gradient"])
@pytest.mark.parametrize("layer", LAYERS, ids=lambda layer: "x".join(map(str, layer)))
def test_matmul(benchmark, library, product, layer):
    batch, fan_in, fan_out = layer
    inputs, weights, delta = arrays(library, (batch, fan_in), (fan_in, fan_out), (batch, fan_out))
    a, b = {"forward": (inputs, weights), "backward": (delta, weights.T), "gradient": (inputs.T, delta)}[product]
    matmul = (kernels if library == "fastmlp" else pytest.importorskip(library)).matmul
    result = benchmark(matmul, a, b)
    # Not through BLAS, whose threads would go on spinning into the next benchmark.
    np.testing.assert_allclose(result[0], np.einsum("k,kj", np.asarray(a[0], float), np.asarray(b)), atol=1e-3)


@library
@size
def test_dropout(benchmark, library, size):
    (a,), rng = arrays(library, size), np.random.default_rng(0)

    def with_numpy():
        mask = rng.random(size, np.float32) >= 0.2
        return a * mask * np.float32(1.25), mask

    torch = pytest.importorskip("torch") if library == "torch" else None
    calls = {
        "fastmlp": lambda: kernels.dropout_forward(a, 0.2, seed=0),
        "numpy": with_numpy,
        "torch": lambda: torch.native_dropout(a, 0.2, True),
    }
    assert np.asarray(benchmark(calls[library])[1]).mean() == pytest.approx(0.8, abs=0.03)


def penalised(library, w, grad):
    if library == "torch":
        return grad.add(w, alpha=L2).add_(w.sign(), alpha=L1)
    return grad + L2 * w + L1 * np.sign(w)


@library
@size
def test_sgd(benchmark, library, size):
    w, grad = arrays(library, size, size)
    calls = {
        "fastmlp": lambda: kernels.sgd_update(w, grad, learning_rate=RATE, l1=L1, l2=L2),
        "numpy": lambda: np.subtract(w, RATE * penalised(library, w, grad), out=w),
        "torch": lambda: w.sub_(penalised(library, w, grad), alpha=RATE),
    }
    benchmark(calls[library])


@library
@size
def test_adam(benchmark, library, size):
    w, grad, m, v = arrays(library, size, size, size, size)
    v *= v

    def with_numpy():
        full = penalised(library, w, grad)
        np.add(0.9 * m, 0.1 * full, out=m)
        np.add(0.999 * v, 0.001 * full * full, out=v)
        np.subtract(w, RATE * m / (np.sqrt(v) + 1e-8), out=w)

    if library == "torch":
        torch = pytest.importorskip("torch")
        optimiser = torch.optim.Adam([w], RATE, weight_decay=L2, fused=True)

    def with_torch():
        w.grad = grad.add(w.sign(), alpha=L1)
        optimiser.step()

    calls = {
        "fastmlp": lambda: kernels.adam_update(w, grad, m, v, step=9, learning_rate=RATE, l1=L1, l2=L2),
        "numpy": with_numpy,
        "torch": with_torch,
    }
    benchmark(calls[library])


@size
def test_bandwidth(benchmark, size):
    """NumPy's ``w += grad`` moves the same bytes as an SGD update, and computes next to nothing."""
    w, grad = arrays("numpy", size, size)
    benchmark(np.add, w, grad, out=w)
