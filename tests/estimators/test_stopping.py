import numpy as np
import optuna
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import PredefinedSplit, TimeSeriesSplit

from fastmlp import MLPClassifier, MLPRegressor
from fastmlp._training.splits import random_share
from tests.data import assert_same_weights, classification, regression

OVERFITS = {"early_stopping": True, "learning_rate_init": 0.03, "batch_size": 16, "random_state": 0, "tol": 0.0}


@pytest.mark.parametrize(
    ("params", "callback", "reason"),
    [
        ({}, None, "n_iter_no_change"),
        ({"solver": "lbfgs"}, None, "n_iter_no_change"),
        ({"n_iter_no_change": None, "max_iter": 60, "average": 0.5}, None, "max_iter"),
        ({"n_iter_no_change": None, "max_iter": 10**9, "max_time": 0.5}, None, "max_time"),
        ({"n_iter_no_change": None}, lambda report: report.epoch == 50, "callback"),
    ],
)
def test_the_best_epoch_is_restored_on_every_way_out(rng, params, callback, reason):
    X, y = classification(160, 20)
    weights = rng.uniform(0.5, 2, 80)
    model = MLPClassifier.plain(**OVERFITS | params)
    model.fit(X[:80], y[:80], X_val=X[80:], y_val=y[80:], sample_weight_val=weights, callback=callback)
    assert model.stop_reason_ == reason
    assert model.best_iteration_ == np.argmin(model.validation_loss_curve_) < model.n_iter_ - 1
    best = model.best_iteration_
    loss = metrics.log_loss(y[80:], model.predict_proba(X[80:]), sample_weight=weights)
    assert model.validation_loss_curve_[best] == pytest.approx(loss)
    assert model.best_validation_score_ == pytest.approx(model.score(X[80:], y[80:], weights))
    assert model.training_loss_curve_[best] == pytest.approx(metrics.log_loss(y[:80], model.predict_proba(X[:80])))
    assert model.training_scores_[best] == pytest.approx(model.score(X[:80], y[:80]))


def test_without_early_stopping_validation_only_records():
    X, y = regression()
    y = np.c_[y, X[:, 2]]
    settings = {"max_iter": 9, "n_iter_no_change": None, "random_state": 0, "dropout": 0.5, "preprocess": "scale"}
    watched = MLPRegressor.plain(**settings).fit(X[:150], y[:150], X_val=X[150:], y_val=y[150:])
    assert_same_weights(watched, MLPRegressor.plain(**settings).fit(X[:150], y[:150]))
    assert watched.validation_scores_[-1] == pytest.approx(watched.score(X[150:], y[150:]))


@pytest.mark.parametrize("scoring", ["f1_macro", metrics.make_scorer(metrics.cohen_kappa_score)])
def test_any_scorer_can_be_watched(scoring):
    X, y = classification(300)
    y = np.array(["a", "b", "c"])[y]
    model = MLPClassifier.plain(scoring=scoring, **OVERFITS).fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    assert model.best_validation_score_ == max(model.validation_scores_)
    assert model.best_validation_score_ == metrics.get_scorer(scoring)(model, X[200:], y[200:])


def test_brier_score_is_watched():
    X, y = classification(300, 20)
    briers = []
    for epochs in range(1, 13):
        model = MLPClassifier.plain(**OVERFITS | {"early_stopping": False}, max_iter=epochs, n_iter_no_change=None)
        briers.append(np.sum((model.fit(X[:200], y[:200]).predict_proba(X[200:]) - np.eye(3)[y[200:]]) ** 2))
    model.set_params(early_stopping=True, scoring="brier").fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    assert model.best_iteration_ == np.argmin(briers)


def test_the_split_is_stratified_and_leaves_every_class_in_training():
    strata = np.repeat(np.arange(23), [500, 300, 180] + [1] * 20)
    for seed in range(5):
        assert list(np.bincount(strata[random_share(1000, 0.1, strata, seed)])) == [50, 30, 18]


@pytest.mark.parametrize("n_rows", [2, 3, 5])
def test_data_too_small_to_split_still_fits(n_rows):
    X, y = np.arange(n_rows)[:, None], np.arange(n_rows) >= n_rows / 2
    model = MLPClassifier(random_state=0).fit(X, y)
    assert model.validation_loss_curve_ is None
    assert model.score(X, y) == 1


