"""An estimator's fitted attributes, which are views of its one ``Fitted`` value."""

from collections.abc import Callable
from contextvars import ContextVar
from operator import attrgetter
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from fastmlp._core.records import LOSSES, Array
from fastmlp._table.report import Report
from fastmlp._training.progress import CURVES, Fitted

OUT_ACTIVATIONS = {"softmax": "softmax", "binary": "logistic", "multilabel": "logistic", "poisson": "exp"}

# While a callback runs, its estimator shows it the epoch just finished. Other threads still see the earlier fit.
in_callback: ContextVar[tuple[Any, Callable[[], Fitted]] | None] = ContextVar("in_callback", default=None)


def view(path: str) -> Any:
    get = attrgetter(path)
    return property(lambda self: get(self._current()))


def _curve(name: str) -> Any:
    return property(lambda self: self._current().progress.history.curve(name))


def _assignable(part: int) -> Any:
    def get(self: "Attributes") -> list[Array]:
        is_live = (live := in_callback.get()) is not None and live[0] is self
        return (_lists(self._current()) if is_live or self._shown[part] is None else self._shown)[part]

    def assign(self: "Attributes", arrays: list[Array]) -> None:
        self._shown = (self._shown[0], arrays) if part else (arrays, self._shown[1])

    return property(get, assign)


def _lists(fitted: Fitted) -> tuple[list[Array], list[Array]]:
    arrays = fitted.model.network.published
    return list(arrays[: len(arrays) // 2]), list(arrays[len(arrays) // 2 :])


class Attributes:
    _fitted: Fitted | None = None
    _shown: tuple[Any, Any] = (None, None)  # coefs_ and intercepts_, which users may replace

    def _show(self, fitted: Fitted) -> Self:
        self._fitted, self._shown = fitted, _lists(fitted)
        return self

    def _current(self) -> Fitted:
        """With any weights that the user has assigned."""
        if (live := in_callback.get()) is not None and live[0] is self:
            return live[1]()
        fitted = self._fitted
        if fitted is None:
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")
        if not fitted.model.network.shows(*self._shown):
            self._show(fitted := fitted.with_weights([*self._shown[0], *self._shown[1]]))
        return fitted

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None or ((live := in_callback.get()) is not None and live[0] is self)

    coefs_, intercepts_ = _assignable(0), _assignable(1)
    loss_curve_, validation_loss_curve_, validation_scores_, training_loss_curve_, training_scores_ = map(
        _curve, CURVES
    )
    n_features_in_ = view("model.schema.n_columns")
    n_outputs_ = view("model.architecture.head.n_outputs")
    best_iteration_ = view("progress.history.best_epoch")
    t_ = view("progress.history.rows_seen")
    n_iter_ = view("progress.summary.n_epochs")
    stop_reason_ = view("progress.summary.stop_reason")
    precision_ = view("progress.summary.precision")
    chance_score_ = view("progress.summary.chance_score")

    @property
    def resolved_params_(self) -> dict[str, Any]:
        """What each "auto" became."""
        return dict(self._current().progress.summary.resolved)

    @property
    def columns_(self) -> Report:
        """What each column became, as a ``kind`` and a ``note`` for its name or position. It prints as a table."""
        return self._current().model.schema.report()

    @property
    def feature_names_in_(self) -> Array:
        schema = self._current().model.schema
        if not schema.has_text_names:
            raise AttributeError("feature_names_in_ exists only after a fit on columns whose names are all text.")
        return np.array(schema.names, object)

    @property
    def input_columns_(self) -> Array:
        """The source column of each row of ``coefs_[0]``."""
        model = self._current().model
        names = model.schema.names
        return model.input_origins if names is None else np.array(names, object)[model.input_origins]

    @property
    def n_layers_(self) -> int:
        return len(self._current().model.architecture.sizes)

    @property
    def out_activation_(self) -> str:
        return OUT_ACTIVATIONS.get(LOSSES[self._current().model.architecture.head.loss], "identity")

    @property
    def loss_(self) -> float:
        return float(self._current().progress.history.epochs[-1, 0])

    @property
    def best_loss_(self) -> float | None:
        progress = self._current().progress
        return None if progress.summary.restored_best else progress.history.lowest_loss

    @property
    def best_validation_score_(self) -> float | None:
        scores = self.validation_scores_
        return None if scores is None else scores[self.best_iteration_]
