import os
import pickle
import threading
import time
from collections import Counter
from unittest.mock import patch

import joblib
import numpy as np
import pytest
from dask import config as dask_config
from distributed import Client, LocalCluster, get_client
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

from fastmlp import MLPClassifier, MLPEnsembleRegressor, MLPRegressor, MLPSearch
from fastmlp._many.workers import Workers
from fastmlp._resources import allowed_cores, thread_limit
from fastmlp._table.schema import Schema
from fastmlp._training.learner import Learner
from tests.data import mixed_frame

ADDRESSES = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def dask():
    with (
        patch.dict(os.environ),  # Dask limits the threads of every process that starts after it
        dask_config.set({"distributed.scheduler.active-memory-manager.interval": "5ms"}),  # it drops idle copies
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **ADDRESSES) as cluster,
        Client(cluster),
    ):
        yield lambda: joblib.parallel_config(backend="dask")


def results(n_jobs=None):
    frame, y = mixed_frame(1200)
    weights = np.arange(len(y)) % 3
    member = MLPRegressor((16,), max_iter=16, n_iter_no_change=None)
    ensemble = MLPEnsembleRegressor(member, n_jobs=n_jobs, random_state=0).fit(frame, y, weights)
    space = {"learning_rate_init": np.geomspace(1e-5, 0.03, 40)}
    search = MLPSearch(member, space, n_trials=14, n_jobs=n_jobs, random_state=0).fit(frame, y, weights)
    assert "pruned" in search.cv_results_["status"]
    trials = search.cv_results_["mean_test_score"], search.cv_results_["status"]
    return ensemble.predict_interval(frame), search.predict(frame), search.ensemble_.predict(frame), *trials


def test_same_results_at_any_n_jobs_and_on_dask(dask):
    with dask():
        on_cluster = results()
    for one, two, remote in zip(results(1), results(2), on_cluster, strict=True):
        assert_array_equal(one, two)
        assert_array_equal(one, remote)


class Parcel:
    """Writes down each process that unpacks it."""

    def __init__(self, log):
        self.log = log

    def __setstate__(self, state):
        vars(self).update(state)
        with open(self.log, "a") as file:
            print(os.getpid(), file=file)


def process_and_manager(*_):
    time.sleep(0.01)
    return os.getpid(), get_client().amm.running()


def test_data_goes_to_each_dask_worker_once_and_the_cluster_keeps_its_settings(dask, tmp_path):
    with dask(), Workers(Parcel(tmp_path / "log"), None, False, False) as workers:
        processes, was_running = zip(*workers.map(process_and_manager, range(40)), strict=True)
    assert len(set(processes)) == 2 and os.getpid() not in processes and all(was_running)
    unpacked = Counter(map(int, (tmp_path / "log").read_text().split()))
    assert [unpacked[process] for process in set(processes)] == [1, 1]


def test_an_adaptive_cluster_starts_from_no_workers():
    with LocalCluster(n_workers=0, processes=False, protocol="tcp", **ADDRESSES) as cluster, Client(cluster):
        cluster.adapt(minimum=0, maximum=2, interval="50ms", wait_count=1)
        frame, y = mixed_frame()
        model = MLPEnsembleRegressor(MLPRegressor((8,), max_iter=3, n_iter_no_change=None), random_state=0)
        with joblib.parallel_config(backend="dask"):
            on_cluster = model.fit(frame, y).predict_interval(frame)
    assert_array_equal(on_cluster, model.fit(frame, y).predict_interval(frame))


@pytest.mark.parametrize(("config", "n_jobs"), [({}, None), ({"n_jobs": 1}, 1), ({"n_jobs": 2}, 2)])
def test_by_default_each_core_runs_a_task_unless_joblib_is_configured(config, n_jobs):
    expected = min(n_jobs or allowed_cores(), allowed_cores())
    together = threading.Barrier(expected, timeout=60)

    def job(*_):
        together.wait()
        return threading.get_ident()

    with joblib.parallel_config(**config), Workers(None, None, False, False) as workers:
        assert len(set(workers.map(job, range(4 * expected)))) == expected


@pytest.mark.parametrize("n_jobs", [None, 1, 2, 64])
def test_threads_share_the_data_and_never_oversubscribe(n_jobs):
    data = object()
    with Workers(data, n_jobs, False, False) as workers:
        together = threading.Barrier(workers.n_jobs, timeout=60)

        def job(shared, _):
            limit = thread_limit(None)
            together.wait()
            return shared, limit

        seen = workers.map(job, range(20 * workers.n_jobs))
    assert all(shared is data and n_threads * workers.n_jobs <= allowed_cores() for shared, n_threads in seen)


@pytest.mark.skipif(thread_limit(None) < 2, reason="needs OpenMP and two cores")
def test_a_fit_takes_over_the_cores_of_those_that_finish(monkeypatch):
    limits, run_epoch, has_begun = [], Learner.run_epoch, threading.Event()
    monkeypatch.setattr(
        Learner, "run_epoch", lambda self, *a: limits.append(self.governor.limit) or run_epoch(self, *a)
    )
    X, y = mixed_frame(1200)

    def until_it_grows(_):
        has_begun.set()
        return limits[-1] > limits[0]

    def job(model, is_fit):
        return model.fit(X, y, callback=until_it_grows) if is_fit else has_begun.wait(60)

    settings = {"hidden_layer_sizes": (512, 512), "n_iter_no_change": None, "early_stopping": False, "random_state": 0}
    with threadpool_limits(2), Workers(MLPRegressor(max_iter=500, **settings), 2, False, False) as workers:
        model = workers.map(job, [True, False])[0]
    assert (limits[0], limits[-1]) == (1, 2)
    assert_array_equal(model.predict(X), MLPRegressor(max_iter=model.n_iter_, **settings).fit(X, y).predict(X))


@pytest.mark.parametrize("convert", [lambda frame: frame, lambda frame: np.ones(frame.shape, np.int64)])
def test_many_fits_and_their_predictions_convert_a_table_once(monkeypatch, convert):
    calls, to_matrix = [], Schema.to_matrix
    monkeypatch.setattr(Schema, "to_matrix", lambda *a, **options: calls.append(1) or to_matrix(*a, **options))
    frame, y = mixed_frame(300)
    MLPSearch(MLPClassifier((8,), max_iter=2), {"l2": [0.0, 0.1, 1.0]}).fit(convert(frame), y > np.median(y))
    assert len(calls) == 1
    ensemble = MLPEnsembleRegressor(MLPRegressor((8,), max_iter=2)).fit(convert(frame), y)
    assert len(calls) == 2
    pickle.loads(pickle.dumps(ensemble)).predict_interval(convert(frame))
    assert len(calls) == 3
