"""Chooses the build of the compiled core that suits this processor."""

import os
from functools import cache
from importlib import import_module
from typing import Any

try:
    import fastmlp._core.cpu as cpu
except ModuleNotFoundError:
    raise ImportError(
        f"Python found fastmlp's source in {os.path.dirname(__path__[0])}, where its core is not compiled. "
        "To use an installed fastmlp, start Python in another folder. "
        "To use this one, run `pip install --editable .` in the clone."
    ) from None


def _choose_instruction_set() -> str:
    available = cpu.instruction_sets()
    wanted = os.environ.get("FASTMLP_ISA") or available[0]
    if wanted not in available:
        raise RuntimeError(f"FASTMLP_ISA is {wanted!r}, but this processor can run only {', '.join(available)}.")
    return wanted


instruction_set = _choose_instruction_set()


@cache
def load_engine(instruction_set: str, dtype_name: str) -> Any:
    return import_module(f"fastmlp._core.{instruction_set}_{dtype_name}")


def engine(dtype_name: str = "float32") -> Any:
    """The module that engine.pyi describes."""
    return load_engine(instruction_set, dtype_name)


def runs_bfloat16() -> bool:
    return bool(engine().has_bfloat16) and cpu.gains_from_bfloat16()
