"""DBSCAN and HDBSCAN beside the fastest peers that we found, and at sizes that test memory."""

from functools import partial
from typing import Any

import numpy as np
from sklearn import cluster, neighbors
from sklearn.metrics import adjusted_rand_score

import gpukm
from bench import data, measure
from bench.measure import Run, head, row
from gpukm.backends import host_backend
from gpukm.neighbors.space import Space
from gpukm.neighbors.spanning_tree import spanning_tree


def _fit(X: np.ndarray, method: str, **options: Any) -> Any:
    return gpukm.fit(X, method=method, backend="numpy", **options)


def _race(ours: Run, theirs: Run) -> tuple[Any, Any, float, float]:
    """Both results, and both times."""
    result, peers = ours(), theirs()
    times = measure.medians({"ours": ours, "theirs": theirs})
    return result, peers, times["ours"], times["theirs"]


def _row(work: str, fast: float, peer: str, slow: float, *rest: str) -> None:
    row(work, f"{fast:.3f}", peer, f"{slow:.3f}", f"{slow / fast:.1f}×", *rest)


def dbscan() -> None:
    from dbscan import DBSCAN

    def package(X: np.ndarray, eps: float, min_samples: int) -> np.ndarray:
        return np.flatnonzero(DBSCAN(X, eps, min_samples)[1])

    def scikit_learn(X: np.ndarray, eps: float, min_samples: int) -> np.ndarray:
        return cluster.DBSCAN(eps, min_samples=min_samples, n_jobs=-1).fit(X).core_sample_indices_

    places, peers = data.named("PLACES"), {"`dbscan`": package, "scikit-learn": scikit_learn}
    blobs = data.gaussian(500_000, 3, 50, apart=10).astype(np.float64)
    head("Work", "gpukm, s", "Peer", "Peer, s", "Speed", "Core rows that differ")
    for work, X, eps, min_samples, peer in [
        ("PLACES", places, 0.5, 10, "`dbscan`"),
        ("PLACES ten times, jittered", data.ten_times_places(), 0.5, 10, "`dbscan`"),
        ("500,000 × 3 blobs", blobs, 0.3, 10, "`dbscan`"),
        ("LETTER", data.named("LETTER"), 2.5, 5, "scikit-learn"),
        ("20,000 of MNIST", data.mnist()[:20_000], 5, 5, "scikit-learn"),
    ]:
        ours = partial(_fit, X, "dbscan", eps=eps, min_samples=min_samples)
        model, cores, fast, slow = _race(ours, partial(peers[peer], X, eps, min_samples))
        differing = str(len(np.setxor1d(model.core_indices, cores)))
        _row(f"{work}, `eps={eps}`, {min_samples} rows", fast, peer, slow, differing)


def _tree(X: np.ndarray, min_samples: int) -> Any:
    with (host := host_backend()).activate():  # which starts its threads
        return spanning_tree(Space.of(host, X, "euclidean"), min_samples)


def hdbscan() -> None:
    """With `min_cluster_size` and `min_samples` of 10. Two peers do not count the row itself."""
    from hdbscan import HDBSCAN
    from quitefastmst import mst_euclid

    package = partial(HDBSCAN, 10, min_samples=9, core_dist_n_jobs=-1)
    peers = {
        "`hdbscan`": package(),
        "`hdbscan`, exact tree": package(approx_min_span_tree=False),
        "scikit-learn": cluster.HDBSCAN(10, copy=True, n_jobs=-1),
        "scikit-learn, brute": cluster.HDBSCAN(10, algorithm="brute", copy=False),
    }
    places = data.named("PLACES")
    head("Work", "gpukm, s", "Peer", "Peer, s", "Speed", "Agreement")
    for work, X, peer in [
        ("PLACES", places, "`hdbscan`"),
        ("PLACES", places, "`hdbscan`, exact tree"),
        ("LETTER", data.named("LETTER"), "scikit-learn"),
        ("10,000 of MNIST", data.mnist()[:10_000], "scikit-learn, brute"),
    ]:
        ours = partial(_fit, X, "hdbscan", min_cluster_size=10)
        model, labels, fast, slow = _race(ours, partial(peers[peer].fit_predict, X))
        _row(work, fast, peer, slow, f"ARI {adjusted_rand_score(model.labels, labels):.3f}")
    ours = partial(_tree, places, 10)
    tree, theirs, fast, slow = _race(ours, partial(mst_euclid, places, 9))
    same = f"{np.isclose(tree.weights, theirs[0], 1e-6).mean():.1%} of weights"
    _row("PLACES, the tree alone", fast, "`quitefastmst`", slow, same)


