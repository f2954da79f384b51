"""The public methods that both estimators share."""

import inspect
import math
import warnings
from collections.abc import Callable
from dataclasses import fields
from functools import cache
from time import perf_counter
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer

from fastmlp._checks import CALLABLE, COUNT, NONE, POSITIVE, Rule, check_all, is_integer, seed_from
from fastmlp._core.records import Array, Output, Sampling
from fastmlp._estimators.attributes import Attributes, in_callback
from fastmlp._estimators.explainable import Explainable
from fastmlp._model.mixture import Mixture
from fastmlp._model.model import Model
from fastmlp._model.prediction import Chunk, for_rows
from fastmlp._resources import require_memory
from fastmlp._saving.saveable import Saveable
from fastmlp._training import resuming
from fastmlp._training.chance import COMPILED_SCORING
from fastmlp._training.dataset import Dataset, pick, read
from fastmlp._training.labels import unboxed
from fastmlp._training.monitor import EpochReport
from fastmlp._training.parameters import PLAIN, RULES, Parameters, Settings
from fastmlp._training.progress import Fitted
from fastmlp._training.recipe import per_layer
from fastmlp._training.splits import Split, usual_split
from fastmlp._training.stage import Hooks
from fastmlp._training.train import Interrupted, train


def takes_minibatches(model: "BaseMLP") -> bool:
    if model.solver == "lbfgs":
        raise AttributeError("partial_fit needs solver='adam' or 'sgd', not 'lbfgs'.")
    return True


