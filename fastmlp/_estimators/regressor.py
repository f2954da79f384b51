"""``MLPRegressor``."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from fastmlp._checks import FRACTION, POSITIVE, one_of, one_or_many
from fastmlp._core.records import LOSSES, REGRESSION_LOSSES, Output
from fastmlp._estimators.base import BaseMLP, takes_minibatches
from fastmlp._model.model import Model
from fastmlp._saving.saveable import public
from fastmlp._training.dataset import check_order
from fastmlp._training.parameters import RULES, Parameters, nested_doc
from fastmlp._training.targets import middle_r2

_PREDICTION = Output.PREDICTION


@public
@dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, BaseMLP):
    __doc__ = f"""A multilayer perceptron for regression, with one output or many.

    The constructor's defaults take a raw table. ``MLPRegressor.plain()`` has scikit-learn's instead.

    {nested_doc(Parameters)}
    loss : {{"squared_error", "absolute_error", "huber", "quantile", "poisson", "gaussian"}}
        What to predict: the mean, the median, a robust mean, quantiles, a rate, or a mean with its deviation.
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
        return self._partial_fit(X, y, sample_weight, n_total)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictions, of shape (rows,) or (rows, outputs).

        ``return_std`` adds their deviations, noise included. It needs ``loss="gaussian"``.
        """
        if not return_std:
            return self._outputs(X, _PREDICTION, Model.shaped)
        model = self._current().model
        if LOSSES[model.architecture.head.loss] != "gaussian":
            raise ValueError("return_std needs a model fitted with loss='gaussian', or an MLPEnsembleRegressor.")
        means, deviations = np.split(self._outputs(X, _PREDICTION), 2, axis=1)
        return model.shaped(means), model.shaped(deviations)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², of the middle quantile if there are several."""
        check_order(X, y=y, sample_weight=sample_weight)
        return middle_r2(y, self.predict(X), sample_weight, self._current().model.target)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags
