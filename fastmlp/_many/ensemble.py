"""``MLPEnsembleClassifier`` and ``MLPEnsembleRegressor``."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from itertools import cycle
from typing import Any, ClassVar, Self, cast

import numpy as np
from scipy.special import entr
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.utils import get_tags

from fastmlp._checks import AUTO, COUNT, FRACTION, JOBS, SPLITTER, VERBOSITY, check_all, one_of, seed_from
from fastmlp._core.records import Array
from fastmlp._estimators.classifier import Classifies, MLPClassifier
from fastmlp._estimators.explainable import Explainable
from fastmlp._estimators.regressor import MLPRegressor
from fastmlp._many.intervals import learn_spread
from fastmlp._many.members import Data, HeldOut, Member, pooled, refitted, trained
from fastmlp._many.race import race
from fastmlp._many.workers import Workers
from fastmlp._model.mixture import Mixture, Spread
from fastmlp._model.model import Model
from fastmlp._model.prediction import Chunk, for_rows
from fastmlp._saving.saveable import Saveable, public
from fastmlp._training import defaults, splits
from fastmlp._training.dataset import Dataset, check_order, pick
from fastmlp._training.parameters import nested_doc
from fastmlp._training.targets import middle_r2

USUAL_MEMBERS = 5
RULES = {
    "n_estimators": AUTO | COUNT,
    "resample": one_of("folds", "bootstrap", None) | SPLITTER,
    "n_jobs": JOBS,
    "verbose": VERBOSITY,
}


@dataclass(eq=False, repr=False)
class Ensemble(Explainable, Saveable, BaseEstimator):
    """Each member trains on some of the rows, and stops early on the others.

    Parameters
    ----------
    estimator : estimator or None
        The model of each member. None tries several kinds of member, and lets their held-out rows decide the mix.
    n_estimators : int or "auto"
        "auto" is five, or four or five of each kind. A number is the count of members, which then take the kinds in
        turn and weigh the same. A splitter decides the count itself.
    resample : "folds", "bootstrap", a scikit-learn splitter, or None
        Each member stops early on the rows that it leaves out. With None, all train on the same rows.
    n_jobs : int or None
        Members trained at once. None uses every core, or joblib's active backend. It never changes the result.
    random_state : int, RandomState, Generator or None
        Decides the splits and each member's seed.
    verbose : bool or None
        Show a progress bar. None shows it on a terminal, or if the estimator is verbose.
    """

    estimator: Any = None
    _: KW_ONLY
    n_estimators: Any = "auto"
    resample: Any = "folds"
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool | None = None

    _member_type: ClassVar[Any]
    _fitted = cast(Any, None)  # its members and their Mixture

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Trains the members. ``groups`` keeps each group on one side of every member's split."""
        check_all(RULES, self)
        template = self._template()
        if not isinstance(template, self._member_type):
            raise TypeError(f"estimator must be a fastmlp.{self._member_type.__name__}; got {template!r}.")
        data = Data([template], type(self).__name__, X, y, sample_weight, groups)
        seed = seed_from(template.random_state if self.random_state is None else self.random_state)
        is_race = self.estimator is None and self.n_estimators == "auto"
        count, most_kinds = defaults.race_size(len(data.main.rows)) if is_race else (self.n_estimators, 1)
        parts = self._splits(data.main, template, USUAL_MEMBERS if count == "auto" else count, seed)
        kinds = [template]
        if self.estimator is None:
            kinds = [clone(template).set_params(**params) for params in defaults.MEMBER_KINDS]
        with Workers(data, self.n_jobs, self.verbose, template.verbose) as workers:
            if is_race:
                return self._assemble(workers, data, *race(workers, data, kinds, parts, most_kinds, seed), seed)
            seeds = np.random.default_rng(seed).integers(2**32, size=len(parts)).tolist()
            estimators = [clone(kind).set_params(random_state=own) for kind, own in zip(cycle(kinds), seeds)]
            members = workers.map(_fit_member, list(map(Member, estimators, parts)))
            held_out = pooled(members, len(data.main.y))
            return self._assemble(workers, data, members, np.ones(len(members)), held_out, seed)

    def _template(self) -> Any:
        return self._member_type() if self.estimator is None else self.estimator

    def _splits(self, data: Dataset, template: Any, count: int, seed: int) -> list[splits.Split]:
        if self.resample == "folds":
            return splits.folds(data, count, seed)
        if self.resample == "bootstrap":
            return splits.bootstrap(data, count, seed)
        if self.resample is not None:
            return splits.from_splitter(data, self.resample)
        return [splits.usual_split(data, template._settings(seed=seed))] * count

    def _assemble(
        self,
        workers: Workers,
        data: Data,
        members: list[Member],
        weights: Array,
        held_out: HeldOut,
        seed: int,
        deadline: float = math.inf,
    ) -> Self:
        classes, estimators = data.main.target.classes, []
        for member in members:  # one that comes from another process has a copy of the schema
            model = replace(member.fitted.model, schema=data.of(member.estimator).schema)
            estimators.append(member._replace(fitted=member.fitted._replace(model=model)).published())
        spread = learn_spread(workers, data, members, weights, held_out, seed, deadline) if classes is None else None
        score = None if held_out is None else _score(data.main, *held_out)
        self._fitted = estimators, Mixture(weights / weights.sum(), classes, score, spread)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def _current(self) -> tuple[list[Any], Mixture]:
        if self._fitted is None:
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")
        return self._fitted

    _mixed = _current
    estimators_ = property(lambda self: self._current()[0])
    weights_ = property(lambda self: self._current()[1].weights)
    oob_score_ = property(lambda self: self._current()[1].oob_score)
    columns_ = property(lambda self: self.estimators_[0].columns_)
    n_features_in_ = property(lambda self: self.estimators_[0].n_features_in_)
    feature_names_in_ = property(lambda self: self.estimators_[0].feature_names_in_)

    def _for_rows(self, X: Any, compute: Callable[[Mixture, list[Model], Chunk], Array], width: int = 1) -> Array:
        members, mixture = self._current()
        models = [member._current().model for member in members]
        readers = models + ([] if mixture.spread is None else mixture.spread.models)
        owner, n_threads = type(self).__name__, members[0].n_threads
        return for_rows(X, readers, lambda chunk: compute(mixture, models, chunk), owner, n_threads, width)

    def _state(self) -> Any:
        return self._fitted

    def _set_state(self, state: Any) -> None:
        if state is not None:
            members, mixture = state
            if not all(isinstance(member, self._member_type) for member in members):
                raise ValueError("its members do not fit it")
            mixture.check([member._current().model for member in members])
            self._fitted = members, mixture

    def __sklearn_tags__(self) -> Any:
        return get_tags(self._template())


