"""k-means++ on the CPU: the whole default call, the cost it ends at, and the seeding's own time."""

import time
from collections.abc import Iterator
from functools import partial
from unittest import mock

import numpy as np
from sklearn.cluster import KMeans, kmeans_plusplus

import gpukm
from bench import data, measure
from bench.measure import head, row
from gpukm.methods.centroid.seeding import SEEDINGS, Seeding, kmeans_plus_plus

fit = partial(gpukm.fit, backend="numpy")


def seeding() -> None:
    """The default call, whose time and cost depend on the seed."""
    X = data.mnist()
    head("MNIST, default call", "Library", "Seconds", "Speed", "Cost")
    for k in (100, 1000):
        fits = {
            "gpukm": lambda seed, k=k: fit(X, k, random_state=seed).inertia,
            "gpukm, k-means\\|\\|": lambda seed, k=k: (
                fit(X, k, init="k-means||", random_state=seed).inertia
            ),
            "scikit-learn": lambda seed, k=k: KMeans(k, random_state=seed).fit(X).inertia_,
        }
        means = measure.over_seeds(fits, range(measure.REPEATS))
        peer_time, peer_cost = means["scikit-learn"]
        for name, (elapsed, cost) in means.items():
            work, speed = f"k = {k:,}" * (name == "gpukm"), f"{peer_time / elapsed:.2f}×"
            row(work, name, f"{elapsed:.2f}", speed, f"{cost / peer_cost:.4f}")


def _sets() -> Iterator[tuple[str, np.ndarray, int]]:
    sipu, places = np.load(data.real_file("sipu.npz")), np.load(data.real_file("places.npz"))["X"]
    for name in (name for name in sipu if not name.endswith("_centers")):
        yield name, sipu[name], len(sipu[f"{name}_centers"])
    yield from (("PLACES", places, k) for k in (10, 100, 1000))
    yield from (("MNIST", data.mnist(), k) for k in (10, 100))


def seeding_cost() -> None:
    """The mean final cost over 20 seeds. The same iteration follows both seedings."""
    head("Data", "k", "Cost over that from scikit-learn's seeds", "Standard error")
    seeds = range(20)
    for name, X, k in _sets():
        wide = X.astype(np.float64)  # which scikit-learn seeds from several times as fast
        starts = (kmeans_plusplus(wide, k, random_state=seed)[0] for seed in seeds)
        theirs = np.array([fit(X, k, init=start).inertia for start in starts])
        ours = np.array([fit(X, k, random_state=seed).inertia for seed in seeds])
        error = np.hypot(ours.std(ddof=1), theirs.std(ddof=1)) / len(seeds) ** 0.5
        row(name, f"{k:,}", f"{ours.mean() / theirs.mean():.4f}", f"{error / theirs.mean():.4f}")


def _seeding_and_iteration(X: np.ndarray, k: int, seed: int) -> tuple[float, float, int]:
    """The seconds until the seeds are drawn, the mean of the next three iterations, and passes."""
    times, passes = [time.perf_counter()], []

    def timed(rows: Seeding, key: int) -> np.ndarray:
        seeds = kmeans_plus_plus(rows, key)
        times.append(time.perf_counter())
        passes.append(rows.data.n_passes)
        return seeds

    with mock.patch.dict(SEEDINGS, {"k-means++": timed}):
        options = {"max_iter": 3, "tol": 0, "random_state": seed}
        fit(X, k, callback=lambda _: times.append(time.perf_counter()), **options)
    seconds, *iterations = np.diff(times)
    return seconds, np.mean(iterations), passes[0]


def seeding_time() -> None:
    """The first pass, which checks the rows, counts as seeding."""
    head("Work", "Seeding, seconds", "Passes", "An iteration, seconds", "Seeding in iterations")
    for name, load, k in [("MNIST", data.mnist, 1000), ("TOKENS", data.tokens, 16_384)]:
        X = load()
        runs = [_seeding_and_iteration(X, k, seed) for seed in range(measure.REPEATS)]
        seconds, iteration, passes = np.mean(runs, axis=0)
        times = f"{seconds:.2f}", f"{passes:.1f}", f"{iteration:.2f}", f"{seconds / iteration:.2f}"
        row(f"{name}, k = {k:,}", *times)
