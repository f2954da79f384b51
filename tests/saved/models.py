"""The models in this folder. ``python -m tests.saved.models`` writes those of a new format version."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

from fastmlp import MLPClassifier, MLPEnsembleClassifier, MLPEnsembleRegressor, MLPRegressor
from fastmlp._saving.state import FORMAT_VERSION

FOLDER = Path(__file__).parent

# No random numbers, whose streams could change.
STEPS = np.arange(240)
X = np.column_stack([np.sin(STEPS), np.cos(3 * STEPS)])
FRAME = pd.DataFrame(
    {
        "number": np.where(STEPS % 9, X[:, 0], np.nan),
        "text": np.array(["a", "b", "é"])[STEPS % 3],
        "date": np.datetime64("2024-01-01", "s") + STEPS % 2 * np.timedelta64(1, "D"),
    }
)
Y = X[:, 0] + STEPS % 3
LABELS = np.array(["low", "middle", "high"])[np.digitize(Y, [0.5, 1.5])]

SMALL = {"hidden_layer_sizes": (3,), "max_iter": 4, "n_iter_no_change": None, "random_state": 0}
MODELS = {
    "classifier": (MLPClassifier(class_weight={"low": 2.0}, validation_split=KFold(4), **SMALL), FRAME, LABELS),
    "multilabel": (MLPClassifier.plain(solver="sgd", **SMALL), X, (X > 0).astype(int)),
    "regressor": (MLPRegressor(loss="quantile", quantile=[0.9, 0.1], early_stopping=False, **SMALL), FRAME, Y),
    "classifier_ensemble": (MLPEnsembleClassifier(MLPClassifier(**SMALL), n_estimators=2), X, LABELS),
    "regressor_ensemble": (MLPEnsembleRegressor(MLPRegressor(**SMALL), n_estimators=2), X[:, :1], Y),
}


def outputs(model, X):
    method = next(name for name in ("predict_proba", "predict_interval", "predict") if hasattr(model, name))
    return getattr(model, method)(X)


if __name__ == "__main__":
    folder = FOLDER / f"format_{FORMAT_VERSION}"
    folder.mkdir()
    for name, (model, table, y) in MODELS.items():
        model.fit(table, y).save(folder / f"{name}.npz")
        np.savetxt(folder / f"{name}.txt", outputs(model, table)[:10])
    (folder / "classifier.pickle").write_bytes(pickle.dumps(MODELS["classifier"][0], protocol=4))
