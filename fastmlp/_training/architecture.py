"""A network's shape, its initial weights, and the state from which its training resumes."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastmlp import _core
from fastmlp._core.records import ACTIVATIONS, Array, Encoding, Head

# Each layer's weights, then each layer's biases.
LayerArrays = list[Array]


class Architecture(NamedTuple):
    sizes: tuple[int, ...]  # from the inputs to the outputs
    activation: str
    dtype: str
    head: Head
    encoding: Encoding | None

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [*pairwise(self.sizes), *((size,) for size in self.sizes[1:])]

    @property
    def n_parameters(self) -> int:
        return sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(self.sizes))

    def check(self, checkpoint: "Checkpoint") -> None:
        """For an architecture and a checkpoint that were read from a file."""
        parts = (checkpoint.weights, checkpoint.average, checkpoint.first_moment, checkpoint.second_moment)
        if any([array.shape for array in part] != self.shapes for part in parts if part is not None):
            raise ValueError("its optimiser's state does not fit its layers")
        if self.dtype not in ("float32", "float64") or not 0 <= checkpoint.steps < 2**62:
            raise ValueError("its precision or its count of steps is impossible")

    def pack(self, parameters: LayerArrays | None = None) -> Any:
        """The core's ``Weights`` for these parameters, or for zeros."""
        weights = _core.engine(self.dtype).Weights(self.sizes)
        return weights if parameters is None else weights.assign(parameters)

    def network(self, weights: Any) -> Any:
        return _core.engine(self.dtype).Network(weights, ACTIVATIONS.index(self.activation), self.head, self.encoding)


class Checkpoint(NamedTuple):
    """All that the next epoch depends on, free of the core's layout."""

    seed: int
    weights: LayerArrays
    average: LayerArrays | None = None
    solver: str | None = None  # whose moments these are
    first_moment: LayerArrays | None = None
    second_moment: LayerArrays | None = None
    steps: int = 0

    @property
    def predicting(self) -> LayerArrays:
        return self.weights if self.average is None else self.average


def initial_weights(architecture: Architecture, scheme: str, seed: int, has_l1: bool) -> LayerArrays:
    coefs, intercepts = [], []
    if scheme == "glorot":  # the very weights that scikit-learn draws from this seed
        legacy = np.random.RandomState(seed)
        for fan_in, fan_out in pairwise(architecture.sizes):
            bound = np.sqrt((2 if architecture.activation == "logistic" else 6) / (fan_in + fan_out))
            coefs.append(legacy.uniform(-bound, bound, (fan_in, fan_out)).astype(architecture.dtype, copy=False))
            intercepts.append(legacy.uniform(-bound, bound, fan_out))
    else:
        generator = np.random.default_rng(seed)
        for fan_in, fan_out in pairwise(architecture.sizes):
            coefs.append(generator.standard_normal((fan_in, fan_out), np.float32) / fan_in**0.5)
            intercepts.append(np.zeros(fan_out))
        if not has_l1:  # a last layer of zeros passes no gradient down, and L1 would erase every other layer
            coefs[-1][:] = 0
    return [array.astype(architecture.dtype, copy=False) for array in coefs + intercepts]
