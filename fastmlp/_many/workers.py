"""Runs many fits on threads over one copy of the data, or on joblib's active backend, such as Dask."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextvars import copy_context
from threading import Event
from typing import Any, NamedTuple, Self

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from tqdm import tqdm

from fastmlp._cancel import cancel_flag
from fastmlp._openmp import unbound
from fastmlp._resources import allowed_cores, core_share

# It takes the shared data and a task.
Job = Callable[[Any, Any], Any]


class Crew(NamedTuple):
    """What the threads that work through one list of tasks know of each other."""

    cores: int
    n_jobs: int
    unfinished: set[int]
    cancelled: Event | None

    def cores_each(self) -> int:
        return max(self.cores // max(min(self.n_jobs, len(self.unfinished)), 1), 1)


class Workers:
    def __init__(self, data: Any, n_jobs: int | None, verbose: bool | None, estimator_is_verbose: bool) -> None:
        backend = get_active_backend(prefer="threads")[0]
        configured_jobs = get_active_backend()[1]  # the call above says 1, whatever the user has configured
        self.is_local = bool(getattr(backend, "uses_threads", False))
        n_jobs = n_jobs or configured_jobs or -1
        self.n_jobs = n_jobs
        if self.is_local:
            self.n_jobs = min(n_jobs, allowed_cores()) if n_jobs > 0 else max(allowed_cores() + 1 + n_jobs, 1)
        client = getattr(backend, "client", None)
        self.data = data if client is None else _placed(client, data)
        self.cancelled = Event() if self.is_local else None
        verbose = True if verbose is None and estimator_is_verbose else verbose
        self.bar = tqdm(total=0, unit="fit", disable=None if verbose is None else not verbose)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.cancelled is not None:
            self.cancelled.set()
        self.bar.close()

    def as_completed(self, job: Job, tasks: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        """Each task's position and result. Cores go to tasks first, and to a task's own threads second."""
        if not tasks:
            return
        n_jobs = min(self.n_jobs, len(tasks)) if self.is_local else self.n_jobs
        crew = Crew(1, 1, set(), None)  # a process or a cluster's worker takes one core for each task
        if self.is_local:
            crew = Crew(allowed_cores(), n_jobs, set(range(len(tasks))), self.cancelled)
        self.bar.total = (self.bar.total or 0) + len(tasks)
        calls = (delayed(_call)(job, self.data, *numbered, crew) for numbered in enumerate(tasks))
        # Dask lets a worker keep its copy of the data only while tasks wait for it, so it gets them all at once.
        options = {"batch_size": 1, "pre_dispatch": "2*n_jobs" if self.is_local else "all"}
        for result in Parallel(n_jobs, prefer="threads", return_as="generator_unordered", **options)(calls):
            self.bar.update()
            yield result

    def map(self, job: Job, tasks: Sequence[Any]) -> list[Any]:
        results = dict(self.as_completed(job, tasks))
        return [results[index] for index in range(len(tasks))]


def _placed(client: Any, data: Any) -> Any:
    """As a task's result, the data is sent once, needs no worker yet, and outlives any worker that is retired."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(_itself, data, pure=False)


def _itself(data: Any) -> Any:
    return data


def _call(job: Job, data: Any, index: int, task: Any, crew: Crew) -> tuple[int, Any]:
    context = copy_context()
    context.run(cancel_flag.set, crew.cancelled)
    context.run(core_share.set, crew.cores_each)
    try:
        with unbound():
            return index, context.run(job, data, task)
    except KeyboardInterrupt:
        if crew.cancelled is None or not crew.cancelled.is_set():
            raise
        return index, None  # nobody is waiting for it any more
    finally:
        crew.unfinished.discard(index)
