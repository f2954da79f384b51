"""Watches a fit from epoch to epoch: records its curves, keeps its best weights and says when to stop."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastmlp._core.records import Array, Examples
from fastmlp._training.evaluation import Evaluator, Measures, sample_of
from fastmlp._training.learner import Learner
from fastmlp._training.progress import CURVES, History

FEWEST_SAMPLED_ROWS, MOST_SAMPLED_ROWS = 500, 2000  # of the training rows, for the training curves
ROUNDING = 1e-6  # a warm start that gains a smaller share than this has gained nothing


class EpochReport(NamedTuple):
    """What ``callback`` receives after each epoch. ``epoch`` counts those finished in all, so it starts at 1."""

    epoch: int
    loss: float
    validation_loss: float | None
    validation_score: float | None


class StopRule(NamedTuple):
    max_epochs: int
    patience: float = math.inf
    tol: float = 0.0
    early_stopping: bool = False
    watch: str | Callable[[Examples], float] = "loss"  # or "brier", or the present weights' score on some rows
    deadline: float = math.inf  # on perf_counter's clock


class Monitor:
    def __init__(
        self,
        learner: Learner,
        validation: Examples | None,
        rule: StopRule,
        earlier: History,
        halves: Array | None = None,
    ) -> None:
        """With ``halves``, 0 or 1 for each validation row, it also keeps the weights that each half liked best."""
        self.learner, self.rule, self.earlier = learner, rule, earlier
        self.listeners: list[Callable[[EpochReport], Any]] = []
        self.epochs: list[tuple[float, ...]] = []  # of this call, in the order of CURVES
        self.best_epoch, self.rows_seen = earlier.best_epoch, earlier.rows_seen
        self.stale_epochs, self.rate_cuts = earlier.stale_epochs, earlier.rate_cuts
        self.restores_best = rule.early_stopping and validation is not None
        self.best = -earlier.lowest_loss
        self.evaluators: list[Evaluator] = []
        self.kept_by_halves = [] if halves is None else [learner.architecture.pack() for _ in range(2)]
        self._best_by_halves = [math.inf, math.inf]
        if validation is not None:
            size = min(max(validation.n_rows, FEWEST_SAMPLED_ROWS), MOST_SAMPLED_ROWS)
            sample, architecture = sample_of(learner.examples, size, learner.start.seed), learner.architecture
            self.evaluators = [
                Evaluator(validation, architecture.head, architecture.row_work, halves),
                Evaluator(sample, architecture.head, architecture.row_work),
            ]

    def begin(self) -> None:
        if self.restores_best:
            self.stale_epochs, self.best = 0, -math.inf
            if self.best_epoch is not None:  # a warm start must beat the weights that it started from
                start = self._assess(self.evaluators[0])[1]
                self.best = start + ROUNDING * abs(start)
                self.learner.keep()

    @property
    def count(self) -> int:
        return self.earlier.n_epochs + len(self.epochs)

    @property
    def history(self) -> History:
        epochs = np.array(self.epochs).reshape(-1, len(CURVES))
        lowest = float(epochs[:, 0].min(initial=self.earlier.lowest_loss))
        counts = self.rows_seen, self.stale_epochs, self.rate_cuts
        return History(epochs, self.earlier, self.count, self.best_epoch, lowest, *counts)

    def _assess(self, evaluator: Evaluator) -> tuple[Measures, float]:
        """The measures, and the watched quantity with the sign that makes higher better."""
        measures = evaluator.measure(self.learner.network, self.learner.governor.threads)
        if not callable(self.rule.watch):
            return measures, -getattr(measures, self.rule.watch)
        score = self.rule.watch(evaluator.examples)
        if math.isnan(score) and math.isfinite(measures.loss) and evaluator is self.evaluators[0]:
            raise ValueError("scoring gave NaN on the validation rows. Use more of them, or another scoring.")
        return measures._replace(score=score), score

    def _follow_halves(self, measures: Measures) -> None:
        for half, kept in enumerate(self.kept_by_halves):
            value = measures.halves[half, int(self.rule.watch == "brier")]
            if value < self._best_by_halves[half] or not self.restores_best or not self.epochs:
                self._best_by_halves[half] = value
                kept.copy_from(self.learner.network.weights)

    def end_epoch(self, loss: float, rows: int) -> bool:
        """Records an epoch, and returns whether a listener asked to stop."""
        watched, record = -loss, (loss, *[math.nan] * 4)
        report = EpochReport(self.count + 1, loss, None, None)
        if self.evaluators:
            (validation, on_validation), (training, _) = map(self._assess, self.evaluators)
            self._follow_halves(validation)
            record = loss, validation.loss, validation.score, training.loss, training.score
            report = EpochReport(self.count + 1, *record[:3])
            if self.restores_best:
                watched = on_validation
        has_gained = watched > self.best and watched >= self.best + self.rule.tol
        self.stale_epochs = 0 if has_gained else self.stale_epochs + 1
        if watched > self.best or not self.restores_best or self.best_epoch is None:
            self.learner.keep()
            self.best_epoch = self.count
        self.best = max(self.best, watched)
        self.epochs.append(record)
        self.rows_seen += rows
        return any([listener(report) for listener in self.listeners])

    @property
    def is_out_of_patience(self) -> bool:
        return self.stale_epochs > self.rule.patience
