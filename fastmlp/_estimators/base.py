"""The public methods that both estimators share."""

from collections.abc import Callable
from time import perf_counter
from typing import Any, ClassVar, Self

import numpy as np

from fastmlp._checks import CALLABLE, COUNT, NONE, POSITIVE, Rule, check_all, is_integer, seed_from
from fastmlp._core.records import Array, Output, Sampling
from fastmlp._estimators.fitting import Fit
from fastmlp._estimators.model import NetworkModel
from fastmlp._estimators.parameters import PLAIN, RULES
from fastmlp._estimators.preparation import Labelled, prepare
from fastmlp._estimators.recipe import per_layer, precision_of
from fastmlp._resources import require_memory
from fastmlp._saving.saveable import Saveable
from fastmlp._training.monitor import EpochReport

_PRIVATE_STATE = ("_schema", "_architecture", "_checkpoint", "_history", "_network", "_takes_arrays")


def takes_minibatches(model: "BaseMLP") -> bool:
    if model.solver == "lbfgs":
        raise AttributeError("partial_fit needs solver='adam' or 'sgd', not 'lbfgs'.")
    return True


class BaseMLP(Saveable, NetworkModel):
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
        """Trains on an array, a sparse matrix or a data frame.

        ``X_val`` replaces the held-out rows, and ``groups`` keeps each group on one side of them.
        ``callback(report)`` runs after each epoch; a true result stops the fit.
        """
        (NONE | CALLABLE).check("callback", callback)
        if X_val is None and (y_val is not None or sample_weight_val is not None):
            raise ValueError("y_val and sample_weight_val need X_val.")
        if X_val is not None and self.validation_split is not None:
            raise ValueError("Both X_val and validation_split choose the validation rows. Give one of them.")
        validation = None if X_val is None else (X_val, y_val, sample_weight_val)
        return self._fit(self._draft(self.warm_start), (X, y, sample_weight), validation, groups, callback)

    def _draft(self, resumes: bool) -> Self:
        check_all(self._rules, self)
        if resumes and self._network is not None:
            self._current_network()
        draft: Self = self._copy()
        if not resumes:
            for name in vars(self):
                if name in _PRIVATE_STATE or (name.endswith("_") and not name.startswith("_")):
                    delattr(draft, name)
        return draft

    def _fit(
        self,
        draft: Self,
        training: tuple[Any, Any, Any],
        validation: tuple[Any, Any, Any] | None = None,
        groups: Any = None,
        callback: Callable[[EpochReport], Any] | None = None,
        is_partial: bool = False,
        n_total: float | None = None,
    ) -> Self:
        started = perf_counter()
        (NONE | POSITIVE).check("n_total", n_total)
        is_new = draft._network is None
        data = Labelled(draft, *training, is_new)
        extra = None if validation is None else Labelled(draft, *validation, False, "_val")
        seed = seed_from(self.random_state) if is_new else draft._checkpoint.seed
        is_float32 = self.precision is None and (
            data.table.is_float32 if is_new else draft._architecture.dtype == "float32"
        )
        precision = precision_of(self.precision, is_float32, self.solver)
        dtype = "float64" if precision == "float64" else "float32"
        fit = Fit(
            draft, prepare(draft, data, extra, groups, seed, dtype, is_partial), precision, seed, is_partial, n_total
        )
        try:
            fit.run(callback, started)
        except KeyboardInterrupt:
            if fit.has_result:
                self.__dict__ = draft.__dict__
            raise
        self.__dict__ = draft.__dict__
        return self

    def hidden_activations(self, X: Any, layer: int = -1) -> Array:
        """The outputs of one hidden layer, without dropout: shape (rows, units)."""
        self._current_network()
        n_hidden = self.n_layers_ - 2
        if not is_integer(layer) or not -n_hidden <= layer < n_hidden:
            raise ValueError(f"layer is {layer!r}, but the network has {n_hidden} hidden layer(s).")
        return self._outputs(X, Output.ACTIVATIONS, layer=layer % n_hidden)

    def sample_predictions(self, X: Any, n_samples: int, random_state: Any = None) -> Array:
        """Monte Carlo dropout: probabilities or values under fresh masks, of shape (n_samples, rows, ...)."""
        self._current_network()
        COUNT.check("n_samples", n_samples)
        dropout = self.resolved_params_["dropout"] if isinstance(self.dropout, str) else self.dropout
        check_all({name: RULES[name] for name in ("dropout", "input_dropout")}, self)
        rates = np.array([self.input_dropout, *per_layer("dropout", dropout, self.n_layers_ - 2, "hidden layers")])
        if not rates.any():
            raise ValueError(
                "sample_predictions needs dropout or input_dropout above zero: all samples would be equal."
            )
        generator = np.random.default_rng(seed_from(random_state))
        for index in range(n_samples):
            sampling = Sampling(rates, int(generator.integers(2**63)))
            sample = self._outputs(X, Output.PREDICTION, self._shaped, sampling=sampling)
            if index == 0:
                require_memory(sample.nbytes * n_samples, "The result", "Draw fewer samples.")
                samples = np.empty((n_samples, *sample.shape), sample.dtype)
            samples[index] = sample
        return samples

    def _shaped(self, predictions: Array) -> Array:
        return predictions

    def _saved_attributes(self) -> dict[str, Any]:
        if self._network is not None:
            self._current_network()
        return {name: value for name, value in vars(self).items() if name not in ("_network", "_takes_arrays")}

    def _restore(self) -> None:
        if not hasattr(self, "_architecture"):
            return
        arrays, architecture = self._assigned_weights(self._architecture)
        self._architecture.check(self._checkpoint)
        if architecture.sizes != self._architecture.sizes or self.n_features_in_ != self._schema.n_columns:
            raise ValueError("its weights do not fit its architecture")
        self._schema.check(architecture.sizes[0] if architecture.encoding is None else architecture.encoding.n_columns)
        self._publish(arrays)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.preprocess is not None
        return tags
