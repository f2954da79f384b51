"""The kernels that training runs on, for people who write their own loop.

They take float32 or float64 NumPy arrays, release the GIL, and treat denormal numbers as zero.
``n_threads`` is an upper limit, and never changes a result.
"""

import math
from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np

from fastmlp import _core
from fastmlp._checks import COUNT, NON_NEGATIVE, POSITIVE, RATE, THREADS, Rule, is_integer
from fastmlp._core.records import Array
from fastmlp._resources import require_memory, thread_limit

__all__ = ["adam_update", "dropout_backward", "dropout_forward", "matmul", "sgd_update"]

_SEED = Rule("an integer in [0, 2**64)", lambda x: is_integer(x) and 0 <= x < 2**64)

# Each function first offers its arguments to the core, which takes plain ones in a fraction of a microsecond.
# Only if the core declines do we look for the fault, or make plain copies.


def matmul(a: Array, b: Array, *, out: Array | None = None, n_threads: int | None = None) -> Array:
    """``a @ b`` for two matrices of any strides."""
    engine = _engine_for(a, n_threads)
    result = engine.matmul(a, b, out, n_threads, thread_limit)
    if result is not None:
        return result
    _check_types(a=a, b=b)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
        raise ValueError(f"Cannot multiply shapes {a.shape} and {b.shape}: they must be (m, k) and (k, n).")
    out = _output(out, (a.shape[0], b.shape[1]), a=a, b=b)
    if a.shape[1] == 0:
        out[...] = 0
    else:
        a, b = (x if x.flags.aligned and x.dtype.isnative else _copy(x) for x in (a, b))
        _write_through(lambda flat: engine.matmul(a, b, flat, n_threads, thread_limit), out)
    return out


def dropout_forward(
    a: Array, rate: float, *, seed: int, out: Array | None = None, n_threads: int | None = None
) -> tuple[Array, Array]:
    """Inverted dropout. Returns ``a * mask / (1 - rate)`` and the boolean mask of the kept.

    The mask depends on ``seed``, ``rate`` and ``a.size`` alone. ``out`` may be ``a`` itself.
    """
    engine = _engine_for(a, n_threads)
    RATE.check("rate", rate)
    _SEED.check("seed", seed)
    result = engine.dropout_forward(a, rate, seed, out, n_threads, thread_limit)
    if result is not None:
        return result
    _check_types(a=a)
    out = _output(out, a.shape, a=a)
    out[...], mask = engine.dropout_forward(_copy(a), rate, seed, None, n_threads, thread_limit)
    return out, mask


def dropout_backward(
    grad: Array, mask: Array, rate: float, *, out: Array | None = None, n_threads: int | None = None
) -> Array:
    """``grad * mask / (1 - rate)``, with the forward pass's mask. ``out`` may be ``grad`` itself."""
    engine = _engine_for(grad, n_threads)
    RATE.check("rate", rate)
    result = engine.dropout_backward(grad, mask, rate, out, n_threads, thread_limit)
    if result is not None:
        return result
    _check_types(grad=grad)
    if not isinstance(mask, np.ndarray) or mask.dtype != bool:
        raise TypeError(f"mask must be a boolean NumPy array; got {_describe(mask)}.")
    _check_shape("mask", mask, grad.shape)
    out = _output(out, grad.shape, grad=grad)
    _check_apart("out", out, "mask", mask)
    out[...] = engine.dropout_backward(_copy(grad), _copy(mask), rate, None, n_threads, thread_limit)
    return out


def sgd_update(
    w: Array, grad: Array, *, learning_rate: float, l1: float = 0.0, l2: float = 0.0, n_threads: int | None = None
) -> None:
    """In place: ``w -= learning_rate * (grad + l2 * w + l1 * sign(w))``."""
    _update((grad, w), (learning_rate, l1, l2, 1, 0.0, 0.0, 0.0), n_threads)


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
    _update((grad, w, m, v), (learning_rate, l1, l2, step, beta_1, beta_2, epsilon), n_threads)


def _update(arrays: tuple[Array, ...], settings: tuple[float, ...], n_threads: int | None) -> None:
    engine = _engine_for(arrays[1], n_threads)
    NON_NEGATIVE.check("learning_rate", settings[0])
    NON_NEGATIVE.check("l1", settings[1])
    NON_NEGATIVE.check("l2", settings[2])
    if engine.update(arrays, settings, n_threads, thread_limit):
        return
    named = dict(zip(("grad", "w", "m", "v"), arrays, strict=False))
    _check_types(**named)
    for name in list(named)[1:]:
        _check_writable(name, named[name], arrays[0].shape)
    for first, second in combinations(named.items(), 2):
        _check_apart(*first, *second)
    grad = _copy(arrays[0])
    _write_through(lambda *flat: engine.update((grad, *flat), settings, n_threads, thread_limit), *arrays[1:])


def _engine_for(array: Any, n_threads: int | None) -> Any:
    if n_threads is not None:
        THREADS.check("n_threads", n_threads)
    return _core.load_engine(_core.instruction_set, "float64" if getattr(array, "itemsize", 0) == 8 else "float32")


def _describe(value: Any) -> str:
    return f"dtype {value.dtype}" if isinstance(value, np.ndarray) else type(value).__name__


def _check_types(**arrays: Any) -> None:
    for name, array in arrays.items():
        if not isinstance(array, np.ndarray) or array.dtype.type not in (np.float32, np.float64):
            raise TypeError(f"{name} must be a float32 or float64 NumPy array; got {_describe(array)}.")
    if len({array.itemsize for array in arrays.values()}) > 1:
        dtypes = ", ".join(f"{name} is {array.dtype}" for name, array in arrays.items())
        raise TypeError(f"The arrays must share one dtype, but {dtypes}.")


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


def _output(out: Array | None, shape: tuple[int, ...], **inputs: Array) -> Array:
    """A checked ``out``, or a new one. An elementwise kernel, which has one input, may write over that input."""
    first = next(iter(inputs.values()))
    if out is None:
        require_memory(math.prod(shape) * first.itemsize, "The result", "Work on a part at a time.")
        return np.empty(shape, first.dtype.type)
    _check_types(**inputs, out=out)
    _check_writable("out", out, shape)
    for name, array in inputs.items():
        if len(inputs) > 1 or array is not out:
            _check_apart("out", out, name, array)
    return out


def _copy(array: Array) -> Array:
    return np.array(array, array.dtype.type, order="C")


def _write_through(run: Callable[..., Any], *arrays: Array) -> None:
    """Runs a kernel on these arrays or, if the core declines them, on plain copies that are then copied back."""
    if run(*arrays) is None:
        copies = [_copy(array) for array in arrays]
        run(*copies)
        for array, copy in zip(arrays, copies, strict=True):
            array[...] = copy
