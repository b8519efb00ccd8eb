"""What caps each method's gain from many threads, and its gain from this machine's."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import gpukm
from bench import data, measure
from bench.measure import head, row
from bench.serial_trace import Trace, trace

_MANY_THREADS = 64
_BIG_LOOP = 0.05  # the least fraction of a call that a function's loops take, to count as big


def _fit(rows: Callable[[], Any], k: int | None = None, **options: Any) -> Callable[[], Any]:
    """Defers loading the rows until the work is chosen."""
    return lambda: partial(gpukm.fit, rows(), k, backend="numpy", random_state=0, **options)


def _mnist(n: int) -> Callable[[], np.ndarray]:
    return lambda: data.mnist()[:n]


def _codebooks() -> measure.Run:
    parts = np.split(data.some_rows(data.tokens(), 65_536), 48, axis=1)
    return partial(gpukm.fit_batch, parts, 256, backend="numpy", max_iter=25, random_state=0)


_places = partial(data.named, "PLACES")
_mixture = partial(_fit, method="mixture")

# Each name is the method, the data and k.
WORKS = {
    "lloyd-mnist-100": _fit(data.mnist, 100),
    "lloyd-mnist-1000": _fit(data.mnist, 1000),
    "lloyd-tokens-100": _fit(data.tokens, 100),
    "lloyd-colours-1000": _fit(data.colours, 1000, max_iter=50),
    "codebooks-tokens-256": _codebooks,
    "sparsify-mnist-1000": _fit(data.mnist, 1000, method="sparsify"),
    "project-mnist-1000": _fit(data.mnist, 1000, method="project"),
    "fekm-mnist-100": _fit(data.mnist, 100, method="fekm"),
    "minibatch-mnist-1000": _fit(data.mnist, 1000, method="minibatch"),
    "medians-mnist-10": _fit(data.mnist, 10, method="medians", max_iter=10),
    "medoids-mnist-10": _fit(_mnist(5000), 10, method="medoids"),
    "balanced-places-100": _fit(_places, 100, method="balanced", max_iter=20),
    "balanced-mnist-100": _fit(data.mnist, 100, method="balanced", max_iter=20),
    "diagonal-mnist-64": _mixture(data.mnist, 64, covariance="diag"),
    "full-mnist-10": _mixture(_mnist(10_000), 10),
    "full-places-50": _mixture(_places, 50),
    "dbscan-ten-places": _fit(data.ten_times_places, method="dbscan", eps=0.5, min_samples=10),
    "dbscan-mnist": _fit(_mnist(30_000), method="dbscan", eps=5),
    "hdbscan-ten-places": _fit(data.ten_times_places, method="hdbscan", min_cluster_size=10),
    "hdbscan-mnist": _fit(_mnist(20_000), method="hdbscan", min_cluster_size=10),
    "leiden-places": _fit(_places, method="leiden"),
    "spectral-mnist-10": _fit(_mnist(20_000), 10, method="spectral"),
    "ward-places-10": _fit(_places, 10, method="agglomerative"),
    "ward-mnist-10": _fit(_mnist(20_000), 10, method="agglomerative"),
    "average-mnist-10": _fit(_mnist(10_000), 10, method="agglomerative", linkage="average"),
}


def serial(only: Sequence[str] = ()) -> None:
    """`only` has the beginnings of the names of the works to run.

    The serial share is measured on one thread, with the loops cut as for two, so that a loop too
    small to split counts as serial. The last two columns are from a run cut as for 64 threads.
    """
    names = [name for name in WORKS if name.startswith(tuple(only) or "")]
    if not names:
        raise measure.Unavailable(f"the works are {', '.join(WORKS)}")
    head(
        *("Work", "Seconds on 1 thread", "Serial", "Of that, under the GIL in loops"),
        *("Largest serial parts", "Gain on all threads"),
        *(f"Serial, cut for {_MANY_THREADS} threads", "Fewest tasks in a big loop"),
    )
    for name in names:
        run = WORKS[name]()
        many, few = trace(run, _MANY_THREADS), trace(run, 2)  # the first run is the warm-up
        largest = few.serial_by_function.most_common(5)
        row(
            *(name, f"{few.total:.2f}", f"{few.serial / few.total:.1%}"),
            f"{few.under_gil / few.total:.1%}",
            ", ".join(f"`{function}` {seconds / few.total:.1%}" for function, seconds in largest),
            *(_gain(run), f"{many.serial / many.total:.1%}", _fewest_tasks(many)),
        )


def _gain(run: measure.Run) -> str:
    """By the wall clock, so it needs a quiet machine. `--repeats 0` leaves it out."""
    if not measure.REPEATS:
        return ""
    times = measure.medians({"one": threadpool_limits.wrap(1)(run), "all": run})
    return f"{times['one'] / times['all']:.2f}×"


def _fewest_tasks(found: Trace) -> str:
    """A function's count is the median over its loops, weighted by their times."""
    counts = {}
    for function, loops in found.loops.items():
        tasks, seconds = zip(*sorted(loops), strict=True)
        cumulative = np.cumsum(seconds)
        if cumulative[-1] >= _BIG_LOOP * found.total:
            counts[function] = tasks[np.searchsorted(cumulative, cumulative[-1] / 2)]
    if not counts:
        return "no big loop"
    function = min(counts, key=counts.__getitem__)
    return f"{counts[function]:,} in `{function}`"
