"""Time and peak memory with default settings, on a float32 memory map of 1 and 10 million rows."""

import argparse
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np

from bench.harness import in_process, print_machine, print_table, seconds_of


def write_table(path, n_rows, n_columns):
    rng, y = np.random.default_rng(0), np.empty(n_rows, bool)
    X = np.lib.format.open_memmap(path, "w+", np.float32, (n_rows, n_columns))
    for first in range(0, n_rows, 50_000):
        rows = X[first : first + 50_000]
        rows[:] = rng.random(rows.shape, np.float32) - 0.5
        y[first : first + 50_000] = rows[:, 0] * rows[:, 1] + 0.02 * rng.normal(size=len(rows)) > 0
    X.flush()
    return y


def private_megabytes():
    """Resident memory without the mapped file, whose pages the system may drop at any time. Linux only."""
    return int(Path("/proc/self/status").read_text().partition("RssAnon:")[2].split()[0]) / 1000


def seconds_and_peak(call):
    samples, done = [private_megabytes()], threading.Event()

    def watch():
        while not done.is_set():
            samples.append(private_megabytes())
            time.sleep(0.005)

    threading.Thread(target=watch).start()
    seconds = seconds_of(call)
    done.set()
    return f"{seconds:.1f} s, {max(samples) - samples[0]:.0f} MB"


def measure(n_rows, n_columns, epochs):
    from fastmlp import MLPClassifier

    with tempfile.TemporaryDirectory() as folder:
        y = write_table(Path(folder, "X.npy"), n_rows, n_columns)
        X = np.load(Path(folder, "X.npy"), mmap_mode="r")
        model = MLPClassifier(random_state=0)
        fit = partial(model.fit, X, y, callback=lambda report: report.epoch == epochs)
        return {
            "Rows": f"{n_rows:,}",
            "File": f"{X.nbytes / 1e6:,.0f} MB",
            f"fit, {epochs} epoch(s)": seconds_and_peak(fit),
            "predict": seconds_and_peak(partial(model.predict, X)),
            "Accuracy": f"{model.best_validation_score_:.1%}",
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--epochs", type=int, default=1)
    args = parser.parse_args()
    print_machine()
    print_table([in_process(measure, n_rows, args.columns, args.epochs) for n_rows in args.rows])
