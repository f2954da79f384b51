"""One call of ``fit`` or ``partial_fit``. It works on a draft, so that a refused call changes nothing."""

import math
import warnings
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning

from fastmlp._core.records import Examples, SparseRows
from fastmlp._estimators import attributes, defaults, recipe
from fastmlp._estimators.model import NetworkModel
from fastmlp._estimators.preparation import Prepared
from fastmlp._estimators.scoring import watched
from fastmlp._training.architecture import Architecture, Checkpoint, initial_weights
from fastmlp._training.descent import descend
from fastmlp._training.divergence import check_growth, require_finite
from fastmlp._training.lbfgs import minimise
from fastmlp._training.learner import Learner, require_training_memory
from fastmlp._training.monitor import EpochReport, History, Monitor, StopRule
from fastmlp._training.progress import progress_bar

ROWS_OF_A_STREAM = 10_000  # what "auto" assumes when partial_fit is not told n_total


class Fit:
    def __init__(
        self, draft: NetworkModel, data: Prepared, precision: str, seed: int, is_partial: bool, n_total: float | None
    ) -> None:
        self.draft: Any = draft
        self.data, self.precision, self.is_partial, self.n_total = data, precision, is_partial, n_total
        self.has_result = False
        shares = attributes.class_shares(draft, data, seed)
        problem = defaults.Problem(
            n_rows=math.ceil(n_total or ROWS_OF_A_STREAM) if is_partial else data.training.n_rows,
            n_columns=data.schema.n_columns,
            is_classification=is_classifier(draft),
            is_calibrated=bool(getattr(draft, "calibrate", False)) and data.validation is not None,
            rarest_share=1.0 if shares is None else float(shares.min() * len(shares)),
        )
        self.settings, resolved = recipe.resolve(draft, problem)
        if is_partial and n_total is None and (np.any(self.settings.l1) or np.any(self.settings.l2)):
            raise ValueError("With l1 or l2, partial_fit needs n_total: the total weight of all training rows.")

        self.architecture, self.start = self._starting_point(seed)
        self.history = History() if draft._network is None else deepcopy(self.draft._history)
        if self.start.solver != self.settings.solver:
            self.history.rate_cuts = 0
        attributes.describe_network(draft, data.schema, self.architecture)
        self.draft.precision_ = precision
        self.draft.resolved_params_ = resolved | {"hidden_layer_sizes": self.architecture.sizes[1:-1]}
        self.draft.chance_score_ = attributes.chance_score(data, self.settings.scoring, shares)

    def _starting_point(self, seed: int) -> tuple[Architecture, Checkpoint]:
        draft, data = self.draft, self.data
        n_inputs = data.training.X.shape[1] if data.encoding is None else len(data.encoding.input_columns)
        sizes = (n_inputs, *self.settings.hidden_layer_sizes, data.head.n_outputs)
        architecture = Architecture(sizes, draft.activation, data.training.targets.dtype.name, data.head, data.encoding)
        start = None
        if draft._network is not None:
            start, architecture = draft._checkpoint, architecture._replace(sizes=draft._architecture.sizes)
        elif hasattr(draft, "coefs_"):
            arrays, architecture = draft._assigned_weights(architecture)
            start = Checkpoint(seed, arrays)
        if architecture.sizes != sizes and not isinstance(draft.hidden_layer_sizes, str):
            raise ValueError(f"A warm start has hidden layers of {architecture.sizes[1:-1]}, not of {sizes[1:-1]}.")
        self.settings.hidden_layer_sizes = architecture.sizes[1:-1]
        batches = recipe.batches_of(self.settings, data.training)
        require_training_memory(architecture, batches.size, isinstance(data.training.X, SparseRows))
        return architecture, start or Checkpoint(seed, initial_weights(architecture, seed))

    def run(self, callback: Callable[[EpochReport], Any] | None, started: float) -> None:
        settings, refit = self.settings, self._kind_of_refit()
        allowed = settings.max_time or math.inf
        rule = StopRule(
            max_epochs=1 if self.is_partial else settings.max_iter,
            patience=settings.n_iter_no_change or math.inf,
            tol=settings.tol,
            early_stopping=settings.early_stopping,
            watch=watched(settings.scoring, self.draft, self.data),
            deadline=started + (allowed / 2 if refit else allowed),
        )
        earlier = deepcopy(self.history) if refit else self.history
        with progress_bar(rule.max_epochs, settings.verbose) as show_progress:
            listeners = [listener for listener in (show_progress, callback) if listener is not None]
            learner = self._learner(self.data.training, self.start)
            monitor = Monitor(learner, self.data.validation, rule, self.history, listeners)
            try:
                reason = self._train(monitor)
            except KeyboardInterrupt:
                if monitor.epochs:
                    self._conclude(monitor, "interrupted")
                raise
        self._conclude(monitor, reason)
        del monitor, learner  # their buffers are as large as those of the refit

        if refit and not (settings.refit == "auto" and reason == "callback"):
            self._refit(refit, earlier, started + allowed)
        expects_to_converge = math.isfinite(rule.patience) and not isinstance(self.draft.max_iter, str)
        if reason in ("max_iter", "max_fun") and expects_to_converge and not self.is_partial:
            message = f"Training reached {reason}={getattr(settings, reason)} before it converged."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)

    def _kind_of_refit(self) -> bool | str:
        settings, data = self.settings, self.data
        if not settings.early_stopping or data.validation is None:
            return False
        if settings.refit != "auto":
            return settings.refit
        is_held_out = data.validation_source is data.training_source
        return "continue" if is_held_out and defaults.may_continue(settings) else False

    def _refit(self, kind: bool | str, history: History, deadline: float) -> None:
        """If time runs out first, the early-stopped model stays."""
        draft, start, examples = self.draft, self.start, self.data.all_rows()
        epochs = max(draft.best_iteration_ + 1 - len(history.loss), 1)
        if kind == "continue":
            start = Checkpoint(start.seed, draft._checkpoint.predicting)
            epochs = defaults.continued_epochs(
                draft.best_iteration_ + 1, 1 - self.data.training.n_rows / examples.n_rows
            )
            self.settings.max_iter = epochs
        self.settings.batch_size = defaults.batch_size(draft.batch_size, examples.n_rows)
        monitor = Monitor(self._learner(examples, start), None, StopRule(epochs, deadline=deadline), history, [])
        if self._train(monitor) != "max_time":
            self._publish(monitor.learner.checkpoint(rewind=False), is_refit=True)

    def _learner(self, examples: Examples, start: Checkpoint) -> Learner:
        smoothing = self.draft.resolved_params_.get("label_smoothing", 0.0)
        steps = recipe.recipe_of(self.settings, examples, self.n_total, start.seed, smoothing, self.precision)
        return Learner(self.architecture, examples, steps, start, self.settings.n_threads)

    def _train(self, monitor: Monitor) -> str:
        if self.settings.solver == "lbfgs":
            return minimise(monitor, self.settings.tol, self.settings.max_fun)
        reason = descend(monitor, recipe.schedule_of(self.settings))
        check_growth(monitor.learner, monitor.history.loss[-1])
        return reason

    def _conclude(self, monitor: Monitor, reason: str) -> None:
        checkpoint = monitor.learner.checkpoint(rewind=monitor.restores_best or reason == "interrupted")
        self._publish(checkpoint, is_refit=False)
        attributes.describe_training(self.draft, monitor, reason)
        self.has_result = True

    def _publish(self, checkpoint: Checkpoint, is_refit: bool) -> None:
        draft = self.draft
        draft._publish(draft._calibrated(require_finite(checkpoint.predicting), self.data.validation, is_refit))
        draft._checkpoint = checkpoint
