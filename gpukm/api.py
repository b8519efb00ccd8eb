"""`gpukm.fit`."""

import os
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from gpukm import checks
from gpukm.fitting import Request
from gpukm.methods.descent import Iteration
from gpukm.result import Clustering
from gpukm.workspace import Workspace, work_on


def fit(
    X: Any,
    k: int,
    *,
    method: Literal[
        "lloyd", "project", "sparsify", "fekm", "minibatch", "medians", "medoids"
    ] = "lloyd",
    metric: Literal["euclidean", "cosine", "manhattan", "precomputed"] | None = None,
    init: Any = "k-means++",
    n_init: int = 1,
    max_iter: int = 300,
    tol: float = 1e-4,
    sample_weight: Any = None,
    random_state: int | np.random.Generator | np.random.RandomState | None = None,
    improve: bool = False,
    backend: str = "auto",
    memory_limit: int | str | None = None,
    progress: bool | None = None,
    callback: Callable[[Iteration], object] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    dim: int | None = None,
    eps: float | None = None,
    projection: Literal["sign", "pca"] | None = None,
    keep: float | None = None,
    sampling: Literal["magnitude", "uniform"] | None = None,
    refine: int | None = None,
    sample_size: int | None = None,
    radius_factor: float | None = None,
    max_boundary: float | None = None,
    batch_size: int | None = None,
) -> Clustering:
    """Cluster the rows of `X` into `k` groups.

    Args:
        X: n x d numbers: an array or tensor on the host or a GPU, a sparse matrix, a data frame,
            a path or glob, a list of paths or of arrays, anything that slices by rows, a function
            that returns a fresh iterator of blocks, or a Dask collection. It is never changed.
        k: The number of clusters.
        method: "lloyd" is exact k-means, and "fekm" gives the same bits in fewer reads of X.
            "project" and "sparsify" cluster a sketch of X. "minibatch" learns from random
            batches. "medians" and "medoids" withstand outliers.
        metric: "euclidean" or, for "lloyd", "fekm" and "minibatch", "cosine". "medians" is
            "manhattan". "medoids" takes those three and "precomputed"; "manhattan" by default.
        init: "k-means++" (greedy), "k-means||", "random", or the k x d starting centres.
        n_init: How many seeded starts to try; the least inertia wins.
        max_iter: The most iterations from one start.
        tol: Stop when the centres' squared movement is at most this times the mean variance of
            the columns, over the rows of any weight. At 0, stop when no label changes.
        sample_weight: A weight for each row, none negative.
        random_state: Fixes seeding, sketches and batches.
        improve: Also try a start found by a search out of the local optimum.
        backend: "auto", "numpy", "cuda" or "cuda:N". "cuda" never falls back to the CPU.
        memory_limit: Bytes, or a size like "2GB". By default a share of what is free.
        progress: Show a bar on stderr. By default, for long work on a terminal or in a notebook.
        callback: Called with each `Iteration`. If it returns True, the fit ends there.
        checkpoint: A file that keeps the fit's progress; the same call resumes from it.
        dim: ("project", "sparsify") The number of columns to project to; 100 for "project".
        eps: ("project") Sets dim to k / eps² instead.
        projection: ("project") Random "sign" (the default) or "pca".
        keep: ("sparsify") The share of non-zero entries to keep; 0.3 by default.
        sampling: ("sparsify") Keep entries by "magnitude" (the default) or "uniform".
        refine: ("project", "sparsify") Exact iterations to run afterwards; 0 by default.
        sample_size: ("fekm") The rows of the trial run.
        radius_factor: ("fekm") The trial's confidence radius over a cluster's; 0.05 by default.
        max_boundary: ("fekm") The largest share of the rows to keep; 0.2 by default.
        batch_size: ("minibatch") The rows of a batch; 1,024 by default.
    """
    arguments = dict(locals())
    request = Request(
        **{name: arguments[name] for name in arguments.keys() - {"X", "k", "checkpoint"}}
    )
    count = checks.whole_number("k", k)

    def work(workspace: Workspace) -> Clustering:
        settings = request.settings(workspace, count)
        journal = None if checkpoint is None else request.checkpoint(checkpoint, settings)
        return request.solve(workspace, request.dataset(workspace, count), settings, journal)

    return work_on(X, backend, memory_limit, work)
