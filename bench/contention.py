"""Fits on a busy machine, the delay of Ctrl-C, and late epochs under strong decay."""

import os
import signal
import statistics
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, nullcontext, suppress
from functools import partial

import numpy as np

import fastmlp
from bench.contenders import epochs_lasting, our_model
from bench.harness import CORES, in_process, print_machine, print_table, seconds_of
from bench.networks import FIVE

SPIN = "print(flush=True)\nwhile True: pass"
FIT = """
from bench.contenders import our_model
from bench.networks import FIVE
model, data = our_model(FIVE[2], max_iter=10**9), FIVE[2].data()
print(flush=True)
model.fit(*data)
"""


@contextmanager
def beside(source):
    with subprocess.Popen([sys.executable, "-c", source], stdout=subprocess.PIPE) as other:
        try:
            other.stdout.readline()
            yield
        finally:
            other.kill()


def slowdowns(seconds):
    """The time with the threads that a user would have, over the time on one thread in the same company."""
    situations = {
        "idle": (nullcontext, None),
        "one core busy": (partial(beside, SPIN), None),
        "two fits at once": (partial(beside, FIT), None),
        "four threads a core": (nullcontext, 4 * len(CORES)),
    }
    fits = []
    for network in FIVE[:4]:
        X, y = network._replace(epoch_flops=2e9).data()
        fits.append((network, epochs_lasting(our_model(network, n_threads=1), X, y, seconds), X, y))
    rows = []
    for name, (company, n_threads) in situations.items():
        rows.append({f"Fits of {seconds} s": name})
        with company():
            for network, epochs, *data in fits:
                many, one = (our_model(network, max_iter=epochs, n_threads=count).fit for count in (n_threads, 1))
                ratios = [seconds_of(partial(many, *data)) / seconds_of(partial(one, *data)) for _ in range(5)]
                rows[-1][network.name] = f"{statistics.median(ratios):.2f}"
    return rows


def interrupt_delays():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    X = np.random.default_rng(0).standard_normal((300_000, 50), np.float32)
    model = fastmlp.MLPRegressor((1024, 1024, 1024))
    fitted = fastmlp.MLPRegressor((1024, 1024, 1024), max_iter=1, n_iter_no_change=None).fit(X[:99], X[:99, 0])
    calls = {
        "a long epoch": partial(model.fit, X, X[:, 0]),
        "a prediction": partial(fitted.predict, X),
        "an ensemble": partial(fastmlp.MLPEnsembleRegressor(model, verbose=False).fit, X, X[:, 0]),
        "a search": partial(fastmlp.MLPSearch(model, verbose=False).fit, X, X[:, 0]),
    }
    delays = {}
    for name, call in calls.items():
        threading.Timer(1.0, os.kill, (os.getpid(), signal.SIGINT)).start()
        start = time.perf_counter()
        with suppress(KeyboardInterrupt):
            call()
        delays[f"Ctrl-C in {name}"] = f"{1000 * (time.perf_counter() - start - 1.0):.0f} ms"
        time.sleep(0.3)
    return [delays]


def late_over_early():
    ends = []
    model = our_model(FIVE[1], weight_decay=100.0, alpha=100.0, max_iter=200, n_threads=1)
    model.fit(*FIVE[1].data(), callback=lambda _: ends.append(time.perf_counter()))
    epochs = np.diff(ends)
    return np.median(epochs[-10:]) / np.median(epochs[:10])


if __name__ == "__main__":
    print_machine()
    for seconds in (0.05, 0.5):
        print_table(in_process(slowdowns, seconds))
    print_table(in_process(interrupt_delays))
    print(f"Under strong decay, late epochs take {in_process(late_over_early):.2f} of the time of early ones.")