def _fit_member(data: Data, member: Member) -> Member:
    return refitted(data, trained(data, member))


def _score(data: Dataset, rows: Array, predictions: Array) -> float:
    """The accuracy or R2."""
    truth, weights = data.numbers[rows], pick(data.weights, rows)
    if data.target.classes is None:
        return middle_r2(data.exact_targets(rows), predictions, weights, data.target)
    guesses = _labels(predictions, np.arange(predictions.shape[1]), data.target.is_multilabel)
    return float(accuracy_score(truth, guesses, sample_weight=weights))


def _labels(chances: Array, classes: Array, is_multilabel: bool) -> Array:
    return (chances > 0.5).astype(int) if is_multilabel else classes[chances.argmax(axis=1)]


@public
class MLPEnsembleClassifier(Classifies, Ensemble):
    __doc__ = f"The mean of several classifiers' probabilities.\n\n    {nested_doc(Ensemble)}"
    _member_type = MLPClassifier

    classes_ = property(lambda self: self._current()[1].classes)

    def predict(self, X: Any) -> Array:
        """The likeliest class, or a 0/1 matrix of labels."""

        def labels(mixture: Mixture, models: list[Model], chunk: Chunk) -> Array:
            return _labels(mixture.mean(models, chunk), self.classes_, models[0].target.is_multilabel)

        return self._for_rows(X, labels)

    def predict_proba(self, X: Any) -> Array:
        """The probabilities, of shape (rows, classes), in the order of ``classes_``."""
        return self._for_rows(X, Mixture.mean)

    def predict_uncertainty(self, X: Any) -> Array:
        """The members' disagreement for each row: the entropy of their mean less their mean entropy, in nats."""

        def information(mixture: Mixture, models: list[Model], chunk: Chunk) -> Array:
            def entropy(chances: Any) -> Array:
                return (entr(chances) + models[0].target.is_multilabel * entr(np.maximum(1 - chances, 0))).sum(axis=1)

            mean: Any = 0
            mean_entropy: Any = 0
            for weight, chances in mixture.outputs(models, chunk):
                mean, mean_entropy = mean + weight * chances, mean_entropy + weight * entropy(chances)
            return np.maximum(entropy(mean) - mean_entropy, 0)

        return self._for_rows(X, information)


@public
class MLPEnsembleRegressor(RegressorMixin, Ensemble):
    __doc__ = f"The mean of several regressors, with calibrated intervals.\n\n    {nested_doc(Ensemble)}"
    _member_type = MLPRegressor

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The members' mean. ``return_std`` adds the whole predictive deviation, noise included."""
        if not return_std:
            return self._for_rows(X, Mixture.mean)
        both = self._with_deviations(X, lambda mean, deviation: [mean, deviation])
        return both[..., 0], both[..., 1]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Lower and upper bounds: shape (rows, 2), or (rows, outputs, 2)."""
        FRACTION.check("coverage", coverage)
        reach = self._spread().deviations_to_cover(coverage)
        floors = self.estimators_[0]._current().model.target.floors
        lowest = -np.inf if floors is None else floors
        return self._with_deviations(X, lambda mean, std: [np.maximum(mean - reach * std, lowest), mean + reach * std])

    def predict_uncertainty(self, X: Any) -> Array:
        """The members' disagreement alone: the standard deviation of their predictions."""
        return self._for_rows(X, lambda mixture, *rest: mixture.mean_and_disagreement(*rest)[1], self._width)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², of the middle quantile if there are several."""
        check_order(X, y=y, sample_weight=sample_weight)
        return middle_r2(y, self.predict(X), sample_weight, self.estimators_[0]._current().model.target)

    @property
    def _width(self) -> int:
        return int(len(self.estimators_) * self.estimators_[0].n_outputs_)

    def _with_deviations(self, X: Any, pair: Callable[[Array, Array], list[Array]]) -> Array:
        spread = self._spread()

        def compute(mixture: Mixture, models: list[Model], chunk: Chunk) -> Array:
            mean, disagreement = mixture.mean_and_disagreement(models, chunk)
            return np.stack(pair(mean, spread.deviations(chunk, disagreement)), axis=-1)

        return self._for_rows(X, compute, self._width)

    def _spread(self) -> Spread:
        if (spread := self._current()[1].spread) is None:
            raise ValueError(
                "Intervals and return_std need held-out rows (use resample='folds'), and members that predict one"
                " value for each target, not a sequence of quantiles."
            )
        return spread
