import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import ShuffleSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastmlp import MLPClassifier, MLPEnsembleClassifier, MLPEnsembleRegressor, MLPRegressor, MLPSearch
from fastmlp._many import race
from fastmlp._many.selection import select
from fastmlp._model import prediction
from fastmlp._training import defaults
from fastmlp._training.dataset import read
from fastmlp._training.parameters import Settings
from tests.data import classification, mixed_frame, regression
from tests.estimators.test_against_sklearn import expected_failures

QUICK = {"hidden_layer_sizes": (16,), "max_iter": 30, "n_iter_no_change": None, "learning_rate_init": 0.03}


@parametrize_with_checks(
    [
        MLPEnsembleClassifier(MLPClassifier(**QUICK), n_estimators=3, n_jobs=1),
        MLPEnsembleRegressor(MLPRegressor(**QUICK), n_estimators=3, n_jobs=1),
        MLPSearch(MLPClassifier(**QUICK), {"l2": [0.0, 0.1]}, n_jobs=1),
    ],
    expected_failed_checks=lambda model: expected_failures(model.estimator),
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "resample", ["folds", "bootstrap", None, ShuffleSplit(4, train_size=0.5, test_size=0.3, random_state=0)]
)
def test_the_out_of_bag_score_is_honest(resample):
    X, y = regression(3000, 30)
    model = MLPEnsembleRegressor(
        MLPRegressor((64,), validation_fraction=0.3), n_estimators=4, resample=resample, random_state=0
    )
    model.fit(X[:600], y[:600])
    predictions = np.array([member.predict(X) for member in model.estimators_])
    assert_allclose(model.predict(X), predictions.mean(axis=0))
    assert_allclose(model.predict_uncertainty(X), predictions.std(axis=0))
    assert model.predict_uncertainty(X).min() > 0
    assert model.oob_score_ == pytest.approx(model.score(X[600:], y[600:]), abs=0.08)


@pytest.mark.parametrize("resample", ["folds", "bootstrap"])
def test_groups_never_leak_into_the_out_of_bag_score(rng, resample):
    groups = np.repeat(np.arange(60), 5)
    X, y = rng.normal(size=(60, 10))[groups] + 0.01 * rng.normal(size=(300, 10)), rng.normal(size=60)[groups]
    model = MLPEnsembleRegressor(MLPRegressor((64,)), resample=resample, random_state=0)
    assert model.fit(X, y).oob_score_ > 0.7
    assert model.fit(X, y, groups=groups).oob_score_ < 0.3


def test_intervals_adapt_to_the_row(rng):
    X = rng.uniform(0, 1, (12_000, 2))
    deviation = 0.1 + X[:, 1]
    y = 3 * X[:, 0] + deviation * rng.normal(size=len(X))
    model = MLPEnsembleRegressor(MLPRegressor((32,)), random_state=0).fit(X[:4000], y[:4000])
    X, y, deviation = X[4000:], y[4000:], deviation[4000:]
    for coverage in (0.5, 0.9):
        low, high = model.predict_interval(X, coverage).T
        for rows in np.array_split(np.argsort(deviation), 4):
            assert np.mean(((low <= y) & (y <= high))[rows]) == pytest.approx(coverage, abs=0.05)
    assert np.median(np.abs(model.predict(X, return_std=True)[1] / deviation - 1)) < 0.1


def test_several_outputs_and_chunks(monkeypatch):
    frame, y = mixed_frame()
    model = MLPEnsembleRegressor(MLPRegressor(**QUICK), random_state=0).fit(frame, np.c_[y, 100 * y])
    bounds = model.predict_interval(frame)
    assert bounds.shape == (300, 2, 2)
    assert 50 < np.diff(bounds[:, 1]).mean() / np.diff(bounds[:, 0]).mean() < 200
    monkeypatch.setattr(prediction, "CONVERTED_CELLS", 700)
    assert_array_equal(model.predict_interval(frame), bounds)


