"""Exact k-means on a GPU beside its peers, from one start and for one number of iterations."""

import math
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing

import cupy
import numpy as np

from bench import gpu_peers, measure
from bench.gpu_worker import Failure, Measurement, Mismatch, Outcome, Worker, empty_pools
from bench.gpu_works import Work, emulated, works
from bench.measure import head, row

_COLUMNS = "Work", "Library", "ms", "ms from host", "Speed", "Extra MB", "Wrong labels", "Cost"
_FIRST_CALL = """
import time, numpy, gpukm
X = numpy.random.default_rng(0).random({shape}, numpy.float32)
started = time.perf_counter()
gpukm.fit(X, 10, max_iter=2, backend="cuda")
print(round(time.perf_counter() - started, 1))
"""


def gpu(seconds: float = math.inf) -> None:
    """No work is begun after `seconds`."""
    deadline = time.monotonic() + seconds
    left = [work._replace(dtype=dtype) for work in works() for dtype in ("float32", "float16")]
    side = 32 if emulated() else 8192
    limits = measure.ceilings(cupy, np.float16, side, cupy.cuda.runtime.deviceSynchronize)
    empty_pools()
    print(f"Ceilings: {limits[0] / 1e9:.0f} GB/s, {limits[1] / 1e12:.0f} TFLOP/s in float16.")
    _first_calls((40, 24) if emulated() else (70_000, 784))
    peers = gpu_peers.installed()
    if absent := [peer.name for peer in gpu_peers.PEERS if peer not in peers]:
        print(f"Not installed: {'; '.join(absent)}.")
    print()
    head(*_COLUMNS)
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker(each))) for each in (gpu_peers.OURS, *peers)]
        while left:
            print_rows(*compare(workers, left.pop(0)), limits)
            if time.monotonic() > deadline:
                break
    if left:
        print(f"\nLeft out for lack of time: {'; '.join(map(str, left))}.")


def _first_calls(shape: tuple[int, int]) -> None:
    command = [sys.executable, "-c", _FIRST_CALL.format(shape=shape)]
    with tempfile.TemporaryDirectory() as cache:
        for state in ("compiling", "from CuPy's cache"):
            took = subprocess.check_output(command, env=os.environ | {"CUPY_CACHE_DIR": cache})
            print(f"A process's first call, {state}: {took.decode().strip()} s.")


def compare(workers: list[Worker], work: Work) -> tuple[Work, dict[str, Outcome]]:
    """The work as it was done, and each library's outcome.

    When one converges early, all start again with its count. Each may lower the count only once,
    so that one that miscounts cannot bring it down to nothing.
    """
    workers = [worker for worker in workers if work.dtype in worker.library.dtypes]
    outcomes: dict[str, Outcome] = {}
    lowered: set[str] = set()
    while len(outcomes) < len(workers):
        worker = workers[len(outcomes)]
        name, outcome = worker.library.name, worker.measure(work)
        outcomes[name] = outcome
        early = isinstance(outcome, Mismatch) and 0 < outcome.iterations < work.iterations
        if early and name not in lowered:
            lowered.add(name)
            work, outcomes = work._replace(iterations=outcome.iterations), {}
    return work, outcomes


def print_rows(work: Work, outcomes: dict[str, Outcome], limits: tuple[float, float]) -> None:
    """Speed is against the fastest peer that did the same work."""
    ours = outcomes[gpu_peers.OURS.name]
    if not isinstance(ours, Measurement):
        raise RuntimeError(f"gpukm was not measured on {work}: {ours}")
    objections = {name: _objection(outcome, ours) for name, outcome in outcomes.items()}
    peers = [name for name in outcomes if name != gpu_peers.OURS.name and not objections[name]]
    fastest = min((outcomes[name].seconds for name in peers), default=None)
    for name, found in outcomes.items():
        if objections[name]:
            row(work, name, objections[name], *[""] * (len(_COLUMNS) - 3))
            continue
        speed = "no peer" if fastest is None else f"{fastest / found.seconds:.2f}×"
        if found is ours:
            like = np.broadcast_to(np.zeros((), work.dtype), ours.shape)
            share = measure.share_of_machine(like, work.k, work.iterations, ours.seconds, limits)
            speed += f" ({share})"
        times = (f"{1000 * each:.1f}" for each in (found.seconds, found.seconds_from_host))
        quality = f"{found.wrong_share:.4%}", f"{found.cost / ours.cost:.4f}"
        row(work, name, *times, speed, round(found.peak_bytes / 1e6), *quality)
    if ours.wrong_share:
        raise RuntimeError(f"gpukm gave a wrong label on {work}")


def _objection(outcome: Outcome, ours: Measurement) -> str | None:
    if isinstance(outcome, Failure):
        return outcome.cell
    if isinstance(outcome, Mismatch):
        return f"not compared: it ran {outcome.iterations} iterations"
    if outcome.start_checksum != ours.start_checksum:
        return "not compared: its process made other rows"
    return None
