"""fastmlp as one guest among others in a process."""

import gc
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from threadpoolctl import threadpool_info, threadpool_limits

from fastmlp import MLPEnsembleRegressor, MLPRegressor, MLPSearch, _core, _resources, kernels
from fastmlp._resources import thread_limit
from fastmlp._training.learner import Learner
from tests.data import assert_same_weights, regression

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc or the affinity")
threaded = pytest.mark.skipif(thread_limit(None) < 2, reason="needs OpenMP and two cores")
ENDLESS = {"max_iter": 10**9, "n_iter_no_change": None, "random_state": 0}


def run_script(source):
    """A hang fails the test instead of stalling the suite."""
    result = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr


WORK = """
import os, pickle, numpy as np
X = np.random.default_rng(0).normal(size=(4000, 200))
def work():
    import fastmlp
    model = fastmlp.MLPRegressor((256, 256), max_iter=1, n_iter_no_change=None, n_threads=2).fit(X, X[:, 0])
    assert (pickle.loads(pickle.dumps(model)).predict(X) == model.predict(X)).all()
    assert np.allclose(fastmlp.kernels.matmul(X.T, X), X.T @ X)
"""
OPENMP_USERS = {
    "fastmlp": "work()",
    "sklearn": "import sklearn.ensemble as e; e.HistGradientBoostingRegressor(max_iter=2).fit(X, X[:, 0])",
    "libgomp": "import ctypes as c; f = c.CFUNCTYPE(None, c.c_void_p)(lambda _: None)\n"
    "c.CDLL('libgomp.so.1').GOMP_parallel(f, None, 2, 0)",
    "torch": "import torch; torch.ones(2000, 2000).exp().sum()",
}


@linux
@pytest.mark.parametrize("library", OPENMP_USERS)
def test_a_forked_child_works_whoever_used_openmp_first(library):
    if library == "torch" and not find_spec("torch"):
        pytest.skip("PyTorch is not installed")
    fork = "if os.fork() == 0:\n    work(); os._exit(0)\nassert os.wait()[1] == 0\nwork()"
    run_script(f"{WORK}\n{OPENMP_USERS[library]}\n{fork}")


@linux
def test_a_forked_child_predicts_single_rows_of_a_network_whose_layers_its_parent_shared():
    run_script("""
import os, numpy as np, fastmlp
X = np.ones((2, 900), np.float32)
model = fastmlp.MLPRegressor.plain((900,), max_iter=1, n_iter_no_change=None).fit(X, [0, 1])
answers = {model.predict(X[:1]).item() for _ in range(500)}
if os.fork() == 0:
    os._exit({model.predict(X[:1]).item() for _ in range(500)} != answers)
assert os.wait()[1] == 0 and len(answers) == 1
""")


@pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is not installed")
def test_importing_before_pytorch():
    run_script(f"{WORK}\nwork()\n{OPENMP_USERS['torch']}\nwork()")


@threaded
def test_threadpoolctl_and_joblibs_workers_are_obeyed():
    with threadpool_limits(1):
        assert thread_limit(None) == 1
    cores = _resources.usable_cores()
    assert set(joblib.Parallel(cores)(joblib.delayed(thread_limit)(None) for _ in range(4))) == {1}
    assert thread_limit(1000) == cores


@linux
@threaded
def test_affinity_is_obeyed():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        assert thread_limit(None) == thread_limit(8) == 1
    finally:
        os.sched_setaffinity(0, cores)


@threaded
def test_a_containers_quota_is_obeyed():
    # joblib reads the quota, and this variable through the same call.
    run_script(
        "import os; os.environ['LOKY_MAX_CPU_COUNT'] = '1'\n"
        "from fastmlp._resources import thread_limit; assert thread_limit(None) == 1"
    )


def test_small_jobs_stay_on_one_thread(monkeypatch):
    limits, run_epoch = set(), Learner.run_epoch
    monkeypatch.setattr(Learner, "run_epoch", lambda self, *a: limits.add(self.governor.limit) or run_epoch(self, *a))
    MLPRegressor.plain(max_iter=2, n_iter_no_change=None).fit(*regression(150))
    assert limits == {1}


