"""Whole calls as users make them: default fits of any size, predictions for a frame, sparse text, and the import."""

import argparse
import os
import subprocess
import sys
import time
import warnings
from functools import partial
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import neural_network
from sklearn.feature_extraction.text import TfidfTransformer

import fastmlp
from bench.harness import THREAD_COUNTS, best_seconds, in_process, print_machine, print_table, seconds_of
from fastmlp._training.evaluation import Evaluator
from fastmlp._training.learner import Learner

FITTED_ROWS = (200, 2_000, 20_000, 200_000, 2_000_000)
PREDICTED_ROWS = (1, 100, 100_000)


def raw_frame(n_rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.lognormal(size=(n_rows, 8))).add_prefix("number_")
    frame = frame.mask(rng.random(frame.shape) < 0.02)
    for index in range(4):
        frame[f"text_{index}"] = rng.choice([f"label {label}" for label in range(3 + 6 * index)], n_rows)
    signal = np.log(frame["number_0"].fillna(1)) * np.sin(frame["number_1"].fillna(1)) + (frame["text_0"] == "label 1")
    return frame, (signal + 0.3 * rng.normal(size=n_rows)).to_numpy()


def default_fit(n_rows):
    """With the share of it that is inside the step and validation."""
    inside = []

    def timed(owner, name):
        method = getattr(owner, name)

        def wrapper(*args):
            start, result = time.perf_counter(), method(*args)
            inside.append(time.perf_counter() - start)
            return result

        return patch.object(owner, name, wrapper)

    frame, y = raw_frame(n_rows)
    model = fastmlp.MLPClassifier(random_state=0).fit(frame[:200], y[:200] > 0.5)
    with timed(Learner, "run_epoch"), timed(Evaluator, "measure"):
        seconds = seconds_of(partial(model.fit, frame, y > 0.5))
    share = f"{sum(inside) / seconds:.0%}"
    return {"Rows": f"{n_rows:,}", "Default fit, s": f"{seconds:.3g}", "Epochs": model.n_iter_, "Compiled": share}


def fits():
    return [in_process(default_fit, n_rows) for n_rows in FITTED_ROWS]


def frame_seconds(model, onnx_threads):
    """Ours if ``onnx_threads`` is None. ONNX Runtime runs the exported graph, on columns that are ready for it."""
    import onnxruntime

    frames = [raw_frame(n_rows)[0] for n_rows in PREDICTED_ROWS]
    calls = [partial(model.predict_proba, frame) for frame in frames]
    if onnx_threads is not None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = onnx_threads
        session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString(), options)
        feeds = [{given.name: frame[given.name].to_numpy() for given in session.get_inputs()} for frame in frames]
        calls = [partial(session.run, ["probabilities"], feed) for feed in feeds]
    return np.array([best_seconds(call, 0.1) for call in calls])


def fitted(estimator):
    frame, y = raw_frame(10_000)
    return estimator(random_state=0).fit(frame, y > 0.5)


def predictions():
    rows = []
    for estimator in (fastmlp.MLPClassifier, fastmlp.MLPEnsembleClassifier):
        model = in_process(fitted, estimator)
        theirs = np.min([in_process(frame_seconds, model, count, threads=count) for count in THREAD_COUNTS], axis=0)
        cells = zip(PREDICTED_ROWS, in_process(frame_seconds, model, None), theirs, strict=True)
        row = {f"{n_rows:,} rows": f"{1e3 * own:.3g} ms ({other / own:.2f}x)" for n_rows, own, other in cells}
        rows.append({"Over ONNX Runtime": estimator.__name__} | row)
    return rows


def documents(n_rows=20_000, n_words=50_000, length=120):
    """Tf-idf of words that follow Zipf's law. The class depends on a random weight for each word."""
    rng = np.random.default_rng(0)
    words = np.exp(rng.uniform(0, np.log(n_words), n_rows * length)).astype(np.int32) - 1
    words = rng.permutation(n_words).astype(np.int32)[words]
    starts = np.arange(0, len(words) + 1, length, dtype=np.int32)
    counts = sparse.csr_array((np.ones(len(words), np.float32), words, starts), shape=(n_rows, n_words))
    counts.sum_duplicates()
    X = TfidfTransformer().fit_transform(counts)
    scores = X @ rng.normal(size=n_words)
    return X, scores > np.median(scores)


def text_seconds(make):
    """Of a fit and a prediction."""
    warnings.simplefilter("ignore")
    X, y = documents()
    model = make(hidden_layer_sizes=(100,), max_iter=3, random_state=0)
    return np.array([seconds_of(partial(model.fit, X, y)), best_seconds(partial(model.predict, X))])


def text():
    theirs = np.min([in_process(text_seconds, neural_network.MLPClassifier, threads=n) for n in THREAD_COUNTS], axis=0)
    rows = []
    for name, make in {"plain()": fastmlp.MLPClassifier.plain, "defaults": fastmlp.MLPClassifier}.items():
        cells = zip(("Three epochs", "predict"), in_process(text_seconds, make), theirs, strict=True)
        rows.append({"Over scikit-learn": name} | {work: f"{own:.3g} s ({x / own:.1f}x)" for work, own, x in cells})
    return rows


def imports():
    """With cached bytecode, as an installed package has."""
    modules = ("fastmlp", "sklearn.neural_network")
    with TemporaryDirectory() as cache:
        run = partial(subprocess.run, check=True, env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""})
        calls = [partial(run, [sys.executable, f"-Xpycache_prefix={cache}", "-c", f"import {m}"]) for m in modules]
        times = np.min([[seconds_of(call) for call in calls] for _ in range(8)], axis=0)
    return [{"Import": module, "Seconds": f"{own:.2f}"} for module, own in zip(modules, times, strict=True)]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (fits, predictions, text, imports)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    args = parser.parse_args()
    print_machine()
    for name in [args.only] if args.only else parts:
        print_table(parts[name]())
