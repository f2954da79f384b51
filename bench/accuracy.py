"""The test loss and CPU time of default models on folders of CSV tables, over those of CatBoost."""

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
    "float32": partial(single, precision="float32"),
    "other-seed": lambda table, seed: single(table, seed + 1000),
    "ensemble": ensemble,
    "search": search,
    **PEERS,
}
LABELS = {"fastmlp": "fastmlp", "ensemble": "fastmlp ensemble", "catboost": "CatBoost", "lightgbm": "LightGBM"}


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


def over_catboost(results):
    """By table and contender: the mean loss over CatBoost's. By contender: the total CPU time over CatBoost's."""
    losses, seconds = (results.pivot_table(name, "table", "contender", sort=False) for name in ("loss", "seconds"))
    return losses.div(losses["catboost"], axis=0), seconds.sum() / seconds["catboost"].sum()


def report(folder, results):
    ratios, times = over_catboost(results)
    table = ratios.sort_index()
    table.loc["geometric mean"] = gmean(ratios)
    for split, part in results.groupby("split"):
        table.loc[f"  on split {split}"] = gmean(over_catboost(part)[0])
    table.loc["CPU time"] = times
    print(f"\n{folder}: the loss, and the CPU time of a fit and a prediction, over CatBoost's")
    print(table.to_string(float_format="{:.3f}".format))
    seconds = results.seconds[results.contender == "catboost"].sum() / results.split.nunique()
    print(f"CatBoost took {seconds:.0f} s a split.")
    if {"ensemble", "fastmlp"} <= set(ratios):
        print(f"The ensemble beats one model on {(ratios.ensemble < ratios.fastmlp).sum()} of {len(ratios)} tables.")
    if "coverage" in results and results.coverage.notna().any():
        covered = results.pivot_table(["coverage", "worst_fifth"], "table", "contender")
        print(f"\n90% intervals\n{covered.to_string(float_format='{:.3f}'.format)}")


def draw(results, path):
    import matplotlib.pyplot as plt

    folders = results.groupby("folder", sort=False)
    figure, axes = plt.subplots(1, len(folders), figsize=(4.6 * len(folders), 3.6), squeeze=False, layout="constrained")
    for ax, (folder, part) in zip(axes[0], folders, strict=True):
        ratios, times = over_catboost(part)
        for name, loss in zip(ratios, gmean(ratios), strict=True):
            ax.scatter(times[name], loss, color="0.45" if name in PEERS else "C0", s=55, zorder=3)
            offset = (0, 8 if name in PEERS else -15)
            ax.annotate(LABELS.get(name, name), (times[name], loss), offset, textcoords="offset points", ha="center")
        ax.axhline(1, color="0.85")
        ax.set_title(f"{folder}: {len(ratios)} tables", parse_math=False)
        ax.set(xscale="log", xlabel="CPU time, over CatBoost's", ylabel="loss, over CatBoost's (lower is better)")
        ax.margins(0.3, 0.2)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", help="of CSV files with the target last (default: scikit-learn's tables)")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=["fastmlp", "ensemble", "lightgbm"])
    parser.add_argument("--cache", type=Path, default=Path(".bench-cache"), help="where the peers' results are kept")
    parser.add_argument("--jobs", type=int, default=1, help="processes; each fit still has one thread")
    parser.add_argument("--chart", type=Path, help="where to draw the loss against the CPU time")
    args = parser.parse_args()
    contenders, results = dict.fromkeys([*args.contenders, "catboost"]), []
    for folder in args.folders or [None]:
        name, tables = Path(folder or "scikit-learn").name, sorted(load_tables(folder), key=lambda table: -len(table.y))
        runs = list(product(contenders, tables, range(args.splits)))
        measured = joblib.Parallel(args.jobs)(joblib.delayed(run_cached)(*each, args.cache) for each in runs)
        keys = [{"folder": name, "contender": each, "table": table.name, "split": split} for each, table, split in runs]
        results.append(pd.DataFrame([key | result for key, result in zip(keys, measured, strict=True)]))
        report(name, results[-1])
    if args.chart:
        draw(pd.concat(results), args.chart)


if __name__ == "__main__":
    main()
