"""What each feature costs, and whole fits as users make them: sparse and tiny."""

import statistics
import tracemalloc
import warnings
from functools import partial

import numpy as np
from scipy import sparse
from sklearn import datasets, neural_network

import fastmlp
from bench.contenders import our_model
from bench.harness import THREAD_COUNTS, best_seconds, in_process, print_machine, print_table, seconds_of
from bench.networks import FIVE

FEATURES = [
    {},  # the same fit twice, which shows the noise
    {"dropout": 0.15},
    {"l1": 1.0},
    {"l1": 1.0, "l1_method": "sign"},
    {"l2": 1.0},
    {"weight_decay": 0.1},
    {"max_norm": 0.8},
    {"input_dropout": 0.1},
    {"input_noise": 0.1},
    {"weight_noise": 0.01},
    {"target_noise": 0.1},
    {"label_smoothing": 0.1},
    {"average": 0.99},
    {"class_weight": "balanced"},
    {"learning_rate": "cosine"},
    {"early_stopping": True},
]


def feature_costs():
    network = FIVE[2]._replace(dropout=0.0)
    X, y = network.data()

    def row_seconds(params):
        model = our_model(network, alpha=0.0, max_iter=3, **params)
        return seconds_of(partial(model.fit, X, y)) / model.t_

    rows = []
    for params in FEATURES:
        ratio = statistics.median(row_seconds(params) / row_seconds({}) for _ in range(7))
        rows.append({"Switched on": ", ".join(params) or "nothing", "Extra time": f"{ratio - 1:+.0%}"})
    return rows


def classifier(library, **params):
    warnings.simplefilter("ignore")
    return (fastmlp.MLPClassifier.plain if library == "fastmlp" else neural_network.MLPClassifier)(**params)


def sparse_fit(library):
    rng = np.random.default_rng(0)
    entries = rng.random(5_000_000, np.float32), rng.integers(50_000, size=5_000_000, dtype=np.int32)
    X = sparse.csr_array((*entries, np.arange(0, 5_000_001, 50, dtype=np.int32)), shape=(100_000, 50_000))
    X.sum_duplicates()
    fit = partial(classifier(library, max_iter=1).fit, X, rng.integers(2, size=100_000))
    seconds = seconds_of(fit)
    if library != "fastmlp":
        return seconds, None
    tracemalloc.start()
    fit()
    return seconds, tracemalloc.get_traced_memory()[1]


def tiny_fit(library, dtype):
    X, y = datasets.load_iris(return_X_y=True)
    return best_seconds(partial(classifier(library, n_iter_no_change=np.inf).fit, X.astype(dtype), y))


def beside_sklearn(name, ours, theirs):
    return {
        "Fit": name,
        "fastmlp": f"{ours:.3g} s",
        "scikit-learn": f"{theirs:.3g} s",
        "Ratio": f"{theirs / ours:.1f}x",
    }


if __name__ == "__main__":
    print_machine()
    print_table(in_process(feature_costs))
    ours, peak = in_process(sparse_fit, "fastmlp")
    rows = [beside_sklearn(f"sparse, one epoch ({peak / 1e6:.0f} MB)", ours, in_process(sparse_fit, "sklearn")[0])]
    for dtype in ("float64", "float32"):
        theirs = min(in_process(tiny_fit, "sklearn", dtype, threads=count) for count in THREAD_COUNTS)
        rows.append(beside_sklearn(f"iris, 200 epochs, {dtype}", in_process(tiny_fit, "fastmlp", dtype), theirs))
    print_table(rows)
