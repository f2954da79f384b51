"""Where OpenMP's runtimes get in a process's way: they bind its threads to cores, and do not survive a fork."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

# Its runtime must load before the core: on macOS the core uses it, and on Linux ours might leave it one core.
import sklearn  # noqa: F401
from threadpoolctl import threadpool_info

BINDING_VARIABLES = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"}
FORKED_WITHOUT_EXEC = 0x40  # among the flags of /proc/self/stat
_importing_process = os.getpid()


def affinity() -> frozenset[int]:
    """The processors of the calling thread, and those that binding took from it. Empty except on Linux."""
    if sys.platform == "linux":
        return _places() | os.sched_getaffinity(0)
    return frozenset()


@contextmanager
def unbound() -> Iterator[None]:
    """Gives the calling thread those processors back, for a while.

    Under OMP_PROC_BIND, the first runtime to load binds the main thread to one core. Each thread that Python starts
    inherits that core, and each later runtime takes it for the whole machine.
    """
    if sys.platform == "linux" and _places():
        before = os.sched_getaffinity(0)
        os.sched_setaffinity(0, affinity())
        try:
            yield
        finally:
            os.sched_setaffinity(0, before)
    else:
        yield


@cache
def _places() -> frozenset[int]:
    """The processors that the loaded runtimes bind their threads to."""
    if BINDING_VARIABLES.isdisjoint(os.environ):
        return frozenset()
    processors: set[int] = set()
    for runtime in (ctypes.CDLL(pool["filepath"]) for pool in threadpool_info() if pool["user_api"] == "openmp"):
        if hasattr(runtime, "omp_get_num_places"):  # since OpenMP 4.5
            for place in range(runtime.omp_get_num_places()):
                ids = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
                runtime.omp_get_place_proc_ids(place, ids)
                processors.update(ids)
    return frozenset(processors)


@cache
def may_hang(process: int) -> bool:
    """After a fork, libgomp waits for ever for the threads that any library had it start in the parent."""
    is_forked = process != _importing_process
    if sys.platform == "linux":
        with suppress(OSError):  # /proc is not mounted, or the parent has gone
            is_forked = is_forked or _is_forked(Path("/proc/self"))
            return is_forked and not _is_clean_fork_server(Path(f"/proc/{os.getppid()}"))
    return is_forked


def _is_forked(process: Path) -> bool:
    return bool(int((process / "stat").read_bytes().rpartition(b")")[2].split()[6]) & FORKED_WITHOUT_EXEC)


def _is_clean_fork_server(process: Path) -> bool:
    """Whether it is multiprocessing's server, and nothing that it preloaded has started OpenMP's threads.

    Those would still be there, under the process's own name. The threads of Arrow and Polars have other names.
    """
    if b"from multiprocessing.forkserver import main" not in (process / "cmdline").read_bytes() or _is_forked(process):
        return False
    names = [(thread / "comm").read_bytes() for thread in (process / "task").iterdir()]
    return names.count((process / "comm").read_bytes()) == 1
