"""`gpukm doctor`."""

import platform
import sys
import warnings
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import click
import numpy as np
from scipy.sparse import csr_array

import gpukm
from gpukm.backends import nvml, select_backend
from gpukm.backends.compiled import library
from gpukm.backends.faults import FAULTS
from gpukm.cli import options, output

_EXTRAS = {
    "matplotlib": "matplotlib",
    "pyarrow": "pyarrow",
    "distributed": '"dask[array,distributed]"',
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
    if sys.platform == "win32":  # where every driver brings NVML, and CUDA may crash without one
        return True
    try:
        runtime = import_module("cupy").cuda.runtime
    except ImportError:
        return True
    try:
        return bool(runtime.getDeviceCount() == 0)
    except runtime.CUDARuntimeError as error:
        return error.status in _NO_GPU_ERRORS


def _faults(backend: str) -> list[str]:
    """Fits each family of methods on the GPU and on the CPU, and compares all that they return."""
    values = np.random.default_rng(0).normal(size=(200, 32)) + np.arange(200)[:, None] % 4
    X, few = values.astype(np.float32), {"k": 4, "random_state": 0, "max_iter": 4}
    sparse = csr_array(X * (X > 1))
    cases: dict[str, tuple[Any, dict[str, Any]]] = {
        "tensor cores": (X, few),
        "uint8 rows": ((np.abs(X) * 20).astype(np.uint8), few),
        "few columns": (X[:, :3], few),
        "float64 rows": (values, few),
        "sparse rows": (sparse, few | {"metric": "cosine"}),
        "sparsification": (X, few | {"method": "sparsify", "dim": 16}),
        "projection": (X, few | {"method": "project", "dim": 16}),
        "multilevel k-means": (X[:60], few | {"method": "multilevel", "max_iter": 1}),
        "medians": (X, few | {"method": "medians"}),
        "medoids": (X, few | {"method": "medoids"}),
        "size limits": (X, few | {"method": "balanced"}),
        "places": (X[:60, :2], few | {"metric": "haversine-km"}),
        "mixtures": (X[:, :3], few | {"method": "mixture"}),
        "DBSCAN": (X, {"method": "dbscan", "eps": 6.5}),
        "sparse DBSCAN": (sparse[:60], {"method": "dbscan", "eps": 7.0}),
        "Chebyshev DBSCAN": (X[:60], {"method": "dbscan", "eps": 3.0, "metric": "chebyshev"}),
        "HDBSCAN": (X[:, :3], {"method": "hdbscan"}),
        "Leiden": (X[:60], {"method": "leiden", "random_state": 0}),
        "spectral clustering": (X[:60], {"method": "spectral", "k": 3, "random_state": 0}),
        "Ward's linkage": (X[:60], {"method": "agglomerative", "k": 4}),
        "complete linkage": (X[:60], {"method": "agglomerative", "k": 4, "linkage": "complete"}),
    }
    works = {name: partial(_fitted, rows, own) for name, (rows, own) in cases.items()}
    works["silhouettes"] = partial(_silhouettes, X[:60])
    works["the neighbour graph"] = partial(_neighbors, X)
    faults = []
    for name, work in works.items():
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", RuntimeWarning)  # of too few iterations
                found, expected = work(backend), work("numpy")
        except Exception as error:  # reporting it is the point
            faults.append(f"{name} FAILED ({error})")
            FAULTS.clear()  # so that the other families are tried
            continue
        if not all(np.array_equal(found[each], expected[each]) for each in expected):
            faults.append(f"{name} DIFFER from NumPy")
    return faults


def _fitted(rows: Any, options: dict[str, Any], backend: str) -> dict[str, Any]:
    return gpukm.fit(rows, backend=backend, **options)._stored_arrays(labels=True)


def _neighbors(rows: Any, backend: str) -> dict[str, Any]:
    distances, indices = gpukm.knn(rows, 5, backend=backend)
    return {"distances": distances, "indices": indices}


def _silhouettes(rows: Any, backend: str) -> dict[str, Any]:
    return {"rows": gpukm.silhouette_samples(rows, np.arange(len(rows)) % 4, backend=backend)}
