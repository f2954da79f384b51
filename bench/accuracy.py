"""Test error, log loss and CPU time of default models on a folder of CSV tables."""

import argparse
import json
import time
import warnings
from pathlib import Path

import joblib
import pandas as pd
from scipy.stats import gmean
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from bench.table_peers import PEERS
from bench.tables import load_tables


def single(table, seed):
    import fastmlp

    return (fastmlp.MLPClassifier if table.is_classification else fastmlp.MLPRegressor)(n_threads=1, random_state=seed)


CONTENDERS = {"fastmlp": single, **PEERS}


def run(contender, table, seed):
    X_train, X_test, y_train, y_test = table.split(seed)
    model = CONTENDERS[contender](table, seed)
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        start = time.process_time()
        model.fit(X_train, y_train)
        result = table.measure(model, X_test, y_test)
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
    for measure in results.columns.intersection(["error", "log_loss"]):
        means = results.pivot_table(measure, "table", "contender")[contenders]
        means.loc[f"{ours} over this (geometric mean)"] = gmean(means.rdiv(means[ours], axis=0))
        print(f"\n{measure}, mean over splits\n{means.to_string(float_format='{:.4g}'.format)}")
    seconds = results.pivot_table("seconds", "table", "contender")[contenders].sum()
    print(f"\nCPU seconds for one split of every table\n{seconds.to_string(float_format='{:.1f}'.format)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="CSV files with the target last (default: scikit-learn's tables)")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=["fastmlp", *PEERS])
    parser.add_argument("--cache", type=Path, default=Path(".bench-cache"), help="where the peers' results are kept")
    args = parser.parse_args()
    tables = load_tables(args.folder)
    rows = [
        {"table": table.name, "contender": contender, **run_cached(contender, table, seed, args.cache)}
        for seed in range(args.splits)
        for table in tables
        for contender in args.contenders
    ]
    report(pd.DataFrame(rows), args.contenders)


if __name__ == "__main__":
    main()
