"""Under- and overfitting as width grows, with bias and variance from a bootstrap ensemble."""

import matplotlib.pyplot as plt
import numpy as np
from figure import arguments

from fastmlp import MLPEnsembleRegressor, MLPRegressor

args = arguments(__doc__)
widths, n_members, epochs = ([1, 4, 32], 4, 200) if args.small else ([1, 2, 3, 4, 6, 8, 16, 32, 64], 40, 3000)
rng = np.random.default_rng(0)
X, grid = rng.uniform(-2, 2, (80, 1)), np.linspace(-1.9, 1.9, 300)[:, None]
truth = np.sin(3 * grid[:, 0])
y = np.sin(3 * X[:, 0]) + 0.4 * rng.normal(size=len(X))

figure, axes = plt.subplots(1, 4, figsize=(13, 3.3), layout="constrained")
shown = dict(zip((1, 4, widths[-1]), axes, strict=False))
bias, variance = [], []
for width in widths:
    member = MLPRegressor.plain(
        (width, width), activation="tanh", alpha=0.0, learning_rate_init=0.02, max_iter=epochs, n_iter_no_change=None
    )
    ensemble = MLPEnsembleRegressor(member, n_estimators=n_members, resample="bootstrap", random_state=0).fit(X, y)
    bias.append(np.mean((ensemble.predict(grid) - truth) ** 2))
    variance.append(np.mean(ensemble.predict_uncertainty(grid) ** 2))
    if width in shown:
        for fitted in ensemble.estimators_[:12]:
            shown[width].plot(grid, fitted.predict(grid), color="C0", alpha=0.35, linewidth=1)
        shown[width].plot(grid, truth, "k--", X, y, "k.", markersize=4)
        shown[width].set(title=f"Width {width}", ylim=(-2.2, 2.2), xlabel="x")

for label, values in {"bias²": bias, "variance": variance, "their sum": np.add(bias, variance)}.items():
    axes[3].semilogx(widths, values, "o-", label=label, base=2)
axes[3].set(xlabel="width", ylabel="squared error", title="Bias and variance")
axes[3].legend()
figure.savefig(args.out / "capacity.png", dpi=80)
