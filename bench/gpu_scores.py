"""The silhouette on a GPU, beside the same call on the host."""

import math
import time
from functools import partial

import cupy
import numpy as np

import gpukm
from bench import data, measure
from bench.gpu_works import emulated, require_gpu
from bench.measure import head, row, timed
from gpukm.backends.compiled import library

_HOST_TERMS = 4e11  # the host takes too long over more, plain NumPy over a fiftieth of it
_WORKS = [  # the shorter come first
    ("euclidean", 20_000, 784),
    ("cosine", 1_000_000, 128),
    ("manhattan", 50_000, 16),
    ("euclidean", 70_000, 784),
    ("euclidean", 300_000, 2),
]


def gpu_scores(seconds: float = math.inf) -> None:
    """Nothing is begun after `seconds`."""
    require_gpu()
    deadline = math.inf if emulated() else time.monotonic() + seconds
    head("Work", "GPU, ms", "Host, ms", "Speed", "Same bits")
    for metric, n, d in _WORKS[: 1 if emulated() else None]:
        n, d = (24, 12) if emulated() else (n, d)
        work = f"{'EMULATED ' * emulated()}Silhouette, {metric}, {n:,} × {d}"
        if time.monotonic() < deadline:
            row(work, *_cells(metric, n, d))
        else:
            row(work, "no time was left", "", "", "")


def _cells(metric: str, n: int, d: int) -> list[str]:
    X, labels = data.gaussian(n, d, 10, xp=cupy), np.arange(n) % 10
    on_gpu = partial(gpukm.silhouette_samples, X, labels, metric=metric)  # which waits for it
    found, fast = on_gpu().get(), measure.medians({"GPU": on_gpu})["GPU"]
    terms = n * max(d, 32) * (10 if metric == "cosine" else n)
    if terms > _HOST_TERMS / (50 if library.chosen_path() == library.PLAIN else 1):
        return [f"{1000 * fast:,.0f}", "not run", "", ""]
    on_host = partial(gpukm.silhouette_samples, X.get(), labels, metric=metric, backend="numpy")
    expected, slow = timed(on_host)
    if not np.array_equal(found, expected):
        raise AssertionError(f"the GPU's {metric} silhouettes of {X.shape} are not the host's")
    return [f"{1000 * fast:,.0f}", f"{1000 * slow:,.0f}", f"{slow / fast:.1f}×", "yes"]
