"""The other methods, each beside its usual peer, on the CPU."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from scipy.sparse import load_npz
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.feature_extraction.text import TfidfTransformer

import gpukm
from bench import data, measure
from bench.measure import head, row

fit = partial(gpukm.fit, backend="numpy")


def _duel(work: str, fits: Mapping[str, Callable[[int], float]], seeds: int) -> None:
    """gpukm first, and then the peer."""
    means = measure.over_seeds(fits, range(seeds))
    peer_time = list(means.values())[-1][0]
    for name, (elapsed, score) in means.items():
        shown = f"{score:,.0f}" if score > 1000 else f"{score:.3g}"
        row(work * (name == "gpukm"), name, f"{elapsed:.2f}", f"{peer_time / elapsed:.2f}×", shown)


def minibatch() -> None:
    X = data.mnist()
    head("Work", "Library", "Seconds", "Speed", "Cost")
    for k in (10, 100):
        fits = {
            "gpukm": lambda seed, k=k: fit(X, k, method="minibatch", random_state=seed).inertia,
            "scikit-learn": lambda seed, k=k: MiniBatchKMeans(k, random_state=seed).fit(X).inertia_,
        }
        _duel(f"MNIST, k = {k}", fits, 10)


def _plain_medians(X: np.ndarray, centers: np.ndarray, iterations: int) -> float:
    for _ in range(iterations):
        labels = cdist(X, centers, "cityblock").argmin(axis=1)
        centers = np.array([np.median(X[labels == c], axis=0) for c in range(len(centers))])
    return cdist(X, centers, "cityblock").min(axis=1).sum()


def medians() -> None:
    X = data.mnist()
    start = data.some_rows(X, 10)
    fits = {
        "gpukm": lambda _: fit(X, 10, method="medians", init=start, max_iter=10, tol=0).inertia,
        "cdist and numpy.median": lambda _: _plain_medians(X, start, 10),
    }
    head("Work", "Library", "Seconds", "Speed", "Cost")
    _duel("MNIST, k = 10, 10 iterations", fits, measure.REPEATS)


def medoids() -> None:
    import kmedoids

    def fasterpam(seed: int) -> float:
        matrix = metrics.pairwise_distances(X, metric="manhattan", n_jobs=-1)
        return kmedoids.fasterpam(matrix, 10, random_state=seed).loss

    X, ours = data.mnist()[:5000], partial(fit, k=10, method="medoids")
    fits = {"gpukm": lambda seed: ours(X, random_state=seed).inertia, "FasterPAM": fasterpam}
    head("Work", "Library", "Seconds", "Speed", "Loss")
    _duel("5,000 MNIST rows, k = 10, Manhattan", fits, measure.REPEATS)
    whole = partial(ours, data.mnist(), memory_limit="2GB", random_state=0)
    elapsed, peak = measure.with_peak(lambda: measure.seconds(whole))
    print(f"\nAll 70,000 rows with a limit of 2 GB: {elapsed:.0f} s, {peak / 1e6:.0f} MB extra.")


def cosine() -> None:
    X = TfidfTransformer().fit_transform(load_npz(data.real_file("newsgroups_counts.npz")))
    groups = np.load(data.real_file("newsgroups_labels.npy"))
    score = partial(metrics.normalized_mutual_info_score, groups)
    fits = {
        "gpukm": lambda seed: score(fit(X, 20, metric="cosine", random_state=seed).labels),
        "scikit-learn": lambda seed: score(KMeans(20, random_state=seed).fit_predict(X)),
    }
    head("Work", "Library", "Seconds", "Speed", "NMI")
    _duel("20 Newsgroups TF-IDF, k = 20", fits, 10)


def _finds_all(X: np.ndarray, true: np.ndarray, options: dict[str, object], seed: int) -> bool:
    distances = cdist(fit(X, len(true), random_state=seed, **options).centers, true)
    return all(len(set(distances.argmin(axis))) == len(true) for axis in (0, 1))


def improve() -> None:
    sets = np.load(data.real_file("sipu.npz"))
    variants = {"plain": {}, "n_init=10": {"n_init": 10}, "improve=True": {"improve": True}}
    head("Seeds of 20 that find every cluster; milliseconds", *variants)
    for name in (name for name in sets if not name.endswith("_centers")):
        trial = partial(_finds_all, sets[name], sets[f"{name}_centers"])
        fits = {variant: partial(trial, options) for variant, options in variants.items()}
        means = measure.over_seeds(fits, range(20)).values()
        row(name, *(f"{20 * share:.0f}; {elapsed * 1e3:.0f}" for elapsed, share in means))


def choose_k() -> None:
    def ours(seed: int) -> int:
        return gpukm.choose_k(X, ks, random_state=seed, backend="numpy").best_k

    def by_hand(seed: int) -> int:
        labelings = (KMeans(k, n_init=10, random_state=seed).fit_predict(X) for k in ks)
        return ks[np.argmax([metrics.silhouette_score(X, labels) for labels in labelings])]

    sets, ks = np.load(data.real_file("sipu.npz")), range(2, 31)
    head("Work", "Library", "Seconds", "Speed", "Mean best k")
    for name in ("s1", "s2", "a1"):
        X = sets[name]
        _duel(f"{name}, k = 2 to 30", {"gpukm": ours, "scikit-learn loop": by_hand}, 2)