@contextmanager
def ctrl_c_after(seconds):
    timer = threading.Timer(seconds, signal.raise_signal, [signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)


def test_ctrl_c_in_the_first_epoch_leaves_no_model():
    X = np.broadcast_to(np.float32(1), (5_000_000, 1))
    model = MLPRegressor.plain((1000, 1000), batch_size=8, **ENDLESS)  # an epoch would take many minutes
    with ctrl_c_after(0.3):
        model.fit(X, X)
    with pytest.raises(NotFittedError):
        model.predict(X[:1])


@pytest.mark.parametrize("early_stopping", [True, False])
def test_an_interrupted_fit_keeps_its_best_epoch(early_stopping):
    def interrupt(report):
        if report.epoch == 80:
            signal.default_int_handler(signal.SIGINT, None)

    X, y = regression()
    model = MLPRegressor(early_stopping=early_stopping, **ENDLESS)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y, callback=interrupt)
    assert model.stop_reason_ == "interrupted"
    assert_same_weights(
        model, MLPRegressor(early_stopping=early_stopping, refit=False, **ENDLESS | {"max_iter": 80}).fit(X, y)
    )


def test_ctrl_c_in_a_prediction():
    model = MLPRegressor.plain((1500, 1500), max_iter=1, n_iter_no_change=None).fit([[0], [1]], [0, 1])
    with ctrl_c_after(0.3):
        model.predict(np.broadcast_to(1.0, (10**8, 1)))


@pytest.mark.parametrize("meta", [MLPEnsembleRegressor, lambda model: MLPSearch(model, {"l2": [0, 1, 2]})])
def test_ctrl_c_ends_every_member_and_trial(meta):
    before = set(threading.enumerate())
    with ctrl_c_after(0.3):
        meta(MLPRegressor(**ENDLESS)).fit(*regression())
    for thread in set(threading.enumerate()) - before:
        if "tqdm" not in type(thread).__module__:
            thread.join(60)
            assert not thread.is_alive()


def test_many_threads_predict_on_one_model():
    X, y = regression(3000)
    model = MLPRegressor(max_iter=1, n_iter_no_change=None).fit(X, y)
    expected, sizes = model.predict(X), [1, 7, 300, 3000] * 40
    with ThreadPoolExecutor(8) as pool:
        for size, result in zip(sizes, pool.map(lambda size: model.predict(X[:size]), sizes), strict=True):
            assert_array_equal(result, expected[:size])


def test_nothing_process_wide_changes(force_threads):
    def state():
        legacy = np.random.get_state()  # noqa: NPY002
        return legacy[1].tolist(), legacy[2], threadpool_info(), np.geterr(), _core.engine().max_threads()

    _core.engine()
    before, tiny = state(), np.float32(1e-40)
    force_threads(2)
    X, y = regression()
    MLPEnsembleRegressor(MLPRegressor(max_iter=2, n_iter_no_change=None)).fit(X, y).predict(X)
    MLPSearch(MLPRegressor.plain(max_iter=2, n_iter_no_change=None), n_trials=2).fit(X, y)
    assert state() == before
    assert (tiny * np.float32(0.5)).view(np.uint32) > 0


def test_denormals_are_flushed_inside_the_core():
    w = np.full(100, 2e-38, np.float32)
    kernels.sgd_update(w, np.zeros_like(w), learning_rate=0.9, l2=1.0)
    assert not w.any()


@linux
def test_memory_is_flat_over_a_thousand_fits():
    X, y = regression(100)

    def resident_after(fits):
        for index in range(fits):
            rate = 1e30 if index % 2 else 1e-3
            with suppress(ValueError):
                MLPRegressor((128, 128), max_iter=2, n_iter_no_change=None, learning_rate_init=rate).fit(X, y).predict(
                    X
                )
        gc.collect()
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    assert -resident_after(100) + resident_after(1000) < 3e6
