"""Time against cost for each sketch, as a table and as build/sketches.png."""

from functools import partial
from pathlib import Path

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
