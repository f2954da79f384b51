"""What an ensemble holds beside its members, and its predictions from them."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastmlp._core.records import Array
from fastmlp._model.model import Model
from fastmlp._model.prediction import Chunk
from fastmlp._table.statistics import quantiles

SMALLEST_SIZE = 0.05  # of the mean error, so that no score explodes


class Spread(NamedTuple):
    """How far a regression ensemble errs."""

    models: list[Model]  # of each row's error, over the mean error. Without any, one size serves all rows
    unit: Array  # for each target, the deviation at a size of one
    scores: Array  # shape (rows, targets): the held-out errors in deviations, narrowed to the whole ensemble's
    weights: Array | None  # of those rows

    def deviations(self, chunk: Chunk, disagreement: Array) -> Array:
        """Far from the training rows the errors' model knows nothing, so the members' disagreement is a floor."""
        sizes = np.mean([chunk.predict(model) for model in self.models], axis=0) if self.models else 1.0
        return np.maximum(np.maximum(sizes, SMALLEST_SIZE) * self.unit.squeeze(), disagreement)

    def deviations_to_cover(self, coverage: float) -> Array:
        """For each target, the half-width of the interval in deviations."""
        n_rows = len(self.scores)
        level = math.ceil((n_rows + 1) * coverage - 1e-9) / n_rows
        if level > 1:
            raise ValueError(f"{n_rows} held-out rows can vouch for a coverage of at most {n_rows / (n_rows + 1):.4g}.")
        return quantiles(self.scores, self.weights, np.array([level]))[:, 0]


class Mixture(NamedTuple):
    weights: Array  # of the members; they sum to one
    classes: Array | None
    oob_score: float | None
    spread: Spread | None = None

    def outputs(self, models: Sequence[Model], chunk: Chunk) -> Iterator[tuple[float, Array]]:
        """Each member's weight and predictions, one at a time."""
        for weight, model in zip(self.weights.tolist(), models, strict=True):
            yield weight, self.for_all_classes(model, chunk.predict_in_float64(model))

    def for_all_classes(self, model: Model, values: Array) -> Array:
        """Widens the last axis of a member's values, with zeros for any class that it never met."""
        if self.classes is not None and values.shape[-1] < len(self.classes):
            values, known = np.zeros((*values.shape[:-1], len(self.classes))), values
            values[..., np.searchsorted(self.classes, np.asarray(model.target.classes))] = known
        return values

    def mean(self, models: Sequence[Model], chunk: Chunk) -> Array:
        return np.asarray(sum(weight * values for weight, values in self.outputs(models, chunk)))

    def mean_and_disagreement(self, models: Sequence[Model], chunk: Chunk) -> tuple[Array, Array]:
        """The second is the members' standard deviation."""
        outputs = list(self.outputs(models, chunk))
        mean = np.asarray(sum(weight * values for weight, values in outputs))
        return mean, np.sqrt(sum(weight * np.square(values - mean) for weight, values in outputs))

    def check(self, models: Sequence[Model]) -> None:
        """For a mixture that was read from a file."""
        first = models[0]
        fits = self.weights.shape == (len(models),) and (self.weights >= 0).all() and abs(self.weights.sum() - 1) < 1e-6
        fits = fits and (self.classes is None) == (first.target.classes is None)
        for model in models:
            fits = fits and model.architecture.head.n_targets == first.architecture.head.n_targets
            fits = fits and model.schema.n_columns == first.schema.n_columns
            if self.classes is not None:
                fits = fits and set(np.asarray(model.target.classes).tolist()) <= set(self.classes.tolist())
        if self.spread is not None:
            sizers, unit, scores, weights = self.spread
            n_targets = first.architecture.head.n_targets
            fits = fits and unit.shape == scores.shape[1:] == (n_targets,) and np.isfinite(unit * scores).all()
            fits = fits and (weights is None or weights.shape == scores.shape[:1])
            for model in sizers:
                model.check()
                fits = fits and model.architecture.head.n_targets == n_targets
        if not fits:
            raise ValueError("its members do not fit it")
