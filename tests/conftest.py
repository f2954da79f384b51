from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from fastmlp import _core, kernels
from fastmlp._model import prediction
from fastmlp._training import learner

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=_core.cpu.instruction_sets())
def isa(request, monkeypatch):
    """Runs a test on every instruction set that the machine has."""
    monkeypatch.setattr(_core, "instruction_set", request.param)
    return request.param


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return request.param


@pytest.fixture
def force_threads(monkeypatch):
    """Makes every job run on exactly this many threads, however small it is and however few the cores."""

    def force(count):
        for module in (kernels, learner, prediction):
            monkeypatch.setattr(module, "thread_limit", lambda *_: count)
        fixed = SimpleNamespace(threads=count, run_seconds=1e-4, report=lambda *_: None)
        monkeypatch.setattr(learner, "Governor", lambda *_, **__: fixed)

    return force
