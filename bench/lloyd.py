"""Exact k-means on the CPU."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from bench import cpu_peers, data, measure
from bench.cpu_ceilings import Ceilings, ceilings
from bench.measure import head, row
from gpukm.backends.compiled import library

WORKS = [  # a name, the rows, k and the iterations
    ("MNIST", data.mnist, 10, 50),
    ("MNIST", data.mnist, 100, 30),
    ("MNIST", data.mnist, 1000, 10),
    ("BANKING", partial(data.float32, "banking77.npz"), 1000, 10),
    ("TOKENS", data.tokens, 1024, 6),
    ("Noise, 200,000 × 128", partial(data.gaussian, 200_000, 128, 1, apart=0), 256, 20),
    ("Colours, 2M × 3", data.colours, 64, 20),
    ("Blobs, 1M × 8", partial(data.gaussian, 1_000_000, 8, 32, apart=3), 32, 20),
    ("Blobs, 500,000 × 16", partial(data.gaussian, 500_000, 16, 100, apart=3), 256, 20),
    ("Overlapping blobs, 1M × 12", partial(data.gaussian, 1_000_000, 12, 10), 10, 20),
    ("Overlapping blobs, 500,000 × 32", partial(data.gaussian, 500_000, 32, 50), 100, 20),
    ("Halves 10,000 apart, 100,000 × 128", data.far_halves, 100, 15),
    (
        "20 groups far apart, 100,000 × 128",
        partial(data.gaussian, 100_000, 128, 20, apart=1000),
        100,
        15,
    ),
]
_MOST_ELKAN_BOUNDS = 10**8  # it keeps n × k of them


def lloyd(only: Sequence[str] = ()) -> None:
    """`only` has the beginnings of the works to run."""
    limits, peers = ceilings(), cpu_peers.installed()
    paths = [path for path in library.available_paths() if path != library.PLAIN]
    fits = {f"gpukm, {path}": partial(cpu_peers.ours, path=path) for path in paths} | peers
    noise = data.gaussian(20_000, 64, 1)
    for fit in fits.values():  # imports each library, and starts its threads
        fit(noise, data.some_rows(noise, 200), 2)
    print(f"{limits}\n")
    times = []
    head("Work", "Speed", *paths[1:], "Share of ceilings", "Extra MB", "Peers' wrong labels")
    for name, load, k, iterations in WORKS:
        work = f"{name}, k = {k:,}, {iterations} iterations"
        if not work.startswith(tuple(only) or ""):
            continue
        try:
            times.append((work, _compare(work, load(), k, iterations, fits, limits)))
        except (ModuleNotFoundError, measure.Unavailable) as reason:
            row(work, f"not measured: {reason}")
    print()
    head("Seconds (cost over gpukm's)", *fits)
    for work, cells in times:
        row(work, *(cells.get(name, "") for name in fits))


def _compare(
    work: str, X: np.ndarray, k: int, iterations: int, fits: dict[str, Any], limits: Ceilings
) -> dict[str, str]:
    """Prints the work's row of the first table, and returns its cells of the second."""
    runs = {
        name: partial(fit, X, data.some_rows(X, k), iterations)
        for name, fit in fits.items()
        if "elkan" not in name or len(X) * k <= _MOST_ELKAN_BOUNDS
    }
    ours = [name for name in runs if name.startswith("gpukm")]
    exact = runs.keys() - {*ours, *cpu_peers.APPROXIMATE}
    wrong, costs, first = {}, {}, {}
    for name, run in runs.items():
        result, first[name] = measure.timed(run)
        wrong[name], costs[name] = data.judge(X, *result)
    assert not any(wrong[name] for name in ours), "gpukm gave a wrong label"
    peak, times = measure.with_peak(runs[ours[0]])[1], measure.medians(runs, first)
    speed, *others = (min(times[peer] for peer in exact) / times[name] for name in ours)
    least, most = (f"{pick(wrong[peer] for peer in exact):.4%}" for pick in (min, max))
    row(
        work,
        f"**{speed:.1f}×**",
        *(f"{other:.1f}×" for other in others),
        limits.shares(X, k, iterations + 1, times[ours[0]]),
        round(peak / 1e6),
        f"{least} to {most}" if any(wrong[peer] for peer in exact) else 0,
    )
    cells = {name: f"{elapsed:.2f}" for name, elapsed in times.items()}
    for name in cells.keys() & cpu_peers.APPROXIMATE:
        cells[name] += f" ({costs[name] / costs[ours[0]]:.3f})"
    return cells


def growth() -> None:
    X = data.gaussian(2_000_000, 64, 30)
    start = data.some_rows(X, 100)
    runs = {n: partial(cpu_peers.ours, X[:n], start, 20) for n in (200_000, 2_000_000)}
    for n, run in runs.items():
        assert data.judge(X[:n], *run())[0] == 0
    head("Rows (d = 64, k = 100, 20 iterations)", "Seconds", "µs a row")
    for n, elapsed in measure.medians(runs).items():
        row(f"{n:,}", f"{elapsed:.2f}", f"{elapsed / n * 1e6:.1f}")
