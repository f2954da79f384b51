"""What a fit leaves beside its model: all that is needed to report on it, and to go on from it."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastmlp._core.records import SOLVERS, Array
from fastmlp._model.architecture import LayerArrays
from fastmlp._model.model import Model

CURVES = ("loss", "validation_loss", "validation_scores", "training_loss", "training_scores")
NO_ROWS = np.zeros(0, np.uint32)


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


class History(NamedTuple):
    """Each call links its epochs to the earlier ones, so that a call costs the same however many came before."""

    epochs: Array = np.zeros((0, len(CURVES)))  # NaN where an epoch had no validation
    earlier: Any = None  # a History
    n_epochs: int = 0  # in all
    best_epoch: int | None = None
    lowest_loss: float = math.inf
    rows_seen: int = 0
    stale_epochs: int = 0
    rate_cuts: int = 0

    def joined(self) -> "History":
        parts, link = [], self
        while link is not None:
            parts.append(link.epochs)
            link = link.earlier
        return self._replace(epochs=np.concatenate(parts[::-1]), earlier=None)

    def curve(self, name: str) -> list[float] | None:
        values = self.joined().epochs[:, CURVES.index(name)]
        return None if np.isnan(values).all() else values.tolist()


class Seen(NamedTuple):
    """Sorted fingerprints of rows, from which no row can be read back. They keep trained rows from validating."""

    trained: Array = NO_ROWS
    held_out: Array = NO_ROWS
    is_complete: bool = True  # whether they cover every row that has trained


class Pilot(NamedTuple):
    """How the small network that went first fared."""

    epochs: int  # after which it began to overfit
    mistakes: int  # on its held-out rows, if it is a classifier


class Summary(NamedTuple):
    """Of the last call."""

    given: dict[str, Any]  # the parameters whose change a later call must notice
    resolved: dict[str, Any]  # what each "auto" became
    precision: str
    chance_score: float | None  # of the best constant prediction, where there was validation
    chance_loss: float | None  # likewise, for a classifier
    stop_reason: str = "callback"
    n_epochs: int = 0
    restored_best: bool = False
    pilot: Pilot | None = None


class Progress(NamedTuple):
    checkpoint: Checkpoint  # without the calibration
    history: History
    seen: Seen
    summary: Summary


class Fitted(NamedTuple):
    model: Model
    progress: Progress
    # A refit leaves no row to validate on, so a warm start on the same rows goes on from the Fitted before it.
    before_refit: Any = None

    def with_weights(self, arrays: LayerArrays) -> "Fitted":
        """With a user's ``coefs_`` and ``intercepts_``."""
        architecture, arrays = self.model.architecture.holding(arrays)
        checkpoint = self.progress.checkpoint._replace(weights=arrays, average=None)
        if architecture.sizes != self.model.architecture.sizes:
            checkpoint = Checkpoint(checkpoint.seed, arrays)
        model = replace(self.model, architecture=architecture, weights=arrays, calibration=None)
        return Fitted(model, self.progress._replace(checkpoint=checkpoint))

    def without_rows(self) -> "Fitted":
        """For an ensemble's member, which is seldom trained again."""
        return Fitted(self.model, self.progress._replace(seen=Seen(is_complete=False)))

    def check(self) -> None:
        """For records that were read from a file."""
        self.model.check()
        checkpoint, history, seen, summary = self.progress
        parts = (checkpoint.weights, checkpoint.average, checkpoint.first_moment, checkpoint.second_moment)
        for part in filter(None, parts):
            if [a.shape for a in part] != self.model.architecture.shapes or not all(np.isfinite(a).all() for a in part):
                raise ValueError("its optimiser's state does not fit its layers")
        counts = checkpoint.seed, checkpoint.steps, history.rows_seen, history.stale_epochs, history.rate_cuts
        if checkpoint.solver not in (None, *SOLVERS) or not all(type(n) is int and 0 <= n < 2**62 for n in counts):
            raise ValueError("its solver or one of its counts is impossible")
        if history.epochs.shape != (history.n_epochs, len(CURVES)) or not (
            history.best_epoch in range(history.n_epochs) and summary.n_epochs >= 0
        ):
            raise ValueError("its curves do not fit its count of epochs")
        if not all(rows.dtype == np.uint32 and (rows[1:] > rows[:-1]).all() for rows in seen[:2]):
            raise ValueError("its fingerprints of rows are not in order")
        if self.before_refit is not None:
            self.before_refit.check()
