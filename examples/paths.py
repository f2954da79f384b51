"""The paths of L1, L2 and early stopping on a squared error over two weights."""

import matplotlib.pyplot as plt
import numpy as np
from figure import arguments

from fastmlp import MLPRegressor

args = arguments(__doc__)
rng = np.random.default_rng(0)
X = rng.multivariate_normal([0, 0], [[2.0, 0.5], [0.5, 0.5]], 200)
X -= X.mean(axis=0)
y = X @ [1.0, 2.0]
n_points = 6 if args.small else 40


def weights_after(max_iter=1500, **penalty):
    """Full-batch gradient descent from zero."""
    settings = {"solver": "sgd", "momentum": 0.0, "learning_rate_init": 0.03, "n_iter_no_change": None, "alpha": 0.0}
    model = MLPRegressor.plain((), warm_start=True, max_iter=max_iter, random_state=0, **settings, **penalty)
    model.coefs_, model.intercepts_ = [np.zeros((2, 1))], [np.zeros(1)]
    return model.fit(X, y).coefs_[0][:, 0]


paths = {
    "l2, from strong to weak": [weights_after(l2=l2) for l2 in np.geomspace(1e4, 1, n_points)],
    "l1, from strong to weak": [weights_after(l1=l1) for l1 in np.linspace(700, 1, n_points)],
    "early stopping, from 1 epoch on": [weights_after(int(epochs)) for epochs in np.geomspace(1, 1500, n_points)],
}
figure, ax = plt.subplots(figsize=(6, 4.6), layout="constrained")
first, second = np.meshgrid(np.linspace(-0.2, 2, 100), np.linspace(-0.2, 2.4, 100))
loss = np.mean((np.stack([first, second], axis=-1) @ X.T - y) ** 2, axis=-1) / 2
ax.contour(first, second, loss, np.geomspace(0.01, 3, 9), colors="0.8")
for label, path in paths.items():
    ax.plot(*np.transpose(path), ".-", label=label)
ax.plot(1, 2, "k*", markersize=12, label="least squares")
ax.set(xlabel="first weight", ylabel="second weight")
ax.legend(loc="upper left", fontsize="small")
figure.savefig(args.out / "paths.png", dpi=80)
