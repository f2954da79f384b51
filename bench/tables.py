"""Tables for the accuracy benchmarks: a folder of CSV files, or scikit-learn's own."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import train_test_split

MOST_NUMERIC_CLASSES = 12


@dataclass
class Table:
    name: str
    X: pd.DataFrame
    y: np.ndarray
    is_classification: bool

    def split(self, seed):
        """X_train, X_test, y_train, y_test."""
        strata = self.y if self.is_classification else None
        return train_test_split(self.X, self.y, test_size=0.25, random_state=seed, stratify=strata)

    def loss(self, model, X_test, y_test):
        """TabArena's measure: RMSE, 1 - AUC for two classes, and the log loss for more."""
        if not self.is_classification:
            return root_mean_squared_error(y_test, np.ravel(model.predict(X_test)))
        probabilities = np.asarray(model.predict_proba(X_test), dtype=float)
        if probabilities.shape[1] == 2:
            # Half a pair at least, so that a perfect score keeps a geometric mean finite.
            return max(1 - roc_auc_score(y_test, probabilities[:, 1]), 0.5 / np.prod(np.bincount(y_test)))
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return log_loss(y_test, probabilities, labels=np.arange(probabilities.shape[1]))


def from_frame(name, frame):
    """The last column is the target. Text, or a few distinct numbers, makes it a class."""
    target = frame.iloc[:, -1]
    is_class = not pd.api.types.is_numeric_dtype(target) or target.nunique() <= MOST_NUMERIC_CLASSES
    y = pd.factorize(target, sort=True)[0] if is_class else target.to_numpy(float)
    return Table(name, frame.iloc[:, :-1], y, is_class)


def load_tables(folder=None):
    if folder is None:
        names = ["iris", "wine", "breast_cancer", "diabetes", "digits"]
        return [from_frame(name, getattr(datasets, f"load_{name}")(as_frame=True).frame) for name in names]
    paths = sorted(Path(folder).glob("*.csv*"))
    if not paths:
        raise SystemExit(f"No CSV files in {folder}")
    options = {"keep_default_na": False, "na_values": [""], "low_memory": False}
    return [from_frame(path.name.split(".")[0], pd.read_csv(path, **options)) for path in paths]
