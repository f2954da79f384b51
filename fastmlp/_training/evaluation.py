"""Loss and score of a network on some rows, without noise or penalties."""

from typing import Any, NamedTuple

import numpy as np

from fastmlp._cancel import raise_if_cancelled
from fastmlp._core.records import CLASSIFICATION_LOSSES, Array, Examples, Head, Output
from fastmlp._model.chunks import WORK_PER_THREAD, chunk_rows


class Measures(NamedTuple):
    loss: float
    brier: float
    score: float  # accuracy, or R2
    halves: Array  # shape (2, 2): each half's part of the loss and of the Brier score


def sample_of(examples: Examples, size: int, seed: int) -> Examples:
    if examples.n_rows <= size:
        return examples
    picks = np.sort(np.random.default_rng(seed).choice(examples.n_rows, size, replace=False))
    return examples._replace(rows=picks if examples.rows is None else examples.rows[picks])


class Evaluator:
    def __init__(self, examples: Examples, head: Head, row_work: int, halves: Array | None = None) -> None:
        """``halves`` is 0 or 1 for each of the examples' rows."""
        self._halves = halves
        self.examples = examples
        self._rows = np.arange(examples.n_rows) if examples.rows is None else examples.rows
        self._chunk = chunk_rows(row_work)
        self._most_threads = max(examples.n_rows * row_work // WORK_PER_THREAD, 1)
        weights = examples.relative_weights
        self._shares = np.ones(examples.n_rows) if weights is None else examples.select(weights).astype(float)
        self._shares /= self._shares.sum()
        self._variances = np.ones(1)  # so that a classifier's score is one minus its error
        if head.loss >= len(CLASSIFICATION_LOSSES):
            targets = examples.select(examples.targets)
            variances = self._mean(np.square(targets - self._mean(targets)))
            self._variances = np.where(variances > 0, variances, 1)

    def _mean(self, values: Array, first: int = 0) -> Array:
        # einsum, unlike BLAS, sums in one order whatever the threads.
        return np.einsum("i,ij->j", self._shares[first : first + len(values)], values)

    def measure(self, network: Any, n_threads: int) -> Measures:
        X, targets = self.examples[:2]
        n_threads = min(n_threads, self._most_threads)
        means: Any = 0
        halves = np.zeros((2, 2))
        for first in range(0, len(self._rows), self._chunk):
            raise_if_cancelled()
            rows = self._rows[first : first + self._chunk]
            measures = network.predict(X, Output.MEASURES, n_threads, rows=rows, targets=targets)
            means += self._mean(measures, first)
            if self._halves is not None:
                halves[1] += self._mean(measures[:, :2] * self._halves[first : first + len(rows), None], first)
        halves[0] = means[:2] - halves[1]
        unexplained = (means[2:] / self._variances).tolist()
        return Measures(float(means[0]), float(means[1]), 1 - sum(unexplained) / len(unexplained), halves)
