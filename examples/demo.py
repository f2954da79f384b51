"""Trains on scikit-learn's handwritten digits, beside scikit-learn's own MLP."""

import time
import warnings

from sklearn import neural_network
from sklearn.datasets import load_digits
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastmlp import MLPClassifier

X, y = load_digits(return_X_y=True)
models = {
    "fastmlp, defaults": MLPClassifier(random_state=0),
    "fastmlp, scikit-learn's settings": make_pipeline(StandardScaler(), MLPClassifier.plain(random_state=0)),
    "scikit-learn": make_pipeline(StandardScaler(), neural_network.MLPClassifier(random_state=0)),
}
warnings.simplefilter("ignore")
print(f"Digits: {len(X):,} rows, five-fold cross-validation")
for name, model in models.items():
    start = time.perf_counter()
    accuracy = cross_val_score(model, X, y, cv=StratifiedKFold(5, shuffle=True, random_state=0)).mean()
    print(f"{name:34} accuracy {accuracy:.1%}   {(time.perf_counter() - start) / 5:.3f} s a fit")
