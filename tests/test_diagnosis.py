import numpy as np
import pytest
from sklearn import datasets

from fastmlp import MLPClassifier, MLPRegressor, diagnose


def digits(seed):
    X, y = datasets.load_digits(return_X_y=True)
    order = np.random.default_rng(seed).permutation(len(y))
    return MLPClassifier, X[order], y[order]


# Each gives an estimator, X and y, on which 0.9 is within reach.
PROBLEMS = {
    "digits": digits,
    "circles": lambda seed: (MLPClassifier, *datasets.make_circles(1800, noise=0.1, factor=0.5, random_state=seed)),
    "friedman": lambda seed: (MLPRegressor, *datasets.make_friedman1(1800, noise=0.5, random_state=seed)),
}
CASES = {
    "good": {},
    "underfit": {"l2": 1e5},
    "unfinished": {"max_iter": 3, "n_iter_no_change": None, "learning_rate_init": 0.002},
    "overfit": {
        "early_stopping": False,
        "dropout": 0.0,
        "weight_decay": 0.0,
        "max_iter": 100,
        "n_iter_no_change": None,
    },
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("verdict", CASES)
def test_constructed_cases(verdict, problem, seed):
    estimator, X, y = PROBLEMS[problem](seed)
    n_rows = 1200
    if verdict == "overfit":
        n_rows, X = 80, np.c_[X, np.random.default_rng(seed).normal(size=(len(X), 40))]
    model = estimator((48, 48), random_state=seed, **CASES[verdict])
    model.fit(X[:n_rows], y[:n_rows], X_val=X[1200:], y_val=y[1200:])
    target = 1.0 if verdict == "unfinished" else 0.9
    assert diagnose(model).verdict == diagnose(model, target).verdict == verdict


def test_too_small_a_model_underfits_and_the_advice_names_parameters(capsys):
    X, y = datasets.make_moons(2000, noise=0.1, random_state=0)
    diagnosis = diagnose(MLPClassifier((), preprocess="scale", random_state=0).fit(X, y), target=0.98)
    assert diagnosis.verdict == "underfit"
    assert {"hidden_layer_sizes", "preprocess"} <= set(diagnosis.changes) <= set(MLPClassifier().get_params())
    assert "hidden_layer_sizes: wider" in capsys.readouterr().out


def test_heavy_dropout_does_not_hide_overfitting():
    _, X, y = digits(0)
    model = MLPClassifier.plain(
        (300,), input_dropout=0.8, learning_rate_init=0.01, n_iter_no_change=None, random_state=0
    )
    model.fit(X[:40] / 16, y[:40], X_val=X[40:] / 16, y_val=y[40:])
    assert model.loss_ > 2 * model.training_loss_curve_[-1]
    assert diagnose(model, target=0.95).verdict == "overfit"


def test_a_model_without_validation_is_refused():
    with pytest.raises(ValueError, match="early_stopping or X_val"):
        diagnose(MLPClassifier.plain(max_iter=1, n_iter_no_change=None).fit([[0], [1]], [0, 1]))


def test_a_rare_class_is_judged_by_its_log_loss(rng):
    X = rng.normal(size=(6000, 2))
    y = (X[:, 0] > 1.6) & (rng.random(6000) < 0.4)  # the likelier class is always the common one
    model = MLPClassifier((16,), random_state=0).fit(X, y)
    assert model.best_validation_score_ < model.chance_score_ + 0.005
    assert diagnose(model).verdict == "good"
