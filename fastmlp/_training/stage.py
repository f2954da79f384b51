"""The stage of a fit that its validation rows watch: from the settings to the best epoch's model."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastmlp._core.records import Array, Examples
from fastmlp._model.architecture import LayerArrays
from fastmlp._model.marginals import marginals_after
from fastmlp._model.model import Calibration, Model
from fastmlp._training import calibration, chance, defaults, inputs, recipe, resuming, splits
from fastmlp._training.bar import progress_bar
from fastmlp._training.dataset import Dataset, dtype_for
from fastmlp._training.descent import descend
from fastmlp._training.divergence import check_growth, require_finite
from fastmlp._training.lbfgs import minimise
from fastmlp._training.learner import Learner
from fastmlp._training.monitor import EpochReport, Monitor, StopRule
from fastmlp._training.parameters import Settings
from fastmlp._training.progress import Checkpoint, Fitted, History, Progress, Summary
from fastmlp._training.splits import Split
from fastmlp._training.trust import with_trust

ROWS_OF_A_STREAM = 10_000  # what "auto" assumes when partial_fit is not told n_total


class Hooks(NamedTuple):
    # After each epoch, with a function that gives the model so far. A true result stops the fit.
    listener: Callable[[EpochReport, Callable[[], Fitted]], Any] | None = None
    # In place of a compiled ``scoring``: a model's score on some rows.
    scorer: Callable[[Fitted, Dataset, Array | None], float] | None = None
    # Gets the predictions for the held-out rows, each from an epoch and a calibration that the row had no part in.
    on_held_out: Callable[[Array], Any] | None = None
    started: float | None = None  # on perf_counter's clock


class Stage:
    def __init__(self, data: Dataset, split: Split, given: Settings, start: Fitted | None, hooks: Hooks) -> None:
        self.split, self.start, self.hooks = split, start, hooks
        self.monitor: Monitor | None = None
        apart = None if split.apart is None else inputs.with_class_weights(split.apart, given, data)
        self.source, self.data = data, inputs.with_class_weights(data, given, data)
        self.validation_data = apart or self.data
        shares = chance.class_shares(self.data, split, given.seed)
        n_rows = len(data.y) if split.training is None else len(split.training)
        problem = defaults.Problem(
            n_rows=math.ceil(given.n_total or ROWS_OF_A_STREAM) if given.is_partial else n_rows,
            n_columns=data.schema.n_columns,
            is_classification=given.is_classification,
            class_shares=shares if given.calibrate and given.early_stopping else None,
            pilot=None if start is None else start.progress.summary.pilot,
        )
        settings, resolved = recipe.resolve(given, problem)
        dtype = dtype_for(given, data.table if start is None else start.model)

        if start is None:
            learnt = inputs.learn_inputs(self.data, split.training, settings, dtype)
            if learnt.pilot is not None:
                settings, resolved = recipe.resolve(given, problem := problem._replace(pilot=learnt.pilot))
            model, X = inputs.untrained_model(self.data, learnt, settings), learnt.X
            self.checkpoint = Checkpoint(given.seed, model.weights)
        else:
            model, self.checkpoint, X = resuming.starting_point(start, self.data, split.training, settings, dtype)
        model = replace(model, marginals=marginals_after(model.marginals, data.X, split.training))
        hidden = model.architecture.sizes[1:-1]
        if hidden != settings.hidden_layer_sizes and not isinstance(given.hidden_layer_sizes, str):
            raise ValueError(f"A warm start has hidden layers of {hidden}, not of {settings.hidden_layer_sizes}.")
        self.model, self.settings = model, replace(settings, hidden_layer_sizes=hidden)
        self.training = inputs.examples_of(model.architecture, X, self.data, split.training)
        self.validation = None if split.held_out is None else self.training._replace(rows=split.held_out)
        if apart is not None:
            self.validation = inputs.examples_of(model.architecture, model.coded(apart.X), apart, apart.kept, "y_val")
            chance.check_scale(self.training, self.validation, model.architecture.head)
        self.summary = Summary(
            resuming.fixed_parameters(given),
            resolved | {"hidden_layer_sizes": hidden},
            recipe.precision_of(settings, model.architecture, self.training),
            *chance.levels(self.training, self.validation, model.architecture.head, settings.scoring, shares),
            pilot=problem.pilot,
        )
        self.seen = resuming.seen_after(start, data, split, given)

    def run(self, deadline: float) -> Fitted:
        settings, hooks = self.settings, self.hooks
        rule = StopRule(
            max_epochs=1 if settings.is_partial else settings.max_iter,
            patience=settings.n_iter_no_change or math.inf,
            tol=settings.tol,
            early_stopping=settings.early_stopping,
            watch=settings.scoring if hooks.scorer is None else self._score,
            deadline=deadline,
        )
        earlier = History() if self.start is None else self.start.progress.history
        if self.checkpoint.solver != settings.solver:
            earlier = earlier._replace(rate_cuts=0)
        halves = None
        if hooks.on_held_out is not None and self.split.held_out is not None:
            halves = splits.deal(self.source, self.split.held_out, 2, settings.seed)
        learner = learner_of(self.model, self.training, settings, self.checkpoint, self.summary.precision)
        self.monitor = monitor = Monitor(learner, self.validation, rule, earlier, halves)
        monitor.begin()
        with progress_bar(rule.max_epochs, settings.verbose) as show_progress:
            monitor.listeners = [] if show_progress is None else [show_progress]
            if listener := hooks.listener:
                monitor.listeners.append(lambda report: listener(report, self._so_far))
            try:
                reason = optimise(monitor, settings)
            finally:
                monitor.listeners = []
        if hooks.on_held_out is not None and halves is not None:
            hooks.on_held_out(self._crossed_predictions(halves))
        return self.conclude(reason)

    def _score(self, examples: Examples) -> float:
        assert self.hooks.scorer is not None
        data = self.validation_data if examples is self.validation else self.data
        return self.hooks.scorer(self._so_far(), data, examples.rows)

    def _so_far(self) -> Fitted:
        assert self.monitor is not None
        checkpoint = self.monitor.learner.checkpoint(rewind=False)
        model = finished(self.model, checkpoint.predicting, self.model.calibration)
        return Fitted(model, Progress(checkpoint, self.monitor.history, self.seen, self.summary))

    def conclude(self, reason: str) -> Fitted:
        monitor = self.monitor
        assert monitor is not None
        checkpoint = monitor.learner.checkpoint(rewind=monitor.restores_best or reason == "interrupted")
        has_moved = monitor.best_epoch != monitor.earlier.best_epoch
        fresh = self.validation if has_moved and self.split.is_fresh else None
        model = self._calibrated(checkpoint.predicting, fresh)
        if fresh is not None:
            model = with_trust(model, self.validation_data, fresh.rows, monitor.rows_seen)
        summary = self.summary._replace(
            stop_reason=reason, n_epochs=len(monitor.epochs), restored_best=monitor.restores_best
        )
        return Fitted(model, Progress(checkpoint, monitor.history, self.seen, summary))

    def _calibrated(self, arrays: LayerArrays, validation: Examples | None) -> Model:
        """Without rows to find a calibration on, the one that the model came with stays."""
        settings, found = self.settings, self.model.calibration
        if settings.is_classification and not settings.calibrate:
            found = None
        elif validation is not None and settings.is_classification:
            network = finished(self.model, arrays, None).network
            found = calibration.from_labels(network, validation, settings.label_smoothing, settings.early_stopping)
        elif validation is not None:
            found = None
        return finished(self.model, arrays, found)

    def _crossed_predictions(self, halves: Array) -> Array:
        assert self.monitor is not None and self.validation is not None and self.split.held_out is not None
        rows, parts = self.split.held_out, []
        for half in np.unique(halves):
            others = rows[halves != half]
            arrays = self.monitor.kept_by_halves[1 - half].arrays()
            model = self._calibrated(arrays, self.validation._replace(rows=others) if len(others) else None)
            parts.append(model.predict_rows(self.data.X, rows[halves == half]))
        return np.concatenate(parts, dtype=float)[np.argsort(np.argsort(halves, kind="stable"))]


def finished(model: Model, arrays: LayerArrays, found: Calibration | None) -> Model:
    """The model that predicts with these trained weights."""
    arrays = require_finite(arrays)
    if model.coding is not None and model.architecture.encoding is not None:
        arrays = model.coding.with_average_others(arrays, model.architecture.encoding)
    return replace(model, weights=arrays if found is None else found.apply(arrays), calibration=found)


def learner_of(model: Model, examples: Examples, settings: Settings, start: Checkpoint, precision: str) -> Learner:
    steps = recipe.recipe_of(settings, examples, precision, model.input_origins if settings.group_l1 else None)
    return Learner(model.architecture, examples, steps, start, settings.n_threads)


def optimise(monitor: Monitor, settings: Settings) -> str:
    if settings.solver == "lbfgs":
        return minimise(monitor, settings.tol, settings.max_fun)
    reason = descend(monitor, recipe.schedule_of(settings))
    check_growth(monitor.learner, monitor.epochs[-1][0])
    return reason
