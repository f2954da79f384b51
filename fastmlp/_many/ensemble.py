"""``MLPEnsembleClassifier`` and ``MLPEnsembleRegressor``."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import entr
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.metrics import accuracy_score
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from fastmlp._checks import COUNT, FRACTION, JOBS, SPLITTER, VERBOSITY, check_all, one_of, seed_from
from fastmlp._core.records import Array
from fastmlp._estimators import defaults
from fastmlp._estimators.chunks import in_chunks
from fastmlp._estimators.classifier import MLPClassifier
from fastmlp._estimators.regressor import MLPRegressor
from fastmlp._estimators.targets import middle_r2
from fastmlp._many import intervals, resampling
from fastmlp._many.members import Data, HeldOut, Part, fit_on, held_out_outputs, outputs_of, pooled, refitted
from fastmlp._many.workers import Workers
from fastmlp._saving.saveable import Saveable, public
from fastmlp._table.frames import Table

CHUNK_ROWS = 2**16
RULES = {
    "n_estimators": COUNT,
    "resample": one_of("folds", "bootstrap", None) | SPLITTER,
    "n_jobs": JOBS,
    "verbose": VERBOSITY,
}


@dataclass(eq=False, repr=False)
class Ensemble(Saveable, BaseEstimator, ABC):
    """Parameters
    ----------
    estimator : estimator or None
        The model of each member. None is the default estimator with wider layers, and with
        ``preprocess="scale"`` in every third member.
    n_estimators : int
        A splitter decides this itself.
    resample : "folds", "bootstrap", a scikit-learn splitter, or None
        Each member stops early on the rows that it leaves out. With None, all train on the same rows.
    n_jobs : int or None
        Members trained at once. None uses every core, or joblib's active backend. It never changes the result.
    random_state : int, RandomState, Generator or None
    verbose : bool or None
        Show a progress bar. None shows it on a terminal, or if the estimator is verbose.
    """

    estimator: Any = None
    _: KW_ONLY
    n_estimators: int = 5
    resample: Any = "folds"
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool | None = None

    _member_type: ClassVar[Any]

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """``groups`` keeps each group on one side of every member's split."""
        check_all(RULES, self)
        template = self._template()
        if not isinstance(template, self._member_type):
            raise TypeError(f"estimator must be a fastmlp.{self._member_type.__name__}; got {template!r}.")
        data = Data(template, X, y, sample_weight, groups)
        seed = seed_from(template.random_state if self.random_state is None else self.random_state)
        parts = self._parts(data, template, seed)
        seeds = np.random.default_rng(seed).integers(2**32, size=len(parts)).tolist()
        refit = template.refit
        if refit == "auto":  # a bootstrap's or a splitter's rows are the user's choice
            refit = "continue" if self.resample in ("folds", None) and defaults.may_continue(template) else False
        tasks = []
        for index, (own_seed, part) in enumerate(zip(seeds, parts, strict=True)):
            params = defaults.member_params(len(data.rows), index) if self.estimator is None else {}
            tasks.append((clone(template).set_params(random_state=own_seed, **params), part, refit))
        with Workers(data, self.n_jobs, self.verbose, template.verbose) as workers:
            members, outputs = zip(*workers.map(_fit_member, tasks), strict=True)
            held_out = pooled(data, parts, list(outputs))
            return self._assemble(workers, data, list(members), np.ones(len(members)), held_out, seed)

    def _template(self) -> Any:
        return self._member_type() if self.estimator is None else self.estimator

    def _parts(self, data: Data, template: Any, seed: int) -> list[Part]:
        if self.resample == "folds":
            return resampling.folds(data, self.n_estimators, seed)
        if self.resample == "bootstrap":
            return resampling.bootstrap(data, self.n_estimators, seed)
        if self.resample is not None:
            return resampling.from_splitter(data, self.resample)
        if template.validation_split is not None:
            return resampling.from_splitter(data, template.validation_split)[-1:] * self.n_estimators
        fraction = defaults.validation_fraction(template, len(data.rows)) if defaults.holds_out(template) else 0
        return [resampling.hold_out(data, fraction, seed)] * self.n_estimators

    def _assemble(
        self,
        workers: Workers,
        data: Data,
        members: list[Any],
        weights: Array,
        held_out: HeldOut,
        seed: int,
        deadline: float = math.inf,
    ) -> Self:
        fitted = {"estimators_": members, "weights_": weights / weights.sum()}
        fitted |= {name: value for name, value in vars(members[0]).items() if name.endswith("_in_")}
        fitted |= self._learn_from(data, members[0], held_out)
        if data.classes is None:
            fitted["_spread"] = intervals.learn_spread(workers, data, held_out, members[0], seed, deadline)
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(fitted)
        return self

    @abstractmethod
    def _learn_from(self, data: Data, member: Any, held_out: HeldOut) -> dict[str, Any]:
        """The fitted attributes that come from the held-out rows."""

    def _combine(self, X: Any, combine: Callable[[Array, Any], Array]) -> Array:
        """``combine(every member's outputs, their rows of X)``, a chunk of rows at a time."""
        check_is_fitted(self)
        table, classes = Table(X), getattr(self, "classes_", None)

        def compute(first: int) -> Array:
            rows = X if table.shape[0] <= CHUNK_ROWS else table.take(slice(first, first + CHUNK_ROWS))
            return combine(np.array([outputs_of(member, rows, classes) for member in self.estimators_]), rows)

        return in_chunks(table.shape[0], CHUNK_ROWS, compute)

    def _mean(self, outputs: Array, _: Any = None) -> Any:
        return sum(weight * values for weight, values in zip(self.weights_, outputs, strict=True))

    def _restore(self) -> None:
        members = getattr(self, "estimators_", [])
        if len(members) != len(getattr(self, "weights_", [])) or not all(
            isinstance(m, self._member_type) for m in members
        ):
            raise ValueError("its members do not fit it")

    def __sklearn_tags__(self) -> Any:
        return get_tags(self._template())


