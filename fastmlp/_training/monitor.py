"""Watches a fit from epoch to epoch: records its curves, keeps its best weights and says when to stop."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fastmlp._core.records import Examples
from fastmlp._training.evaluation import Evaluator, sample_of
from fastmlp._training.learner import Learner

FEWEST_SAMPLED_ROWS, MOST_SAMPLED_ROWS = 500, 2000  # of the training rows, for the training curves

# Scores a network on some rows. Higher is better.
Scorer = Callable[[Any, Examples], float]


class EpochReport(NamedTuple):
    """What ``callback`` receives after each epoch."""

    epoch: int  # epochs finished in all, so 1 after the first
    loss: float
    validation_loss: float | None
    validation_score: float | None


@dataclass
class History:
    loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    validation_scores: list[float] = field(default_factory=list)
    training_loss: list[float] = field(default_factory=list)
    training_scores: list[float] = field(default_factory=list)
    best_epoch: int | None = None
    rows_seen: int = 0
    stale_epochs: int = 0
    rate_cuts: int = 0

    def fill_gaps(self) -> None:
        """Marks epochs that ran without validation, so that one index serves every curve."""
        for curve in (self.validation_loss, self.validation_scores, self.training_loss, self.training_scores):
            curve += [math.nan] * (len(self.loss) - len(curve))


class StopRule(NamedTuple):
    max_epochs: int
    patience: float = math.inf
    tol: float = 0.0
    early_stopping: bool = False
    watch: str | Scorer = "loss"  # or "brier"
    deadline: float = math.inf  # on perf_counter's clock


class Monitor:
    def __init__(
        self,
        learner: Learner,
        validation: Examples | None,
        rule: StopRule,
        history: History,
        listeners: list[Callable[[EpochReport], Any]],
    ) -> None:
        self.learner, self.rule, self.history, self.listeners = learner, rule, history, listeners
        self.epochs = 0  # of this call
        self.restores_best = rule.early_stopping and validation is not None
        self.evaluators: list[Evaluator] = []
        self.best = -min(history.loss, default=math.inf)
        if validation is None:
            return
        size = min(max(validation.n_rows, FEWEST_SAMPLED_ROWS), MOST_SAMPLED_ROWS)
        parts = validation, sample_of(learner.examples, size, learner.start.seed)
        architecture = learner.architecture
        self.evaluators = [Evaluator(part, architecture.head, architecture.n_parameters) for part in parts]
        history.fill_gaps()
        if self.restores_best:
            history.stale_epochs = 0
            self.best = -math.inf
            if history.best_epoch is not None:  # a warm start must beat the weights that it started from
                self.best = self._assess(self.evaluators[0])[2]
                learner.keep()

    def _assess(self, evaluator: Evaluator) -> tuple[float, float, float]:
        """The loss, the score, and the watched quantity with the sign that makes higher better."""
        measures = evaluator.measure(self.learner.network, self.learner.governor.threads)
        if callable(self.rule.watch):
            score = self.rule.watch(self.learner.network, evaluator.examples)
            if math.isnan(score) and math.isfinite(measures.loss) and evaluator is self.evaluators[0]:
                raise ValueError("scoring gave NaN on the validation rows. Use more of them, or another scoring.")
            return measures.loss, score, score
        return measures.loss, measures.score, -getattr(measures, self.rule.watch)

    def end_epoch(self, loss: float, rows: int) -> bool:
        """Records an epoch, and returns whether a listener asked to stop."""
        history = self.history
        watched = -loss
        validation_loss = validation_score = None
        if self.evaluators:
            validation_loss, validation_score, on_validation = self._assess(self.evaluators[0])
            training_loss, training_score, _ = self._assess(self.evaluators[1])
            history.validation_loss.append(validation_loss)
            history.validation_scores.append(validation_score)
            history.training_loss.append(training_loss)
            history.training_scores.append(training_score)
            if self.restores_best:
                watched = on_validation
        history.loss.append(loss)
        history.rows_seen += rows

        has_gained = watched > self.best and watched >= self.best + self.rule.tol
        history.stale_epochs = 0 if has_gained else history.stale_epochs + 1
        if watched > self.best or not self.restores_best or history.best_epoch is None:
            self.learner.keep()
            history.best_epoch = len(history.loss) - 1
        self.best = max(self.best, watched)
        self.epochs += 1

        if not self.listeners:
            return False
        report = EpochReport(len(history.loss), loss, validation_loss, validation_score)
        return any([listener(report) for listener in self.listeners])

    @property
    def is_out_of_patience(self) -> bool:
        return self.history.stale_epochs > self.rule.patience
