"""The threads and the memory that a process finds it may use."""

import math
import os
import signal
import subprocess
import sys

import pytest

from fastmlp import _cgroups, _resources
from fastmlp._resources import thread_limit

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
threaded = pytest.mark.skipif(thread_limit(None) < 2, reason="needs OpenMP and two cores")

PRODUCT = """
import multiprocessing, os
import numpy as np

def team():
    '''The processors of each thread that computes a large product, the caller first.'''
    from fastmlp import kernels
    ones, before = np.ones((600, 600), np.float32), set(os.listdir("/proc/self/task"))
    assert (kernels.matmul(ones, ones) == 600).all()
    return [os.sched_getaffinity(int(thread)) for thread in [0, *set(os.listdir("/proc/self/task")) - before]]

def team_of_a_child(context):
    with context.Pool(1) as pool:
        return pool.apply(team)
"""


@pytest.fixture
def run(tmp_path):
    """Runs assertions in a new interpreter. One that hangs is ended, with its children."""

    def run_lines(*lines, **variables):
        (tmp_path / "product.py").write_text(PRODUCT)
        (tmp_path / "busy.py").write_text("import product\nassert len(product.team()) > 1")
        path = os.pathsep.join([str(tmp_path), *sys.path])
        environment = os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1", **variables}
        command = [sys.executable, "-c", "\n".join(["from product import *", *lines])]
        with subprocess.Popen(command, env=environment, start_new_session=True) as process:
            try:
                assert process.wait(120) == 0
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                raise

    return run_lines


@threaded
@pytest.mark.parametrize(
    ("first", "variables"), [("fastmlp", {"OMP_PROC_BIND": "true"}), ("sklearn", {"OMP_PLACES": "threads"})]
)
def test_binding_leaves_fits_and_ensembles_their_cores(run, first, variables):
    run(
        f"import {first}",
        "processors = team()",
        "assert len(processors) > 1 and processors[0] != processors[1], processors",
        "from fastmlp._many.workers import Workers",
        "with Workers(None, None, False, False) as workers:",
        "    seen = workers.map(lambda *_: os.sched_getaffinity(0), range(2))",
        f"assert seen == [{os.sched_getaffinity(0)}] * 2, seen",
        "assert os.sched_getaffinity(0) == processors[0]",
        **variables,
    )


@threaded
def test_binding_stays_within_the_processs_affinity(run):
    only = {max(os.sched_getaffinity(0))}
    run(f"os.sched_setaffinity(0, {only})", f"assert team() == [{only}]", OMP_PROC_BIND="true")


@threaded
@pytest.mark.parametrize(("preloaded", "has_threads"), [([], True), (["fastmlp"], True), (["busy"], False)])
def test_a_forkserver_child_has_threads_unless_the_server_used_them(run, preloaded, has_threads):
    run(
        "context = multiprocessing.get_context('forkserver')",
        f"context.set_forkserver_preload({preloaded})",
        f"assert (len(team_of_a_child(context)) > 1) == {has_threads}",
    )


@threaded
def test_a_fork_of_a_forkserver_child_stays_on_one_thread(run):
    in_child = "from product import *; team(); assert len(team_of_a_child(multiprocessing.get_context('fork'))) == 1"
    run(
        f"child = multiprocessing.get_context('forkserver').Process(target=exec, args=[{in_child!r}, {{}}])",
        "child.start(); child.join(); assert child.exitcode == 0",
    )


@threaded
def test_the_first_job_obeys_threadpoolctl(run):
    run(
        "import fastmlp, threadpoolctl",
        "with threadpoolctl.threadpool_limits(1): assert len(team()) == 1",
        "assert len(team()) > 1",
    )


@pytest.fixture
def control_groups(tmp_path, monkeypatch):
    """Lays out a process's groups. A mount is its root, its folder, its type and its options."""

    def lay_out(membership, mounts, files):
        lines = ["21 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw"]
        for root, folder, kind, options in mounts:
            point = str(tmp_path / folder).replace(" ", r"\040")
            lines.append(f"30 21 0:26 {root} {point} rw,nosuid shared:4 - {kind} cgroup {options}")
        for name, text in {"cgroup": membership, "mountinfo": "\n".join(lines), **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    def forget():
        _resources.memory_limit.cache_clear()
        _resources._cores_within.cache_clear()

    monkeypatch.setattr(_cgroups, "PROCESS", tmp_path)
    forget()
    yield lay_out
    forget()


VERSION_2 = [("/", "all groups", "cgroup2", "rw")]


@pytest.mark.parametrize("tightest", ["", "jobs", "jobs/7", "jobs/7/step"])
def test_the_tightest_limit_of_a_group_and_its_ancestors_holds(control_groups, tightest):
    limits = {"": ("max", "max"), "jobs": (800_000, 9000), "jobs/7": ("max", "max"), "jobs/7/step": (400_000, 8000)}
    limits |= {tightest: (50_000, 5000), "jobs/8": (1000, 1), "jobs/7/step/below": (1000, 1)}
    files = {}
    for group, (quota, memory) in limits.items():
        files |= {f"all groups/{group}/cpu.max": f"{quota} 100000", f"all groups/{group}/memory.max": memory}
    control_groups("0::/jobs/7/step", VERSION_2, files)
    assert _cgroups.cpu_quota() == 0.5
    assert _resources.usable_cores() == thread_limit(8) == 1
    assert _resources.memory_limit() == 5000
    with pytest.raises(MemoryError, match="The result needs"):
        _resources.require_memory(5001, "The result", "")


@pytest.mark.parametrize(("root", "pod"), [("/", "pods/a"), ("/pods/a", "")])
def test_version_1_with_the_whole_tree_or_only_a_containers_part_mounted(control_groups, root, pod):
    mounts = [(root, name, "cgroup", f"rw,{name}") for name in ("cpuset", "cpu,cpuacct", "memory")]
    control_groups(
        "4:memory:/pods/a/app\n3:cpu,cpuacct:/pods/a/app\n2:cpuset:/elsewhere\n0::/",
        [*mounts, *VERSION_2],
        {
            f"cpu,cpuacct/{pod}/cpu.cfs_quota_us": 125_000,
            f"cpu,cpuacct/{pod}/cpu.cfs_period_us": 50_000,
            f"cpu,cpuacct/{pod}/app/cpu.cfs_quota_us": -1,
            f"cpu,cpuacct/{pod}/app/cpu.cfs_period_us": 100_000,
            f"memory/{pod}/memory.limit_in_bytes": 7000,
            f"memory/{pod}/app/memory.limit_in_bytes": 2**63 - 4096,
        },
    )
    assert (_cgroups.cpu_quota(), _cgroups.memory_quota()) == (2.5, 7000)


def test_without_control_groups_the_machine_is_the_limit(control_groups):
    assert _cgroups.cpu_quota() == _cgroups.memory_quota() == math.inf
    assert _resources.memory_limit() == os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
