"""The kernels that training runs on, for people who write their own loop.

They take float32 or float64 NumPy arrays, release the GIL, and treat denormal numbers as zero.
``n_threads`` is an upper limit, and never changes a result.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import combinations
from typing import Any

import numpy as np

from fastmlp import _core
from fastmlp._checks import COUNT, NON_NEGATIVE, POSITIVE, RATE, THREADS, Rule, is_integer
from fastmlp._core.records import SOLVERS, Array, Optimiser
from fastmlp._resources import require_memory, thread_limit

__all__ = ["adam_update", "dropout_backward", "dropout_forward", "matmul", "sgd_update"]

# The least work that repays waking another thread.
_PRODUCTS_PER_THREAD = 1_000_000
_VALUES_PER_THREAD = 40_000

_SEED = Rule("an integer in [0, 2**64)", lambda x: is_integer(x) and 0 <= x < 2**64)
_DTYPE_NAMES = {np.float32: "float32", np.float64: "float64"}
_SGD = Optimiser(SOLVERS.index("sgd"))


def matmul(a: Array, b: Array, *, out: Array | None = None, n_threads: int | None = None) -> Array:
    """``a @ b`` for two matrices of any strides."""
    engine = _engine_for(a=a, b=b)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
        raise ValueError(f"Cannot multiply shapes {a.shape} and {b.shape}: they must be (m, k) and (k, n).")
    threads = _threads(n_threads, a.size * b.shape[1] / _PRODUCTS_PER_THREAD)
    out = _output(out, (a.shape[0], b.shape[1]), engine, a=a, b=b)
    if a.shape[1] == 0:
        out[...] = 0
    elif _is_flat(out):
        engine.matmul(_native(a), _native(b), out, threads)
    else:
        out[...] = matmul(a, b, n_threads=n_threads)
    return out


def dropout_forward(
    a: Array, rate: float, *, seed: int, out: Array | None = None, n_threads: int | None = None
) -> tuple[Array, Array]:
    """Inverted dropout. Returns ``a * mask / (1 - rate)`` and the boolean mask of the kept.

    The mask depends on ``seed``, ``rate`` and ``a.size`` alone. ``out`` may be ``a`` itself.
    """
    engine = _engine_for(a=a)
    RATE.check("rate", rate)
    _SEED.check("seed", seed)
    threads = _threads(n_threads, a.size / _VALUES_PER_THREAD)
    out = _output(out, a.shape, engine, **({} if out is a else {"a": a}))
    mask = np.empty(a.shape, bool)
    with _flat(out) as (result,):
        engine.dropout_forward(_contiguous(a), rate, seed, result, mask, threads)
    return out, mask


def dropout_backward(
    grad: Array, mask: Array, rate: float, *, out: Array | None = None, n_threads: int | None = None
) -> Array:
    """``grad * mask / (1 - rate)``, with the forward pass's mask. ``out`` may be ``grad`` itself."""
    engine = _engine_for(grad=grad)
    if not isinstance(mask, np.ndarray) or mask.dtype != bool:
        raise TypeError(f"mask must be a boolean NumPy array; got {_describe(mask)}.")
    _check_shape("mask", mask, grad.shape)
    RATE.check("rate", rate)
    threads = _threads(n_threads, grad.size / _VALUES_PER_THREAD)
    out = _output(out, grad.shape, engine, mask=mask, **({} if out is grad else {"grad": grad}))
    with _flat(out) as (result,):
        engine.dropout_backward(_contiguous(grad), _contiguous(mask), rate, result, threads)
    return out


def sgd_update(
    w: Array, grad: Array, *, learning_rate: float, l1: float = 0.0, l2: float = 0.0, n_threads: int | None = None
) -> None:
    """In place: ``w -= learning_rate * (grad + l2 * w + l1 * sign(w))``."""
    _update({"w": w}, grad, _SGD, 1, learning_rate, l1, l2, n_threads)