def _fit_member(data: Data, task: tuple[Any, Part, bool | str]) -> tuple[Any, Array | None]:
    """The held-out outputs are taken before any refit trains on those rows."""
    estimator, part, refit = task
    member = fit_on(data, estimator, part, refit=False)
    outputs = held_out_outputs(data, member, part)
    if refit and member.early_stopping and outputs is not None:
        member = refitted(data, member, part, refit)
    return member, outputs


@public
class MLPEnsembleClassifier(ClassifierMixin, Ensemble):
    __doc__ = f"The mean of several classifiers' probabilities.\n\n    {Ensemble.__doc__}"
    _member_type = MLPClassifier

    def predict(self, X: Any) -> Array:
        return self._combine(X, lambda outputs, _: _labels(self._mean(outputs), self.classes_, self._is_multilabel))

    def predict_proba(self, X: Any) -> Array:
        return self._combine(X, self._mean)

    def predict_uncertainty(self, X: Any) -> Array:
        """The members' disagreement for each row: the entropy of their mean less their mean entropy, in nats."""

        def entropy(chances: Array) -> Array:
            return (entr(chances) + self._is_multilabel * entr(np.maximum(1 - chances, 0))).sum(axis=-1)

        return self._combine(X, lambda p, _: np.maximum(entropy(self._mean(p)) - self._mean(entropy(p)), 0))

    def _learn_from(self, data: Data, member: Any, held_out: HeldOut) -> dict[str, Any]:
        is_multilabel, score = data.y.ndim == 2, None
        if held_out is not None:
            rows, chances = held_out
            guesses = _labels(chances, np.arange(chances.shape[1]), is_multilabel)
            score = float(accuracy_score(data.numbers[rows], guesses, sample_weight=data.weights_of(rows)))
        return {"classes_": data.classes, "_is_multilabel": is_multilabel, "oob_score_": score}


def _labels(chances: Array, classes: Array, is_multilabel: bool) -> Array:
    return (chances > 0.5).astype(int) if is_multilabel else classes[chances.argmax(axis=1)]


@public
class MLPEnsembleRegressor(RegressorMixin, Ensemble):
    __doc__ = f"The mean of several regressors, with calibrated intervals.\n\n    {Ensemble.__doc__}"
    _member_type = MLPRegressor

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """``return_std`` adds the whole predictive deviation, noise included."""
        if not return_std:
            return self._combine(X, self._mean)
        both = self._combine(X, lambda outputs, rows: np.stack(self._mean_and_deviation(outputs, rows), axis=-1))
        return both[..., 0], both[..., 1]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Lower and upper bounds: shape (rows, 2), or (rows, outputs, 2)."""
        FRACTION.check("coverage", coverage)
        reach = intervals.deviations_to_cover(self._calibration(), coverage)

        def bounds(outputs: Array, rows: Any) -> Array:
            mean, deviation = self._mean_and_deviation(outputs, rows)
            return np.stack([mean - reach * deviation, mean + reach * deviation], axis=-1)

        return self._combine(X, bounds)

    def predict_uncertainty(self, X: Any) -> Array:
        """The members' disagreement alone: the standard deviation of their predictions."""
        return self._combine(X, self._disagreement)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², of the middle quantile if there are several."""
        return middle_r2(y, self.predict(X), sample_weight, self.estimators_[0])

    def _disagreement(self, outputs: Array, _: Any = None) -> Array:
        return np.sqrt(self._mean(np.square(outputs - self._mean(outputs))))

    def _mean_and_deviation(self, outputs: Array, rows: Any) -> tuple[Array, Array]:
        return self._mean(outputs), intervals.deviations(self._calibration(), rows, self._disagreement(outputs))

    def _calibration(self) -> dict[str, Any]:
        check_is_fitted(self)
        if self._spread is None:
            raise ValueError(
                "Intervals and return_std need held-out rows (use resample='folds'), and members that predict one"
                " value for each target, not a sequence of quantiles."
            )
        return self._spread

    def _learn_from(self, data: Data, member: Any, held_out: HeldOut) -> dict[str, Any]:
        if held_out is None:
            return {"oob_score_": None}
        rows, predictions = held_out
        return {"oob_score_": middle_r2(data.numbers[rows], predictions, data.weights_of(rows), member)}
