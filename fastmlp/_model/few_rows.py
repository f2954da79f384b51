"""Predictions for a few rows of a large network, whose time goes on reading the weights."""

import os
import threading
from time import perf_counter
from typing import Any

from fastmlp import _core
from fastmlp._checks import THREADS
from fastmlp._core.records import Array, Output
from fastmlp._governor import Governor
from fastmlp._resources import thread_limit

WEIGHTS_PER_THREAD = 150_000


class SharedLayers:
    """Several cores read a part of each layer, for as long as that is measured to be faster.

    It is not when they must be woken for each call, or are busy.
    """

    def __init__(self, network: Any, n_weights: int) -> None:
        self._network, self._useful = network, n_weights / WEIGHTS_PER_THREAD
        self._max_threads = _core.engine().max_threads
        self._in_use = threading.Lock()
        self._governor = Governor(1, start_on_one=True)
        self._setting: tuple[Any, ...] = ()
        self._rows, self._seconds, self._run_seconds = 0, 0.0, 0.0

    def predict_quickly(self, X: Any, output: Output, n_threads: int | None) -> Array | None:
        """Callers that come at once have a core each."""
        if not self._in_use.acquire(False):
            return self._network.predict_quickly(X, output, 1)
        try:
            setting = n_threads, os.getpid(), self._max_threads()
            if self._seconds >= self._run_seconds or setting != self._setting:
                self._begin_run(n_threads)
                self._setting = setting
            started = perf_counter()
            if (values := self._network.predict_quickly(X, output, self._governor.threads)) is not None:
                self._seconds += perf_counter() - started
                self._rows += len(values)
            return values
        finally:
            self._in_use.release()

    def _begin_run(self, n_threads: int | None) -> None:
        """This would add a fifth to a call, so many calls make one run."""
        THREADS.check("n_threads", n_threads)
        if (limit := thread_limit(n_threads, self._useful)) != self._governor.limit:
            self._governor = Governor(limit, start_on_one=True)
        elif self._seconds:
            self._governor.report(self._rows, self._seconds)
        self._rows, self._seconds, self._run_seconds = 0, 0.0, self._governor.run_seconds
