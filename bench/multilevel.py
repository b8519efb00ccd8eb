"""Multilevel k-means on the CPU. The works are long, so each is run once."""

import math
import tempfile
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

import numpy as np

import gpukm
from bench import data, measure
from bench.measure import head, row

EXACT, OURS, INEXACT = "gpukm, ten exact iterations", "gpukm", "gpukm, exact_labels=False"
WORKS = ("MNIST", data.mnist, 4096), ("TOKENS", data.tokens, 8192), ("TOKENS", data.tokens, 16_384)
_JUDGED_ROWS = 25_000  # evenly spaced, on which the costs are compared
_QUERIES, _NEIGHBORS = 1000, 10
_SCANNED_ROWS = 250, 1000, 4000
_PIECE_ROWS = 500_000

Centers = Callable[[np.ndarray, int], np.ndarray]


def _ours(X: np.ndarray, k: int, **options: object) -> np.ndarray:
    return gpukm.fit(X, k, random_state=0, backend="numpy", **options).centers


def _superkmeans(X: np.ndarray, k: int) -> np.ndarray:
    from superkmeans import SuperKMeans

    every_row = {"sampling_fraction": 1.0, "max_points_per_cluster": len(X)}
    return SuperKMeans(k, X.shape[1], hierarchical=True, **every_row).train(X)


def _faiss(X: np.ndarray, k: int) -> np.ndarray:
    """The recipe of `faiss.contrib.clustering`, which itself fails if a group's share is 0."""
    import faiss

    top = faiss.Kmeans(X.shape[1], math.isqrt(k), niter=25, max_points_per_centroid=2000)
    top.train(X)
    groups, centers = top.assign(X)[1], []
    shares = np.diff(np.bincount(groups).cumsum() * k // len(X), prepend=0)
    for group in np.flatnonzero(shares):
        own = faiss.Kmeans(X.shape[1], int(shares[group]), min_points_per_centroid=1)
        own.train(X[groups == group])
        centers.append(own.centroids)
    return np.vstack(centers)


FITS: dict[str, Centers] = {
    EXACT: partial(_ours, init="random", max_iter=10, tol=0),
    OURS: partial(_ours, method="multilevel"),
    INEXACT: partial(_ours, method="multilevel", exact_labels=False),
    "SuperKMeans, hierarchical": _superkmeans,
    "FAISS, two levels": _faiss,
}


def multilevel(only: Collection[str] = ()) -> None:
    head("Work", "Library", "Seconds", "Speed", "Cost")
    for name, load, k in WORKS:
        if only and str(k) not in only:
            continue
        X, found = load(), {}
        judged = X[:: len(X) // _JUDGED_ROWS].copy()
        for library, fit in FITS.items():
            centers, elapsed = measure.timed(partial(fit, X, k))
            found[library] = elapsed, _nearest(judged, centers, 1)[0].sum(dtype=np.float64)
            speed, cost = found[EXACT][0] / elapsed, found[library][1] / found[EXACT][1]
            work = f"{name}, k = {k:,}" * (library == EXACT)
            row(work, library, f"{elapsed:.1f}", f"{speed:.1f}×", f"{cost:.3f}")


def multilevel_index() -> None:
    """An inverted-file index: a query scans its nearest lists until it has seen so many rows."""
    X, k = data.tokens(), 16_384
    is_query = np.zeros(len(X), bool)
    is_query[np.random.default_rng(0).choice(len(X), _QUERIES, replace=False)] = True
    queries, X = X[is_query], X[~is_query]
    true_nearest, costs = _nearest(queries, X, _NEIGHBORS)[1], []
    recalls = (f"Recall, {count:,} rows" for count in _SCANNED_ROWS)
    head(f"TOKENS, k = {k:,}", "Seconds", "Cost", *recalls)
    for library in list(FITS)[2:]:
        centers, elapsed = measure.timed(partial(FITS[library], X, k))
        squares, labels = (each[:, 0] for each in _nearest(X, centers, 1))
        costs.append(squares.sum(dtype=np.float64))
        shares = _recalls(queries, centers, labels, true_nearest)
        row(library, f"{elapsed:.1f}", f"{costs[-1] / costs[0]:.3f}", *(f"{r:.3f}" for r in shares))


def _recalls(
    queries: np.ndarray, centers: np.ndarray, labels: np.ndarray, true_nearest: np.ndarray
) -> list[float]:
    """At each of `_SCANNED_ROWS` on average, interpolated between whole numbers of lists."""
    lists = _nearest(queries, centers, 1024)[1]
    scanned = np.bincount(labels, minlength=len(centers))[lists].mean(axis=0).cumsum()
    found = (labels[true_nearest][:, :, None] == lists[:, None]).mean(axis=(0, 1)).cumsum()
    return np.interp(_SCANNED_ROWS, np.append(0, scanned), np.append(0, found)).tolist()


def _nearest(X: np.ndarray, targets: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    import faiss

    return faiss.knn(X, np.ascontiguousarray(targets, np.float32), count)


def multilevel_large() -> None:
    head("float16 × 128 from files, in 4 GB", "Seconds", "Passes", "Peak of the whole process, MB")
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"part-{index}.npy") for index in range(10**7 // _PIECE_ROWS)]
        for seed, path in enumerate(paths):
            np.save(path, data.gaussian(_PIECE_ROWS, 128, 10_000, seed).astype(np.float16))
        for files, k in (paths[:2], 26_214), (paths, 262_144):
            fit = partial(_count_passes, k, Path(folder, "passes"))
            elapsed, peak = measure.in_fresh_process(partial(list, files), fit)
            work = f"{len(files) * _PIECE_ROWS:,} rows, k = {k:,}"
            row(work, f"{elapsed:.0f}", Path(folder, "passes").read_text(), round(peak / 1e6))


def _count_passes(k: int, note: Path, files: list[Path]) -> None:
    options = {"exact_labels": False, "memory_limit": "4GB", "backend": "numpy"}
    model = gpukm.fit(files, k, method="multilevel", random_state=0, **options)
    assert model.sizes.min() > 0
    note.write_text(str(model.n_passes))
