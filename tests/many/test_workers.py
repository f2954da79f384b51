import os

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

from fastmlp import MLPEnsembleRegressor, MLPRegressor, MLPSearch
from fastmlp._many.workers import Workers
from fastmlp._resources import allowed_cores
from tests.data import mixed_frame


@pytest.fixture(scope="module")
def dask():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **settings) as cluster, Client(cluster):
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


def process_id(*_):
    return os.getpid()


def test_data_goes_to_each_dask_worker_once(dask, tmp_path):
    with dask(), Workers(Parcel(tmp_path / "log"), None, False, False) as workers:
        processes = {process for _ in range(3) for process in workers.map(process_id, range(20))}
    assert len(processes) == 2 and os.getpid() not in processes
    assert sorted(map(int, (tmp_path / "log").read_text().split())) == sorted(processes)


@pytest.mark.parametrize("n_jobs", [None, 1, 2, 64])
def test_threads_share_the_data_and_never_oversubscribe(n_jobs):
    data = object()
    with Workers(data, n_jobs, False, False) as workers:
        seen = workers.map(lambda data, _, n_threads: (data, n_threads), range(200))
    assert all(shared is data and n_threads * workers.n_jobs <= allowed_cores() for shared, n_threads in seen)
