"""Each takes CuPy rows, a start and a count of iterations, and gives CuPy centres and labels."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import cupy
import numpy as np

import gpukm
from bench.cpu_peers import faiss_fit

Fit = Callable[[Any, Any, int], tuple[Any, Any]]

# Their labels are those of the centres before the last update.
LABELS_LAG = ("flashlib", "flash-kmeans", "CuPy GEMM loop")


def ours(X: Any, start: Any, iterations: int) -> tuple[Any, Any]:
    result = gpukm.fit(X, len(start), init=start, max_iter=iterations, tol=0, backend="cuda")
    return result.centers, result.labels


def _tensors(X: Any, start: Any) -> tuple[Any, Any]:
    import torch

    return torch.from_dlpack(X), torch.from_dlpack(start.astype(X.dtype))  # a copy to overwrite


def _flashlib(X: Any, start: Any, iterations: int) -> tuple[Any, Any]:
    from flashlib import flash_kmeans

    rows, centers = _tensors(X, start)
    options = {"max_iters": iterations, "tol": 0.0, "init_centroids": centers, "backend": "triton"}
    labels, centers, _ = flash_kmeans(rows, len(start), **options)
    return cupy.from_dlpack(centers), cupy.from_dlpack(labels)


def _flash_kmeans(X: Any, start: Any, iterations: int) -> tuple[Any, Any]:
    from flash_kmeans import batch_kmeans_Euclid

    rows, centers = _tensors(X, start)
    options = {"max_iters": iterations, "tol": 0.0, "init_centroids": centers[None]}
    labels, centers, _ = batch_kmeans_Euclid(rows[None], len(start), **options)
    return cupy.from_dlpack(centers[0]), cupy.from_dlpack(labels[0])


def _gemm_loop(X: Any, centers: Any, iterations: int) -> tuple[Any, Any]:
    k, step = len(centers), 2**28 // len(centers)
    for _ in range(iterations):
        norms, doubled = (centers**2).sum(axis=1), 2 * centers.T
        parts = (X[first : first + step] for first in range(0, len(X), step))
        labels = cupy.concatenate([(norms - part @ doubled).argmin(axis=1) for part in parts])
        sums, sizes = cupy.zeros_like(centers), cupy.bincount(labels, minlength=k)[:, None]
        cupy.add.at(sums, labels, X)
        centers = cupy.where(sizes > 0, sums / sizes, centers).astype(np.float32)
    return centers, labels


def _cuml(X: Any, start: Any, iterations: int) -> tuple[Any, Any]:
    from cuml.cluster import KMeans

    model = KMeans(n_clusters=len(start), init=start, n_init=1, max_iter=iterations, tol=1e-30)
    model.fit(X)
    return model.cluster_centers_, model.labels_


def _faiss(X: Any, start: Any, iterations: int) -> tuple[Any, Any]:
    """It takes only host arrays, so its time includes the way there and back."""
    centers, labels = faiss_fit(X.get(), start.get(), iterations, gpu=True)
    return cupy.asarray(centers), cupy.asarray(labels)


def installed(dtype: Any) -> dict[str, Fit]:
    peers = {"flashlib": ("flashlib", _flashlib), "flash-kmeans": ("flash_kmeans", _flash_kmeans)}
    if dtype == np.float32:
        peers |= {"CuPy GEMM loop": ("cupy", _gemm_loop), "cuML": ("cuml", _cuml)}
        if find_spec("faiss") and import_module("faiss").get_num_gpus():
            peers["FAISS"] = "faiss", _faiss
    return {name: fit for name, (module, fit) in peers.items() if find_spec(module)}
