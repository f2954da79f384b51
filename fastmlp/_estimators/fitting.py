"""One call of ``fit`` or ``partial_fit``. It works on a draft, so that a refused call changes nothing."""

import math
import warnings
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer

from fastmlp._core.records import LOSSES, Examples, SparseRows
from fastmlp._estimators import defaults, recipe
from fastmlp._estimators.defaults import Problem, batch_size
from fastmlp._estimators.model import NetworkModel
from fastmlp._estimators.preparation import Prepared, examples_of
from fastmlp._estimators.rows import pick
from fastmlp._table.arrays import stack
from fastmlp._training.architecture import Architecture, Checkpoint, initial_weights
from fastmlp._training.descent import descend
from fastmlp._training.divergence import check_growth, diverged
from fastmlp._training.evaluation import sample_of
from fastmlp._training.lbfgs import minimise
from fastmlp._training.learner import Learner, require_training_memory
from fastmlp._training.monitor import MOST_SAMPLED_ROWS, EpochReport, History, Monitor, Scorer, StopRule
from fastmlp._training.progress import progress_bar

OUT_ACTIVATIONS = {"softmax": "softmax", "binary": "logistic", "multilabel": "logistic", "poisson": "exp"}
ROWS_OF_A_STREAM = 10_000  # what "auto" assumes when partial_fit is not told n_total


