"""Ordinary tables that can defeat a screen or a search, each beside a plain twin or a peer.

A twin is the same table without the awkward feature. A case should take at most twice as long as
its twin, and no longer than a peer.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.cluster import hierarchy
from scipy.sparse import csr_array
from sklearn import cluster, mixture

import gpukm
from bench import data, measure
from bench.measure import Run, head, row
from bench.mixture import same_start, to_max_iter

fit = partial(gpukm.fit, backend="numpy")
linkage = partial(gpukm.linkage, backend="numpy")


class Case(NamedTuple):
    name: str
    run: Run
    beside: str
    other: Run


def slow_cases() -> None:
    head("Case", "s", "Beside", "Its s", "Times as long")
    kinds = dates, constant_columns, dominant_column, mostly_zeros, ties, equal_rows, mixtures
    for kind in kinds:
        for case in kind():
            case.run(), case.other()  # the warm-up
            ours, other = measure.medians({"case": case.run, "other": case.other}).values()
            row(case.name, f"{ours:.3f}", case.beside, f"{other:.3f}", f"{ours / other:.2f}×")


def _few_ones(n: int, d: int, count: int) -> np.ndarray:
    random, X = np.random.default_rng(0), np.zeros((n, d), np.float32)
    for values in X:
        values[random.choice(d, count, replace=False)] = 1
    return X


def dates() -> Iterator[Case]:
    ones, days = _few_ones(8000, 1000, 5), np.random.default_rng(1).integers(1, 32, (8000, 1))
    # float32 rounds such a date to an even day. So must the twin, to have the same distances.
    dates = (20240100 + days).astype(np.float32)
    X, twin = (csr_array(np.hstack([ones, column])) for column in (dates, dates - 20240100))
    for name, run in [
        ("DBSCAN", partial(fit, method="dbscan", eps=2.5)),
        ("HDBSCAN", partial(fit, method="hdbscan")),
        ("k-means", partial(fit, k=20, random_state=0)),
    ]:
        name = f"{name}, CSR, 8,000 one-hot rows with a date as 20240131"
        yield Case(name, partial(run, X), "The day alone", partial(run, twin))


def constant_columns() -> Iterator[Case]:
    X = _few_ones(700, 257, 12) * np.random.default_rng(1).random((700, 257), np.float32)
    X[:, ::32] = 1e8
    run = partial(fit, k=10, method="medoids", metric="euclidean", random_state=0)
    name = "Medoids, CSR, 700 × 257 with constant columns of 1e8"
    yield Case(name, partial(run, csr_array(X)), "Dense", partial(run, X))


def dominant_column() -> Iterator[Case]:
    def run(step: float) -> Run:
        X = np.random.default_rng(0).standard_normal((20_000, 30), np.float32)
        X[:, 0] = step * (np.arange(len(X)) % 3)
        return partial(fit, X, method="hdbscan")

    yield Case("HDBSCAN, 20,000 × 30, one column 0, 1e6, 2e6", run(1e6), "0, 100, 200", run(100))


def mostly_zeros() -> Iterator[Case]:
    X = _few_ones(2000, 2000, 3) * np.random.default_rng(1).random((2000, 2000), np.float32)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    name = "HDBSCAN, dense 2,000 × 2,000 with three non-zeros a row"
    peer = partial(cluster.HDBSCAN(algorithm="brute", copy=False).fit, X)
    yield Case(name, partial(fit, X, method="hdbscan"), "scikit-learn, brute", peer)


def ties() -> Iterator[Case]:
    line = np.arange(4000, dtype=np.float32)[:, None]
    for name, X, method in [
        ("Ward's linkage, a 1,500-row identity matrix", np.eye(1500, dtype=np.float32), "ward"),
        ("Average linkage, `arange(4000)`", line, "average"),
        ("Complete linkage, `arange(4000)`", line, "complete"),
    ]:
        peer = partial(hierarchy.linkage, X, method)
        yield Case(name, partial(linkage, X, method), "SciPy", peer)


def equal_rows() -> Iterator[Case]:
    twin = np.random.default_rng(0).standard_normal((20_000, 10), np.float32)
    X, run = twin.copy(), partial(fit, k=100, method="balanced", random_state=0)
    X[::2] = 0
    name = "Size limits, 20,000 × 10 with every second row zero, k = 100"
    yield Case(name, partial(run, X), "Without the zeros", partial(run, twin))


def mixtures() -> Iterator[Case]:
    def case(name: str, X: np.ndarray, covariance: str, k: int, iterations: int) -> Case:
        options = {"n_components": k, "covariance_type": covariance, "max_iter": iterations}
        options = same_start(X, options)
        ours = gpukm.GaussianMixture(**options, backend="numpy")
        peer = mixture.GaussianMixture(**options, init_params="random_from_data")
        runs = [partial(to_max_iter, each, X) for each in (ours, peer)]
        return Case(name, runs[0], "scikit-learn", runs[1])

    noise = data.gaussian(20_000, 128, 1)
    yield case("A diagonal mixture, 20,000 × 128 of noise", noise, "diag", 64, 10)
    images = data.mnist()[:3000].astype(np.float64)
    yield case("A full mixture, 3,000 of MNIST", images, "full", 10, 2)
