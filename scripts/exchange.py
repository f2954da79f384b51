"""``save FOLDER`` trains models and saves them with their predictions. ``compare FOLDER`` opens every platform's."""

import pickle
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pandas as pd

import fastmlp

PLATFORM = sysconfig.get_platform()
ROWS = np.arange(300, dtype=np.int64)
TABLE = pd.DataFrame(
    {
        "size": np.where(ROWS % 7, ROWS * 37 % 101 / 8, np.nan),
        "count": ROWS % 23 * 2**33,
        "town": np.array(["Århus", "Kraków", "東京"])[ROWS % 3],
        "day": np.datetime64("2023-12-01", "s") + ROWS * np.timedelta64(5, "h"),
    }
)
TARGET = ROWS * 37 % 101 / 50 + ROWS % 3
SMALL = {"hidden_layer_sizes": (37, 11), "max_iter": 3, "n_iter_no_change": None, "random_state": 0}
MODELS = {
    "classifier": (fastmlp.MLPClassifier(**SMALL), np.where(TARGET > 2, "high", "löw")),
    "regressor": (fastmlp.MLPRegressor(precision="float64", **SMALL), TARGET),
    "ensemble": (fastmlp.MLPEnsembleRegressor(fastmlp.MLPRegressor(**SMALL), n_estimators=2), TARGET),
}


def outputs(model):
    return getattr(model, "predict_proba", model.predict)(TABLE)


def save(folder):
    (own := folder / PLATFORM).mkdir(parents=True)
    for name, (model, target) in MODELS.items():
        model.fit(TABLE, target).save(own / f"{name}.npz")
        (own / f"{name}.pickle").write_bytes(pickle.dumps(model))
        np.save(own / f"{name}.npy", outputs(model))


def compare(folder):
    for origin in sorted(folder.iterdir()):
        for name in MODELS:
            tolerance = 1e-12 if name == "regressor" else 1e-5
            for model in (fastmlp.load(origin / f"{name}.npz"), pickle.loads((origin / f"{name}.pickle").read_bytes())):
                np.testing.assert_allclose(outputs(model), np.load(origin / f"{name}.npy"), tolerance, tolerance)
        print(f"The models of {origin.name} predict the same on {PLATFORM}")


{"save": save, "compare": compare}[sys.argv[1]](Path(sys.argv[2]))
