"""`gpukm doctor`."""

import platform
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import click
import numpy as np
from scipy.sparse import csr_array

import gpukm
from gpukm.backends import nvml, select_backend
from gpukm.backends.compiled import library
from gpukm.cli import options, output

_EXTRAS = {
    "matplotlib": "matplotlib",
    "pyarrow": "pyarrow",
    "distributed": "'dask[array,distributed]'",
}
_NO_GPU_ERRORS = 34, 35, 100  # cudaErrorStubLibrary, InsufficientDriver (or none), NoDevice


@click.command()
@click.option("--backend", help="A GPU that must work: cuda or cuda:N.")
@options.as_json
def doctor(backend: str | None, as_json: bool) -> None:
    """Report the CPU kernels in use, the GPU, its driver and CuPy, and check the GPU's kernels.

    The exit code is 1 if there is a GPU that cannot be used, or that gives a wrong answer.
    With --backend, it is also 1 if that GPU is not there.
    """
    facts: dict[str, Any] = {
        "python": platform.python_version(),
        "numpy": np.__version__,
        "cpu": library.describe(),
        "gpus": list(nvml.gpu_names()) or "none found",
        "driver": nvml.driver(),
        "cupy": _cupy_version(),
    }
    for module, package in _EXTRAS.items():
        facts[module] = "installed" if find_spec(module) else f"optional: pip install {package}"
    try:
        name = select_backend(backend or "cuda", None, None).name
    except RuntimeError as error:
        facts["kernels"] = f"not checked: {error}"
        healthy = backend is None and not nvml.gpu_names() and _cuda_finds_no_gpu()
    else:
        faults = _faults(name)
        facts["kernels"], healthy = faults or f"equal NumPy, bit for bit, on {name}", not faults
    output.report(facts | {"healthy": healthy}, as_json)
    if not healthy:
        raise SystemExit(1)


def _cupy_version() -> str:
    try:
        return str(import_module("cupy").__version__)
    except ImportError:
        return "not installed"


def _cuda_finds_no_gpu() -> bool:
    """A container may have CUDA without NVML, so NVML's silence does not show that."""
    try:
        runtime = import_module("cupy").cuda.runtime
    except ImportError:
        return True
    try:
        return bool(runtime.getDeviceCount() == 0)
    except runtime.CUDARuntimeError as error:
        return error.status in _NO_GPU_ERRORS


def _faults(backend: str) -> list[str]:
    values = np.random.default_rng(0).normal(size=(200, 32)) + np.arange(200)[:, None] % 4
    X = values.astype(np.float32)
    cases: dict[str, tuple[Any, dict[str, Any]]] = {
        "tensor cores": (X, {}),
        "uint8 rows": ((np.abs(X) * 20).astype(np.uint8), {}),
        "few columns": (X[:, :3], {}),
        "cuBLAS": (values, {}),
        "cuSPARSE": (csr_array(X * (X > 1)), {"metric": "cosine"}),
        "sketches": (X, {"method": "sparsify", "dim": 16}),
        "medians": (X, {"method": "medians"}),
    }
    faults = []
    for name, (rows, own) in cases.items():
        expected = gpukm.fit(rows, 4, random_state=0, max_iter=4, backend="numpy", **own)
        try:
            found = gpukm.fit(rows, 4, random_state=0, max_iter=4, backend=backend, **own)
        except Exception as error:  # reporting it is the point
            faults.append(f"{name} FAILED ({error})")
            continue
        if not (
            np.array_equal(found.centers, expected.centers)
            and np.array_equal(found.labels, expected.labels)
        ):
            faults.append(f"{name} DIFFER from NumPy")
    return faults