def adam_update(
    w: Array,
    grad: Array,
    m: Array,
    v: Array,
    *,
    step: int,
    learning_rate: float,
    l1: float = 0.0,
    l2: float = 0.0,
    beta_1: float = 0.9,
    beta_2: float = 0.999,
    epsilon: float = 1e-8,
    n_threads: int | None = None,
) -> None:
    """One Adam step on ``grad + l2 * w + l1 * sign(w)``, in place on ``w``, ``m`` and ``v``. ``step`` counts from 1.

    As in scikit-learn, ``w -= learning_rate * sqrt(1 - beta_2**step) / (1 - beta_1**step) * m / (sqrt(v) + epsilon)``.
    """
    COUNT.check("step", step)
    RATE.check("beta_1", beta_1)
    RATE.check("beta_2", beta_2)
    POSITIVE.check("epsilon", epsilon)
    adam = Optimiser(SOLVERS.index("adam"), beta_1=beta_1, beta_2=beta_2, epsilon=epsilon)
    _update({"w": w, "m": m, "v": v}, grad, adam, step, learning_rate, l1, l2, n_threads)


def _update(
    state: dict[str, Array],
    grad: Array,
    optimiser: Optimiser,
    step: int,
    learning_rate: float,
    l1: float,
    l2: float,
    n_threads: int | None,
) -> None:
    engine = _engine_for(**state, grad=grad)
    NON_NEGATIVE.check("learning_rate", learning_rate)
    NON_NEGATIVE.check("l1", l1)
    NON_NEGATIVE.check("l2", l2)
    for name, array in state.items():
        _check_writable(name, array, grad.shape)
    for first, second in combinations([*state.items(), ("grad", grad)], 2):
        _check_apart(*first, *second)
    threads = _threads(n_threads, grad.size / _VALUES_PER_THREAD)
    with _flat(*state.values()) as (w, *moments):
        engine.update(w, _contiguous(grad), *(moments or (None, None)), optimiser, step, learning_rate, l1, l2, threads)


def _describe(value: Any) -> str:
    return f"dtype {value.dtype}" if isinstance(value, np.ndarray) else type(value).__name__


def _engine_for(**arrays: Any) -> Any:
    """The build for these arrays' one precision."""
    kind = None
    for name, array in arrays.items():
        if not isinstance(array, np.ndarray) or array.dtype.type not in _DTYPE_NAMES:
            raise TypeError(f"{name} must be a float32 or float64 NumPy array; got {_describe(array)}.")
        if kind not in (None, array.dtype.type):
            raise TypeError(f"The arrays must share one dtype, but {name} is {array.dtype}, not {_DTYPE_NAMES[kind]}.")
        kind = array.dtype.type
    return _core.engine(_DTYPE_NAMES[array.dtype.type])


def _threads(n_threads: int | None, useful: float) -> int:
    if n_threads is not None:
        THREADS.check("n_threads", n_threads)
    return thread_limit(n_threads, useful)


def _check_shape(name: str, array: Array, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, but shape {shape} is needed.")


def _check_writable(name: str, array: Array, shape: tuple[int, ...]) -> None:
    _check_shape(name, array, shape)
    if not array.flags.writeable:
        raise ValueError(f"{name} is read-only.")


def _check_apart(name: str, array: Array, other_name: str, other: Array) -> None:
    if np.shares_memory(array, other):
        raise ValueError(f"{name} overlaps {other_name} in memory.")


def _output(out: Array | None, shape: tuple[int, ...], engine: Any, **inputs: Array) -> Array:
    if out is None:
        size = engine.dtype.itemsize
        for length in shape:
            size *= length
        require_memory(size, "The result", "Work on a part at a time.")
        return np.empty(shape, engine.dtype)
    if not isinstance(out, np.ndarray) or out.dtype.type is not engine.dtype.type:
        raise TypeError(f"out must be a NumPy array of dtype {engine.dtype}; got {_describe(out)}.")
    _check_writable("out", out, shape)
    for name, array in inputs.items():
        _check_apart("out", out, name, array)
    return out


def _is_flat(array: Array) -> bool:
    return array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative


def _contiguous(array: Array) -> Array:
    return array if _is_flat(array) else np.array(array, array.dtype.type, order="C")


def _native(array: Array) -> Array:
    return array if array.flags.aligned and array.dtype.isnative else _contiguous(array)


@contextmanager
def _flat(*arrays: Array) -> Iterator[list[Array]]:
    """The arrays in a form that the core can write to. What it writes to a copy is copied back."""
    flat = [_contiguous(array) for array in arrays]
    yield flat
    for array, written in zip(arrays, flat, strict=True):
        if written is not array:
            array[...] = written
