"""Fashion-MNIST (Xiao, Rasul and Vollgraf): time to 88%, and final accuracy. Debian: dataset-fashion-mnist."""

import argparse
import time
from pathlib import Path

import numpy as np

from bench.contenders import our_model, peer_trainer, usable
from bench.harness import in_process, print_machine, print_table, seconds_of
from bench.images import FOLDER, load, scaled
from bench.networks import FIVE, L2

NETWORK, TARGET, MOST_EPOCHS, N_TRAINING = FIVE[3], 0.88, 30, 54_000


def race(contender, folder, seed):
    """Epochs and seconds until the test accuracy reaches the target. Testing and compilation are not counted."""
    (X, y), (X_test, y_test) = scaled(folder)
    X, y = X[:N_TRAINING], y[:N_TRAINING]
    if contender.startswith("fastmlp"):
        model = our_model(NETWORK, precision="bfloat16" if "bf16" in contender else "float32", random_state=seed)
        epoch, predict = lambda: model.partial_fit(X, y, classes=range(10)), model.predict
    else:
        if contender == "JAX":
            peer_trainer(contender, NETWORK, X, y).epoch()
        trainer = peer_trainer(contender, NETWORK, X, y, seed)
        epoch, predict = trainer.epoch, trainer.predict
    seconds = 0.0
    for epochs in range(1, MOST_EPOCHS + 1):  # noqa: B007
        seconds += seconds_of(epoch)
        if np.mean(predict(X_test) == y_test) >= TARGET:
            break
    if contender.startswith("fastmlp"):  # the same epochs, bit for bit, through one whole call of fit
        seconds = seconds_of(lambda: model.set_params(max_iter=epochs).fit(X, y))
    return epochs, seconds


def final(kind, folder, seed):
    from fastmlp import MLPClassifier

    training, testing = (load if kind == "defaults, raw pixels" else scaled)(folder)
    model = MLPClassifier(random_state=seed)
    if kind in ("float32", "bfloat16"):
        settings = {"alpha": 0.0, "l2": L2 * N_TRAINING / 5, "early_stopping": True, "n_iter_no_change": 10}
        model = our_model(NETWORK, precision=kind, average=0.999, random_state=seed, **settings)
    start = time.perf_counter()
    model.fit(*training)
    return time.perf_counter() - start, model.n_iter_, model.score(*testing)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=FOLDER)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    print_machine()
    races = {contender: [] for contender in usable(("fastmlp", "fastmlp bf16", "JAX", "PyTorch", "PyTorch bf16"))}
    for seed in range(args.seeds):
        for contender, runs in races.items():
            runs.append(in_process(race, contender, args.folder, seed))
    rows = []
    for contender, runs in races.items():
        epochs, seconds = np.transpose(runs)
        times = {"Seconds to 88%": f"{seconds.mean():.1f}", "An epoch": f"{seconds.sum() / epochs.sum():.2f}"}
        rows.append({"Contender": contender, "Epochs": ", ".join(f"{count:.0f}" for count in epochs), **times})
    print_table(rows)
    rows = []
    for kind in usable(("float32", "bfloat16", "defaults, raw pixels")):
        seconds, epochs, scores = np.transpose([in_process(final, kind, args.folder, s) for s in range(args.seeds)])
        effort = {"Epochs": f"{epochs.mean():.0f}", "Seconds": f"{seconds.mean():.1f}"}
        rows.append({"Model": kind, "Test accuracy": ", ".join(f"{score:.2%}" for score in scores), **effort})
    print_table(rows)