class Fit:
    def __init__(
        self, draft: NetworkModel, data: Prepared, precision: str, seed: int, is_partial: bool, n_total: float | None
    ) -> None:
        self.draft: Any = draft
        self.data, self.precision, self.is_partial, self.n_total = data, precision, is_partial, n_total
        self.has_result = False
        is_new = draft._network is None

        n_inputs = data.training.X.shape[1] if data.encoding is None else len(data.encoding.input_columns)
        n_rows = math.ceil(n_total or ROWS_OF_A_STREAM) if is_partial else data.training.n_rows
        self.calibrates = bool(getattr(draft, "calibrate", False)) and data.validation is not None
        self.settings, self.resolved = recipe.resolve(
            draft, Problem(n_rows, n_inputs, is_classifier(draft), self.calibrates)
        )
        if is_partial and n_total is None and (np.any(self.settings.l1) or np.any(self.settings.l2)):
            raise ValueError("With l1 or l2, partial_fit needs n_total: the total weight of all training rows.")

        sizes = (n_inputs, *self.settings.hidden_layer_sizes, data.head.n_outputs)
        dtype = "float64" if precision == "float64" else "float32"
        self.architecture = Architecture(sizes, draft.activation, dtype, data.head, data.encoding)
        self.start = self._starting_point(seed)
        self.history = History() if is_new else deepcopy(self.draft._history)
        self.history.rate_cuts *= self.start.solver == self.settings.solver

    def _starting_point(self, seed: int) -> Checkpoint:
        draft, wanted = self.draft, self.architecture
        start = None
        if draft._network is not None:
            start, self.architecture = draft._checkpoint, wanted._replace(sizes=draft._architecture.sizes)
        elif hasattr(draft, "coefs_"):
            arrays, self.architecture = draft._assigned_weights(wanted)
            start = Checkpoint(seed, arrays)
        sizes = self.architecture.sizes
        if sizes != wanted.sizes and not isinstance(draft.hidden_layer_sizes, str):
            raise ValueError(f"A warm start has hidden layers of {sizes[1:-1]}, not of {wanted.sizes[1:-1]}.")
        self.settings.hidden_layer_sizes = self.resolved["hidden_layer_sizes"] = sizes[1:-1]
        batches = recipe.batches_of(self.settings, self.data.training)
        require_training_memory(self.architecture, batches.size, isinstance(self.data.training.X, SparseRows))
        return start or Checkpoint(seed, initial_weights(self.architecture, draft.init, seed, bool(np.any(draft.l1))))

    def run(self, callback: Callable[[EpochReport], Any] | None, started: float) -> None:
        settings, draft = self.settings, self.draft
        self._describe_network()
        will_refit = settings.refit and settings.early_stopping and self.data.validation is not None
        allowed = settings.max_time or math.inf
        rule = StopRule(
            max_epochs=1 if self.is_partial else settings.max_iter,
            patience=settings.n_iter_no_change or math.inf,
            tol=settings.tol,
            early_stopping=settings.early_stopping,
            watch=self._watched(),
            deadline=started + (allowed / 2 if will_refit else allowed),
        )
        initial_history = deepcopy(self.history) if will_refit else self.history
        with progress_bar(rule.max_epochs, settings.verbose) as show_progress:
            listeners = [listener for listener in (show_progress, callback) if listener is not None]
            monitor = Monitor(self._learner(self.data.training), self.data.validation, rule, self.history, listeners)
            try:
                reason = self._train(monitor)
            except KeyboardInterrupt:
                if monitor.epochs:
                    self._record(monitor, "interrupted")
                raise
        correct = self._record(monitor, reason)

        if will_refit:
            self._refit(initial_history, started + allowed, correct)
        expects_to_converge = math.isfinite(rule.patience) and not isinstance(draft.max_iter, str)
        if reason in ("max_iter", "max_fun") and expects_to_converge and not self.is_partial:
            message = f"Training reached {reason}={getattr(settings, reason)} before it converged."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)

    def _refit(self, history: History, deadline: float, correct: Callable[[Any], Any]) -> None:
        """If time runs out first, the early-stopped model stays."""
        draft, examples = self.draft, self._all_rows()
        self.settings.batch_size = batch_size(draft.batch_size, examples.n_rows)
        epochs = max(draft.best_iteration_ + 1 - len(history.loss), 1)
        if self.settings.refit == "continue":
            self.start, history = draft._checkpoint, deepcopy(self.history)
            epochs = math.ceil(defaults.CONTINUED_SHARE * epochs)
        rule = StopRule(epochs, deadline=deadline)
        monitor = Monitor(self._learner(examples), None, rule, history, [])
        if self._train(monitor) != "max_time":
            draft._checkpoint = _checked(monitor.learner.checkpoint(rewind=False))
            draft._publish(correct(draft._checkpoint.predicting))

    def _learner(self, examples: Examples) -> Learner:
        smoothing = self.resolved.get("label_smoothing", 0.0)
        steps = recipe.recipe_of(self.settings, examples, self.n_total, self.start.seed, smoothing, self.precision)
        return Learner(self.architecture, examples, steps, self.start, self.settings.n_threads)

    def _train(self, monitor: Monitor) -> str:
        if self.settings.solver == "lbfgs":
            return minimise(monitor, self.settings.tol, self.settings.max_fun)
        reason = descend(monitor, recipe.schedule_of(self.settings))
        check_growth(monitor.learner, monitor.history.loss[-1])
        return reason

    def _all_rows(self) -> Examples:
        """Training and validation rows together, each in their own order."""
        training, validation = self.data.training, self.data.validation
        assert validation is not None
        sources = self.data.training_source, self.data.validation_source
        if sources[0] is sources[1]:
            assert training.rows is not None and validation.rows is not None
            return examples_of(
                training.X, training.targets, np.union1d(training.rows, validation.rows), sources[0].weights
            )
        weights = np.concatenate([np.ones(len(part.y)) if part.weights is None else part.weights for part in sources])
        targets = np.concatenate([training.targets, validation.targets])
        return examples_of(stack(training.X, validation.X), targets, np.flatnonzero(weights), weights)

    def _watched(self) -> str | Scorer:
        scoring = self.settings.scoring
        if scoring == "brier" and not is_classifier(self.draft):
            raise ValueError("scoring='brier' is for classifiers.")
        if scoring in ("loss", "brier"):
            return str(scoring)
        scorer = get_scorer(scoring)
        arguments: dict[bool, tuple[Any, Any, dict[str, Any]]] = {}

        def score(network: Any, examples: Examples) -> float:
            is_validation = examples is self.data.validation
            if is_validation not in arguments:
                source = self.data.validation_source if is_validation else self.data.training_source
                X = source.table.take(slice(None) if examples.rows is None else examples.rows)
                weights = {} if source.weights is None else {"sample_weight": pick(source.weights, examples.rows)}
                arguments[is_validation] = X, pick(source.y, examples.rows), weights
            X, y, weights = arguments[is_validation]
            model = self.draft._copy()
            model._publish(_checked(Checkpoint(0, network.weights.arrays())).weights)
            return float(scorer(model, X, y, **weights))

        return score

    def _describe_network(self) -> None:
        draft, schema, encoding = self.draft, self.data.schema, self.data.encoding
        draft._schema, draft._architecture = schema, self.architecture
        draft.n_features_in_ = schema.n_columns
        draft.input_columns_ = schema.origins if encoding is None else schema.origins[encoding.input_columns]
        if schema.names is not None:
            names = np.array(schema.names, dtype=object)
            draft.input_columns_ = names[draft.input_columns_]
            if schema.has_text_names:
                draft.feature_names_in_ = names
        draft.n_outputs_ = self.data.head.n_outputs
        draft.out_activation_ = OUT_ACTIVATIONS.get(LOSSES[self.data.head.loss], "identity")
        draft.precision_ = self.precision
        draft.resolved_params_ = self.resolved

    def _chance_score(self) -> float | None:
        """The accuracy or R2 of the best constant prediction, on a sample of the training rows."""
        if self.data.validation is None:
            return None
        if not is_classifier(self.draft):
            return 0.0
        sample = sample_of(self.data.training, MOST_SAMPLED_ROWS, self.start.seed)
        targets = sample.select(sample.targets)
        kinds = np.unique(targets, return_inverse=True, axis=0 if targets.shape[1] > 1 else None)[1].ravel()
        totals = np.bincount(kinds, pick(sample.relative_weights, sample.rows))
        return float(totals.max() / totals.sum())

    def _record(self, monitor: Monitor, reason: str) -> Callable[[Any], Any]:
        """Fills the draft's attributes, and returns the correction that calibration made."""
        draft, history = self.draft, self.history
        checkpoint = _checked(monitor.learner.checkpoint(rewind=monitor.restores_best or reason == "interrupted"))
        correct = draft._calibrated(checkpoint.predicting, self.data.validation if self.calibrates else None)
        draft._checkpoint, draft._history = checkpoint, history
        draft._publish(correct(checkpoint.predicting))

        has_validation = bool(history.validation_loss)
        if has_validation:
            history.fill_gaps()
        draft.loss_curve_ = list(history.loss)
        draft.validation_loss_curve_ = list(history.validation_loss) or None
        draft.validation_scores_ = list(history.validation_scores) or None
        draft.training_loss_curve_ = list(history.training_loss) or None
        draft.training_scores_ = list(history.training_scores) or None
        draft.best_iteration_ = history.best_epoch
        draft.best_validation_score_ = history.validation_scores[history.best_epoch or 0] if has_validation else None
        draft.chance_score_ = None if callable(monitor.rule.watch) else self._chance_score()
        draft.loss_ = history.loss[-1]
        draft.best_loss_ = None if monitor.restores_best else min(history.loss)
        draft.n_iter_ = monitor.epochs
        draft.t_ = history.rows_seen
        draft.stop_reason_ = reason
        self.has_result = True
        return correct


def _checked(checkpoint: Checkpoint) -> Checkpoint:
    if not all(np.isfinite(array).all() for array in checkpoint.predicting):
        raise diverged("some weights became NaN or infinite")
    return checkpoint
