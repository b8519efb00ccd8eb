"""`gpukm.fit`."""

import warnings
from typing import Any, Literal

import numpy as np

from gpukm import checks, inputs
from gpukm.backends import device_of, select_backend
from gpukm.methods import configure
from gpukm.methods.problem import Settings
from gpukm.result import Clustering
from gpukm.sources import open_source
from gpukm.sources.dataset import open_dataset


def fit(
    X: Any,
    k: int,
    *,
    method: Literal["lloyd", "project", "sparsify"] = "lloyd",
    metric: Literal["euclidean"] | None = None,
    init: Any = "k-means++",
    n_init: int = 1,
    max_iter: int = 300,
    tol: float = 1e-4,
    sample_weight: Any = None,
    random_state: int | np.random.Generator | np.random.RandomState | None = None,
    backend: str = "auto",
    memory_limit: int | str | None = None,
    dim: int | None = None,
    eps: float | None = None,
    projection: Literal["sign", "pca"] | None = None,
    keep: float | None = None,
    sampling: Literal["magnitude", "uniform"] | None = None,
    refine: int | None = None,
) -> Clustering:
    """Cluster the rows of `X` into `k` groups.

    Args:
        X: n x d numbers, on the host or a GPU. It is never changed.
        k: The number of clusters.
        method: "lloyd" is exact k-means. "project" and "sparsify" cluster a sketch of X, then
            take the means of the original rows and label those exactly.
        metric: "euclidean".
        init: "k-means++" (greedy), "k-means||", "random", or the k x d starting centres.
        n_init: How many seeded starts to try; the least inertia wins.
        max_iter: The most iterations from one start.
        tol: Stop when the centres' squared movement is at most this times the mean variance of
            the columns. At 0, stop when no label changes.
        sample_weight: A weight for each row, none negative.
        random_state: Fixes seeding and sketches.
        backend: "auto", "numpy", "cuda" or "cuda:N". "cuda" never falls back to the CPU.
        memory_limit: Bytes, or a size like "2GB". By default a share of what is free.
        dim: ("project", "sparsify") The number of columns to project to; 100 for "project".
        eps: ("project") Sets dim to k / eps² instead.
        projection: ("project") Random "sign" (the default) or "pca".
        keep: ("sparsify") The share of non-zero entries to keep; 0.3 by default.
        sampling: ("sparsify") Keep entries by "magnitude" (the default) or "uniform".
        refine: ("project", "sparsify") Exact iterations to run afterwards; 0 by default.
    """
    algorithm = configure(
        method, dim=dim, eps=eps, projection=projection, keep=keep, sampling=sampling, refine=refine
    )
    if metric is not None:
        checks.one_of("metric", metric, ("euclidean",))
    k = checks.whole_number("k", k)
    limit = checks.byte_count("memory_limit", memory_limit)
    device = device_of(X)
    engine = select_backend(backend, limit, device)
    with engine.activate():
        source = open_source(X, engine)
        if k > source.shape[0]:
            raise ValueError(f"k = {k} is more than the {source.shape[0]} rows of X")
        settings = Settings(
            k,
            inputs.checked_init(init, k, source),
            checks.whole_number("n_init", n_init),
            min(checks.whole_number("max_iter", max_iter), 2**31 - 1),
            checks.non_negative("tol", tol),
            inputs.seed_from(random_state),
        )
        weights = inputs.checked_weights(sample_weight, source.shape[0])
        budget = inputs.row_budget(engine, source, k, seeded=isinstance(settings.init, str))
        dataset = open_dataset(source, engine, k, budget, weights)
        best = min(algorithm.solve(dataset, settings), key=lambda solution: solution.inertia)
        if best.unfilled:
            warnings.warn(
                f"X has fewer than k = {k} distinct rows of any weight, so some clusters are empty",
                RuntimeWarning,
                stacklevel=2,
            )
        deliver = engine.to_host if device is None else engine.to_device
        return Clustering(
            centers=deliver(best.centers),
            labels=deliver(best.labels),
            inertia=float(best.inertia),
            n_iter=len(best.history),
            converged=best.converged,
            n_passes=dataset.passes.count,
            backend=engine.name,
            history=best.history,
            sketch_labels=None if best.sketch_labels is None else deliver(best.sketch_labels),
            _requested_backend=backend,
            _memory_limit=limit,
        )
