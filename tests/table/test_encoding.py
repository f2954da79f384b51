"""What the defaults learn from the training rows: scales, bins, target codes and relevance."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.model_selection import PredefinedSplit

from fastmlp import MLPClassifier, MLPRegressor
from fastmlp._model.coding import SHRINKAGE
from fastmlp._table.statistics import without_sentinels
from fastmlp._training import label_codes, splits
from fastmlp._training.dataset import read
from fastmlp._training.parameters import Settings
from tests.data import assert_same_weights

SETTINGS = Settings(loss="squared_error")


def fit(X, y, *args, groups=None, **params):
    return MLPRegressor((32, 32), random_state=0, **params).fit(X, y, *args, groups=groups)


def new_rows_r2(X, y, **params):
    return fit(X[: len(y) // 2], y[: len(y) // 2], **params).score(X[len(y) // 2 :], y[len(y) // 2 :])


def names(codes):
    return np.char.add("k", codes.astype(str))


@pytest.mark.parametrize(
    ("values", "sentinels"),
    [([0, 1], [999]), ([0.5, 3, 4, 7, 8, 9], [-999, 9999]), (range(10), [997, 998, 999]), ([0, 1, 10, 100], [])],
)
def test_sentinels_are_found_however_common(values, sentinels):
    column = np.array([*values, np.nan, *sentinels * 20], float)[:, None]
    assert_array_equal(without_sentinels(column), np.where(np.isin(column, sentinels), np.nan, column))


@pytest.mark.parametrize("preprocess", ["auto", "smooth", "scale"])
@pytest.mark.parametrize("share", [0.001, 0.3, 0.7])
def test_a_sentinel_erases_neither_a_number_nor_a_flag(rng, preprocess, share):
    X = np.c_[rng.normal(size=2000), rng.random(2000) < 0.2]
    is_unknown = np.arange(2000)[:, None] % 1000 < 1000 * share
    y = np.where(is_unknown, 0, X * [1, 3]).sum(axis=1)
    assert new_rows_r2(np.where(is_unknown, [-1e7, 999], X), y, preprocess=preprocess) > 0.95


def test_only_numbers_of_many_values_take_bins(rng):
    X = np.c_[rng.normal(size=1000), rng.random((1000, 300)) < 0.3]
    counts = np.bincount(fit(X, X[:, 0], max_iter=1, n_iter_no_change=None).input_columns_)
    assert counts[0] > 12 and set(counts[1:]) == {1}


def test_ramps_have_a_mean_of_zero(rng):
    x, weights = rng.exponential(size=(500, 1)), rng.uniform(0.1, 2, 500)
    encoding = fit(x, x[:, 0], weights, early_stopping=False)._fitted.model.architecture.encoding
    ramps = np.clip(
        (x - encoding.centers) * encoding.scales * encoding.ramp_slopes + encoding.ramp_offsets, 0, encoding.ramp_height
    )
    assert_allclose(np.average(ramps, axis=0, weights=weights), -encoding.ramp_floors, atol=1e-9)


def test_a_trend_goes_on_a_little_and_then_levels_out(rng):
    x = rng.uniform(50, 60, (1500, 1))
    near, far = (
        MLPRegressor(random_state=0)
        .fit(x, 3 * x[:, 0] + 0.3 * rng.normal(size=1500))
        .predict([[48.5], [61.5], [-1e9], [1e9]])
        .reshape(2, 2)
    )
    assert_allclose(near, [145.5, 184.5], atol=2)
    assert 100 < far[0] < 150 and 180 < far[1] < 230


def test_a_record_over_time_is_validated_on_whole_runs_of_days(rng):
    days = pd.DataFrame({"day": pd.date_range("2015-01-01", periods=1500)})
    drift = lfilter([1], [1, -0.8], rng.normal(size=1500))
    assert fit(days, drift).best_validation_score_ < 0.15
    assert read(days.sample(frac=1, random_state=0), drift, None, None, SETTINGS, "test").units is None


def test_an_unknown_label_acts_as_an_average_one(rng):
    level = rng.choice(3, 1500, p=[0.7, 0.2, 0.1])
    X, y = pd.DataFrame({"kind": names(level)}), np.array([0.0, 5, 10])[level]
    model = MLPRegressor((), random_state=0).fit(X, y, rng.uniform(0.9, 1.1, 1500))
    assert model.predict({"kind": "never seen"}) == pytest.approx(y.mean(), abs=0.15)


def test_every_label_that_repeats_counts(rng):
    effects, level = rng.normal(size=1500), rng.integers(1500, size=16_000)
    assert new_rows_r2(pd.DataFrame({"shop": names(level)}), effects[level]) > 0.8


@pytest.mark.parametrize("is_grouped", [False, True])
def test_codes_follow_a_naive_count(rng, is_grouped):
    level, y, weights = rng.integers(20, size=400), rng.normal(size=400), rng.uniform(0.2, 3, 400)
    groups = rng.integers(40, size=400) if is_grouped else None
    data = read(pd.DataFrame({"shop": names(level)}), y, weights, groups, SETTINGS, "test")
    rows = np.arange(300)
    coding = label_codes.learn_coding(data, rows, SETTINGS)
    coded = label_codes.training_matrix(coding, data, rows, seed=0) * [1, 1, coding.codes.unit]
    folds = np.append(splits.deal(data, rows, label_codes.FOLDS, 0), np.full(100, 99))
    assert not is_grouped or all(len(set(folds[:300][groups[:300] == group])) <= 1 for group in groups)
    weights, mean = weights / weights[:300].mean(), np.average(y[:300], weights=weights[:300])
    for row in range(400):
        is_same = (level == level[row]) & (folds < 99)
        known = is_same & (folds < folds[row])
        count = np.sum(is_same & (folds != folds[row] if is_grouped else np.arange(400) != row))
        code = np.sum((weights * (y - mean))[known]) / (weights[known].sum() + SHRINKAGE)
        assert_allclose(coded[row, 1:], [np.log1p(count), code], atol=1e-6)


@pytest.mark.parametrize("size", [2.0**-500, 2.0**500])
def test_codes_do_not_depend_on_the_size_of_the_target(rng, size):
    level = rng.integers(30, size=600)
    X, y = names(level)[:, None], level + rng.normal(size=600)
    assert_allclose(fit(X, y * size).predict(X) / size, fit(X, y).predict(X), rtol=1e-9)


def test_only_a_pair_that_matters_gets_a_code(rng):
    labels, effects = rng.integers(15, size=(4000, 4)), rng.normal(size=(15, 15))
    y = effects[labels[:, 1], labels[:, 3]] + effects[0, labels[:, 0]] + rng.normal(size=4000)
    data = read(names(labels), y, None, None, SETTINGS, "test")
    codes = label_codes.learn_coding(data, None, SETTINGS).codes
    assert list(zip(codes.firsts, codes.seconds, strict=True)) == [(0, 0), (1, 1), (2, 2), (3, 3), (1, 3)]


def test_codes_and_relevance_never_see_the_validation_rows(rng):
    X, y = pd.DataFrame({"shop": names(rng.integers(50, size=900)), "x": rng.normal(size=900)}), rng.normal(size=900)
    y += 2 * X.x.to_numpy()
    # The last epoch is kept, so that the validation rows have no other say.
    epochs = iter(range(10**6))
    settings = {"validation_split": PredefinedSplit(np.repeat([-1, 0], [700, 200])), "scoring": lambda *_: next(epochs)}
    settings |= {"max_iter": 3, "n_iter_no_change": None}
    model = fit(X, y, **settings)
    assert model._fitted.model.coding.codes is not None and model._fitted.model.architecture.encoding.gains is not None
    assert_same_weights(model, fit(X.assign(x=np.r_[X.x[:700], -X.x[700:]]), np.r_[y[:700], -y[700:]], **settings))


@pytest.mark.parametrize("n_labels", [30, 600])
def test_random_labels_neither_flatter_validation_nor_spoil_new_rows(rng, n_labels):
    X = pd.DataFrame(rng.normal(size=(13_000, 3)))
    y = X[0] + X[1] * X[2] + rng.logistic(size=len(X)) > 0
    losses = []
    for table in (X, X.join(pd.DataFrame(names(rng.integers(n_labels, size=(len(X), 2))), columns=[3, 4]))):
        model = MLPClassifier((32, 32), random_state=0).fit(table[:3000], y[:3000])
        chances = model.predict_proba(table[3000:])[np.arange(10_000), y[3000:].astype(int)]
        losses.append([min(model.validation_loss_curve_), -np.log(chances).mean()])
    assert losses[1][0] > 0.985 * losses[0][0] and losses[1][1] < 1.015 * losses[0][1]


def test_idle_columns_are_turned_down(rng):
    X = rng.normal(size=(2000, 20))
    gains = fit(X, X[:, 3] * X[:, 7] + 0.3 * rng.normal(size=2000))._fitted.model.architecture.encoding.gains
    assert gains[[3, 7]].min() > 4 * np.delete(gains, [3, 7]).max()


def test_a_pilot_that_finds_nothing_does_not_hide_a_slow_signal(rng):
    X = rng.normal(size=(3000, 2))
    y = np.sin(4 * X[:, 0]) * np.sin(4 * X[:, 1])
    assert MLPRegressor(random_state=0).fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > 0.6
