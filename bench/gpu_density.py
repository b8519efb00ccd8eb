"""DBSCAN and HDBSCAN on a GPU beside their peers, from float32 rows that are on the device."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import cupy
import numpy as np
from sklearn.metrics import adjusted_rand_score

import gpukm
from bench import data, measure
from bench.gpu_peers import Library
from bench.gpu_worker import Failure, Worker, empty_pools, print_outcomes, with_peak
from bench.gpu_works import emulated, require_gpu
from bench.measure import head

_COLUMNS = "Work", "Library", "ms", "Speed", "Extra MB", "Clusters", "Noise", "Agreement", "Repeats"
_LONG_RUN = 2  # seconds; such a run is timed only once
_GRACE = 20  # seconds past the deadline, for a peer that began before it


class Work(NamedTuple):
    name: str
    make: Callable[[], Any]  # it is pickled for each library's process
    min_samples: int  # the row itself included; for HDBSCAN also the least cluster size
    eps: float | None  # none for HDBSCAN

    def __str__(self) -> str:
        method = "HDBSCAN" if self.eps is None else f"DBSCAN, eps = {self.eps:g}"
        return f"{self.name}, {method}, {self.min_samples} rows"


class Measurement(NamedTuple):
    seconds: float
    peak_bytes: int
    labels: np.ndarray
    repeats: bool  # two runs gave the same labels


def _ours(X: Any, min_samples: int, eps: float | None) -> Any:
    if eps is None:
        return gpukm.fit(X, method="hdbscan", min_cluster_size=min_samples).labels
    return gpukm.fit(X, method="dbscan", eps=eps, min_samples=min_samples).labels


def _cuml(algorithm: str, X: Any, min_samples: int, eps: float | None) -> Any:
    from cuml.cluster import DBSCAN, HDBSCAN

    if eps is None:  # it does not count the row itself
        return HDBSCAN(min_cluster_size=min_samples, min_samples=min_samples - 1).fit(X).labels_
    return DBSCAN(eps=eps, min_samples=min_samples, algorithm=algorithm).fit(X).labels_


def _flashlib(X: Any, min_samples: int, eps: float | None) -> Any:
    import torch
    from flashlib import flash_dbscan, flash_hdbscan

    if eps is None:  # nor does this
        return flash_hdbscan(torch.from_dlpack(X), min_samples, min_samples - 1)
    return cupy.from_dlpack(flash_dbscan(torch.from_dlpack(X), eps, min_samples))


OURS = Library("gpukm", "gpukm", _ours)
_BALL_COVER = Library("cuML, ball cover", "cuml", partial(_cuml, "rbc"))  # for DBSCAN alone
PEERS = (
    Library("cuML", "cuml", partial(_cuml, "brute")),
    _BALL_COVER,
    Library("flashlib", "flashlib", _flashlib),
)


def works() -> list[Work]:
    """The smaller come first."""
    if emulated():
        found = [
            Work("EMULATED 200 × 2", partial(map_points, 200), 4, 3.0),
            Work("EMULATED 60 × 40", partial(_gaussian, 60, 40, 3), 4, 8.0),
        ]
    else:
        found = [
            Work("PLACES", partial(data.named, "PLACES"), 10, 0.5),
            Work("MNIST", data.mnist, 5, 5.0),
        ]
        try:
            data.real_file("places.npz"), data.real_file("mnist.npz")
        except measure.Unavailable as reason:
            print(f"PLACES and MNIST are left out: {reason}", end="\n\n")
            found = []
        found += [
            Work("100,000 map points", partial(map_points, 10**5), 10, 0.3),
            Work("100,000 × 768", partial(_gaussian, 10**5, 768, 100), 10, 37.0),
            Work("1M map points", partial(map_points, 10**6), 10, 0.1),
            Work("1M × 128", partial(_gaussian, 10**6, 128, 100), 10, 13.0),
        ]
    return [each for work in found for each in (work, work._replace(eps=None))]


def _gaussian(n: int, d: int, blobs: int) -> Any:
    return data.gaussian(n, d, blobs, xp=cupy)


def map_points(n: int) -> np.ndarray:
    """Towns of very unequal size and spread, in degrees, with a tenth of the points scattered."""
    random, towns = np.random.default_rng(0), n // 500 + 3
    middles, sizes = random.uniform((-60, -180), (60, 180), (towns, 2)), random.pareto(1, towns)
    town = random.choice(towns, n, p=sizes / sizes.sum())
    X = middles[town] + random.lognormal(-1, 1, (towns, 1))[town] * random.normal(size=(n, 2))
    X[::10] = random.uniform((-60, -180), (60, 180), X[::10].shape)
    return X


def gpu_density(seconds: float = math.inf) -> None:
    """Nothing is begun after `seconds`."""
    require_gpu()
    deadline, chosen = time.monotonic() + seconds, works()
    peers = [peer for peer in PEERS if find_spec(peer.module)]
    if absent := [peer.name for peer in PEERS if peer not in peers]:
        print(f"Not installed: {'; '.join(absent)}.", end="\n\n")
    head(*_COLUMNS)
    with ExitStack() as stack:
        ours, *others = (stack.enter_context(closing(Worker(each))) for each in (OURS, *peers))
        while chosen and time.monotonic() < deadline:
            work = chosen.pop(0)
            outcomes = {OURS.name: ours.call(_measurement, work)}
            for worker in others:
                if work.eps is None and worker.library is _BALL_COVER:
                    continue
                left = deadline - time.monotonic()
                outcomes[worker.library.name] = (
                    worker.call(_measurement, work, left + _GRACE)
                    if left > 0
                    else Failure("left out for lack of time")
                )
            print_rows(work, outcomes)
    if chosen:
        print(f"\nLeft out for lack of time: {'; '.join(map(str, chosen))}.")


def _measurement(library: Library, work: Work, repeats: int) -> Measurement:
    measure.REPEATS = repeats
    X = cupy.asarray(work.make()).astype(np.float32, copy=False)

    def fit() -> Any:
        labels = library.fit(X, work.min_samples, work.eps)
        cupy.cuda.runtime.deviceSynchronize()
        return labels

    try:
        first = cupy.asnumpy(fit())  # compiles and tunes
        (labels, seconds), peak = with_peak(lambda: measure.timed(fit))
        if seconds < _LONG_RUN:
            seconds = measure.medians({"fit": fit})["fit"]
        return Measurement(seconds, peak, first, np.array_equal(first, cupy.asnumpy(labels)))
    finally:
        empty_pools()  # the next library needs the room


def print_rows(work: Work, outcomes: dict[str, Measurement | Failure]) -> None:
    """Agreement is the adjusted Rand index with our labels."""
    ours = outcomes[OURS.name]
    if not isinstance(ours, Measurement) or not ours.repeats:
        raise RuntimeError(f"gpukm failed, or gave two answers, on {work}: {ours}")

    def cells(found: Measurement, speed: str) -> list[Any]:
        return [
            f"{1000 * found.seconds:.1f}",
            speed,
            round(found.peak_bytes / 1e6),
            len(np.unique(found.labels[found.labels >= 0])),
            f"{np.mean(found.labels < 0):.1%}",
            f"{adjusted_rand_score(ours.labels, found.labels):.4f}",
            "yes" if found.repeats else "no",
        ]

    print_outcomes(work, outcomes, {OURS.name}, _COLUMNS, cells)
