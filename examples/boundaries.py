"""Decision boundaries as l2 grows."""

import matplotlib.pyplot as plt
from figure import arguments
from sklearn.datasets import make_moons
from sklearn.inspection import DecisionBoundaryDisplay

from fastmlp import MLPClassifier

args = arguments(__doc__)
X, y = make_moons(5150, noise=0.3, random_state=0)
X_train, y_train, X_test, y_test = X[:150], y[:150], X[150:], y[150:]

figure, axes = plt.subplots(1, 4, figsize=(13, 3.3), layout="constrained")
for ax, l2 in zip(axes, (0.0, 0.03, 0.3, 10.0), strict=True):
    settings = {"learning_rate_init": 0.01, "max_iter": 100 if args.small else 3000, "n_iter_no_change": None}
    model = MLPClassifier.plain((64, 64), l2=l2, alpha=0.0, random_state=0, **settings).fit(X_train, y_train)
    DecisionBoundaryDisplay.from_estimator(
        model,
        X_train,
        ax=ax,
        response_method="predict_proba",
        plot_method="pcolormesh",
        grid_resolution=200,
        eps=0.3,
        cmap="RdBu",
        vmin=0,
        vmax=1,
        alpha=0.6,
    )
    ax.scatter(*X_train.T, c=y_train, cmap="RdBu", edgecolors="white", s=22)
    ax.set(title=f"l2={l2:g}: train {model.score(X_train, y_train):.0%}, test {model.score(X_test, y_test):.0%}")
figure.savefig(args.out / "boundaries.png", dpi=80)
