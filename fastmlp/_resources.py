"""What the process may use: threads and memory."""

import math
import os
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from pathlib import Path

import joblib

from fastmlp import _core

FORKED_WITHOUT_EXEC = 0x40  # among the flags of /proc/self/stat
_importing_process = os.getpid()

# For one of many fits that run at once: says how many cores are its own. They grow as the others finish.
core_share: ContextVar[Callable[[], float]] = ContextVar("core_share", default=lambda: math.inf)


@cache
def _is_forked(process: int) -> bool:
    stat = Path("/proc/self/stat")
    if process != _importing_process:
        return True
    return stat.exists() and bool(int(stat.read_bytes().rpartition(b")")[2].split()[6]) & FORKED_WITHOUT_EXEC)


@cache
def _cores_within(affinity: int) -> int:
    """joblib also reads the container's quota, which takes too long to repeat."""
    return int(joblib.cpu_count())


def usable_cores() -> int:
    return _cores_within(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0)


def allowed_cores() -> int:
    """What affinity, a container's quota, threadpoolctl and joblib's workers leave us."""
    engine = _core.engine()
    return int(min(engine.max_threads(), usable_cores())) if engine.openmp_version else usable_cores()


def thread_limit(n_threads: int | None, useful: float = math.inf) -> int:
    """The most threads that a job may use, when it has work for ``useful`` of them."""
    if n_threads == 1 or useful < 2:
        return 1
    engine = _core.engine()
    # libgomp hangs in a forked child once any library has used it in the parent.
    if not engine.openmp_version or _is_forked(os.getpid()):
        return 1
    wanted = engine.max_threads() if n_threads is None or n_threads == -1 else n_threads
    return int(min(wanted, usable_cores(), useful, core_share.get()()))


@cache
def memory_limit() -> int:
    """The machine's memory or the container's, in bytes."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")):
        if path.exists() and (text := path.read_text().strip()).isdigit():
            limits.append(int(text))
    return min(limits)


def require_memory(size: float, purpose: str, advice: str) -> None:
    """Refuses at once what the system would grant at first, and kill the process for later."""
    if size > memory_limit():
        raise MemoryError(
            f"{purpose} needs {size / 1e9:,.1f} GB of memory, but there are {memory_limit() / 1e9:,.1f} GB. {advice}"
        )