def test_what_cannot_be_calibrated_is_refused():
    X, y = regression(30)
    with pytest.raises(ValueError, match="at most 0.9677"):
        MLPEnsembleRegressor(MLPRegressor(**QUICK)).fit(X, y).predict_interval(X, 0.99)
    with pytest.raises(ValueError, match="need held-out rows"):
        MLPEnsembleRegressor(MLPRegressor.plain(**QUICK), resample=None).fit(X, y).predict_interval(X)


def test_classifiers_disagree_more_away_from_their_data():
    X, y = classification()
    y[0] = 3  # a class that some members never see
    splitter = ShuffleSplit(5, train_size=0.5, test_size=0.1, random_state=0)
    model = MLPEnsembleClassifier(MLPClassifier.plain(**QUICK), resample=splitter, random_state=0).fit(X, y)
    assert {len(member.classes_) for member in model.estimators_} == {4}
    assert_allclose(model.predict_proba(X).sum(axis=1), 1, rtol=1e-12)
    assert model.predict_uncertainty(X * [1, 1, 30, 30, 30, 30]).mean() > 2 * model.predict_uncertainty(X).mean()


def test_progress_is_shown(capsys):
    MLPEnsembleClassifier(MLPClassifier(verbose=True, **QUICK)).fit(*classification())
    assert "5/5" in capsys.readouterr().err


def test_default_members_differ_in_their_inputs_and_given_ones_do_not():
    X, y = regression(60, 3)
    default, given = (
        MLPEnsembleRegressor(member, random_state=0).fit(X, y) for member in (None, MLPRegressor(**QUICK))
    )
    assert len({repr(clone(member).set_params(random_state=0)) for member in default.estimators_}) > 1
    assert {member.preprocess for member in given.estimators_} == {"auto"}


def test_a_losing_kind_of_member_is_given_up_and_the_score_stays_honest(monkeypatch):
    kinds = [QUICK | {"l2": 1e6}, QUICK, QUICK | {"activation": "tanh"}]
    monkeypatch.setattr(defaults, "MEMBER_KINDS", kinds)
    fitted, trained = [], race.trained
    monkeypatch.setattr(
        race, "trained", lambda data, member, **_: fitted.append(member.estimator.l2) or trained(data, member)
    )
    X, y = regression(4000)
    model = MLPEnsembleRegressor(random_state=0).fit(X[:600], y[:600])
    assert fitted.count(1e6) == 1 and {member.l2 for member in model.estimators_} == {0}
    assert model.weights_.sum() == pytest.approx(1)
    assert model.oob_score_ == pytest.approx(model.score(X[600:], y[600:]), abs=0.03)
    assert len(MLPEnsembleRegressor(n_estimators=4).fit(X[:100], y[:100]).estimators_) == 4


def test_a_choice_among_useless_predictions_is_not_scored_on_the_rows_that_made_it(rng):
    y = rng.normal(size=100)
    data = read(rng.normal(size=(100, 1)), y, None, None, Settings(loss="squared_error"), "test")
    outputs = list(rng.normal(size=(200, 100)))
    shares, mixed = select(data, np.arange(100), outputs, MLPRegressor(), 0)
    assert np.corrcoef(shares @ outputs, y)[0, 1] > 0.5 > 0.25 > np.corrcoef(mixed, y)[0, 1]


@pytest.mark.parametrize("is_skewed", [False, True])
def test_intervals_from_200_rows_cover_what_was_asked(is_skewed):
    covered = []
    for seed in range(8):
        X, y = regression(1200, 3, seed)
        y = np.exp(y) if is_skewed else y
        model = MLPEnsembleRegressor(MLPRegressor((32, 32)), random_state=seed).fit(X[:200], y[:200])
        low, high = model.predict_interval(X[200:], 0.9).T
        covered.append(np.mean((low <= y[200:]) & (y[200:] <= high)))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.03)
