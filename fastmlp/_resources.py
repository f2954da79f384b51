"""What the process may use: threads and memory."""

import math
import os
import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache

import joblib

from fastmlp import _cgroups, _core, _openmp

# For one of many fits that run at once: says how many cores are its own. They grow as the others finish.
core_share: ContextVar[Callable[[], float]] = ContextVar("core_share", default=lambda: math.inf)

# Loaded now, since threadpoolctl limits only the runtimes that it finds. The runtime counts its cores as it loads.
with _openmp.unbound():
    _core.engine()


@cache
def _cores_within(affinity: frozenset[int]) -> int:
    """Reading the quota takes too long to repeat. joblib reads only that of the outermost group."""
    with _openmp.unbound():
        return math.ceil(min(joblib.cpu_count(), _cgroups.cpu_quota()))


def usable_cores() -> int:
    return _cores_within(_openmp.affinity())


def allowed_cores() -> int:
    """What affinity, a container's quota, threadpoolctl and joblib's workers leave us."""
    engine = _core.engine()
    return int(min(engine.max_threads(), usable_cores())) if engine.openmp_version else usable_cores()


def thread_limit(n_threads: int | None, useful: float = math.inf) -> int:
    """The most threads that a job may use, when it has work for ``useful`` of them."""
    if n_threads == 1 or useful < 2:
        return 1
    engine = _core.engine()
    if not engine.openmp_version or _openmp.may_hang(os.getpid()):
        return 1
    wanted = engine.max_threads() if n_threads is None or n_threads == -1 else n_threads
    return int(min(wanted, usable_cores(), useful, core_share.get()()))


@cache
def memory_limit() -> int:
    """The machine's memory or the container's, in bytes."""
    if sys.platform == "win32":
        import psutil

        return int(psutil.virtual_memory().total)
    return int(min(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), _cgroups.memory_quota()))


def require_memory(size: float, purpose: str, advice: str) -> None:
    """Refuses at once what the system would grant at first, and kill the process for later."""
    if size > memory_limit():
        raise MemoryError(
            f"{purpose} needs {size / 1e9:,.1f} GB of memory, but there are {memory_limit() / 1e9:,.1f} GB. {advice}"
        )
