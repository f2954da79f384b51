"""Test error, log loss and CPU time of default models on a folder of CSV tables."""

import argparse
import json
import time
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

import fastmlp
from bench.table_peers import PEERS
from bench.tables import load_tables


def single(table, seed, **params):
    estimator = fastmlp.MLPClassifier if table.is_classification else fastmlp.MLPRegressor
    return estimator(n_threads=1, random_state=seed, **params)


def ensemble(table, seed):
    estimator = fastmlp.MLPEnsembleClassifier if table.is_classification else fastmlp.MLPEnsembleRegressor
    return estimator(n_jobs=1, random_state=seed, verbose=False)


def search(table, seed):
    return fastmlp.MLPSearch(single(table, seed), n_jobs=1, random_state=seed, verbose=False)


CONTENDERS = {
    "fastmlp": single,
    "bfloat16": partial(single, precision="bfloat16"),
    "other-seed": lambda table, seed: single(table, seed + 1000),
    "ensemble": ensemble,
    "search": search,
    **PEERS,
}


def coverage(model, X, y):
    """Of the 90% intervals: overall, and in the worst fifth of the predicted value."""
    low, high = model.predict_interval(X, 0.9).T
    is_covered = ((low <= y) & (y <= high))[np.argsort(model.predict(X))]
    return {"coverage": is_covered.mean(), "worst_fifth": min(part.mean() for part in np.array_split(is_covered, 5))}


def run(contender, table, seed):
    X_train, X_test, y_train, y_test = table.split(seed)
    model = CONTENDERS[contender](table, seed)
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        start = time.process_time()
        model.fit(X_train, y_train)
        model = getattr(model, "ensemble_", model)
        result = {"loss": table.loss(model, X_test, y_test)}
        if hasattr(model, "predict_interval"):
            result |= coverage(model, X_test, y_test)
        return {**result, "seconds": time.process_time() - start}


def run_cached(contender, table, seed, cache):
    """A peer's result is kept, under a digest of the table. Ours is always measured afresh."""
    if contender not in PEERS:
        return run(contender, table, seed)
    digest = joblib.hash(table.X.to_csv() + str(table.y.tolist()))[:12]
    path = cache / f"{contender}-{table.name}-{digest}-{seed}.json"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(run(contender, table, seed)))
    return json.loads(path.read_text())


def report(results, contenders):
    ours = contenders[0]
    for measure in results.columns.intersection(["loss"]):
        means = results.pivot_table(measure, "table", "contender")[contenders]
        means.loc[f"{ours} over this (geometric mean)"] = gmean(means.rdiv(means[ours], axis=0))
        print(f"\n{measure}, mean over splits\n{means.to_string(float_format='{:.4g}'.format)}")
    if "coverage" in results:
        covered = results.pivot_table(["coverage", "worst_fifth"], "table", "contender")
        print(f"\n90% intervals\n{covered.to_string(float_format='{:.3f}'.format)}")
    seconds = results.pivot_table("seconds", "table", "contender")[contenders].sum()
    print(f"\nCPU seconds for one split of every table\n{seconds.to_string(float_format='{:.1f}'.format)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="CSV files with the target last (default: scikit-learn's tables)")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=["fastmlp", *PEERS])
    parser.add_argument("--cache", type=Path, default=Path(".bench-cache"), help="where the peers' results are kept")
    parser.add_argument("--jobs", type=int, default=1, help="processes; each fit still has one thread")
    args = parser.parse_args()
    tables = load_tables(args.folder)
    runs = list(product(args.contenders, sorted(tables, key=lambda table: -len(table.y)), range(args.splits)))
    results = joblib.Parallel(args.jobs)(joblib.delayed(run_cached)(*each, args.cache) for each in runs)
    rows = [
        {"contender": name, "table": table.name, **result}
        for (name, table, _), result in zip(runs, results, strict=True)
    ]
    report(pd.DataFrame(rows), args.contenders)


if __name__ == "__main__":
    main()
