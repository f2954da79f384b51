"""``MLPSearch``."""

import math
import time
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fastmlp._checks import (
    BOOLEAN,
    COUNT,
    JOBS,
    NONE,
    POSITIVE,
    SPLITTER,
    VERBOSITY,
    Rule,
    check_all,
    is_integer,
    one_of,
    seed_from,
)
from fastmlp._core.records import Array
from fastmlp._estimators.base import BaseMLP
from fastmlp._many.ensemble import MLPEnsembleClassifier, MLPEnsembleRegressor
from fastmlp._many.members import Data
from fastmlp._many.race import Outcome, finish
from fastmlp._many.selection import select
from fastmlp._many.space import candidates
from fastmlp._many.trials import REFIT_COST, Plan, Trial, bars_from, on_all_rows, results_of, run_trial
from fastmlp._many.workers import Workers
from fastmlp._saving.saveable import public
from fastmlp._training import splits
from fastmlp._training.divergence import DivergenceError

FOLDS = 5  # without cv, trials are compared on the first
KEPT_TRIALS = 32  # whose models stay in memory, for the ensemble
TRIALS_SHARE = 0.6  # of max_time; the rest is for the winners
FOLDS_COST = 7  # in trials
MOST_KINDS = 8  # of the trials that go on to the other folds

RULES = {
    "estimator": Rule("a fastmlp MLPClassifier or MLPRegressor", lambda x: isinstance(x, BaseMLP)),
    "strategy": one_of("random", "grid"),
    "n_trials": COUNT,
    "max_time": NONE | POSITIVE,
    "cv": NONE | COUNT | SPLITTER | Rule("an iterable of splits", lambda x: np.iterable(x) and not isinstance(x, str)),
    "refit": BOOLEAN,
    "n_jobs": JOBS,
    "verbose": VERBOSITY,
}


