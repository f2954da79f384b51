"""Random against grid search, on a 60/20/20 split."""

import matplotlib.pyplot as plt
import numpy as np
from figure import arguments
from scipy.stats import loguniform
from sklearn.datasets import make_friedman1
from sklearn.model_selection import PredefinedSplit

from fastmlp import MLPRegressor, MLPSearch, plot

args = arguments(__doc__)
n_rows, side, repeats = (200, 2, 1) if args.small else (1000, 3, 10)
ranges = {"l1": (1e-3, 1e3), "alpha": (1e-8, 1e-4), "epsilon": (1e-9, 1e-7)}  # only the first matters
spaces = {
    "grid": {name: np.geomspace(*ends, side).tolist() for name, ends in ranges.items()},
    "random": {name: loguniform(*ends) for name, ends in ranges.items()},
}
n_train, n_seen = int(0.6 * n_rows), int(0.8 * n_rows)
split = PredefinedSplit(np.where(np.arange(n_seen) < n_train, -1, 0))

figure, axes = plt.subplots(1, 2, figsize=(10, 3.6), sharey=True, layout="constrained")
for ax, (strategy, space) in zip(axes, spaces.items(), strict=True):
    scores = []
    for seed in range(repeats):
        X, y = make_friedman1(n_rows, n_features=60, noise=1.0, random_state=seed)
        estimator = MLPRegressor((64, 64), preprocess="scale", validation_split=split)
        search = MLPSearch(estimator, space, strategy=strategy, n_trials=side**3, random_state=seed, verbose=False)
        scores.append(search.fit(X[:n_seen], y[:n_seen]).score(X[n_seen:], y[n_seen:]))
    plot.search(search, ax, param="l1").set(title=f"{strategy}: mean test R² {np.mean(scores):.3f}")
    print(f"{strategy}: test R² {np.mean(scores):.3f} ± {np.std(scores):.3f} over {repeats} data sets")
figure.savefig(args.out / "random_or_grid.png", dpi=80)
