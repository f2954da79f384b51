"""The paths of L1 and of the group lasso, for a network on 100 columns of which 5 matter."""

import matplotlib.pyplot as plt
import numpy as np
from figure import arguments

from fastmlp import MLPRegressor

args = arguments(__doc__)
rng = np.random.default_rng(0)
X = rng.normal(size=(400 if args.small else 2000, 100))
y = X[:, :5] @ [1.2, -1.0, 0.8, -0.6, 0.5] + 0.3 * rng.normal(size=len(X))
n_points = 2 if args.small else 11


def column_norms(**penalty):
    model = MLPRegressor(random_state=0, **penalty).fit(X, y)
    return np.sqrt(np.bincount(model.input_columns_, np.square(model.coefs_[0]).sum(axis=1)))


paths = {"l1": np.geomspace(0.01, 1000, n_points), "group_l1": np.geomspace(0.1, 10_000, n_points)}
figure, axes = plt.subplots(2, 2, figsize=(9, 5.6), sharex="col", sharey="row", layout="constrained")
for (name, strengths), (above, below) in zip(paths.items(), axes.T, strict=True):
    norms = np.array([column_norms(**{name: strength}) for strength in strengths])
    for part, colour, label in ((norms[:, 5:], "0.7", "95 idle columns"), (norms[:, :5], "C0", "5 useful columns")):
        above.plot(strengths, part, color=colour, linewidth=0.8)
        below.plot(strengths, 100 * np.mean(part > 0, axis=1), ".-", color=colour, label=label)
    above.set_yscale("symlog", linthresh=1e-4)
    above.set(xscale="log", ylim=(0, 10))
    below.set(xlabel=name)
axes[0, 0].set(ylabel="norm of a column's weights")
axes[1, 0].set(ylabel="columns still in use, %")
figure.legend(*axes[1, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
figure.savefig(args.out / "group_paths.png", dpi=80)
