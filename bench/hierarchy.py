"""Hierarchical clustering beside SciPy and fastcluster, and at sizes that they cannot take."""

from functools import partial

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

import gpukm
from bench import data, measure
from bench.measure import head, row, timed


def linkage() -> None:
    """A peer is timed once. SciPy and fastcluster both call `pdist`, which is timed once too."""
    import fastcluster

    head("Work", "gpukm, s", "Peer", "Peer, s", "Speed", "Heights as the peer's")
    for name, n in [("MNIST", 5000), ("LETTER", 20_000), ("PLACES", 30_000)]:
        X = data.named(name)[:n]
        theirs, seconds = timed(partial(fastcluster.linkage_vector, X, "ward"))
        _compare(name, X, "ward", "fastcluster", theirs, seconds)
    X = data.named("MNIST")[:10_000]
    distances, measuring = timed(partial(pdist, X))
    for method in ("average", "complete"):
        peers = {"SciPy": hierarchy.linkage, "fastcluster": fastcluster.linkage}
        runs = {name: timed(partial(peer, distances, method)) for name, peer in peers.items()}
        peer, (theirs, seconds) = min(runs.items(), key=lambda each: each[1][1])
        _compare("MNIST", X, method, peer, theirs, measuring + seconds)


def _compare(
    name: str, X: np.ndarray, method: str, peer: str, theirs: np.ndarray, slow: float
) -> None:
    """Heights differ where ties went another way."""
    run = partial(gpukm.linkage, X, method, backend="numpy")
    same = np.isclose(run()[:, 2], theirs[:, 2], rtol=1e-9, atol=0).mean()
    fast = measure.medians({"gpukm": run})["gpukm"]
    work = f"{method.capitalize()}, {len(X):,} of {name}"
    row(work, f"{fast:.2f}", peer, f"{slow:.1f}", f"{slow / fast:.1f}×", f"{same:.1%}")


def linkage_large() -> None:
    head("Ward, k = 10", "s", "Peak of the whole process, MB", "SciPy's distances alone, MB")
    fit = partial(gpukm.fit, k=10, method="agglomerative", backend="numpy", memory_limit="1GB")
    for name, n in [("PLACES", 144_563), ("MNIST", 70_000)]:
        seconds, peak = measure.in_fresh_process(partial(data.named, name), fit)
        row(f"All {n:,} of {name}", f"{seconds:.1f}", f"{peak / 1e6:,.0f}", f"{4e-6 * n * n:,.0f}")
