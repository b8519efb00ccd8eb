"""The sketches beside gpukm's own exact k-means."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

import gpukm
from bench import data, measure

fit = partial(gpukm.fit, backend="numpy")

GIVEN = {
    "exact": {},
    "signs 50": {"method": "project", "dim": 50},
    "signs 100": {"method": "project", "dim": 100},
    "Hadamard 100": {"method": "project", "dim": 100, "projection": "hadamard"},
    "PCA 50": {"method": "project", "dim": 50, "projection": "pca"},
    "sparsify 0.3": {"method": "sparsify", "keep": 0.3},
    "sparsify 0.1": {"method": "sparsify", "keep": 0.1},
}
KS = 10, 100, 1000
SEEDS = range(5)
_LEAST_SECONDS = 1.0  # shorter fits are repeated, as one call of a few milliseconds is mostly noise


def _mnist_with_large_rows() -> np.ndarray:
    X = data.mnist().copy()
    X[::400] *= 1e5
    return X


ROWS: dict[str, Callable[[], np.ndarray]] = {
    "MNIST": data.mnist,
    "USPS": partial(data.float32, "usps.npz"),
    "BANKING": partial(data.float32, "banking77.npz"),
    "LETTER": partial(data.named, "LETTER"),
    "Digits": lambda: load_digits().data,
    "MNIST, one row in 400 times 1e5": _mnist_with_large_rows,
}


def sparsify() -> None:
    """The default call."""
    works = {
        "MNIST": KS,
        "USPS": (10, 100),
        "BANKING": (100, 1000),
        "LETTER": (26,),
        "Digits": (10,),
        "MNIST, one row in 400 times 1e5": KS,
    }
    _default_calls("sparsify", "keep", works)
    print()
    measure.head("MNIST from a .npy, in 80 MB", "Most passes", "Lloyd's mean", "Extra MB")
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "mnist.npy"), data.mnist())
        for k in 10, 100:
            streamed = partial(fit, path, k, method="sparsify", memory_limit="80MB")
            runs = [measure.with_peak(partial(streamed, random_state=seed)) for seed in SEEDS]
            exact = np.mean([fit(data.mnist(), k, random_state=seed).n_passes for seed in SEEDS])
            passes, peak = max(model.n_passes for model, _ in runs), max(peak for _, peak in runs)
            measure.row(f"k = {k}", passes, f"{exact:.0f}", round(peak / 1e6))


def project() -> None:
    """The default call."""
    _default_calls("project", "dim", {"MNIST": KS, "BANKING": (100, 1000), "USPS": (10, 100)})


def _default_calls(method: str, size: str, works: dict[str, tuple[int, ...]]) -> None:
    measure.head("Default call", "k", "Exact, s", f"{method.title()}, s", "Speed", "Cost", size)
    for name, ks in works.items():
        X = ROWS[name]()
        for k in ks:
            sizes: set[float] = set()

            def cost(method: str, seed: int, X: Any = X, k: int = k, sizes: Any = sizes) -> float:
                model = fit(X, k, method=method, random_state=seed)
                sizes.add(getattr(model, size))
                return model.inertia

            repeats = 1 + int(_LEAST_SECONDS / 5 / measure.seconds(partial(cost, method, 0)))
            fits = {each: partial(cost, each) for each in ("lloyd", method)}
            means = measure.over_seeds(fits, [*SEEDS] * repeats)
            (exact, least), (sketched, found) = means.values()
            chosen = ", ".join(f"{each:g}" for each in sorted(sizes - {None}))
            ratios = f"**{exact / sketched:.2f}×**", f"{found / least:.3f}"
            measure.row(name, f"{k:,}", f"{exact:.3f}", f"{sketched:.3f}", *ratios, chosen)


def sketches() -> None:
    """Sketches of a given size: time against cost, as a table and as build/sketches.png."""
    X, figure = data.mnist(), Figure(figsize=(11, 3.6), layout="constrained")
    cells: dict[str, list[str]] = {name: [] for name in GIVEN}
    for k, axes in zip(KS, figure.subplots(1, len(KS)), strict=True):
        common = {"init": data.some_rows(X, k), "max_iter": 30, "tol": 0, "random_state": 0}
        runs = {name: partial(fit, X, k, **common, **own) for name, own in GIVEN.items()}
        costs = {name: run().inertia for name, run in runs.items()}
        times = measure.medians(runs)
        for name, elapsed in times.items():
            cost = costs[name] / costs["exact"]
            cells[name].append(f"{elapsed:.2f} s, {times['exact'] / elapsed:.2f}×, {cost:.3f}")
            axes.plot(elapsed, cost, "*" if name == "exact" else "o", markersize=9, label=name)
        axes.set(title=f"MNIST, k = {k}", xlabel="seconds", ylabel="cost / exact", xlim=(0, None))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    Path("build").mkdir(exist_ok=True)
    figure.savefig("build/sketches.png", dpi=80)
    measure.head("Time, speed, cost (30 iterations)", *(f"k = {k}" for k in KS))
    for name, line in cells.items():
        measure.row(name, *line)
