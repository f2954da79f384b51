"""Each regulariser against none on MNIST-1D (Greydanus and Kobak). Prints a table and draws a figure."""

import matplotlib.pyplot as plt
import numpy as np
from figure import arguments
from joblib import Parallel, delayed
from sklearn.datasets import load_digits

from fastmlp import MLPClassifier

args = arguments(__doc__, ("data", "an .npz of x, y, x_test and y_test (default: scikit-learn's digits)"))
if args.data:
    X, y, X_test, y_test = (np.load(args.data)[name] for name in ("x", "y", "x_test", "y_test"))
else:
    images, digits = load_digits(return_X_y=True)
    X, y, X_test, y_test = images[::2] / 16, digits[::2], images[1::2] / 16, digits[1::2]
seeds, epochs = (range(2), 2) if args.small else (range(5), 200)

BASE = {"hidden_layer_sizes": (128, 128), "alpha": 0.0, "learning_rate_init": 0.005, "batch_size": 100}
BASE |= {"max_iter": epochs, "n_iter_no_change": None, "precision": "float32", "n_threads": 1}
STRENGTHS = {
    "early_stopping": [True],
    "l2": [0.3, 1.0, 3.0, 10.0],
    "l1": [0.1, 0.3, 1.0, 3.0],
    "weight_decay": [0.1, 0.3, 1.0],
    "max_norm": [0.5, 1.0, 2.0],
    "dropout": [0.1, 0.25, 0.4],
    "input_dropout": [0.02, 0.05, 0.1],
    "input_noise": [0.05, 0.1, 0.2],
    "weight_noise": [0.01, 0.03, 0.1],
    "target_noise": [0.05, 0.2],
    "label_smoothing": [0.1, 0.3],
    "average": [0.99, 0.999],
}
CANDIDATES = {"none": [{}]} | {name: [{name: value} for value in values] for name, values in STRENGTHS.items()}
CANDIDATES["combined"] = [
    {"l1": l1, "dropout": dropout, "weight_decay": 0.1, "average": 0.999}
    for l1 in (0.1, 0.3)
    for dropout in (0.05, 0.15)
]


def accuracy(params, seed, training, testing):
    return MLPClassifier.plain(**BASE | params, random_state=seed).fit(*training).score(*testing)


# Strengths are chosen on a fifth of the training rows, never on the test rows.
cut = len(X) * 4 // 5
results = {}
with Parallel(-1, prefer="threads") as parallel:
    print("| Technique | Setting | Test accuracy |\n| --- | --- | --- |")
    for name, options in CANDIDATES.items():
        trials = parallel(delayed(accuracy)(each, 0, (X[:cut], y[:cut]), (X[cut:], y[cut:])) for each in options)
        best = options[np.argmax(trials)]
        results[name] = scores = 100 * np.array(
            parallel(delayed(accuracy)(best, s, (X, y), (X_test, y_test)) for s in seeds)
        )
        setting = ", ".join(f"`{key}={value}`" for key, value in best.items())
        print(f"| {name} | {setting} | {scores.mean():.1f}% ± {scores.std(ddof=1):.1f} |", flush=True)

figure, ax = plt.subplots(figsize=(7, 4.6), layout="constrained")
order = sorted(results, key=lambda name: results[name].mean())
for position, name in enumerate(order):
    ax.plot(results[name], [position] * len(seeds), ".", color="C0", alpha=0.5)
    ax.plot(results[name].mean(), position, "k|", markersize=14)
ax.axvline(results["none"].mean(), color="0.7", zorder=0)
ax.set(yticks=range(len(order)), yticklabels=order, xlabel="test accuracy, % (each seed, and their mean)")
figure.savefig(args.out / "regularisation.png", dpi=80)
