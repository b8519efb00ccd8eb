"""Each takes rows, a start and a count of iterations, and gives centres and labels."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np

import gpukm
from bench import measure

Fit = tuple[np.ndarray, np.ndarray]
# These draw their own start and skip distances by estimates, so their cost is part of the result.
APPROXIMATE = FLAT, HIERARCHICAL = "SuperKMeans, flat", "SuperKMeans, hierarchical"


def ours(X: np.ndarray, start: np.ndarray, iterations: int, path: str | None = None) -> Fit:
    fit = partial(gpukm.fit, X, len(start), init=start, max_iter=iterations, tol=0, backend="numpy")
    result = measure.on_path(path, fit) if path else fit()
    assert result.n_iter == iterations
    return result.centers, result.labels


def _estimator(module: str, algorithm: str, X: np.ndarray, start: np.ndarray, count: int) -> Fit:
    options = {"init": start, "n_init": 1, "max_iter": count, "tol": 0, "algorithm": algorithm}
    model = import_module(module).KMeans(len(start), **options).fit(X)
    assert model.n_iter_ == count
    return model.cluster_centers_, model.labels_


def faiss_fit(X: np.ndarray, start: np.ndarray, iterations: int) -> Fit:
    import faiss

    limits = {"min_points_per_centroid": 1, "max_points_per_centroid": 2**31 // len(start) - 1}
    model = faiss.Kmeans(X.shape[1], len(start), niter=iterations, **limits)
    model.train(X, init_centroids=start)
    return model.centroids, model.assign(X)[1]


def _superkmeans(hierarchical: bool, X: np.ndarray, start: np.ndarray, iterations: int) -> Fit:
    """Left to itself it turns hierarchical above 100,000 rows, and that mode ignores `iters`."""
    from superkmeans import SuperKMeans

    model = SuperKMeans(
        len(start),
        X.shape[1],
        hierarchical=hierarchical,
        iters=iterations,
        early_termination=False,
        sampling_fraction=1.0,
        max_points_per_cluster=len(X),
    )
    centers = model.train(X)
    return centers, model.assign_training_points(X, centers)


def installed() -> dict[str, Callable[[np.ndarray, np.ndarray, int], Fit]]:
    peers = {
        "scikit-learn, lloyd": ("sklearn", partial(_estimator, "sklearn.cluster", "lloyd")),
        "scikit-learn, elkan": ("sklearn", partial(_estimator, "sklearn.cluster", "elkan")),
        "scikit-learn-intelex": ("sklearnex", partial(_estimator, "sklearnex.cluster", "lloyd")),
        "faiss-cpu": ("faiss", faiss_fit),
        FLAT: ("superkmeans", partial(_superkmeans, False)),
        HIERARCHICAL: ("superkmeans", partial(_superkmeans, True)),
    }
    return {name: fit for name, (module, fit) in peers.items() if find_spec(module)}
