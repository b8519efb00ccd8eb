"""What `make gpu-check` runs, the most valuable first."""

import os
import shutil
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

from tests.gpu_check import emulated, extension

PYTHON = sys.executable, "-m"
# pytest-benchmark warns when it is beside xdist, and here a warning is an error.
PYTEST = *PYTHON, "pytest", "-q", "-p", "no:benchmark", "-p", "tests.gpu_check.missing_packages"
GPU_TESTS = "gpu and not slow"


class Step(NamedTuple):
    name: str
    limit: int  # seconds, after which it is taken to hang
    command: tuple[str, ...]
    why_not: str | None = None  # it cannot run here, or need not


def has_extension():
    return PathFinder.find_spec("_gpukm_cpu") is not None or any(extension.folder().glob("*"))


def _table(name, table, seconds, why_not=None):
    """It begins no work after `seconds`. The limit leaves time for slow peers on the last."""
    options = ["--repeats=1"] if emulated() else [f"--seconds={seconds}"]
    return Step(name, seconds + 180, (*PYTHON, "bench", table, *options), why_not)


def _sanitizer(tool):
    # CuPy and the CUDA libraries provoke API errors and handle them; others raise in Python.
    flags = "--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"
    command = "compute-sanitizer", *flags, *PYTHON, "tests.backends.cuda.workload"
    why_not = None if shutil.which(command[0]) else f"{command[0]} is not on the PATH"
    return Step(tool, 240, command, why_not)


def _tests():
    options = "-n", str(min(os.cpu_count() or 1, 8))
    if emulated():  # which would take far too long over them all
        options = "-n", "1", "-k", "minibatch"
    selection = "-m", GPU_TESTS, "--ignore", "tests/data/test_dask.py"
    return Step("tests", 400, (*PYTEST, "-rfEs", "--tb=short", *selection, *options))


def steps():
    has_mnist = Path(os.environ.get("GPUKM_DATA", ""), "mnist.npz").exists()
    no_mnist = None if has_mnist else "there is no MNIST, which `make gpu-kit` gathers"
    built = "the CPU kernels are built already" if has_extension() else None
    return [
        Step("doctor", 120, (*PYTHON, "gpukm", "doctor", "--backend", "cuda")),
        Step("build", 480, (*PYTHON, "tests.gpu_check.extension"), built),
        _table("bits", "gpu_bits", 60, no_mnist),
        _table("calls", "gpu_calls", 60),
        _table("timings", "gpu", 90),
        _table("threads", "threads", 15, no_mnist),
        _tests(),
        _sanitizer("memcheck"),
        _sanitizer("racecheck"),
        _table("paths", "paths", 60),
        _table("search", "gpu_search", 30),
        _table("multilevel", "gpu_multilevel", 15),
        _table("graph", "gpu_graph", 20),
        _table("density", "gpu_density", 40),
        _table("linkage", "gpu_linkage", 15),
        _table("scores", "gpu_scores", 5),
        _table("mixture", "gpu_mixture", 0),
    ]
