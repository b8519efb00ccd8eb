"""gpukm's default calls on a GPU, seeding included, beside the peers' fits from random rows."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, NamedTuple

import cupy
import numpy as np

import gpukm
from bench import data, gpu_peers, measure
from bench.gpu_peers import Fit, Library
from bench.gpu_worker import Failure, Worker, empty_pools, print_outcomes
from bench.gpu_works import Work, emulated, works
from bench.measure import head

_COLUMNS = "Work", "Call", "ms", "ms from host", "Speed", "Iterations", "Cost"
_PEER_SECONDS = 45  # for one work, with the peer's import and tuning


class Measurement(NamedTuple):
    """Means over the seeds."""

    seconds: float
    seconds_from_host: float
    iterations: float
    cost: float


def _ours(options: dict[str, Any], X: Any, work: Work, seed: int) -> Fit:
    result = gpukm.fit(X, work.k, random_state=seed, **options)
    assert result.backend.startswith("cuda")
    return result.centers, result.labels, result.n_iter


def _from_random_rows(fit: Callable[[Any, Any, int], Fit], X: Any, work: Work, seed: int) -> Fit:
    return fit(X, cupy.asarray(data.some_rows(X, work.k, seed)), work.iterations)


def _call(name: str, **options: Any) -> Library:
    return Library(name, "gpukm", partial(_ours, options), takes_host_rows=True)


EXACT = _call("gpukm, the default call")
OURS = (
    _call('gpukm, method="sparsify"', method="sparsify"),
    EXACT,
    _call("gpukm, seeding and one iteration", max_iter=1),
)


def gpu_calls(seconds: float = math.inf) -> None:
    """No work is begun after `seconds`."""
    deadline = time.monotonic() + seconds
    left = [
        work for work in works() if emulated() or "MNIST" in work.name or "unscaled" in work.name
    ]
    peers = [
        peer._replace(fit=partial(_from_random_rows, peer.fit))
        for peer in gpu_peers.installed()
        if "float32" in peer.dtypes
    ]
    print(f"Means over seeds 0 to {measure.REPEATS - 1}. Cost is against the default call's.")
    print("A peer starts from random rows, and is given that call's number of iterations.\n")
    head(*_COLUMNS)
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker(peer))) for peer in peers]
        while left and time.monotonic() < deadline:
            work = left.pop(0)
            outcomes = {call.name: _measurement(call, work, measure.REPEATS) for call in OURS}
            work = work._replace(iterations=round(outcomes[EXACT.name].iterations))
            for worker in workers:
                outcomes[worker.library.name] = worker.call(_measurement, work, _PEER_SECONDS)
            print_rows(f"{work.name}, k = {work.k:,}", outcomes)
    if left:
        names = (f"{work.name}, k = {work.k:,}" for work in left)
        print(f"\nLeft out for lack of time: {'; '.join(names)}.")


def _measurement(library: Library, work: Work, seeds: int) -> Measurement | Failure:
    X = work.rows()
    host = X.get()

    def fit(seed: int, rows: Any = X) -> Fit:
        found = library.fit(rows, work, seed)
        cupy.cuda.runtime.deviceSynchronize()
        return found

    def from_host(seed: int) -> list[np.ndarray]:
        centers, labels, _ = fit(seed, host if library.takes_host_rows else cupy.asarray(host))
        return [cupy.asnumpy(centers), cupy.asnumpy(labels)]

    def mean_seconds(run: Callable[[int], Any]) -> float:
        return np.mean([measure.seconds(partial(run, seed)) for seed in range(seeds)])

    try:
        fits = [fit(seed) for seed in range(seeds)]  # which compile and tune
        cost = np.mean([data.judge(X, centers, labels, cupy)[1] for centers, labels, _ in fits])
        iterations = np.mean([int(count) for _, _, count in fits])
        from_host(0)
        return Measurement(mean_seconds(fit), mean_seconds(from_host), iterations, cost)
    except (measure.Unavailable, ModuleNotFoundError) as reason:
        if library in OURS:
            raise
        return Failure(f"not run: {reason!s:.80}")
    finally:
        empty_pools()  # the next library needs the room


def print_rows(work: str, outcomes: dict[str, Measurement | Failure]) -> None:
    def cells(found: Measurement, speed: str) -> list[str]:
        times = (f"{1000 * each:.1f}" for each in (found.seconds, found.seconds_from_host))
        cost = found.cost / outcomes[EXACT.name].cost
        return [*times, speed, f"{found.iterations:.0f}", f"{cost:.4f}"]

    print_outcomes(work, outcomes, {call.name for call in OURS}, _COLUMNS, cells)
