"""Runs each contender in a process of its own, since idle thread pools spin, and prints tables."""

import multiprocessing
import os
import platform
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

CORES = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else list(range(os.cpu_count()))
THREAD_COUNTS = sorted({1, len(CORES)})
FAR = 120  # ns: cores whose barrier takes longer count as far


def _pin(threads):
    if hasattr(os, "sched_setaffinity"):  # JAX sizes its pool from this alone
        os.sched_setaffinity(0, CORES[:threads])


@contextmanager
def new_process(threads=None, **environment):
    """Gives ``call(function, *arguments)``, which runs in one new process that has this many cores."""
    threads = threads or len(CORES)
    limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with patch.dict(os.environ, limits | environment):
            for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # these hold NumPy to an old kernel
                os.environ.pop(name, None)
            pool.submit(_pin, threads).result()
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


def in_process(function, *arguments, threads=None, **environment):
    with new_process(threads, **environment) as call:
        return call(function, *arguments)


def seconds_of(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def best_seconds(call, duration=0.2, repeats=3):
    """The time of one call: the best mean of a few runs that each last about ``duration``."""
    call()
    count = max(int(duration / seconds_of(call)), 1)

    def run():
        for _ in range(count):
            call()

    return min(seconds_of(run) for _ in range(repeats)) / count


def peak_gflops(dtype="float32", threads=None):
    from fastmlp import _core

    return max(_core.engine(dtype).peak_gflops(threads or len(CORES), 10_000_000) for _ in range(5))


def barrier_nanoseconds():
    from fastmlp import _core

    return 1e9 * min(_core.engine().barrier_seconds(len(CORES), 5000) for _ in range(3))


def _describe_machine():
    from threadpoolctl import threadpool_info

    from fastmlp import _core

    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    model = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine())
    blas = {pool["architecture"] for pool in threadpool_info() if pool["internal_api"] == "openblas"}
    return (
        f"{model}, {len(CORES)} cores, {_core.instruction_set}; OpenBLAS kernel: {', '.join(blas) or 'none'}\n"
        f"FMA peak {peak_gflops():.0f} GFLOP/s; barrier {barrier_nanoseconds():.0f} ns\n"
    )


def print_machine():
    print(in_process(_describe_machine), flush=True)


def print_table(rows):
    """Prints dicts with the same keys as a Markdown table."""
    lines = [list(rows[0]), *([str(cell) for cell in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)) + " |")
    print(flush=True)
