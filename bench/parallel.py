"""Ensembles on more cores, and a search's trials a minute beside scikit-learn's."""

import statistics
import warnings
from functools import partial

import numpy as np
from joblib.externals.loky import get_reusable_executor
from sklearn import neural_network
from sklearn.datasets import make_classification
from sklearn.model_selection import RandomizedSearchCV, ShuffleSplit

import fastmlp
from bench.harness import CORES, THREAD_COUNTS, in_process, print_machine, print_table, seconds_of

N_TRIALS = 32
SPACE = {
    "hidden_layer_sizes": [(32,), (100,), (64, 64), (128, 128)],
    "batch_size": [32, 64, 128, 256],
    "learning_rate_init": [0.001, 0.003, 0.01],
    "alpha": [1e-4, 1e-2],
}


def data():
    X, y = make_classification(10_000, 20, n_informative=10, random_state=0)
    return X.astype(np.float32), y


def ensemble_seconds(params):
    member = fastmlp.MLPClassifier(**params)
    ensemble = fastmlp.MLPEnsembleClassifier(member, n_estimators=8, random_state=0, verbose=False)
    return seconds_of(partial(ensemble.fit, *data()))


def ensemble_speed_up(params):
    """A process with every core against a process with one, as the median of five pairs."""
    pairs = ([in_process(ensemble_seconds, params, threads=count) for count in (1, len(CORES))] for _ in range(5))
    return statistics.median(one / every for one, every in pairs)


def trials_a_minute(library, n_jobs):
    """Both draw the same trials from one seed, and run each for all its epochs on one split."""
    warnings.simplefilter("ignore")
    fixed = {"max_iter": 20, "n_iter_no_change": np.inf, "random_state": 0}
    shared = {"cv": ShuffleSplit(1, test_size=0.2, random_state=0), "refit": False, "n_jobs": n_jobs, "random_state": 0}
    if library == "fastmlp":
        search = fastmlp.MLPSearch(
            fastmlp.MLPClassifier.plain(**fixed), SPACE, n_trials=N_TRIALS, verbose=False, **shared
        )
    else:
        search = RandomizedSearchCV(neural_network.MLPClassifier(**fixed), SPACE, n_iter=N_TRIALS, **shared)
    seconds = seconds_of(partial(search.fit, *data()))
    get_reusable_executor().shutdown()  # or this process waits minutes for joblib's idle workers
    assert set(search.cv_results_.get("status", ["finished"])) == {"finished"}
    return 60 * N_TRIALS / seconds


if __name__ == "__main__":
    print_machine()
    for name, params in {
        "stopping early": {},
        "of 20 epochs": {"max_iter": 20, "n_iter_no_change": None, "refit": False},
    }.items():
        print(
            f"Eight members {name}, {len(CORES)} cores over one: {ensemble_speed_up(params):.2f}x\n",
            flush=True,
        )
    ours = in_process(trials_a_minute, "fastmlp", None)
    single = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONWARNINGS": "ignore"}
    theirs = max(in_process(trials_a_minute, "sklearn", count, **single) for count in THREAD_COUNTS)
    print_table(
        [
            {
                "Trials a minute": "",
                "MLPSearch": f"{ours:.0f}",
                "RandomizedSearchCV": f"{theirs:.0f}",
                "Ratio": f"{ours / theirs:.1f}x",
            }
        ]
    )
