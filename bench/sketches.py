"""Time against cost for each sketch, as a table and as build/sketches.png."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import gpukm
from bench import data, measure

VARIANTS = {
    "exact": {},
    "signs 50": {"method": "project", "dim": 50},
    "signs 100": {"method": "project", "dim": 100},
    "signs 200": {"method": "project", "dim": 200},
    "PCA 50": {"method": "project", "dim": 50, "projection": "pca"},
    "sparsify 0.3": {"method": "sparsify"},
    "sparsify 0.1": {"method": "sparsify", "keep": 0.1},
}
KS = 10, 100, 1000


def sketches() -> None:
    X, figure = data.mnist(), Figure(figsize=(11, 3.6), layout="constrained")
    cells: dict[str, list[str]] = {name: [] for name in VARIANTS}
    for k, axes in zip(KS, figure.subplots(1, len(KS)), strict=True):
        common = {"init": data.some_rows(X, k), "max_iter": 30, "tol": 0, "random_state": 0}
        runs = {name: partial(gpukm.fit, X, k, **common, **own) for name, own in VARIANTS.items()}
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


def sparsify() -> None:
    """Beside our own Lloyd, over seeds."""
    X, seeds = data.mnist(), range(3 * measure.REPEATS)
    calls = {
        "From one start, 30 iterations": {"init": data.some_rows(X, 100), "max_iter": 30, "tol": 0},
        "The default call": {},
    }

    def cost(method: str, options: dict[str, Any], seed: int) -> float:
        fit = gpukm.fit(X, 100, method=method, random_state=seed, backend="numpy", **options)
        return fit.inertia

    measure.head("MNIST, k = 100", "Lloyd, seconds", "Sparsify", "Speed", "Cost")
    for name, options in calls.items():
        fits = {method: partial(cost, method, options) for method in ("lloyd", "sparsify")}
        (exact, least), (sketched, found) = measure.over_seeds(fits, seeds).values()
        cells = (
            f"{exact:.2f}",
            f"{sketched:.2f}",
            f"{exact / sketched:.2f}×",
            f"{found / least:.3f}",
        )
        measure.row(name, *cells)
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "mnist.npy"), X)
        options = {"method": "sparsify", "memory_limit": "80MB", "backend": "numpy"}
        result, peak = measure.with_peak(partial(gpukm.fit, path, 100, random_state=0, **options))
    print(
        f"\nFrom a .npy with a limit of 80 MB: {result.n_passes} passes, {peak / 1e6:.0f} MB extra."
    )