@public
@dataclass(eq=False, repr=False)
class MLPSearch(MetaEstimatorMixin, BaseEstimator):
    """Searches an estimator's hyperparameters, and builds an ensemble from the trials.

    Parameters
    ----------
    estimator : MLPClassifier or MLPRegressor
        The model whose parameters are varied.
    param_distributions : dict, list of dicts, or None
        As in scikit-learn's searches. None is a default space, whose first trial is the estimator as given.
    strategy : {"random", "grid"}
        A grid runs all its points in full, whatever ``n_trials``.
    n_trials : int
        The number of settings that a random search tries.
    max_time : float or None
        Seconds for the whole search.
    scoring : scikit-learn scorer or None
        None compares trials by minus the log loss, or by R².
    cv : int, splitter, iterable of splits, or None
        None holds out a fifth of the rows, or uses the estimator's ``validation_split``.
    refit : bool
        Train the winner and the ensemble's members again, on training and validation rows together.
    n_jobs, random_state, verbose
        As in the ensembles.
    """

    estimator: Any
    param_distributions: Any = None
    _: KW_ONLY
    strategy: str = "random"
    n_trials: int = 32
    max_time: float | None = None
    scoring: Any = None
    cv: Any = None
    refit: bool = True
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Runs the search. After Ctrl-C, the attributes describe the trials that had finished."""
        started, allowed = time.time(), self.max_time or math.inf
        check_all(RULES, self)
        seed = seed_from(self.estimator.random_state if self.random_state is None else self.random_state)
        points = candidates(self.estimator, self.param_distributions, self.strategy, self.n_trials, seed)
        estimators = [self._estimator_at(point, index, seed) for index, point in enumerate(points)]
        data = Data(estimators, type(self).__name__, X, y, sample_weight, groups)
        by_log_loss = self.scoring is None and is_classifier(self.estimator)
        scorer = None if by_log_loss else check_scoring(self.estimator, self.scoring)
        compared, spare = self._splits(data, seed)
        plan = Plan(None, compared, self.cv is None, scorer, {}, started + TRIALS_SHARE * allowed)

        trials: dict[int, Trial] = {}
        try:
            with Workers(data, self.n_jobs, self.verbose, self.estimator.verbose) as workers:
                self._run_trials(workers, plan, estimators, trials)
                if not _ranked(trials):
                    raise _no_result(trials)
                self._conclude(workers, data, points, trials, spare, seed, started + allowed)
        except KeyboardInterrupt:
            if _ranked(trials):
                with Workers(data, 1, False, False) as workers:
                    self._conclude(workers, data, points, trials, [], seed, deadline=0)
            raise
        return self

    def _estimator_at(self, point: dict[str, Any], index: int, seed: int) -> Any:
        estimator = clone(self.estimator)
        if index > 0 or estimator.random_state is None:  # different seeds make a better ensemble
            estimator.set_params(random_state=(seed + index) % 2**32)
        estimator.set_params(**point)
        return estimator.set_params(random_state=seed_from(estimator.random_state))

    def _splits(self, data: Data, seed: int) -> tuple[list[splits.Split], list[splits.Split]]:
        """Those that compare the trials, and those that are left for the ensemble."""
        main, spare = data.main, []
        if is_integer(self.cv):
            parts = splits.folds(main, self.cv, seed)
        elif self.cv is not None:
            parts = splits.from_splitter(main, self.cv)
        elif self.estimator.validation_split is not None:
            parts = splits.from_splitter(main, self.estimator.validation_split)[-1:]
        elif (
            self.param_distributions is None
            and self.refit
            and splits.units_and_strata(main, main.rows)[0].max() > 2 * FOLDS
        ):
            first, *spare = splits.folds(main, FOLDS, seed)
            parts = [first]
        else:
            parts = [splits.hold_out(main, main.kept, 1 / FOLDS, seed)]
        if not all(part.validates for part in parts):
            raise ValueError(f"Too few rows to hold any out for comparing trials: n_samples={len(main.rows)}.")
        return parts, spare

    def _run_trials(self, workers: Workers, plan: Plan, estimators: list[Any], trials: dict[int, Trial]) -> None:
        """The first quarter run in full, and set the bar for the rest. A grid has no bar."""
        n_first = len(estimators) if self.strategy == "grid" else max(len(estimators) // 4, 4)
        for offset, wave in ((0, estimators[:n_first]), (n_first, estimators[n_first:])):
            bars = bars_from([trials[index] for index in sorted(trials)])
            plans = [plan._replace(estimator=estimator, bars=bars) for estimator in wave]
            for index, trial in workers.as_completed(run_trial, plans):
                if trial is not None:
                    trials[offset + index] = trial
                for dropped in _ranked(trials)[KEPT_TRIALS:]:
                    trials[dropped] = trials[dropped]._replace(members=[], held_out=None)

    def _conclude(
        self,
        workers: Workers,
        data: Data,
        points: list[dict[str, Any]],
        trials: dict[int, Trial],
        spare: list[splits.Split],
        seed: int,
        deadline: float,
    ) -> None:
        ranked = _ranked(trials)
        best = ranked[0]
        held_out: list[Any] = [trials[index].held_out for index in ranked]
        rows, outputs = held_out[0][0], [values for _, values in held_out]
        shares, mixed = select(data.main, rows, outputs, trials[best].members[0].estimator, seed)
        chosen = {ranked[i]: shares[i] for i in np.argsort(-shares, kind="stable") if shares[i]}

        costs = (
            FOLDS_COST * np.cumsum([trials[index].seconds for index in chosen][:MOST_KINDS]) / max(workers.n_jobs, 1)
        )
        n_kinds = int(np.sum(costs < deadline - time.time() - REFIT_COST * trials[best].seconds)) if spare else 0
        goes_on = n_kinds >= min(2, len(chosen))

        kept = {index: trials[index].members for index in ([best] if goes_on else [best, *chosen])}
        if self.refit:
            tasks = [(trials[index], self.cv is None, deadline) for index in kept]
            for index, member in zip(list(kept), workers.map(on_all_rows, tasks), strict=True):
                kept[index] = kept[index] if member is None else [member]
        if goes_on:
            firsts = [trials[index].members[0] for index in chosen][:n_kinds]
            outcome: Outcome = finish(workers, data, firsts, spare, True, seed)
        else:
            weights = np.array([share / len(kept[index]) for index, share in chosen.items() for _ in kept[index]])
            outcome = [member for index in chosen for member in kept[index]], weights, (rows, mixed)

        ensemble = (MLPEnsembleClassifier if is_classifier(self.estimator) else MLPEnsembleRegressor)(self.estimator)
        self.ensemble_ = ensemble._assemble(workers, data, *outcome, seed, deadline)
        self.cv_results_ = results_of(points, trials)
        self.best_index_ = sorted(trials).index(best)
        self.best_params_, self.best_score_, winner = points[best], trials[best].score, kept[best][0]
        self.best_estimator_ = winner.estimator._showing(winner.fitted)

    def predict(self, X: Any, **options: Any) -> Any:
        """The best estimator's predictions."""
        return self._best.predict(X, **options)

    @available_if(lambda self: is_classifier(self.estimator))
    def predict_proba(self, X: Any) -> Array:
        """The best estimator's probabilities."""
        return self._best.predict_proba(X)

    @available_if(lambda self: is_classifier(self.estimator))
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithms of the best estimator's probabilities."""
        return self._best.predict_log_proba(X)

    @available_if(lambda self: is_classifier(self.estimator))
    def decision_function(self, X: Any) -> Array:
        """The best estimator's logits."""
        return self._best.decision_function(X)

    def explain(self, X: Any, background: Any, **options: Any) -> Any:
        """The best estimator's Shapley values."""
        return self._best.explain(X, background, **options)

    def to_onnx(self, path: Any = None) -> Any:
        """The best estimator as an ONNX graph."""
        return self._best.to_onnx(path)

    def score(self, X: Any, y: Any, **options: Any) -> float:
        """The best estimator's score, by ``scoring``; without it, the accuracy or R²."""
        return float(check_scoring(self._best, self.scoring)(self._best, X, y, **options))

    @property
    def _best(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    classes_ = property(lambda self: self._best.classes_)
    columns_ = property(lambda self: self._best.columns_)
    feature_importances_ = property(lambda self: self._best.feature_importances_)
    n_features_in_ = property(lambda self: self._best.n_features_in_)
    feature_names_in_ = property(lambda self: self._best.feature_names_in_)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)


def _ranked(trials: dict[int, Trial]) -> list[int]:
    """The trials that have a model, the best first."""
    usable = [index for index, trial in trials.items() if trial.members and not math.isnan(trial.score)]
    return sorted(usable, key=lambda index: (-trials[index].score, index))


def _no_result(trials: dict[int, Trial]) -> ValueError:
    if not trials:
        return ValueError("max_time ran out before any trial could start.")
    if all(trial.status == "diverged" for trial in trials.values()):
        return DivergenceError("Every trial diverged. Search lower values of learning_rate_init, or scale the data.")
    return ValueError("scoring gave NaN for every trial. Use more rows, or another scoring.")
