"""Gaussian mixtures on the CPU: beside scikit-learn, and from a file larger than the limit."""

import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gpukm
from bench import data, measure
from bench.measure import head, row
from gpukm.backends.compiled import library


def works() -> Iterator[tuple[str, np.ndarray, dict[str, Any]]]:
    def work(name: str, X: np.ndarray, covariance: str, k: int, iterations: int) -> Any:
        options = {"n_components": k, "covariance_type": covariance, "max_iter": iterations}
        return f"{name}, {covariance}, k = {k}, {iterations} iterations", X, options

    with np.load(data.real_file("letter.npz")) as archive:
        letter = archive["X"].astype(np.float64)
    yield work("LETTER", letter, "full", 26, 20)
    with np.load(data.real_file("places.npz")) as archive:
        yield work("PLACES", archive["X"], "full", 50, 5)
    yield work("20,000 of MNIST", data.mnist()[:20_000], "diag", 64, 10)
    yield work("3,000 of MNIST", data.mnist()[:3000].astype(np.float64), "full", 10, 2)
    # Every component is responsible for every row, so the screen skips nothing.
    yield work("Noise, 20,000 × 16", data.gaussian(20_000, 16, 1), "full", 26, 10)
    yield work("Noise, 20,000 × 128", data.gaussian(20_000, 128, 1), "diag", 64, 10)


def same_start(X: Any, options: dict[str, Any]) -> dict[str, Any]:
    """`options`, to run every iteration from the clusters of k-means."""
    start = gpukm.GaussianMixture(**options | {"max_iter": 0}, random_state=0).fit(X)
    given = {f"{n}_init": getattr(start, f"{n}_") for n in ("weights", "means", "precisions")}
    return options | given | {"tol": 0}


def mixture() -> None:
    from sklearn.mixture import GaussianMixture

    head("Work", "Library", "Seconds", "Speed", "Extra MB", "Log-likelihood a row")
    for work, X, options in works():
        options = same_start(X, options)
        ours = partial(to_max_iter, gpukm.GaussianMixture(**options, backend="numpy"), X)
        runs = {
            f"gpukm, {path}": partial(measure.on_path, path, ours)
            for path in library.available_paths()
            if path not in ("portable", library.PLAIN)
        }
        # Older releases draw a start of their own even if one is given. This is the cheapest.
        peer = GaussianMixture(**options, init_params="random_from_data")
        runs = (runs or {"gpukm": ours}) | {"scikit-learn": partial(to_max_iter, peer, X)}
        found = {name: measure.with_peak(run) for name, run in runs.items()}
        times = measure.medians(runs)
        for place, (name, (model, peak)) in enumerate(found.items()):
            timing = f"{times[name]:.2f}", f"{times['scikit-learn'] / times[name]:.1f}×"
            row(work * (place == 0), name, *timing, round(peak / 1e6), f"{model.score(X):.4f}")


def to_max_iter(model: Any, X: Any) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*did not converge")
        return model.fit(X)


def mixture_stream() -> None:
    pieces, rows, d, k = 10, 10**6, 16, 32
    head("10M × 16 from a file, full, k = 32", "Seconds", "Iterations", "Passes", "Extra MB")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.npy"
        with path.open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (pieces * rows, d)}
            np.lib.format.write_array_header_1_0(file, header)
            for seed in range(pieces):
                data.gaussian(rows, d, k, seed, apart=2).tofile(file)
        options = {"method": "mixture", "random_state": 0, "backend": "numpy"}
        fit = partial(gpukm.fit, path, k, memory_limit="200MB", **options)
        (model, elapsed), peak = measure.with_peak(partial(measure.timed, fit))
    counts = model.n_iter, model.n_passes
    row('`memory_limit="200MB"`', f"{elapsed:.1f}", *counts, round(peak / 1e6))
