"""Each takes rows, a start and a count of iterations, and gives centres, labels and its own count.

A peer is imported only when it is called, in a process of its own.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import cupy
import numpy as np

import gpukm
from bench.measure import Unavailable

Fit = tuple[Any, Any, int]


class Library(NamedTuple):
    name: str
    module: str
    fit: Callable[[Any, Any, int], Fit]
    dtypes: tuple[str, ...] = ("float32", "float16")
    labels_lag: bool = False  # its labels are those of the centres before the last update
    takes_host_rows: bool = False  # as well as CuPy's


def ours(X: Any, start: Any, iterations: int) -> Fit:
    result = gpukm.fit(X, len(start), init=start, max_iter=iterations, tol=0, backend="cuda")
    return result.centers, result.labels, result.n_iter


def _tensors(X: Any, start: Any) -> tuple[Any, Any]:
    import torch

    return torch.from_dlpack(X), torch.from_dlpack(start.astype(X.dtype))  # a copy to overwrite


def _flashlib(backend: str, X: Any, start: Any, iterations: int) -> Fit:
    from flashlib import flash_kmeans

    rows, centers = _tensors(X, start)
    options = {"max_iters": iterations, "tol": 0.0, "init_centroids": centers, "backend": backend}
    labels, centers, count = flash_kmeans(rows, len(start), **options)
    return cupy.from_dlpack(centers), cupy.from_dlpack(labels), count


def _flashlib_cutedsl(X: Any, start: Any, iterations: int) -> Fit:
    """Where its kernel cannot run, flashlib silently calls Triton's, which has a row already."""

    def refuse(*_: Any, **__: Any) -> None:
        raise Unavailable("it falls back to Triton here")

    import_module("flashlib.primitives.kmeans.cutedsl.assign").euclid_assign_triton = refuse
    return _flashlib("cutedsl", X, start, iterations)


def _flash_kmeans(X: Any, start: Any, iterations: int) -> Fit:
    # The package's own export silently becomes plain PyTorch if this import fails.
    from flash_kmeans.kmeans_triton_impl import batch_kmeans_Euclid

    rows, centers = _tensors(X, start)
    options = {"max_iters": iterations, "tol": 0.0, "init_centroids": centers[None]}
    labels, centers, count = batch_kmeans_Euclid(rows[None], len(start), **options)
    return cupy.from_dlpack(centers[0]), cupy.from_dlpack(labels[0]), count


def _gemm_loop(X: Any, centers: Any, iterations: int) -> Fit:
    k, step = len(centers), 2**28 // len(centers)
    for _ in range(iterations):
        norms, doubled = (centers**2).sum(axis=1), 2 * centers.T
        parts = (X[first : first + step] for first in range(0, len(X), step))
        labels = cupy.concatenate([(norms - part @ doubled).argmin(axis=1) for part in parts])
        sums, sizes = cupy.zeros_like(centers), cupy.bincount(labels, minlength=k)[:, None]
        cupy.add.at(sums, labels, X)
        centers = cupy.where(sizes > 0, sums / sizes, centers).astype(np.float32)
    return centers, labels, iterations


def _cuml(X: Any, start: Any, iterations: int) -> Fit:
    from cuml.cluster import KMeans

    model = KMeans(n_clusters=len(start), init=start, n_init=1, max_iter=iterations, tol=1e-30)
    model.fit(X)
    # Its counter starts at 1, so a loop that runs to the limit can leave it one past.
    count = iterations if model.n_iter_ == iterations + 1 else model.n_iter_
    return model.cluster_centers_, model.labels_, count


def _faiss(X: Any, start: Any, iterations: int) -> Fit:
    """It takes only host arrays, so on the device its time includes the way there and back."""
    import faiss

    if not faiss.get_num_gpus():
        raise Unavailable("this build has no GPU support")
    rows, k = cupy.asnumpy(X), len(start)
    limits = {"min_points_per_centroid": 1, "max_points_per_centroid": 2**31 // k - 1}
    model = faiss.Kmeans(X.shape[1], k, niter=iterations, **limits)
    model.gpu = 1  # as an argument, 1 equals True, which means every GPU
    model.set_index()
    model.train(rows, init_centroids=cupy.asnumpy(start))
    return model.centroids, model.assign(rows)[1], len(model.iteration_stats)


OURS = Library("gpukm", "gpukm", ours, takes_host_rows=True)
PEERS = (
    Library("flashlib, Triton", "flashlib", partial(_flashlib, "triton"), labels_lag=True),
    Library("flashlib, CuteDSL", "flashlib", _flashlib_cutedsl, ("float16",), labels_lag=True),
    Library("flash-kmeans", "flash_kmeans", _flash_kmeans, labels_lag=True),
    Library("CuPy GEMM loop", "cupy", _gemm_loop, ("float32",), labels_lag=True),
    Library("cuML", "cuml", _cuml, ("float32",)),
    Library("FAISS", "faiss", _faiss, ("float32",), takes_host_rows=True),
)


def installed() -> list[Library]:
    return [peer for peer in PEERS if peer.module == "cupy" or find_spec(peer.module)]
