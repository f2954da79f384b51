"""What each build of engine.pyx offers."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from fastmlp._core.records import Array, Encoding, Examples, Head, OptimiserState, Recipe, Sampling, Source

dtype: np.dtype[Any]
lanes: int
has_bfloat16: bool
openmp_version: int  # zero without OpenMP

class Weights:
    sizes: tuple[int, ...]
    def __init__(self, sizes: Sequence[int]) -> None: ...
    def assign(self, arrays: Sequence[Array]) -> Self: ...
    def arrays(self) -> list[Array]: ...
    def copy_from(self, other: Weights) -> Self: ...
    def clear(self) -> None: ...

class Network:
    weights: Weights
    activation: int
    head: Head
    encoding: Encoding | None
    published: tuple[Array, ...]
    def __init__(self, weights: Weights, activation: int, head: Head, encoding: Encoding | None) -> None: ...
    def shows(self, coefs: object, intercepts: object) -> bool: ...
    def predict_quickly(self, X: object, output: int) -> Array | None: ...
    def predict(
        self,
        X: Source,
        output: int,
        n_threads: int,
        *,
        rows: Array | None = None,
        targets: Array | None = None,
        layer: int | None = None,
        sampling: Sampling | None = None,
    ) -> Array | None: ...

class Trainer:
    gradient: Weights | None
    steps: int
    in_epoch: bool
    def __init__(self, network: Network, data: Examples, recipe: Recipe, state: OptimiserState) -> None: ...
    def run(self, epoch: int, learning_rate: float, seconds: float, n_threads: int) -> int: ...
    def take_loss(self) -> float: ...

_Limit = Callable[[int | None, float], int]

def matmul(a: object, b: object, out: object, n_threads: int | None, thread_limit: _Limit) -> Array | None: ...
def dropout_forward(
    values: object, rate: float, seed: int, out: object, n_threads: int | None, thread_limit: _Limit
) -> tuple[Array, Array] | None: ...
def dropout_backward(
    gradient: object, mask: object, rate: float, out: object, n_threads: int | None, thread_limit: _Limit
) -> Array | None: ...
def update(
    arrays: tuple[object, ...], settings: tuple[float, ...], n_threads: int | None, thread_limit: _Limit
) -> bool | None: ...
def tune(**changes: float) -> dict[str, float]: ...
def max_threads() -> int: ...
def peak_gflops(n_threads: int, rounds: int = ...) -> float: ...
def barrier_seconds(n_threads: int, rounds: int = ...) -> float: ...
