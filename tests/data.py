"""Small problems and comparisons that several test files share."""

import numpy as np
import pandas as pd


def regression(n_rows=200, n_columns=6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + 0.2 * rng.normal(size=n_rows)


def classification(n_rows=200, n_columns=6, n_classes=3, seed=0):
    X, y = regression(n_rows, n_columns, seed)
    return X, np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)


def mixed_frame(n_rows=300, seed=0):
    """Numbers, gaps, text, booleans, dates and durations, with a target that needs several of them."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": rng.normal(50, 10, n_rows),
            "count": rng.integers(0, 9, n_rows),
            "gappy": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows)),
            "colour": rng.choice(["red", "green", "blue", None], n_rows),
            "flag": rng.random(n_rows) < 0.5,
            "day": np.datetime64("2020-01-01", "s") + rng.integers(0, 900, n_rows) * np.timedelta64(1, "D"),
            "wait": rng.integers(0, 500, n_rows) * np.timedelta64(60, "s"),
        }
    )
    signal = (frame["size"] - 50) / 10 + 2 * (frame["colour"] == "red") + frame["flag"] + frame["gappy"].isna()
    return frame, signal.to_numpy(float) + 0.1 * rng.normal(size=n_rows)


def weights_of(model):
    return np.concatenate([array.ravel() for array in model.coefs_ + model.intercepts_])


def assert_same_weights(first, second):
    np.testing.assert_array_equal(weights_of(first), weights_of(second))
