"""Shuffles and noises have the distributions that the manual states."""

import numpy as np
import pytest
from scipy import stats

from fastmlp import MLPClassifier, MLPRegressor
from fastmlp._training import recipe

ONE_STEP = {"solver": "sgd", "momentum": 0.0, "alpha": 0.0, "max_iter": 1, "n_iter_no_change": None, "warm_start": True}


def stepped(estimator, W, X, y, seed=0, **params):
    """A linear model after one epoch of plain SGD from the weights W."""
    model = estimator.plain((), **ONE_STEP | {"learning_rate_init": 1.0, "random_state": seed} | params)
    model.coefs_, model.intercepts_ = [W], [np.zeros(W.shape[1])]
    return model.fit(X, y)


def assert_normal(values, deviation):
    assert stats.kstest(values.ravel(), "norm", (0, deviation)).pvalue > 1e-3
    assert abs(stats.pearsonr(values.ravel()[1:], values.ravel()[:-1])[0]) < 4 / np.sqrt(values.size)


def test_input_noise_is_gaussian():
    model = stepped(MLPRegressor, np.zeros((50_000, 1)), np.zeros((1, 50_000)), [1.0], input_noise=0.3)
    assert_normal(model.coefs_[0], 0.3)


def test_weight_noise_is_gaussian_and_leaves_the_weights_clean():
    model = stepped(MLPRegressor, np.zeros((2, 50_000)), [[1.0, 0.0]], np.zeros((1, 50_000)), weight_noise=0.02)
    assert_normal(model.coefs_[0][0], 0.02)
    assert not model.coefs_[0][1].any()


def test_target_noise_is_gaussian():
    n = 200
    model = stepped(MLPRegressor, np.zeros((n, n)), np.eye(n), np.zeros((n, n)), target_noise=0.7)
    assert_normal(model.coefs_[0] * n, 0.7)


def test_input_dropout_is_inverted_bernoulli():
    seen = stepped(MLPRegressor, np.zeros((50_000, 1)), np.ones((1, 50_000)), [1.0], input_dropout=0.2).coefs_[0]
    assert set(np.unique(seen)) == {0, 1.25}
    assert stats.binomtest(np.count_nonzero(seen), seen.size, 0.8).pvalue > 1e-3


def test_label_noise_draws_any_class_alike():
    n, y = 2000, np.arange(2000) % 4
    model = stepped(MLPClassifier, np.zeros((n, 4)), np.eye(n), y, target_noise=0.4, batch_size=n)
    shifts = np.bincount((model.coefs_[0].argmax(axis=1) - y) % 4)
    assert stats.chisquare(shifts, n * np.array([0.7, 0.1, 0.1, 0.1])).pvalue > 1e-3


def visiting_order(n, seed):
    """Under decay, a row's own weight tells how long ago it was visited, and that it was visited once."""
    settings = {"batch_size": 1, "learning_rate_init": 1e-9, "weight_decay": 1e7}
    weights = stepped(MLPRegressor, np.zeros((n, 1)), np.eye(n), np.ones(n), seed, **settings).coefs_[0][:, 0]
    ages = np.log(weights / 1e-9) / np.log(0.99)
    np.testing.assert_allclose(np.sort(ages), np.arange(n), atol=1e-3)
    return np.argsort(-ages)


@pytest.mark.parametrize("n", [1, 2, 3, 5, 16, 17, 101, 1000])
def test_an_epoch_visits_each_row_once(n):
    assert sorted(visiting_order(n, 0)) == list(range(n))


def test_shuffles_are_uniform():
    orders = np.array([visiting_order(23, seed) for seed in range(1000)])
    for position in (0, 11, 22):
        assert stats.chisquare(np.bincount(orders[:, position])).pvalue > 1e-3
    assert stats.chisquare(np.bincount((orders[:, 1] - orders[:, 0]) % 23)[1:]).pvalue > 1e-3


@pytest.mark.parametrize("n", [95, 200, 203])
def test_a_large_table_is_shuffled_within_windows_of_shuffled_blocks(monkeypatch, n):
    for name, cells in {"BLOCK_SHUFFLE_CELLS": 0, "BLOCK_CELLS": 10 * n, "WINDOW_CELLS": 40 * n}.items():
        monkeypatch.setattr(recipe, name, cells)
    windows = np.split(visiting_order(n, 0), range(40, n, 40))
    assert all(len(set(window // 10)) <= 4 for window in windows)
    assert any(np.ptp(window) > 40 for window in windows)
    assert (np.diff(windows[0]) == 1).mean() < 0.3
