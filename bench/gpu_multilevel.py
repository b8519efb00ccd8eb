"""Multilevel k-means on a GPU, beside exact iterations and cuVS's hierarchical k-means."""

import math
import time
from functools import partial
from importlib.util import find_spec
from typing import Any

import cupy

import gpukm
from bench import data, measure
from bench.gpu_works import emulated, require_gpu
from bench.measure import head, row

_EXACT = "gpukm, ten exact iterations"
_JUDGED_ROWS = 20_000


def gpu_multilevel(seconds: float = math.inf) -> None:
    """No work is begun after `seconds`."""
    require_gpu()
    deadline = time.monotonic() + seconds
    head("Work", "Library", "Seconds", "Speed", "Cost")
    works = [(10**6, 128, 16_384), (4 * 10**6, 128, 262_144)]
    for n, d, k in [(40, 5, 3)] if emulated() else works:
        work = f"{'EMULATED ' * emulated()}{n:,} × {d}, k = {k:,}"
        if time.monotonic() > deadline:
            row(work, "left out for lack of time", "", "", "")
        else:
            _compare(work, data.gaussian(n, d, min(k, 10_000), xp=cupy), k)


def _compare(work: str, X: Any, k: int) -> None:
    fits = {
        _EXACT: partial(_ours, init="random", max_iter=10, tol=0),
        "gpukm": partial(_ours, method="multilevel"),
        "gpukm, exact_labels=False": partial(_ours, method="multilevel", exact_labels=False),
    }
    if find_spec("cuvs") and not emulated():
        fits["cuVS, hierarchical"] = _cuvs
    judged, found = X[:_JUDGED_ROWS], {}
    for library, fit in fits.items():
        fit(judged, min(k, 1024))  # compiles the kernels
        centers, elapsed = measure.timed(partial(fit, X, k))
        model = gpukm.KMeans(k)
        model.cluster_centers_ = centers
        found[library] = elapsed, model.score(judged)
        speed, cost = found[_EXACT][0] / elapsed, found[library][1] / found[_EXACT][1]
        row(work, library, f"{elapsed:.2f}", f"{speed:.1f}×", f"{cost:.3f}")


def _ours(X: Any, k: int, **options: Any) -> Any:
    return gpukm.fit(X, k, random_state=0, **options).centers


def _cuvs(X: Any, k: int) -> Any:
    from cuvs.cluster import kmeans

    centers = kmeans.fit(kmeans.KMeansParams(n_clusters=k, hierarchical=True), X)[0]
    cupy.cuda.Device().synchronize()
    return cupy.asarray(centers)
