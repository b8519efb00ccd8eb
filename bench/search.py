"""Vector search on the CPU: the nearest few centres, many codebooks, and equal sizes."""

from functools import partial

import numpy as np

import gpukm
from bench import data, measure
from bench.measure import head, row
from gpukm.backends.compiled import library

fit = partial(gpukm.fit, backend="numpy")


def nearest() -> None:
    import faiss

    head("Work", "Library", "Seconds", "Speed", "Rows with other centres than gpukm's")
    for name, rows, k, count in [
        ("TOKENS", data.tokens, 4096, 8),
        ("Noise, 200,000 × 128", partial(data.gaussian, 200_000, 128, 1), 1024, 8),
    ]:
        X = rows()
        model = fit(X, k, init=data.some_rows(X, k), max_iter=2)
        index = faiss.IndexFlatL2(X.shape[1])
        index.add(model.centers)
        search = partial(model.nearest, X, count)
        runs = {
            f"gpukm, {path}": partial(measure.on_path, path, search)
            for path in library.available_paths()
            if path not in ("portable", library.PLAIN)
        }
        runs = (runs or {"gpukm": search}) | {"FAISS": partial(index.search, X, count)}
        found = {each: np.sort(run()[1]) for each, run in runs.items()}
        times, ours = measure.medians(runs), next(iter(found.values()))
        for place, (each, elapsed) in enumerate(times.items()):
            work = f"{name}, the {count} nearest of {k:,}" * (place == 0)
            others = f"{(found[each] != ours).any(axis=1).mean():.4%}"
            row(work, each, f"{elapsed:.2f}", f"{times['FAISS'] / elapsed:.2f}×", others)


def codebooks() -> None:
    import faiss

    X, width = data.some_rows(data.tokens(), 65_536), 8
    parts = np.split(X, X.shape[1] // width, axis=1)
    books: dict[str, list[np.ndarray]] = {}

    def ours(init: str, seed: int) -> float:
        options = {"init": init, "max_iter": 25, "tol": 0, "random_state": seed}
        fits = gpukm.fit_batch(parts, 256, backend="numpy", **options)
        books[f"gpukm, {init}"].append(np.array([each.centers for each in fits]))
        return 0

    def peer(seed: int) -> float:
        quantizer = faiss.ProductQuantizer(X.shape[1], len(parts), 8)
        quantizer.cp.niter, quantizer.cp.seed = 25, seed
        quantizer.train(X)
        books["FAISS"].append(faiss.vector_to_array(quantizer.centroids).reshape(-1, 256, width))
        return 0

    fits = {f"gpukm, {init}": partial(ours, init) for init in ("k-means++", "random")}
    fits["FAISS"] = peer
    books |= {name: [] for name in fits}
    times = measure.over_seeds(fits, range(measure.REPEATS))
    head("48 codebooks of 256, 65,536 rows of TOKENS", "Seconds", "Speed", "Squared error a row")
    for name, (elapsed, _) in times.items():
        errors = [
            _error(part, book)
            for each in books[name]
            for part, book in zip(parts, each, strict=True)
        ]
        error = sum(errors) / len(X) / len(books[name])
        row(name, f"{elapsed:.2f}", f"{times['FAISS'][0] / elapsed:.2f}×", f"{error:.5f}")


def _error(X: np.ndarray, centers: np.ndarray) -> float:
    return data.judge(X, centers, np.zeros(len(X), int))[1]


def balanced() -> None:
    _beside_a_flow_solver()
    X, k = data.tokens(), 1024
    print()
    head("TOKENS, k = 1,024, 20 iterations", "Seconds", "Extra MB", "Cost", "Sizes")
    options = {"init": data.some_rows(X, k), "max_iter": 20, "tol": 0, "memory_limit": "2GB"}
    for method in ("balanced", "lloyd"):
        run = partial(measure.timed, partial(fit, X, k, method=method, **options))
        (result, elapsed), peak = measure.with_peak(run)
        sizes = f"{result.sizes.min():,} to {result.sizes.max():,}"
        row(method, f"{elapsed:.1f}", round(peak / 1e6), f"{result.inertia:,.0f}", sizes)


def _beside_a_flow_solver() -> None:
    from k_means_constrained import KMeansConstrained

    with np.load(data.real_file("places.npz")) as archive:
        X, k = data.some_rows(archive["X"], 20_000), 50

    def ours(seed: int) -> float:
        return fit(X, k, method="balanced", init=data.some_rows(X, k, seed)).inertia

    def peer(seed: int) -> float:
        size, start = len(X) // k, data.some_rows(X, k, seed)
        model = KMeansConstrained(k, size_min=size, size_max=size, init=start, n_init=1).fit(X)
        return float(np.square(X - model.cluster_centers_[model.labels_]).sum())

    means = measure.over_seeds({"gpukm": ours, "k-means-constrained": peer}, range(1, 4))
    head("Equal sizes, 20,000 rows of PLACES, k = 50", "Seconds", "Speed", "Cost")
    for name, (elapsed, cost) in means.items():
        speed = means["k-means-constrained"][0] / elapsed
        row(name, f"{elapsed:.2f}", f"{speed:.1f}×", f"{cost:,.0f}")
