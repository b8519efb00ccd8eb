"""The neighbour graph beside pynndescent's approximate one and FAISS's flat search."""

from functools import partial

import numpy as np

import gpukm
from bench import data, measure
from bench.measure import head, row

_COUNT = 15
_JUDGED = 2000  # rows whose exact neighbours give the recall
_FAISS_QUERIES = 4096  # as many as it takes at a time; its time is scaled to all the rows

_knn = partial(gpukm.knn, count=_COUNT, backend="numpy")


def _descent(X: np.ndarray) -> np.ndarray:
    """With its defaults, on every core. It lists the row itself too."""
    from pynndescent import NNDescent

    return NNDescent(X, n_neighbors=_COUNT + 1, n_jobs=-1, random_state=0).neighbor_graph[0]


class _Judge:
    """The share of a sample's true neighbours that a graph has."""

    def __init__(self, X: np.ndarray) -> None:
        self._rows = np.random.default_rng(0).choice(len(X), _JUDGED, replace=False)
        self._true = gpukm.knn(X, _COUNT + 1, X[self._rows], backend="numpy")[1][:, 1:]

    def recall(self, neighbors: np.ndarray) -> str:
        found = (self._true[:, :, None] == neighbors[self._rows, None]).any(axis=2)
        return f"{found.mean():.3f}"


def knn() -> None:
    import faiss

    head("The graph of 15 neighbours", "Library", "Seconds", "gpukm's speed", "Recall")
    for name, X in ("MNIST", data.mnist()), ("BANKING", data.float32("banking77.npz")):
        flat, judge = faiss.IndexFlatL2(X.shape[1]), _Judge(X)
        flat.add(X)
        _descent(X[:2000])  # which compiles it
        found = {}
        runs = {
            "gpukm": lambda X=X, found=found: found.update(gpukm=_knn(X)[1]),
            "pynndescent": lambda X=X, found=found: found.update(pynndescent=_descent(X)),
            "FAISS, flat": partial(flat.search, X[:_FAISS_QUERIES], _COUNT + 1),
        }
        times = measure.medians(runs)
        times["FAISS, flat"] *= len(X) / _FAISS_QUERIES
        for library, elapsed in times.items():
            speed = f"{elapsed / times['gpukm']:.1f}×" * (library != "gpukm")
            recall = judge.recall(found[library]) if library in found else ""
            row(name * (library == "gpukm"), library, f"{elapsed:.2f}", speed, recall)


def knn_probes() -> None:
    """One run each."""
    X = data.tokens()
    judge = _Judge(X)
    _descent(X[:2000])  # which compiles it
    head("TOKENS, 15 neighbours", "Seconds", "Speed", "Recall")
    theirs, slow = measure.timed(partial(_descent, X))
    row("pynndescent", f"{slow:.1f}", "1.0×", judge.recall(theirs))
    for probes in 4, 8:
        (_, ours), fast = measure.timed(partial(_knn, X, probes=probes))
        row(f"gpukm, `probes={probes}`", f"{fast:.1f}", f"{slow / fast:.1f}×", judge.recall(ours))
