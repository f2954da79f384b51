"""What doing less gains: skipping zeros on Fashion-MNIST, one row beside ONNX Runtime, and a column of many labels."""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

from bench.contenders import our_model
from bench.fashion import NETWORK
from bench.harness import THREAD_COUNTS, best_seconds, in_process, print_machine, print_table, seconds_of
from bench.images import FOLDER, scaled
from bench.networks import FIVE
from bench.prediction import onnx_runner

ROUNDS = 3
LABEL_COUNTS = (20, 20_000)


def dense_and_skipping(network, X, y, epochs):
    """The best time of a whole fit by each path. They take turns, and must learn the same weights."""
    from fastmlp import _core

    engine, times, weights = _core.engine(), {}, []
    usual = engine.tune()["densest_skipped"]
    for densest in (0, usual) * ROUNDS:
        engine.tune(densest_skipped=densest)
        model = our_model(network, max_iter=epochs)
        times[densest] = min(times.get(densest, np.inf), seconds_of(partial(model.fit, X, y)))
        weights.append(model.coefs_[0])
        np.testing.assert_array_equal(weights[-1], weights[0])
    return times[0], times[usual]


def zeros(folder):
    smooth = FIVE[2]._replace(activation="silu", dropout=0.0)
    cases = {
        f"{NETWORK.name}, Fashion-MNIST": (NETWORK, *scaled(folder)[0], 2),
        f"{smooth.name}, SiLU: no zeros": (smooth, *smooth.data(), 3),
    }
    times = {name: dense_and_skipping(*case) for name, case in cases.items()}
    return [
        {"Fit": name, "Dense, s": f"{dense:.2f}", "Skipping, s": f"{ours:.2f}", "Gain": f"{dense / ours:.2f}x"}
        for name, (dense, ours) in times.items()
    ]


def one_row(folder, onnx_threads):
    """Seconds for a row of each kind, over 64 different rows. Ours if ``onnx_threads`` is None."""
    (X, y), (images, _) = scaled(folder)
    model = our_model(NETWORK, max_iter=1).fit(X[:20_000], y[:20_000])
    call = model.predict_proba if onnx_threads is None else onnx_runner(model, onnx_threads)
    kinds = images[:64], np.random.default_rng(0).standard_normal((64, X.shape[1]), np.float32)
    rows = [np.split(kind, len(kind)) for kind in kinds]
    return np.array([best_seconds(partial(lambda own: [call(row) for row in own], own), 0.1, 5) / 64 for own in rows])


def seconds_of_an_epoch(n_labels, n_rows=100_000):
    """Of the default model, between two calls of its callback. Every label repeats."""
    import pandas as pd

    from fastmlp import MLPRegressor

    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n_rows, 10)))
    labels = rng.permutation(n_rows) % n_labels
    y = frame[0] * frame[1] + rng.normal(size=n_labels)[labels]
    frame[10] = pd.Categorical(labels)
    ends = []
    model = MLPRegressor(max_iter=6, refit=False, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        model.fit(frame, y, callback=lambda *_: ends.append(time.perf_counter()))
    assert len(model.coefs_[0]) > 0.9 * n_labels
    return np.diff(ends).min()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=FOLDER)
    folder = parser.parse_args().folder
    print_machine()
    print_table(in_process(zeros, folder))

    theirs = np.min([in_process(one_row, folder, count, threads=count) for count in THREAD_COUNTS], axis=0)
    ours = in_process(one_row, folder, None)
    print_table(
        [
            {"One row": kind, "ONNX Runtime, µs": f"{1e6 * a:.1f}", "Ours": f"{1e6 * b:.1f}", "Gain": f"{a / b:.2f}x"}
            for kind, a, b in zip(("Fashion-MNIST", "Gaussian"), theirs, ours, strict=True)
        ]
    )

    times = {count: in_process(seconds_of_an_epoch, count) for count in LABEL_COUNTS}
    print_table(
        [
            {"Labels": f"{count:,}", "An epoch, s": f"{own:.3f}", "Ratio": f"{own / times[LABEL_COUNTS[0]]:.2f}"}
            for count, own in times.items()
        ]
    )
