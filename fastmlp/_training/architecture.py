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


def initial_weights(architecture: Architecture, seed: int) -> LayerArrays:
    """Glorot's uniform weights and biases: the very ones that scikit-learn draws from this seed."""
    random = np.random.RandomState(seed)
    coefs, intercepts = [], []
    for fan_in, fan_out in pairwise(architecture.sizes):
        bound = np.sqrt((2 if architecture.activation == "logistic" else 6) / (fan_in + fan_out))
        coefs.append(random.uniform(-bound, bound, (fan_in, fan_out)).astype(architecture.dtype, copy=False))
        intercepts.append(random.uniform(-bound, bound, fan_out).astype(architecture.dtype, copy=False))
    return coefs + intercepts
