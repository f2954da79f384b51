"""A network's shape, and its initial weights."""

from collections.abc import Sequence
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

    @property
    def row_work(self) -> int:
        """The weights that one row uses."""
        unused = 0 if self.encoding is None else self.sizes[0] - self.encoding.n_used_inputs
        return self.n_parameters - unused * self.sizes[1]

    def with_hidden(self, hidden: Sequence[int]) -> "Architecture":
        return self._replace(sizes=(self.sizes[0], *hidden, self.sizes[-1]))

    def holding(self, arrays: LayerArrays) -> tuple["Architecture", LayerArrays]:
        """For a user's ``coefs_`` and ``intercepts_``: the architecture with their hidden layers, and their copies."""
        arrays = [np.array(array, self.dtype) for array in arrays]
        hidden = [array.shape[-1] if array.ndim else 0 for array in arrays[: len(arrays) // 2 - 1]]
        assigned = self.with_hidden(hidden)
        shapes = [array.shape for array in arrays]
        if shapes != assigned.shapes or 0 in hidden:
            raise ValueError(f"coefs_ and intercepts_ have shapes {shapes}, but shapes {self.shapes} are needed.")
        if not all(np.isfinite(array).all() for array in arrays):
            raise ValueError("coefs_ or intercepts_ holds NaN or infinity.")
        return assigned, arrays

    def pack(self, parameters: LayerArrays | None = None) -> Any:
        """The core's ``Weights`` for these parameters, or for zeros."""
        weights = _core.engine(self.dtype).Weights(self.sizes)
        return weights if parameters is None else weights.assign(parameters)

    def network(self, weights: Any) -> Any:
        return _core.engine(self.dtype).Network(weights, ACTIVATIONS.index(self.activation), self.head, self.encoding)


def initial_weights(architecture: Architecture, seed: int) -> LayerArrays:
    """Glorot's uniform weights and biases: the very ones that scikit-learn draws from this seed."""
    random = np.random.RandomState(seed)
    coefs, intercepts = [], []
    for fan_in, fan_out in pairwise(architecture.sizes):
        bound = np.sqrt((2 if architecture.activation == "logistic" else 6) / (fan_in + fan_out))
        coefs.append(random.uniform(-bound, bound, (fan_in, fan_out)).astype(architecture.dtype, copy=False))
        intercepts.append(random.uniform(-bound, bound, fan_out).astype(architecture.dtype, copy=False))
    return coefs + intercepts
