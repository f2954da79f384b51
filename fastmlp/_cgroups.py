"""The limits that Linux's control groups set: those of a container, a systemd unit or a cluster's job.

A limit on any ancestor of the process's group binds it too. Versions 1 and 2 may be mounted side by side.
"""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

PROCESS = Path("/proc/self")


def cpu_quota() -> float:
    """In cores, and infinite where there is none."""
    quotas = [math.inf]
    for group in _groups("cpu"):
        match _words(group / "cpu.max") or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us"):
            case [quota, period] if quota.isdigit():  # no limit is "max" or -1
                quotas.append(int(quota) / int(period))
    return min(quotas)


def memory_quota() -> float:
    """In bytes, and infinite where there is none."""
    files = (group / name for group in _groups("memory") for name in ("memory.max", "memory.limit_in_bytes"))
    return min((int(word) for file in files for word in _words(file) if word.isdigit()), default=math.inf)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of the process's group and of its ancestors, as far up as they are mounted."""
    paths = {}
    for line in _read(PROCESS / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _read(PROCESS / "mountinfo").splitlines():
        place, _, system = line.partition(" - ")
        kind = system.partition(" ")[0]
        if kind in paths and (kind == "cgroup2" or controller in system.split()[-1].split(",")):
            root, folder = map(_unescape, place.split()[3:5])
            for group in (paths[kind], *paths[kind].parents):
                if group.is_relative_to(root):
                    yield Path(folder, group.relative_to(root))


def _unescape(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), path)


def _words(file: Path) -> list[str]:
    return _read(file).split()


def _read(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:  # another system, a group without this controller, or a sandbox
        return ""
