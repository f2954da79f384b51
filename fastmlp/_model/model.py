"""The record that predicts, and that a file holds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastmlp._core.records import CLASSIFICATION_LOSSES, LOSSES, Array, Head, Output, Source
from fastmlp._model.architecture import Architecture, LayerArrays
from fastmlp._model.coding import Coding
from fastmlp._model.few_rows import WEIGHTS_PER_THREAD, SharedLayers
from fastmlp._model.marginals import Marginals
from fastmlp._table.schema import Schema


class Target(NamedTuple):
    """What the network's outputs stand for."""

    classes: Array | None = None  # None for a regressor
    is_multilabel: bool = False
    quantile_ranks: Array | None = None  # of the levels as the user listed them, if as a sequence
    floors: Array | None = None  # each target's lowest prediction: zero if it was never negative, else -inf

    @property
    def classification_head(self) -> Head:
        assert self.classes is not None
        n_classes = len(self.classes)
        if self.is_multilabel:
            return Head(LOSSES.index("multilabel"), n_classes, n_classes)
        return Head(LOSSES.index("binary"), 1, 1) if n_classes == 2 else Head(LOSSES.index("softmax"), 1, n_classes)


class Calibration(NamedTuple):
    temperature: float
    biases: Array

    def apply(self, arrays: LayerArrays) -> LayerArrays:
        """Folds itself into the last layer."""
        arrays, last = list(arrays), len(arrays) // 2 - 1
        arrays[last] = arrays[last] / self.temperature
        arrays[-1] = (arrays[-1] / self.temperature + self.biases).astype(arrays[-1].dtype)
        return arrays


@dataclass(frozen=True, eq=False)
class Model:
    """A table goes through ``schema``, ``coding``, the architecture's encoding and the weights, in that order."""

    schema: Schema
    coding: Coding | None
    architecture: Architecture
    weights: LayerArrays
    target: Target
    calibration: Calibration | None = None  # what has been folded into the weights
    marginals: Marginals | None = None  # for the importances

    @cached_property
    def network(self) -> Any:
        """The core's copy of the weights. Its ``published`` views are what users see, and cannot edit."""
        network = self.architecture.network(self.architecture.pack(self.weights))
        for array in self.weights:
            array.flags.writeable = False
        network.published = tuple(array.view() for array in self.weights)
        return network

    @cached_property
    def shared_layers(self) -> SharedLayers | None:
        """None for a network that is too small to gain."""
        n_weights = self.architecture.row_work
        return SharedLayers(self.network, n_weights) if n_weights >= 2 * WEIGHTS_PER_THREAD else None

    @cached_property
    def takes_arrays(self) -> bool:
        """As they are: with no names to match and no cells to read."""
        return self.schema.columns is None and not self.schema.has_text_names

    @property
    def keeps_sparse(self) -> bool:
        encoding = self.architecture.encoding
        return self.schema.columns is None and (encoding is None or encoding.keeps_zeros)

    @property
    def origins(self) -> Array:
        """The table's column behind each column that the encoding reads."""
        origins = self.schema.origins
        return origins if self.coding is None else np.concatenate([origins, origins[self.coding.added_origins]])

    @property
    def input_origins(self) -> Array:
        """The table's column behind each input of the network."""
        encoding = self.architecture.encoding
        return self.origins if encoding is None else self.origins[encoding.input_columns]

    def coded(self, matrix: Any) -> Source:
        """The schema's matrix, as the core reads it."""
        return matrix if self.coding is None else self.coding.apply(matrix)

    def shaped(self, values: Array) -> Array:
        """The core's PREDICTION in the shape of y: probabilities, or each target's value or quantiles."""
        classes, _, ranks, floors = self.target
        if classes is not None:
            return values
        n_targets = self.architecture.head.n_targets
        if ranks is not None:
            values = np.sort(values.reshape(len(values), n_targets, -1))[..., ranks]
        elif values.shape[1] > n_targets:
            values = values[:, :n_targets]
        if floors is not None:
            values = np.maximum(values, floors if ranks is None else floors[:, None])
        return values[:, 0] if n_targets == 1 else values

    def predict_rows(self, matrix: Any, rows: Array | None) -> Array:
        """For some rows of a matrix whose values have been checked."""
        if self.coding is not None and rows is not None:
            matrix, rows = np.take(matrix, rows, axis=0), None
        return self.shaped(self.network.predict(self.coded(matrix), Output.PREDICTION, 1, rows=rows))

    def check(self) -> None:
        """For a model that was read from a file."""
        architecture, (classes, _, ranks, floors) = self.architecture, self.target
        head, encoding = architecture.head, architecture.encoding
        if architecture.dtype not in ("float32", "float64"):
            raise ValueError(f"its precision is {architecture.dtype!r}")
        if architecture.holding(self.weights)[0].sizes != architecture.sizes:
            raise ValueError("its weights do not fit its architecture")
        width = architecture.sizes[0] if encoding is None else encoding.n_columns
        self.schema.check(width - (0 if self.coding is None else len(self.coding.added_origins)))
        if self.coding is not None:
            self.coding.check(self.schema.category_counts, encoding)
        if self.marginals is not None:
            self.marginals.check(len(self.schema.origins), self.schema.n_columns)
        if classes is None:
            fits = head.loss >= len(CLASSIFICATION_LOSSES) and (floors is None or floors.shape == (head.n_targets,))
            fits = fits and (floors is None or bool(np.isin(floors, (0, -np.inf)).all()))
            fits = fits and (ranks is None or sorted(ranks) == list(range(len(head.quantiles))))
        else:
            fits = self.target.classification_head[:3] == head[:3] and len(set(classes.tolist())) == len(classes)
        scaling = [part for part in (head.output_scales, head.output_offsets) if part is not None]
        if self.calibration is not None:
            fits = fits and 0 < self.calibration.temperature < np.inf
            scaling.append(self.calibration.biases)
        if not fits or not all(part.shape == (head.n_outputs,) and np.isfinite(part).all() for part in scaling):
            raise ValueError("its classes or targets do not fit its last layer")
        _ = self.network  # the core checks the head and the encoding

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}
