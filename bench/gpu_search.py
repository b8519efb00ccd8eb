"""Vector search on a GPU: a batch of fits, the nearest few centres, and equal sizes."""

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


def gpu_search() -> None:
    require_gpu()
    head("Work", "Library", "ms", "Speed")
    # flash-kmeans's own example, and the codebooks of a product quantiser.
    batches = [(32, 75_600, 128, 1000), (48, 65_536, 8, 256)]
    for shape in [(2, 60, 16, 4)] if emulated() else batches:
        _batch(*shape)
    n, d, k = (80, 16, 9) if emulated() else (10**6, 128, 4096)
    X = data.gaussian(n, d, k, xp=cupy)
    start, size = data.some_rows(X, k), f"{n:,} × {d}"
    model = gpukm.fit(X, k, init=start, max_iter=2)
    runs = {"gpukm": partial(model.nearest, X, 8)}
    if find_spec("torch") and not emulated():
        runs["PyTorch, cdist and topk"] = partial(_top_by_torch, X, model.centers, 8)
    _rows(f"The 8 nearest of {k:,}, {size}", runs)
    X, start = X[: n // 4], start[: k // 4]
    fit = partial(gpukm.fit, X, len(start), init=start, max_iter=_ITERATIONS, tol=0)
    runs = {"gpukm": partial(fit, method="balanced"), "gpukm, with no limits": fit}
    _rows(f"Equal sizes, {len(X):,} × {d}, k = {len(start):,}", runs)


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


def _top_by_torch(X: Any, centers: Any, count: int) -> None:
    import torch

    for rows in torch.from_dlpack(X).split(1 << 16):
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
