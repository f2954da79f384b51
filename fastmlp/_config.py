"""A report of the build and the machine, for bug reports and benchmarks."""

import platform
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_info

from fastmlp import _core
from fastmlp._resources import thread_limit


def show_config() -> None:
    """Prints the instruction set, the OpenMP runtime, the threads and the versions in use."""
    openmp = "none: this build runs on one thread"
    if release := _core.engine().openmp_version:
        runtimes = [Path(pool["filepath"]).name for pool in threadpool_info() if pool["user_api"] == "openmp"]
        openmp = f"{release} (loaded: {', '.join(runtimes)})"
    facts = {
        "fastmlp": version("fastmlp"),
        "instruction set": f"{_core.instruction_set} (available: {', '.join(_core.cpu.instruction_sets())})",
        "bfloat16": "used where asked for" if _core.runs_bfloat16() else "no gain here: float32 runs instead",
        "OpenMP": openmp,
        "threads": thread_limit(None),
        "platform": platform.platform(),
        "Python": platform.python_version(),
        **{package: version(package) for package in ("numpy", "scipy", "scikit-learn")},
    }
    for name, fact in facts.items():
        print(f"{name:>15}: {fact}")
