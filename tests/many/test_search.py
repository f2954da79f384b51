from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_score

from fastmlp import DivergenceError, MLPClassifier, MLPRegressor, MLPSearch
from fastmlp._many import search as search_module
from tests.data import assert_same_weights, classification, regression

QUICK = {"hidden_layer_sizes": (16,), "max_iter": 20, "n_iter_no_change": None, "random_state": 0}


def test_the_default_space_starts_from_the_estimator():
    X, y = classification()
    estimator = MLPClassifier(dropout=0.123, **QUICK)
    search = MLPSearch(estimator, n_trials=6, random_state=0).fit(X, y)
    results = pd.DataFrame(search.cv_results_)
    first = results["params"][0]
    assert first.items() <= estimator.get_params().items()
    assert {"hidden_layer_sizes", "activation", "learning_rate_init", "batch_size", "l1", "l2", "dropout"} <= set(first)
    assert len(results) == 6 and results["rank_test_score"][search.best_index_] == 1
    assert search.best_params_ == results["params"][search.best_index_]
    assert (search.predict_proba(X) == search.best_estimator_.predict_proba(X)).all()
    assert search.ensemble_.score(X, y) > 0.8


def test_cv_scores_are_those_of_cross_validation_and_the_winner_sees_every_row():
    X, y = regression()
    estimator = MLPRegressor.plain(learning_rate_init=0.02, **QUICK)
    grid = {"l2": [1e4, 0.1], "random_state": [0]}
    search = MLPSearch(estimator, grid, strategy="grid", cv=KFold(3), scoring="neg_mean_absolute_error").fit(X, y)
    winner = clone(estimator).set_params(l2=0.1)
    assert search.best_score_ == cross_val_score(winner, X, y, cv=KFold(3), scoring="neg_mean_absolute_error").mean()
    assert_same_weights(search.best_estimator_, winner.fit(X, y))


def test_an_early_stopped_winner_is_trained_again_on_all_rows():
    X, y = regression()
    best = MLPSearch(MLPRegressor.plain(early_stopping=True, **QUICK), {"l2": [0.1]}).fit(X, y).best_estimator_
    assert_same_weights(best, clone(best).set_params(early_stopping=False, max_iter=best.best_iteration_ + 1).fit(X, y))


def test_hopeless_trials_are_dropped_and_diverging_ones_survived():
    rates = [0.05, 0.04, 0.03, 0.02, 1e-7, 1e6, 0.06]
    estimator = MLPRegressor.plain(solver="sgd", batch_size=16, **QUICK)
    grid = MLPSearch(estimator, {"learning_rate_init": rates}, strategy="grid").fit(*regression())
    assert list(grid.cv_results_["status"]) == ["finished"] * 5 + ["diverged", "finished"]
    in_order = SimpleNamespace(rvs=lambda random_state: rates.pop(0))
    search = MLPSearch(estimator, {"learning_rate_init": in_order}, n_trials=7).fit(*regression())
    assert list(search.cv_results_["status"][3:6]) == ["finished", "pruned", "diverged"]
    with pytest.raises(DivergenceError, match="Every trial"):
        MLPSearch(estimator, {"learning_rate_init": [1e6]}).fit(*regression())


def test_max_time_ends_trials_that_would_never_end():
    estimator = MLPRegressor(**QUICK | {"max_iter": 10**9})
    search = MLPSearch(estimator, {"l2": np.arange(50.0)}, max_time=1.0).fit(*regression())
    assert set(search.cv_results_["status"]) == {"out_of_time"}
    assert search.score(*regression()) > 0


def test_finished_trials_are_kept_after_ctrl_c():
    scores = iter([0.1, 0.3, 0.2])

    def interrupt_the_fourth(*_):
        if (score := next(scores, None)) is None:
            raise KeyboardInterrupt
        return score

    X, y = regression()
    search = MLPSearch(MLPRegressor(**QUICK), scoring=interrupt_the_fourth, n_jobs=1)
    with pytest.raises(KeyboardInterrupt):
        search.fit(X, y)
    assert list(search.cv_results_["mean_test_score"]) == [0.1, 0.3, 0.2]
    assert search.best_index_ == 1
    assert search.predict(X).shape == search.ensemble_.predict(X).shape == y.shape


def test_the_ensemble_leaves_out_bad_trials(monkeypatch):
    monkeypatch.setattr(search_module, "KEPT_TRIALS", 3)
    grid = {"l2": [1e5, 0.0, 1e6, 0.01]}
    search = MLPSearch(MLPRegressor(learning_rate_init=0.03, **QUICK), grid, strategy="grid").fit(*regression())
    assert {member.l2 for member in search.ensemble_.estimators_} <= {0.0, 0.01}


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"strategy": "grid"}, "needs param_distributions"),
        ({"param_distributions": {"depth": [1]}}, "Invalid parameter 'depth'"),
        ({"param_distributions": {"dropout": [2]}}, "dropout must be"),
        ({"n_trials": 0}, "n_trials"),
    ],
)
def test_a_bad_search_is_refused(params, message):
    with pytest.raises(ValueError, match=message):
        MLPSearch(MLPRegressor(), **params).fit(*regression())


def test_classifiers_are_compared_by_their_log_loss_and_scored_by_accuracy(rng):
    X = rng.normal(size=(2000, 2))
    y = X[:, 0] + rng.logistic(size=2000) > 4
    search = MLPSearch(MLPClassifier(**QUICK), {"l2": [1e6, 0.0], "random_state": [0]}, strategy="grid", cv=KFold(2))
    search.fit(X, y)
    expected = cross_val_score(MLPClassifier(refit=False, **QUICK), X, y, cv=KFold(2), scoring="neg_log_loss").mean()
    assert search.best_params_["l2"] == 0 and search.best_score_ == pytest.approx(expected, rel=1e-5)
    assert search.score(X, y) == np.mean(search.predict(X) == y)


def test_listed_splits_count_rows_of_weight_zero_and_a_scorer_may_ignore_weights():
    (X, y), scored = regression(), []

    def scorer(model, X, y):
        scored.extend(y)
        return 0.0

    cv = [(np.arange(100), np.arange(100, 150))]
    MLPSearch(MLPRegressor(**QUICK), {"l2": [0]}, cv=cv, scoring=scorer).fit(X, y, np.arange(200) % 2)
    assert scored == list(y[101:150:2])


def test_the_default_searchs_ensemble_runs_its_trials_on_every_fold():
    X, y = regression(2000)
    ensemble = MLPSearch(MLPRegressor(**QUICK), n_trials=3).fit(X[:400], y[:400]).ensemble_
    assert len(ensemble.estimators_) % 5 == 0
    assert ensemble.oob_score_ == pytest.approx(ensemble.score(X[400:], y[400:]), abs=0.05)
