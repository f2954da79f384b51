"""``train`` and ``refit``: the only makers of a fitted model."""

import math
from collections.abc import Callable
from dataclasses import replace
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from fastmlp._core.records import Array, Examples
from fastmlp._model.architecture import LayerArrays
from fastmlp._model.marginals import marginals_after
from fastmlp._model.model import Calibration, Model
from fastmlp._training import calibration, chance, defaults, inputs, label_codes, recipe, resuming, splits
from fastmlp._training.bar import progress_bar
from fastmlp._training.dataset import Dataset, joined
from fastmlp._training.descent import descend
from fastmlp._training.divergence import check_growth, require_finite
from fastmlp._training.lbfgs import minimise
from fastmlp._training.learner import Learner
from fastmlp._training.monitor import EpochReport, Monitor, StopRule
from fastmlp._training.new_labels import grown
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


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, once there is a model to keep."""

    fitted: Fitted


def train(data: Dataset, split: Split, given: Settings, start: Fitted | None = None, hooks: Hooks = Hooks()) -> Fitted:  # noqa: B008
    """A new model, or one that goes on from ``start``. It changes none of its arguments."""
    started, allowed, origin = hooks.started or perf_counter(), given.max_time or math.inf, start
    if start is not None:
        state, split = resuming.where_to_resume(start, data, split, given)
        origin, is_rewound = grown(state, data, split.training, given.is_partial), state is not start
    refits = wants_refit(given, split, start)
    stage = Stage(data, split, given, origin, hooks)
    fitted = None
    try:
        fitted = stage.run(started + (allowed / 2 if refits else allowed))
        if start is not None and is_rewound and resuming.brings_nothing(fitted, start, data):
            progress = start.progress._replace(history=fitted.progress.history, summary=fitted.progress.summary)
            return Fitted(start.model, progress, fitted)
        if refits and not (given.refit == "auto" and fitted.progress.summary.stop_reason == "callback"):
            stage.monitor = None  # its buffers are as large as those of the refit
            return refit(data, split, given, fitted, origin, started + allowed)
        return fitted
    except KeyboardInterrupt as error:
        if fitted is None and (stage.monitor is None or not stage.monitor.epochs):
            raise
        interrupted = Interrupted()
        interrupted.fitted = fitted or stage.conclude("interrupted")
        raise interrupted from error


def wants_refit(given: Settings, split: Split, start: Fitted | None = None) -> bool:
    """Under "auto", rows that the user set aside, or that a loop of warm starts will validate on, stay unseen."""
    if not given.early_stopping or not split.validates:
        return False
    if given.refit != "auto":
        return bool(given.refit)
    is_last_call = not given.warm_start or (start is not None and start.before_refit is not None)
    return split.is_ours and is_last_call and given.max_time is None


class Stage:
    """Training that the validation rows watch."""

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
            pilot_epochs=None if start is None else start.progress.summary.pilot_epochs,
        )
        settings, resolved = recipe.resolve(given, problem)
        is_float32 = given.precision is None and (
            data.table.is_float32 if start is None else start.model.architecture.dtype == "float32"
        )
        dtype = "float64" if given.precision in (None, "float64") and not is_float32 else "float32"

        if start is None:
            learnt = inputs.learn_inputs(self.data, split.training, settings, dtype)
            if learnt.pilot_epochs is not None:
                settings, resolved = recipe.resolve(
                    given, problem := problem._replace(pilot_epochs=learnt.pilot_epochs)
                )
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
            pilot_epochs=problem.pilot_epochs,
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
        learner = _learner(self.model, self.training, settings, self.checkpoint, self.summary.precision)
        self.monitor = monitor = Monitor(learner, self.validation, rule, earlier, halves)
        monitor.begin()
        with progress_bar(rule.max_epochs, settings.verbose) as show_progress:
            monitor.listeners = [] if show_progress is None else [show_progress]
            if listener := hooks.listener:
                monitor.listeners.append(lambda report: listener(report, self._so_far))
            try:
                reason = _optimise(monitor, settings)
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
        model = self._calibrated(checkpoint.predicting, self.validation if has_moved and self.split.is_fresh else None)
        if self.validation is not None and has_moved and self.split.is_fresh:
            model = with_trust(model, self.validation_data, self.validation.rows, monitor.history.rows_seen)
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


def refit(
    data: Dataset,
    split: Split,
    given: Settings,
    fitted: Fitted,
    origin: Fitted | None = None,
    deadline: float = math.inf,
) -> Fitted:
    """Trains on the validation rows too. ``origin`` is what ``fitted`` went on from. If time runs out, it stays."""
    model, (stopped, history, _, summary) = fitted.model, fitted.progress
    assert history.best_epoch is not None
    settings = replace(given, **summary.resolved)
    training = np.arange(len(data.y)) if split.training is None else split.training
    if split.apart is None:
        whole, validation = data, split.held_out
        assert validation is not None
    else:
        whole, validation = joined(data, split.apart), len(data.y) + split.apart.rows
    rows = np.sort(np.concatenate([training, validation]))
    weighted = inputs.with_class_weights(whole, given, data)

    X = whole.X
    if model.coding is not None:
        coding = label_codes.recounted(model.coding, weighted, rows)
        model, X = replace(model, coding=coding), label_codes.training_matrix(coding, weighted, rows, given.seed)
    is_every_row = np.array_equal(rows, np.arange(len(whole.y)))
    examples = inputs.examples_of(model.architecture, X, weighted, None if is_every_row else rows)
    # Going on would take a model that peaked within a few epochs well past its peak, and starting again is cheap.
    peaked_at_once = summary.pilot_epochs is not None and history.best_epoch < defaults.FEW_EPOCHS and origin is None
    if given.refit == "continue" or (given.refit == "auto" and not peaked_at_once):
        start, earlier = Checkpoint(stopped.seed, stopped.predicting), History()
        settings.max_iter = epochs = defaults.continued_epochs(history.best_epoch + 1, len(validation) / len(rows))
    else:
        start, earlier = resuming.first_checkpoint(model, given, origin)
        epochs = max(history.best_epoch + 1 - earlier.n_epochs, 1)
    settings.batch_size = defaults.batch_size(given.batch_size, len(rows))
    learner = _learner(model, examples, settings, start, summary.precision)
    monitor = Monitor(learner, None, StopRule(epochs, deadline=deadline), earlier)
    if _optimise(monitor, settings) == "max_time":
        return fitted

    checkpoint = learner.checkpoint(rewind=True)
    raw, found = finished(model, checkpoint.predicting, None), None
    if not settings.is_classification:
        found = calibration.from_totals(raw, examples)
    elif settings.calibrate:
        held_out = examples._replace(rows=validation)
        found = calibration.from_teacher(raw.network, held_out, fitted.model, whole.X)
    seen = resuming.seen_with_held_out(fitted.progress.seen)
    slim = fitted._replace(progress=fitted.progress._replace(checkpoint=Checkpoint(stopped.seed, stopped.predicting)))
    return Fitted(finished(model, checkpoint.predicting, found), Progress(checkpoint, history, seen, summary), slim)


def finished(model: Model, arrays: LayerArrays, found: Calibration | None) -> Model:
    """The model that predicts with these trained weights."""
    arrays = require_finite(arrays)
    if model.coding is not None and model.architecture.encoding is not None:
        arrays = model.coding.with_average_others(arrays, model.architecture.encoding)
    return replace(model, weights=arrays if found is None else found.apply(arrays), calibration=found)


def _learner(model: Model, examples: Examples, settings: Settings, start: Checkpoint, precision: str) -> Learner:
    steps = recipe.recipe_of(settings, examples, precision, model.input_origins if settings.group_l1 else None)
    return Learner(model.architecture, examples, steps, start, settings.n_threads)


def _optimise(monitor: Monitor, settings: Settings) -> str:
    if settings.solver == "lbfgs":
        return minimise(monitor, settings.tol, settings.max_fun)
    reason = descend(monitor, recipe.schedule_of(settings))
    check_growth(monitor.learner, monitor.epochs[-1][0])
    return reason
