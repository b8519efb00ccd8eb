"""Exact k-means on the CPU."""

from functools import partial

import numpy as np
from sklearn.cluster import KMeans

import gpukm
from bench import cpu_peers, data, measure
from bench.measure import head, row


def lloyd() -> None:
    limits = measure.ceilings(np, np.float32, 2048, tuple)
    print(f"Ceilings: {limits[0] / 1e9:.0f} GB/s on one thread, {limits[1] / 1e9:.0f} GFLOP/s.\n")
    head("Work", "Library", "Seconds", "Speed", "Extra MB", "Wrong labels", "Cost")
    for name, load, k, iterations in [
        ("MNIST", data.mnist, 10, 50),
        ("MNIST", data.mnist, 100, 30),
        ("MNIST", data.mnist, 1000, 10),
        ("2M × 3", data.colours, 64, 20),
    ]:
        _compare(f"{name}, k = {k}, {iterations} iterations", load(), k, iterations, limits)


def _compare(
    work: str, X: np.ndarray, k: int, iterations: int, limits: tuple[float, float]
) -> None:
    fits = {"gpukm": cpu_peers.ours} | cpu_peers.installed()
    runs = {name: partial(fit, X, data.some_rows(X, k), iterations) for name, fit in fits.items()}
    checked = {}
    for name, run in runs.items():
        run()  # imports are no part of the memory
        result, peak = measure.with_peak(run)
        checked[name] = (peak, *data.judge(X, *result))
    assert checked["gpukm"][1] == 0, "gpukm gave a wrong label"
    times = measure.medians(runs)
    fastest = min(times[name] for name in times.keys() - {"gpukm", cpu_peers.APPROXIMATE})
    for name, (peak, wrong, cost) in checked.items():
        speed = f"{fastest / times[name]:.2f}×"
        if name == "gpukm":
            speed = (
                f"**{speed}** ({measure.share_of_machine(X, k, iterations, times[name], limits)})"
            )
        row(
            work * (name == "gpukm"),
            name,
            f"{times[name]:.2f}",
            speed,
            round(peak / 1e6),
            f"{wrong:.4%}" if wrong else 0,
            f"{cost / checked['gpukm'][2]:.4f}",
        )


def growth() -> None:
    X = data.gaussian(2_000_000, 64, 30)
    start = data.some_rows(X, 100)
    runs = {n: partial(cpu_peers.ours, X[:n], start, 20) for n in (200_000, 2_000_000)}
    for n, run in runs.items():
        assert data.judge(X[:n], *run())[0] == 0
    head("Rows (d = 64, k = 100, 20 iterations)", "Seconds", "µs a row")
    for n, elapsed in measure.medians(runs).items():
        row(f"{n:,}", f"{elapsed:.2f}", f"{elapsed / n * 1e6:.1f}")


def seeding() -> None:
    """The default call, whose time and cost depend on the seed."""
    X, seeds = data.mnist(), range(measure.REPEATS)
    fits = {
        "gpukm": lambda seed: gpukm.fit(X, 100, random_state=seed, backend="numpy").inertia,
        "gpukm, k-means\\|\\|": lambda seed: (
            gpukm.fit(X, 100, init="k-means||", random_state=seed, backend="numpy").inertia
        ),
        "scikit-learn": lambda seed: KMeans(100, random_state=seed).fit(X).inertia_,
    }
    means = measure.over_seeds(fits, seeds)
    head("MNIST, k = 100, default call", "Seconds", "Speed", "Cost")
    for name, (elapsed, cost) in means.items():
        peer_time, peer_cost = means["scikit-learn"]
        row(name, f"{elapsed:.1f}", f"{peer_time / elapsed:.2f}×", f"{cost / peer_cost:.4f}")
