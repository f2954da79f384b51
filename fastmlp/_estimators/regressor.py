"""``MLPRegressor``."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from fastmlp._checks import FRACTION, POSITIVE, one_of, one_or_many
from fastmlp._core.records import LOSSES, REGRESSION_LOSSES, Array, Head, Output
from fastmlp._estimators.base import BaseMLP, takes_minibatches
from fastmlp._estimators.parameters import RULES, Parameters
from fastmlp._estimators.targets import as_array, checked_numbers, middle_r2, target_scaling
from fastmlp._saving.saveable import public

_PREDICTION = Output.PREDICTION


@public
@dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, BaseMLP):
    __doc__ = f"""A multilayer perceptron for regression, with one output or many.

    The constructor's defaults take a raw table. ``MLPRegressor.plain()`` has scikit-learn's instead.

    {Parameters.__doc__}
    loss : {{"squared_error", "absolute_error", "huber", "quantile", "poisson", "gaussian"}}
    huber_delta : float
        Where the Huber loss turns linear, in the scaled targets' units.
    quantile : float or sequence of float
        With a sequence, predictions gain a last axis in its order. They never cross.
    """

    hidden_layer_sizes: Any = field(default="auto")
    _: KW_ONLY
    loss: str = "squared_error"
    huber_delta: float = 1.0
    quantile: Any = 0.5

    _rules: ClassVar = RULES | {
        "loss": one_of(*REGRESSION_LOSSES),
        "huber_delta": POSITIVE,
        "quantile": one_or_many(FRACTION),
    }

    @available_if(takes_minibatches)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, *, n_total: float | None = None) -> Self:
        """One pass over these rows. ``l1`` and ``l2`` need ``n_total``, the total weight of all training rows."""
        return self._fit(self._draft(resumes=True), (X, y, sample_weight), is_partial=True, n_total=n_total)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Shape (rows,) or (rows, outputs). ``return_std`` needs ``loss="gaussian"``, and includes the noise."""
        if not return_std:
            return self._outputs(X, _PREDICTION, self._shaped)
        if LOSSES[self._current_network().head.loss] != "gaussian":
            raise ValueError("return_std needs a model fitted with loss='gaussian', or an MLPEnsembleRegressor.")
        means, deviations = np.split(self._outputs(X, _PREDICTION), 2, axis=1)
        return self._shaped(means), self._shaped(deviations)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², of the middle quantile if there are several."""
        return middle_r2(y, self.predict(X), sample_weight, self)

    def _shaped(self, predictions: Array) -> Array:
        n_targets = self._architecture.head.n_targets
        if self._quantile_ranks is not None:
            predictions = np.sort(predictions.reshape(len(predictions), n_targets, -1))[..., self._quantile_ranks]
        return predictions[:, 0] if n_targets == 1 else predictions[:, :n_targets]

    def _y_array(self, y: Any) -> Array:
        return as_array(y)

    def _y_numbers(self, y: Array, is_new: bool) -> Array:
        numbers = checked_numbers(y, self.loss)
        if not is_new and self._network is not None and numbers.shape[1] != self._architecture.head.n_targets:
            raise ValueError(
                f"y has {numbers.shape[1]} column(s), but the model has {self._architecture.head.n_targets}."
            )
        return numbers

    def _head(self, numbers: Array, weights: Array | None, previous: Head | None) -> Head:
        if self.loss == "poisson" and self.target_noise:
            raise ValueError("target_noise could make a count negative, so loss='poisson' cannot use it.")
        levels = np.atleast_1d(self.quantile).astype(float) if self.loss == "quantile" else np.zeros(0)
        if self.loss == "quantile" and not 0 < len(levels) == len(set(levels)):
            raise ValueError(f"quantile must hold one level or more, each once; got {self.quantile!r}.")
        self._quantile_ranks = np.argsort(np.argsort(levels)) if len(levels) and np.ndim(self.quantile) else None

        n_targets, copies = numbers.shape[1], max(len(levels), 1)
        n_outputs = n_targets * (2 if self.loss == "gaussian" else copies)
        head = Head(LOSSES.index(self.loss), n_targets, n_outputs, self.huber_delta, tuple(sorted(levels.tolist())))
        if previous is not None:
            if previous[:3] != head[:3]:
                raise ValueError("A warm start cannot change the loss, or the number of quantiles.")
            return head._replace(output_scales=previous.output_scales, output_offsets=previous.output_offsets)
        if self.preprocess is None:
            return head
        offsets, scales = (np.repeat(part, copies) for part in target_scaling(numbers, weights, self.loss))
        if self.loss == "gaussian":
            offsets, scales = np.append(offsets, np.zeros(n_targets)), np.tile(scales, 2)
        return head._replace(output_scales=scales, output_offsets=offsets)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags
