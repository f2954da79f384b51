"""The ``.npz`` file: arrays, and one JSON document that refers to them by name."""

import json
import os
import shutil
import sys
import time
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fastmlp._resources import require_memory

DOCUMENT = "fastmlp.json"
SECONDS_FOR_A_READER = 2


def write(state: Any, path: str | os.PathLike[str]) -> None:
    """Atomic: a reader finds the old file or the new one, whole."""
    arrays: dict[str, Any] = {}
    names: dict[int, str] = {}  # an array that several records hold is written once

    def refer(array: Any) -> dict[str, str]:
        arrays[name := names.setdefault(id(array), f"array_{len(names)}")] = array
        return {"array": name}

    arrays[DOCUMENT] = np.frombuffer(json.dumps(state, default=refer, allow_nan=False).encode(), np.uint8)
    target = Path(path).resolve()
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with open(partial, "xb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        _replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)


def _replace(partial: Path, target: Path) -> None:
    if sys.platform == "win32":  # it refuses while a reader or a virus scanner has either file open
        deadline = time.monotonic() + SECONDS_FOR_A_READER
        while time.monotonic() < deadline:
            with suppress(PermissionError):
                return os.replace(partial, target)
            time.sleep(0.02)
    elif target.exists():
        shutil.copymode(target, partial)
    os.replace(partial, target)


def read(file: Any) -> Any:
    with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        assert archive.zip is not None
        size = sum(member.file_size for member in archive.zip.infolist())
        require_memory(size, "The saved model", "Load it on a larger machine.")
        if damaged := archive.zip.testzip():
            raise ValueError(f"{damaged} fails its checksum")

        member = cache(archive.__getitem__)

        def resolve(item: dict[str, Any]) -> Any:
            return member(item["array"]) if item.keys() == {"array"} else item

        return json.loads(archive[DOCUMENT].tobytes(), object_hook=resolve)