class BaseMLP(Explainable, Saveable, Attributes, Parameters, BaseEstimator):
    _rules: ClassVar[dict[str, Rule]] = RULES
    _plain: ClassVar[dict[str, Any]] = PLAIN

    @classmethod
    def plain(cls, hidden_layer_sizes: Any = PLAIN["hidden_layer_sizes"], **params: Any) -> Self:
        """An estimator with scikit-learn's defaults and every extra off, but for ``params``."""
        return cls(**{**cls._plain, "hidden_layer_sizes": hidden_layer_sizes, **params})

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        groups: Any = None,
        callback: Callable[[EpochReport], Any] | None = None,
    ) -> Self:
        """Trains the model, and returns it.

        Parameters
        ----------
        X : table
            A data frame, an array, a sparse matrix or a list of dicts. It may hold text, dates and gaps.
        y : array of shape (rows,) or (rows, outputs)
            The classes or values to predict.
        sample_weight : array of shape (rows,) or None
            How much each row counts.
        X_val, y_val, sample_weight_val
            Validation rows of your own, in place of those that would be held out.
        groups : array of shape (rows,) or None
            Rows of one group are either all held out or all trained on.
        callback : callable or None
            Gets an ``EpochReport`` after each epoch. A true result stops the fit.
        """
        hooks = self._hooks()._replace(started=perf_counter(), listener=self._listener(callback))
        if X_val is None and (y_val is not None or sample_weight_val is not None):
            raise ValueError("y_val and sample_weight_val need X_val.")
        if X_val is not None and self.validation_split is not None:
            raise ValueError("Both X_val and validation_split choose the validation rows. Give one of them.")
        settings, start = self._starting(self.warm_start)
        owner, model = type(self).__name__, None if start is None else start.model
        data = read(X, y, sample_weight, groups, settings, owner, model)
        if X_val is None:
            split = usual_split(data, settings)
        else:
            apart = read(X_val, y_val, sample_weight_val, None, settings, owner, data, suffix="_val")
            split = Split(data.kept, is_ours=False, apart=apart)
        self._train(data, split, settings, start, hooks)
        expects_to_converge = self.n_iter_no_change not in (None, math.inf) and not isinstance(self.max_iter, str)
        if (reason := self.stop_reason_) in ("max_iter", "max_fun") and expects_to_converge:
            message = f"Training reached {reason}={getattr(self, reason)} before it converged."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _partial_fit(self, X: Any, y: Any, weights: Any, n_total: float | None, classes: Array | None = None) -> Self:
        (NONE | POSITIVE).check("n_total", n_total)
        settings, start = self._starting(resumes=True)
        settings.is_partial, settings.n_total = True, n_total
        data = read(X, y, weights, None, settings, type(self).__name__, None if start is None else start.model, classes)
        return self._train(data, Split(data.kept), settings, start, Hooks())

    def _settings(self, **changes: Any) -> Settings:
        check_all(self._rules, self)
        return Settings(**{field.name: getattr(self, field.name) for field in fields(self)} | changes)

    def _starting(self, resumes: bool) -> tuple[Settings, Fitted | None]:
        settings = self._settings()
        if resumes and self._fitted is not None:
            start = self._current()
            settings.seed = resuming.seed_to_resume(start, settings)
            return settings, start
        settings.seed = seed_from(self.random_state)
        if resumes and self._shown[0] is not None:
            settings.initial_weights = [*self._shown[0], *(self._shown[1] or ())]
        return settings, None

    def _train(self, data: Dataset, split: Split, settings: Settings, start: Fitted | None, hooks: Hooks) -> Self:
        try:
            return self._show(train(data, split, settings, start, hooks))
        except Interrupted as interrupted:
            self._show(interrupted.fitted)
            raise interrupted.__cause__ or interrupted from None

    def _showing(self, fitted: Fitted) -> Self:
        """A new estimator with these parameters."""
        estimator = object.__new__(type(self))
        estimator.__dict__.update(vars(self))
        return estimator._show(fitted)

    def _hooks(self) -> Hooks:
        """Lets early stopping watch any scikit-learn scorer, which gets the rows as the user passed them."""
        self._rules["scoring"].check("scoring", self.scoring)
        if self.scoring in ("auto", *COMPILED_SCORING):
            return Hooks()
        scorer = get_scorer(self.scoring)
        return Hooks(scorer=lambda fitted, data, rows: score_rows(scorer, self._showing(fitted), data, rows))

    def _listener(self, callback: Any) -> Any:
        (NONE | CALLABLE).check("callback", callback)

        def listener(report: EpochReport, so_far: Callable[[], Fitted]) -> Any:
            token = in_callback.set((self, cache(so_far)))
            try:
                return callback(report)
            finally:
                in_callback.reset(token)

        return callback and listener

    def _outputs(self, X: Any, output: Output, finish: Callable[[Model, Array], Array] | None = None) -> Array:
        """The core's ``output`` for each row of X, passed through ``finish``."""
        model = self._current().model
        if model.takes_arrays:
            if model.shared_layers is None:
                values = model.network.predict_quickly(X, output, 1)
            else:
                values = model.shared_layers.predict_quickly(X, output, self.n_threads)
            if values is not None:
                return values if finish is None else finish(model, values)
        if finish is None:
            return self._for_rows(X, model, lambda chunk: chunk.run(model, output))
        return self._for_rows(X, model, lambda chunk: finish(model, chunk.run(model, output)))

    def _for_rows(self, X: Any, model: Model, compute: Callable[[Chunk], Array], width: int = 1) -> Array:
        return for_rows(X, [model], compute, type(self).__name__, self.n_threads, width)

    def hidden_activations(self, X: Any, layer: int = -1) -> Array:
        """The outputs of one hidden layer, without dropout: shape (rows, units)."""
        model = self._current().model
        hidden = model.architecture.sizes[1:-1]
        if not is_integer(layer) or not -len(hidden) <= layer < len(hidden):
            raise ValueError(f"layer is {layer!r}, but the network has {len(hidden)} hidden layer(s).")
        layer %= len(hidden)
        return self._for_rows(X, model, lambda chunk: chunk.run(model, Output.ACTIVATIONS, layer), hidden[layer])

    def sample_predictions(self, X: Any, n_samples: int, random_state: Any = None) -> Array:
        """Monte Carlo dropout: probabilities or values under fresh masks, of shape (n_samples, rows, ...)."""
        model = self._current().model
        COUNT.check("n_samples", n_samples)
        dropout = self.resolved_params_["dropout"] if isinstance(self.dropout, str) else self.dropout
        check_all({name: RULES[name] for name in ("dropout", "input_dropout")}, self)
        rates = np.array([self.input_dropout, *per_layer("dropout", dropout, self.n_layers_ - 2, "hidden layers")])
        if not rates.any():
            raise ValueError(
                "sample_predictions needs dropout or input_dropout above zero: all samples would be equal."
            )
        require_memory(4.0 * n_samples * self.n_outputs_, "The result", "Draw fewer samples.")
        seeds = np.random.default_rng(seed_from(random_state)).integers(2**63, size=n_samples).tolist()

        def samples(chunk: Chunk) -> Array:
            draws = (chunk.run(model, Output.PREDICTION, sampling=Sampling(rates, seed)) for seed in seeds)
            return np.stack([model.shaped(values) for values in draws], axis=1)

        return np.moveaxis(self._for_rows(X, model, samples, n_samples * self.n_outputs_), 1, 0)

    def _mixed(self) -> tuple[list[Any], Mixture]:
        return [self], Mixture(np.ones(1), self._current().model.target.classes, None)

    def _state(self) -> Any:
        return self._current() if self.__sklearn_is_fitted__() else self._shown

    def _set_state(self, state: Any) -> None:
        if not isinstance(state, Fitted):
            self._shown = state or (None, None)
            return
        state.check()
        if (state.model.target.classes is None) != hasattr(self, "loss"):
            raise ValueError("its model is for another task")
        self._show(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.preprocess is not None
        return tags


def score_rows(scorer: Any, estimator: Any, data: Dataset, rows: Array | None) -> float:
    """A scorer that takes no weights goes without them, as in scikit-learn's searches."""
    rows = data.rows if rows is None else rows
    weights = {"sample_weight": pick(data.weights, rows)} if data.weights is not None and _takes_weights(scorer) else {}
    return float(scorer(estimator, data.table.take(rows), unboxed(data.y[rows]), **weights))


def _takes_weights(scorer: Any) -> bool:
    parameters = inspect.signature(getattr(scorer, "_score_func", scorer)).parameters
    return "sample_weight" in parameters or any(each.kind == each.VAR_KEYWORD for each in parameters.values())
