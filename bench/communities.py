"""Leiden's method and spectral clustering beside their peers, and each method's agreement."""

import random
import warnings
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.sparse import triu
from sklearn.cluster import SpectralClustering
from sklearn.metrics import adjusted_rand_score

import gpukm
from bench import data, measure
from bench.measure import head, row, timed

_SEEDS = range(5)
_FILES = {"MNIST": "mnist", "BANKING": "banking77", "USPS": "usps", "LETTER": "letter"}


@cache
def _labelled(name: str, n: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    with np.load(data.real_file(f"{_FILES[name]}.npz")) as archive:
        X = data.mnist() if name == "MNIST" else archive["X"].astype(np.float32)
        return X[:n], archive["y"][:n]


def _fit(X: Any, k: int | None = None, seed: int = 0, method: str = "leiden", **more: Any) -> Any:
    return gpukm.fit(X, k, method=method, random_state=seed, backend="numpy", **more)


@cache
def _graph(name: str) -> Any:
    return _fit(_labelled(name)[0]).graph


def leiden() -> None:
    """igraph has its graph ready, and its default of two iterations. gpukm gets a CSR array."""
    import igraph

    def ours(graph: Any, seed: int) -> float:
        return float(_fit(graph, seed=seed, metric="adjacency").modularity)

    def theirs(graph: Any, weights: list[float], seed: int) -> float:
        random.seed(seed)
        return float(graph.community_leiden("modularity", weights).modularity)

    head("Graph", "gpukm, s", "igraph, s", "Speed", "Modularity", "igraph's")
    for name in ("MNIST", "BANKING", "LETTER"):
        graph = _graph(name)
        upper = triu(graph, 1)
        own = igraph.Graph(graph.shape[0], np.column_stack([upper.row, upper.col]))
        fits = {"ours": partial(ours, graph), "theirs": partial(theirs, own, upper.data.tolist())}
        (fast, found), (slow, peers) = measure.over_seeds(fits, _SEEDS).values()
        row(
            name,
            f"{fast:.3f}",
            f"{slow:.3f}",
            f"{slow / fast:.1f}×",
            f"{found:.4f}",
            f"{peers:.4f}",
        )


def leiden_default() -> None:
    """The whole call is timed once, and the other seeds cluster its graph. EVōC is warm."""
    from evoc import EVoC

    head("Work", "gpukm, s", "EVōC, s", "Speed", "Index, mean of 5 seeds", "Least", "EVōC's")
    for name, k in [("MNIST", None), ("BANKING", None), ("BANKING", 77)]:
        X, classes = _labelled(name)
        peer = partial(EVoC(approx_n_clusters=k).fit_predict, X)
        peer()
        model, fast = timed(partial(_fit, X, k))
        theirs, slow = timed(peer)
        others = [_fit(model.graph, k, seed, metric="adjacency") for seed in _SEEDS[1:]]
        indices = [adjusted_rand_score(classes, each.labels) for each in (model, *others)]
        scores = np.mean(indices), min(indices), adjusted_rand_score(classes, theirs)
        work = name if k is None else f"{name}, k = {k}"
        row(
            work, f"{fast:.2f}", f"{slow:.2f}", f"{slow / fast:.1f}×", *(f"{s:.3f}" for s in scores)
        )


def spectral() -> None:
    """Both have scikit-learn's defaults, with `nearest_neighbors`. Each is timed once."""
    from sklearn.datasets import make_moons

    head("Work", "gpukm, s", "scikit-learn, s", "Speed", "Index", "scikit-learn's")
    for work, (X, classes), k in [
        ("20,000 of MNIST", _labelled("MNIST", 20_000), 10),
        ("BANKING", _labelled("BANKING"), 77),
        ("100,000 in two moons that touch", make_moons(100_000, noise=0.07, random_state=0), 2),
    ]:
        options = {"affinity": "nearest_neighbors", "random_state": 0, "n_jobs": -1}
        ours, fast = timed(partial(gpukm.SpectralClustering(k, **options).fit_predict, X))
        with warnings.catch_warnings(action="ignore"):  # of a graph in pieces
            theirs, slow = timed(partial(SpectralClustering(k, **options).fit_predict, X))
        scores = (f"{adjusted_rand_score(classes, each):.3f}" for each in (ours, theirs))
        row(f"{work}, k = {k}", f"{fast:.2f}", f"{slow:.1f}", f"{slow / fast:.1f}×", *scores)


def agreement() -> None:
    """The adjusted Rand index against the published classes, with noise as one cluster."""
    sets = {
        "20,000 of MNIST": _labelled("MNIST", 20_000),
        **{name: _labelled(name) for name in ("USPS", "BANKING", "LETTER")},
    }
    head("Method", *sets)
    for name, takes_k, options in [
        ("Leiden", False, {}),
        ("Leiden, with k", True, {}),
        ("Spectral", True, {"method": "spectral"}),
        ("Ward's linkage", True, {"method": "agglomerative"}),
        ("k-means", True, {"method": "lloyd"}),
        ("A diagonal mixture", True, {"method": "mixture", "covariance": "diag"}),
        ("HDBSCAN", False, {"method": "hdbscan", "min_cluster_size": 15}),
    ]:
        cells = []
        for X, classes in sets.values():
            model = _fit(X, len(np.unique(classes)) if takes_k else None, **options)
            count = "" if takes_k else f" ({model.n_clusters})"
            cells.append(f"{adjusted_rand_score(classes, model.labels):.2f}{count}")
        row(name, *cells)
