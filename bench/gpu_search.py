"""Vector search on a GPU: a batch of fits, the nearest centres, equal sizes, and the graph."""

import math
import time
from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from typing import Any

import cupy
import numpy as np

import gpukm
from bench import data, measure
from bench.gpu_works import emulated, require_gpu
from bench.measure import head, row

_ITERATIONS = 10


def gpu_search(seconds: float = math.inf) -> None:
    """No work is begun after `seconds`."""
    works = {
        "flash-kmeans's own example": (_batch, (32, 75_600, 128, 1000), (2, 60, 16, 4)),
        "the nearest centres": (_nearest, (10**6, 128, 4096), (80, 16, 9)),
        "the nearest centres, unscaled": (_nearest_unscaled, (250_000, 1024), (90, 9)),
        "a product quantiser's codebooks": (_batch, (48, 65_536, 8, 256), (2, 60, 8, 4)),
        "equal sizes": (_balanced, (25_000, 128, 128), (20, 16, 2)),
    }
    _table(works, seconds)


def gpu_graph(seconds: float = math.inf) -> None:
    """The graph of 15 neighbours. No work is begun after `seconds`."""
    works = {
        "the graph of wide rows": (_graph, (70_000, 784), (40, 24)),
        "the graph of few columns": (_graph, (10**6, 3), (70, 3)),
        "the graph of many rows": (_graph, (500_000, 128, 16), (40, 16, 1)),
        "clusters on the graph": (_communities, (20_000, 784), (24, 12)),
    }
    _table(works, seconds)


def _table(works: Mapping[str, tuple[Any, ...]], seconds: float) -> None:
    """Each work has its function, its size, and its size on the emulator."""
    require_gpu()
    deadline = time.monotonic() + seconds
    head("Work", "Library", "ms", "Speed")
    for name, (work, size, tiny) in works.items():
        if time.monotonic() > deadline:
            row(name, "left out for lack of time", "", "")
        else:
            work(*tiny if emulated() else size)


def _nearest(n: int, d: int, k: int) -> None:
    _eight_nearest(data.gaussian(n, d, k, xp=cupy), k)


def _nearest_unscaled(n: int, k: int) -> None:
    """One column is so wide that the search steps down to direct differences."""
    _eight_nearest(cupy.asarray(data.unscaled_table(n)).astype(np.float32), k, " unscaled")


def _eight_nearest(X: Any, k: int, kind: str = "") -> None:
    n, d = X.shape
    model = gpukm.fit(X, k, init=data.some_rows(X, k), max_iter=2)
    runs = {"gpukm": partial(model.nearest, X, 8)}
    if find_spec("torch") and not emulated():
        runs["PyTorch, cdist and topk"] = partial(_top_by_torch, X, model.centers, 8)
    _rows(f"The 8 nearest of {k:,}, {n:,} × {d}{kind}", runs)


def _graph(n: int, d: int, probes: int | None = None) -> None:
    X, count = data.gaussian(n, d, 100, xp=cupy), 15
    exact = partial(gpukm.knn, X, count)
    runs, rows = {"gpukm": exact}, exact()[1].get()
    some = np.arange(0, n, n // 200 + 1)
    on_host = gpukm.knn(X.get(), count + 1, X.get()[some], backend="numpy")[1][:, 1:]
    if not np.array_equal(rows[some], on_host):
        raise RuntimeError(f"the GPU's graph of {n:,} × {d} differs from the CPU's")
    if probes:
        probed = partial(exact, probes=probes)
        recall = (on_host[:, :, None] == probed()[1].get()[some, None]).any(axis=2).mean()
        runs[f"gpukm, probes={probes}, recall {recall:.3f}"] = probed
    runs["gpukm, each pair for one row"] = partial(gpukm.knn, X, count + 1, X.copy())
    if find_spec("torch") and d > 8 and not emulated():
        runs["PyTorch, cdist and topk"] = partial(_top_by_torch, X, X, count + 1, 2**30 // n)
    _rows(f"The graph of {count} neighbours, {n:,} × {d}", runs)


def _communities(n: int, d: int) -> None:
    """The clustering runs on the host, so the search alone shows what is left for the GPU."""
    X = data.gaussian(n, d, 4, xp=cupy, apart=0.1)
    fit = partial(gpukm.fit, X, random_state=0, n_neighbors=15)
    runs = {
        "gpukm": partial(fit, method="leiden"),
        "gpukm, spectral with k = 4": partial(fit, 4, method="spectral"),
        "gpukm, the search alone": partial(gpukm.knn, X, 15),
    }
    _rows(f"Leiden, {n:,} × {d}", runs)


def _balanced(n: int, d: int, k: int) -> None:
    """It is small, as its transport solver runs on the host."""
    X = data.gaussian(n, d, k, xp=cupy)
    fit = partial(gpukm.fit, X, k, init=data.some_rows(X, k), max_iter=_ITERATIONS, tol=0)
    runs = {"gpukm": partial(fit, method="balanced"), "gpukm, with no limits": fit}
    _rows(f"Equal sizes, {n:,} × {d}, k = {k:,}", runs)


def _batch(problems: int, n: int, d: int, k: int) -> None:
    Xs = data.gaussian(problems * n, d, 1, xp=cupy).astype(np.float16).reshape(problems, n, d)
    starts, options = Xs[:, :k].copy(), {"max_iter": _ITERATIONS, "tol": 0}
    runs = {
        "gpukm": partial(gpukm.fit_batch, Xs, k, init=starts, **options),
        "gpukm, a fit at a time": lambda: [
            gpukm.fit(Xs[each], k, init=starts[each], **options) for each in range(problems)
        ],
    }
    if find_spec("flash_kmeans") and d >= 16 and not emulated():  # Triton multiplies no fewer
        runs["flash-kmeans"] = partial(_by_flash_kmeans, Xs, starts)
    _rows(f"{problems} problems of {n:,} × {d} float16, k = {k:,}", runs)


def _by_flash_kmeans(Xs: Any, starts: Any) -> None:
    import torch
    from flash_kmeans.kmeans_triton_impl import batch_kmeans_Euclid

    rows, centers = torch.from_dlpack(Xs), torch.from_dlpack(starts.copy())
    batch_kmeans_Euclid(rows, starts.shape[1], _ITERATIONS, tol=0.0, init_centroids=centers)


def _top_by_torch(X: Any, centers: Any, count: int, at_once: int = 1 << 16) -> None:
    import torch

    for rows in torch.from_dlpack(X).split(at_once):
        torch.cdist(rows, torch.from_dlpack(centers)).topk(count, largest=False)


def _rows(work: str, runs: Mapping[str, Callable[[], Any]]) -> None:
    """Speed is against the last of `runs`."""

    def to_its_end(run: Callable[[], Any]) -> None:
        run()
        cupy.cuda.runtime.deviceSynchronize()

    waited = {name: partial(to_its_end, run) for name, run in runs.items()}
    for run in waited.values():
        run()
    times = measure.medians(waited)
    for name, elapsed in times.items():
        speed = list(times.values())[-1] / elapsed
        row(work * (name == "gpukm"), name, f"{1000 * elapsed:.1f}", f"{speed:.2f}×")
