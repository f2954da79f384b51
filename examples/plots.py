"""The plots of a model's curves and weights and of a search, on scikit-learn's diabetes table."""

import matplotlib.pyplot as plt
from figure import arguments
from sklearn.datasets import load_diabetes

from fastmlp import MLPRegressor, MLPSearch, plot

args = arguments(__doc__)
X, y = load_diabetes(return_X_y=True, as_frame=True)
model = MLPRegressor((32, 32), l1=(0.5, 0, 0), preprocess="scale", validation_fraction=0.25, random_state=0).fit(X, y)

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 3.8), layout="constrained")
plot.learning_curves(model, left)
plot.weights(model, right)
figure.savefig(args.out / "model.png", dpi=80)

search = MLPSearch(MLPRegressor(), n_trials=4 if args.small else 32, random_state=0).fit(X, y)
plot.search(search).figure.savefig(args.out / "search.png", dpi=70)
