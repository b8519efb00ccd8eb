"""Hierarchical clustering on a GPU, beside the same call on the host."""

import math
import time
from functools import partial
from typing import Any

import cupy
import numpy as np

import gpukm
from bench import data, measure
from bench.gpu_works import emulated, require_gpu
from bench.measure import head, row, timed
from gpukm.backends.compiled import library

_HOST_VALUES = 2e11  # n² d; the host takes too long over more, plain NumPy over a fiftieth of it
_WORKS = [  # the smaller come first
    ("ward", "euclidean", 2000, 784),
    ("ward", "euclidean", 150_000, 2),
    ("average", "euclidean", 10_000, 784),
    ("ward", "euclidean", 70_000, 784),
    ("single", "euclidean", 70_000, 784),
    ("average", "cosine", 100_000, 384),
    ("complete", "euclidean", 40_000, 128),
    ("ward", "euclidean", 1_000_000, 2),
]


def gpu_linkage(seconds: float = math.inf) -> None:
    """Nothing is begun after `seconds`."""
    require_gpu()
    deadline = math.inf if emulated() else time.monotonic() + seconds
    head("Work", "GPU, ms", "Host, ms", "Speed", "Same bits")
    for method, metric, n, d in _WORKS:
        n, d = (24, min(d, 12)) if emulated() else (n, d)
        work = f"{'EMULATED ' * emulated()}{method.capitalize()}, {metric}, {n:,} × {d}"
        if time.monotonic() < deadline:
            row(work, *_cells(data.gaussian(n, d, 10, xp=cupy), method, metric))
        else:
            row(work, "no time was left", "", "", "")


def _cells(X: Any, method: Any, metric: str) -> list[str]:
    on_gpu = partial(gpukm.linkage, X, method, metric)  # which waits for the device
    found, fast = on_gpu().get(), measure.medians({"GPU": on_gpu})["GPU"]
    most_values = _HOST_VALUES / (50 if library.chosen_path() == library.PLAIN else 1)
    if len(X) * X.size > most_values:
        return [f"{1000 * fast:,.0f}", "not run", "", ""]
    expected, slow = timed(partial(gpukm.linkage, X.get(), method, metric, backend="numpy"))
    if not np.array_equal(found, expected):
        raise AssertionError(f"the GPU's {method} linkage of {X.shape} is not the host's")
    return [f"{1000 * fast:,.0f}", f"{1000 * slow:,.0f}", f"{slow / fast:.1f}×", "yes"]