def hdbscan_shares() -> None:
    """Each library's shares of the fit's own rows, and how often the greatest is the label's."""
    from hdbscan import HDBSCAN, all_points_membership_vectors

    places, banking = data.named("PLACES")[::10], data.float32("banking77.npz")[::8]
    head("Work", "gpukm, s", "Peer", "Peer, s", "Speed", "Greatest share is the label's")
    for work, X, least in ("A tenth of PLACES", places, 25), ("An eighth of BANKING", banking, 5):
        model = _fit(X, "hdbscan", min_cluster_size=least)
        peer = HDBSCAN(least, min_samples=least - 1, prediction_data=True).fit(X)
        *shares, fast, slow = _race(
            partial(model.predict_proba, X), partial(all_points_membership_vectors, peer)
        )
        agreed = (
            f"{np.mean((each.argmax(axis=1) == labels)[labels >= 0]):.1%}"
            for each, labels in zip(shares, (model.labels, peer.labels_), strict=True)
        )
        work = f"{work}, {model.n_clusters} clusters"
        _row(work, fast, "`hdbscan`", slow, " against ".join(agreed))


def metrics() -> None:
    """DBSCAN and `knn` under the Chebyshev distance and correlation, beside scikit-learn."""
    blobs = data.gaussian(60_000, 2, 50, apart=10).astype(np.float64)
    letter, banking = data.named("LETTER"), data.float32("banking77.npz")[:2500]
    head("Work", "gpukm, s", "Peer", "Peer, s", "Speed", "Rows that differ")
    for work, X, metric, eps in [
        ("60,000 × 2 blobs", blobs, "chebyshev", 0.1),
        ("LETTER", letter, "chebyshev", 1),
        ("2,500 of BANKING", banking, "chebyshev", 0.1),
        ("10,000 of LETTER", letter[:10_000], "correlation", 0.02),
        ("2,500 of BANKING", banking, "correlation", 0.15),
    ]:
        algorithm = "kd_tree" if metric == "chebyshev" and X.shape[1] <= 16 else "brute"
        options = {"metric": metric, "algorithm": algorithm, "n_jobs": -1}
        ours = partial(_fit, X, "dbscan", eps=eps, metric=metric)
        peer = partial(cluster.DBSCAN(eps, **options).fit_predict, X)
        model, labels, fast, slow = _race(ours, peer)
        differing = str(np.count_nonzero(model.labels != labels))
        _row(f"DBSCAN, {work}, {metric}, `eps={eps}`", fast, "scikit-learn", slow, differing)

        def search(X: np.ndarray = X, options: dict[str, Any] = options) -> Any:
            return neighbors.NearestNeighbors(n_neighbors=15, **options).fit(X).kneighbors()

        ours = partial(gpukm.knn, X, 15, metric=metric, backend="numpy")
        found, theirs, fast, slow = _race(ours, search)
        differing = str(np.count_nonzero(np.abs(found[0] - theirs[0]).max(axis=1) > 1e-6))
        _row(f"`knn`, {work}, {metric}", fast, "scikit-learn", slow, differing)


def _all_neighbours(d: int) -> np.ndarray:
    return np.random.default_rng(0).random((10**6, d), np.float32)


def density_large() -> None:
    head("Work", "`memory_limit`", "s", "Peak of the whole process, MB")
    for work, rows, limit, method, options in [
        ("DBSCAN, MNIST, `eps=5`", data.mnist, "1GB", "dbscan", {"eps": 5}),
        ("HDBSCAN, MNIST", data.mnist, "1GB", "hdbscan", {"min_cluster_size": 10}),
        *(
            (
                f"DBSCAN, 1M × {d}, all neighbours",
                partial(_all_neighbours, d),
                "500MB",
                "dbscan",
                {"eps": 9},
            )
            for d in (2, 16)
        ),
    ]:
        fit = partial(_fit, method=method, memory_limit=limit, **options)
        seconds, peak = measure.in_fresh_process(rows, fit)
        row(work, limit, f"{seconds:.1f}", f"{peak / 1e6:,.0f}")
