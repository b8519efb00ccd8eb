"""Each instruction set's kernels in turn."""

import pytest
from hypothesis import HealthCheck, settings

from gpukm.backends.compiled import CompiledBackend, device, library
from gpukm.backends.numpy import NumpyBackend

settings.register_profile(
    "kernels",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("kernels")


@pytest.fixture(params=[name for name in library.DESCRIPTIONS if name != library.PLAIN])
def path(request, monkeypatch):
    """An instruction set, which backend="numpy" then uses."""
    assert library.extension, "the compiled kernels were not built"
    if request.param not in library.available_paths():
        pytest.skip(f"this CPU has no {request.param}")
    monkeypatch.setenv(library.VARIABLE, request.param)
    return request.param


@pytest.fixture
def engine(path):
    """Active, on three threads, and with so little memory that there are several batches."""
    backend = CompiledBackend(path, memory_limit=1 << 24, threads=3)
    with backend.activate():
        yield backend


@pytest.fixture
def twin(monkeypatch):
    monkeypatch.setattr(device, "_SHORTEST_TASK", 2e3)  # so that small cases have several tasks
    backend = NumpyBackend(threads=1)
    with backend.activate():
        yield backend
