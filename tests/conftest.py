"""The three places where a backend test runs, and the real data."""

import gc
import os
from functools import cache

import pytest

from gpukm.backends import select_backend
from tests.emulator import compiler, emulated

_ON_CUDA = [
    pytest.param("emulator", marks=pytest.mark.emulator),
    pytest.param("gpu", marks=pytest.mark.gpu),
]


@cache
def _has_gpu():
    from gpukm.backends.cuda.device import has_gpu

    return has_gpu()


def pytest_collection_finish():
    gc.freeze()  # or each full garbage collection would walk thousands of tests and their modules


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not _has_gpu():
        pytest.skip("there is no GPU")
    if item.get_closest_marker("emulator") and compiler.missing():
        pytest.skip(f"no emulator: {compiler.missing()}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    required = any(map(item.get_closest_marker, ("emulator", "nvrtc", "toolchain", "browser")))
    if report.skipped and required and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"may not be skipped in CI: {report.longrepr}"
    return report


@pytest.fixture
def emulator():
    """The emulated machine, which backend="cuda" then means."""
    with emulated() as machine:
        yield machine


def _backend_name(request):
    if request.param == "emulator":
        request.getfixturevalue("emulator")
    return "numpy" if request.param == "numpy" else "cuda"


@pytest.fixture(params=["numpy", *_ON_CUDA])
def backend(request):
    """A value for `backend=`: NumPy, the emulator and a real GPU in turn."""
    return _backend_name(request)


@pytest.fixture(params=_ON_CUDA)
def cuda(request):
    """The same without NumPy, for tests that compare with it."""
    return _backend_name(request)


@pytest.fixture
def engine(backend):
    """The Backend itself, active."""
    engine = select_backend(backend, None, None)
    with engine.activate():
        yield engine
