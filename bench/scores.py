"""The scores of given labels, beside scikit-learn's."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import load_npz
from sklearn import metrics

import gpukm
from bench import data, measure
from bench.measure import head, row, timed


def _labels(name: str) -> np.ndarray:
    with np.load(data.real_file(f"{name}.npz")) as archive:
        return archive["y"]


def _works() -> Iterator[tuple[str, str, Any, np.ndarray, dict[str, str]]]:
    """The rows' name, the function's name, the rows, their labels and any metric."""
    images = data.mnist()[:20_000], _labels("mnist")[:20_000]
    yield "20,000 of MNIST", "silhouette_score", *images, {}
    yield "20,000 of MNIST", "silhouette_score", *images, {"metric": "cosine"}
    yield "BANKING", "silhouette_score", data.float32("banking77.npz"), _labels("banking77"), {}
    blobs = data.gaussian(10_000, 768, 10), np.arange(10_000) % 10
    yield "Gaussian blobs, 10,000 × 768", "silhouette_score", *blobs, {}
    letters = data.named("LETTER"), _labels("letter")
    yield "LETTER", "silhouette_score", *letters, {}
    yield "LETTER", "silhouette_score", *letters, {"metric": "manhattan"}
    places = np.radians(data.named("PLACES")[::14][:10_000])
    regions = gpukm.fit(places, 20, random_state=0, backend="numpy").labels
    yield "10,000 of PLACES", "silhouette_score", places, regions, {"metric": "haversine"}
    posts = load_npz(data.real_file("newsgroups_counts.npz")).astype(np.float32)
    groups = np.load(data.real_file("newsgroups_labels.npy"))
    yield "20 Newsgroups, sparse", "silhouette_score", posts, groups, {}
    for name in ("davies_bouldin_score", "calinski_harabasz_score"):
        yield "MNIST", name, data.mnist(), _labels("mnist"), {}


def scores() -> None:
    """scikit-learn is timed once with each `n_jobs` that it takes, and the better time counts."""
    head("Score", "Rows", "gpukm, s", "scikit-learn, s", "Speed", "Relative difference")
    for rows, name, X, labels, options in _works():
        ours = partial(getattr(gpukm, name), X, labels, backend="numpy", **options)
        found, fast = ours(), measure.medians({"gpukm": ours})["gpukm"]
        peer = partial(getattr(metrics, name), X, labels, **options)
        settings = [{}, {"n_jobs": -1}] if name == "silhouette_score" else [{}, {}]
        runs = [timed(partial(peer, **each)) for each in settings]
        expected, slow = min(runs, key=lambda run: run[1])
        score = ", ".join([f"`{name}`", *options.values()])
        difference = f"{abs(found / expected - 1):.0e}"
        row(score, rows, f"{fast:.2f}", f"{slow:.2f}", f"{slow / fast:.1f}×", difference)
