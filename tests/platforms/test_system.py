"""What differs between systems, in tests that are quick enough for an emulator."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

import fastmlp
from fastmlp import MLPEnsembleRegressor, MLPRegressor, MLPSearch, _core, _resources, kernels

BRIEF = {"max_iter": 2, "n_iter_no_change": None, "random_state": 0}


@pytest.fixture
def X(rng):
    return rng.normal(size=(200, 4))


@pytest.mark.skipif(_resources.thread_limit(None) < 2, reason="needs OpenMP and two cores")
def test_threads_work_beside_those_of_scikit_learn(X, rng):
    square = rng.normal(size=(256, 256)).astype(np.float32)
    alone = kernels.matmul(square, square, n_threads=1)
    for _ in range(2):
        assert_array_equal(kernels.matmul(square, square, n_threads=2), alone)
        assert HistGradientBoostingRegressor(max_iter=3).fit(X, X[:, 0]).score(X, X[:, 0]) > 0.3
    with threadpool_limits(1):
        assert _resources.thread_limit(None) == 1


@pytest.mark.skipif(sysconfig.get_platform() != "linux-x86_64", reason="reads the kernel's flags for x86-64")
def test_the_processor_is_read_as_the_kernel_reads_it():
    words = set(Path("/proc/cpuinfo").read_text().split())
    needs = {"avx512": {"avx512f", "avx512dq", "avx512bw", "avx512vl"}, "avx2": {"avx2", "fma"}, "baseline": set()}
    built = [name for name in needs if find_spec(f"fastmlp._core.{name}_float32")]
    assert _core.cpu.instruction_sets() == [name for name in built if needs[name] <= words]
    assert _core.cpu.gains_from_bfloat16() == ({"AuthenticAMD", "avx512_bf16"} <= words)


def test_the_limits_are_those_of_the_machine():
    assert 1 <= _resources.usable_cores() <= os.cpu_count()
    assert 2**28 < _resources.memory_limit() < 2**47
    with pytest.raises(MemoryError, match="GB of memory"):
        MLPRegressor.plain((3_000_000, 3_000_000), **BRIEF).fit([[0], [1]], [0, 1])


def test_seeds_keep_their_high_bits():
    ones = np.ones(256, np.float32)
    low, high = (kernels.dropout_forward(ones, 0.5, seed=seed)[0] for seed in (7, 7 + 2**32))
    assert 0.3 < np.mean(low != high) < 0.7


def test_rows_may_lie_more_than_four_gigabytes_apart(X):
    model = MLPRegressor.plain((8,), **BRIEF).fit(X, X[:, 0])
    far_apart = np.zeros((2, 2**29 + 8))[:, :4]  # its pages are not touched
    far_apart[:] = X[:2]
    assert_array_equal(model.predict(far_apart), model.predict(X[:2]))


@pytest.mark.parametrize("dtype", [np.longdouble, np.intc, "long", np.longlong])
def test_types_whose_size_depends_on_the_system(X, dtype):
    X = np.round(10 * X)
    typed, plain = (MLPRegressor((8,), **BRIEF).fit(each, each[:, 0]).predict(each) for each in (X.astype(dtype), X))
    assert_allclose(typed, plain, atol=1e-4)


@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_sparse_rows_with_either_width_of_index(X, index):
    rows = sparse.csr_array(X)
    rows.indices, rows.indptr = rows.indices.astype(index), rows.indptr.astype(index)
    from_sparse, from_dense = (MLPRegressor.plain((8,), **BRIEF).fit(each, X[:, 0]).predict(each) for each in (rows, X))
    assert_allclose(from_sparse, from_dense, atol=1e-4)


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: MLPEnsembleRegressor(model, n_estimators=2)])
def test_ctrl_c_ends_a_fit(X, wrap):
    endless = wrap(MLPRegressor((8,), **BRIEF | {"max_iter": 10**9}))
    timer = threading.Timer(0.5, signal.raise_signal, [signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            endless.fit(X, X[:, 0])
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)


def test_a_search_learns_and_many_threads_predict_with_it(X):
    template = MLPRegressor.plain((16,), **BRIEF | {"max_iter": 40, "batch_size": 32})
    search = MLPSearch(template, {"learning_rate_init": [1e-6, 0.02]}).fit(X, X[:, 0])
    assert search.score(X, X[:, 0]) > 0.9
    with ThreadPoolExecutor(4) as pool:
        for predicted in pool.map(search.predict, [X] * 40):
            assert_array_equal(predicted, search.predict(X))


def test_saving_replaces_a_file_that_is_being_read(X, tmp_path):
    path, model = tmp_path / "modèle.npz", MLPRegressor.plain((8,), **BRIEF)
    model.fit(X, X[:, 0]).save(path)
    model.fit(X, X[:, 1])
    with path.open("rb") as reader:
        threading.Timer(0.3, reader.close).start()
        model.save(path)
    assert os.listdir(tmp_path) == [path.name]
    assert_array_equal(fastmlp.load(path).predict(X), model.predict(X))


def test_a_clone_without_its_compiled_core_says_what_to_do(tmp_path):
    core = tmp_path / "fastmlp/_core"
    core.mkdir(parents=True)
    (core.parent / "__init__.py").write_text("from fastmlp import _core")
    shutil.copy(_core.__file__, core)
    result = subprocess.run(
        [sys.executable, "-S", "-c", "import fastmlp"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "start Python in another folder" in result.stderr and "circular" not in result.stderr
