"""Loss and score of a network on some rows, without noise or penalties."""

from typing import Any, NamedTuple

import numpy as np

from fastmlp._cancel import raise_if_cancelled
from fastmlp._core.records import CLASSIFICATION_LOSSES, Array, Examples, Head, Output

CHUNK_WORK = 4_000_000_000  # weights times rows between two looks at Ctrl-C
MOST_CHUNK_ROWS = 2**18
WORK_PER_THREAD = 2_000_000


class Measures(NamedTuple):
    loss: float
    brier: float
    score: float  # accuracy, or R2


def chunk_rows(n_parameters: int) -> int:
    return min(max(CHUNK_WORK // n_parameters, 96), MOST_CHUNK_ROWS)


def sample_of(examples: Examples, size: int, seed: int) -> Examples:
    if examples.n_rows <= size:
        return examples
    picks = np.sort(np.random.default_rng(seed).choice(examples.n_rows, size, replace=False))
    return examples._replace(rows=picks if examples.rows is None else examples.rows[picks])


class Evaluator:
    def __init__(self, examples: Examples, head: Head, n_parameters: int) -> None:
        self.examples = examples
        self._rows = np.arange(examples.n_rows) if examples.rows is None else examples.rows
        self._chunk = chunk_rows(n_parameters)
        self._most_threads = max(examples.n_rows * n_parameters // WORK_PER_THREAD, 1)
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
        for first in range(0, len(self._rows), self._chunk):
            raise_if_cancelled()
            rows = self._rows[first : first + self._chunk]
            means += self._mean(network.predict(X, Output.MEASURES, n_threads, rows=rows, targets=targets), first)
        unexplained = (means[2:] / self._variances).tolist()
        return Measures(float(means[0]), float(means[1]), 1 - sum(unexplained) / len(unexplained))