def test_a_splitters_last_split_is_used():
    X, y = regression()
    split = MLPRegressor(validation_split=TimeSeriesSplit(3), random_state=0).fit(X, y)
    assert_same_weights(split, MLPRegressor(random_state=0).fit(X[:150], y[:150], X_val=X[150:], y_val=y[150:]))


def test_groups_stay_on_one_side(rng):
    groups = np.repeat(np.arange(40), 5)
    X, y = rng.normal(size=(40, 10))[groups] + 0.01 * rng.normal(size=(200, 10)), rng.normal(size=40)[groups]
    model = MLPRegressor(random_state=0, validation_fraction=0.3)
    assert model.fit(X, y).best_validation_score_ > 0.9
    assert model.fit(X, y, groups=groups).best_validation_score_ < 0.5


@pytest.mark.parametrize("own_validation", [False, True])
def test_refit_trains_on_all_rows_for_the_best_number_of_epochs(own_validation):
    X, y = regression()
    model = MLPRegressor.plain(refit=True, l2=1.0, **OVERFITS)
    if own_validation:
        model.fit(X[:150], y[:150], X_val=X[150:], y_val=y[150:])
    else:
        model.fit(X, y)
    settings = OVERFITS | {"early_stopping": False, "max_iter": model.best_iteration_ + 1, "n_iter_no_change": None}
    assert_same_weights(model, MLPRegressor.plain(l2=1.0, **settings).fit(X, y))


def test_rows_of_weight_zero_influence_nothing(rng):
    X, y = classification()
    weights = rng.integers(0, 3, len(X))
    spoilt_X, spoilt_y = np.where(weights[:, None] == 0, np.inf, X), np.where(weights == 0, 9, y)
    kept, folds = weights > 0, np.where(np.arange(len(X)) % 5, -1, 0)
    for whole, part in ((None, None), (PredefinedSplit(folds), PredefinedSplit(folds[kept]))):
        spoilt = MLPClassifier(random_state=0, validation_split=whole).fit(spoilt_X, spoilt_y, weights)
        clean = MLPClassifier(random_state=0, validation_split=part).fit(X[kept], y[kept], weights[kept])
        assert_same_weights(spoilt, clean)
        assert_allclose(spoilt.validation_loss_curve_, clean.validation_loss_curve_)


def test_running_out_of_epochs_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        MLPRegressor.plain(max_iter=2).fit(*regression())


def test_optuna_prunes_through_the_callback():
    X, y = regression()

    def objective(trial):
        def report(epoch):
            trial.report(epoch.validation_loss, epoch.epoch)
            if trial.should_prune():
                raise optuna.TrialPruned

        model = MLPRegressor(l2=[0.0, 1e5][trial.number], random_state=0).fit(X, y, callback=report)
        return min(model.validation_loss_curve_)

    study = optuna.create_study(pruner=optuna.pruners.MedianPruner(n_startup_trials=1, n_warmup_steps=5))
    study.optimize(objective, n_trials=2)
    assert [trial.state.name for trial in study.trials] == ["COMPLETE", "PRUNED"]


def test_the_progress_bar_shows_both_losses(capsys):
    MLPRegressor(verbose=True, max_iter=3, n_iter_no_change=None).fit(*regression())
    shown = capsys.readouterr().err
    assert "3/3" in shown and " loss=" in shown and "validation_loss=" in shown


def test_the_defaults_go_on_to_learn_from_the_held_out_rows():
    X, y = regression()
    stopped, continued = (MLPRegressor(refit=refit, random_state=0).fit(X, y) for refit in (False, "auto"))
    held_out = random_share(len(X), 0.2, None, 0)
    X, y = X[held_out], y[held_out]
    assert stopped.score(X, y) == pytest.approx(stopped.best_validation_score_, abs=1e-6)
    assert continued.validation_loss_curve_ == stopped.validation_loss_curve_
    assert continued.score(X, y) > stopped.score(X, y) + 0.01


def test_the_users_own_validation_rows_are_never_trained_on_by_default():
    X, y = regression()
    model = MLPRegressor(random_state=0).fit(X[:150], y[:150], X_val=X[150:], y_val=y[150:])
    assert model.best_validation_score_ == pytest.approx(model.score(X[150:], y[150:]), abs=1e-6)
