"""``train`` and ``refit``: the only makers of a fitted model."""

import math
from dataclasses import replace
from time import perf_counter

import numpy as np

from fastmlp._training import calibration, defaults, inputs, label_codes, resuming
from fastmlp._training.dataset import Dataset, joined
from fastmlp._training.monitor import Monitor, StopRule
from fastmlp._training.new_labels import grown
from fastmlp._training.parameters import Settings
from fastmlp._training.progress import Checkpoint, Fitted, History, Progress
from fastmlp._training.splits import Split
from fastmlp._training.stage import Hooks, Stage, finished, learner_of, optimise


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
    peaked_at_once = summary.pilot is not None and history.best_epoch < defaults.FEW_EPOCHS and origin is None
    if given.refit == "continue" or (given.refit == "auto" and not peaked_at_once):
        start, earlier = Checkpoint(stopped.seed, stopped.predicting), History()
        settings.max_iter = epochs = defaults.continued_epochs(history.best_epoch + 1, len(validation) / len(rows))
    else:
        start, earlier = resuming.first_checkpoint(model, given, origin)
        epochs = max(history.best_epoch + 1 - earlier.n_epochs, 1)
    settings.batch_size = defaults.batch_size(given.batch_size, len(rows))
    learner = learner_of(model, examples, settings, start, summary.precision)
    monitor = Monitor(learner, None, StopRule(epochs, deadline=deadline), earlier)
    if optimise(monitor, settings) == "max_time":
        return fitted

    checkpoint = learner.checkpoint(rewind=True)
    raw, found = finished(model, checkpoint.predicting, None), None
    if not settings.is_classification:
        found = calibration.from_totals(raw, examples)
    elif settings.calibrate:
        found = calibration.from_teacher(raw.network, examples, fitted.model.network)
    seen = resuming.seen_with_held_out(fitted.progress.seen)
    slim = fitted._replace(progress=fitted.progress._replace(checkpoint=Checkpoint(stopped.seed, stopped.predicting)))
    return Fitted(finished(model, checkpoint.predicting, found), Progress(checkpoint, history, seen, summary), slim)
