"""Hierarchical clustering beside SciPy and fastcluster, and at sizes that they cannot take."""

from functools import partial
from itertools import product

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


def linkage_greedy() -> None:
    """The linkages that merge one pair at a time. A peer's time includes `pdist`."""
    import fastcluster

    head("Work", "gpukm, s", "Peer", "Peer, s", "Speed", "Heights as the peer's")
    for name, n in [("MNIST", 5000), ("PLACES", 10_000)]:
        X = data.named(name)[:n]
        distances, measuring = timed(partial(pdist, X))
        for method in ("weighted", "centroid", "median"):
            peers = {"SciPy": hierarchy.linkage, "fastcluster": fastcluster.linkage}
            runs = {each: timed(partial(peer, distances, method)) for each, peer in peers.items()}
            runs = {each: (found, measuring + took) for each, (found, took) in runs.items()}
            if method != "weighted" and X.shape[1] < 10:  # on wide rows it is far slower
                runs["`linkage_vector`"] = timed(partial(fastcluster.linkage_vector, X, method))
            peer, (theirs, seconds) = min(runs.items(), key=lambda each: each[1][1])
            _compare(name, X, method, peer, theirs, seconds)


def linkage_grid() -> None:
    """Each pixel is linked to its four neighbours. scikit-learn is timed once."""
    from sklearn.cluster import AgglomerativeClustering
    from sklearn.feature_extraction.image import grid_to_graph
    from sklearn.metrics import adjusted_rand_score

    head("Work", "gpukm, s", "scikit-learn, s", "Speed", "Adjusted Rand index, k = 27")
    works = [("ward", 500), ("single", 500), *product(("average", "complete"), (250, 500))]
    for method, side in works:
        X, options = (
            _photograph(side),
            {"linkage": method, "connectivity": grid_to_graph(side, side)},
        )
        ours = gpukm.AgglomerativeClustering(27, **options, backend="numpy").fit(X)
        fast = measure.medians({"gpukm": partial(ours.fit, X)})["gpukm"]
        work = f"{method.capitalize()}, {side} × {side}"
        if method in ("average", "complete") and side > 250:  # scikit-learn's time nears n² there
            row(work, f"{fast:.2f}", "not run", "", "")
            continue
        theirs, slow = timed(partial(AgglomerativeClustering(27, **options).fit, X))
        same = adjusted_rand_score(theirs.labels_, ours.labels_)
        row(work, f"{fast:.2f}", f"{slow:.1f}", f"{slow / fast:.1f}×", f"{same:.3f}")


def _photograph(side: int) -> np.ndarray:
    """The colours of scikit-learn's china.jpg. Resampling it leaves few ties."""
    from scipy.ndimage import zoom
    from sklearn.datasets import load_sample_image

    image = load_sample_image("china.jpg")[:, :427] / 255
    return zoom(image, (side / 427, side / 427, 1)).reshape(side * side, 3)


def linkage_large() -> None:
    head("Ward, k = 10", "s", "Peak of the whole process, MB", "SciPy's distances alone, MB")
    fit = partial(gpukm.fit, k=10, method="agglomerative", backend="numpy", memory_limit="1GB")
    for name, n in [("PLACES", 144_563), ("MNIST", 70_000)]:
        seconds, peak = measure.in_fresh_process(partial(data.named, name), fit)
        row(f"All {n:,} of {name}", f"{seconds:.1f}", f"{peak / 1e6:,.0f}", f"{4e-6 * n * n:,.0f}")
