"""Measures one library in a process of its own.

Importing cuML replaces CuPy's allocator, and a fault in one library's kernel ends all CUDA work in
its process. Neither may reach another library's figures.
"""

import math
import multiprocessing
import os
import signal
import sys
import threading
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from typing import Any, NamedTuple

import cupy
import numpy as np

from bench import data, measure
from bench.gpu_peers import Library
from bench.gpu_works import Work


class Measurement(NamedTuple):
    seconds: float
    seconds_from_host: float
    peak_bytes: int
    wrong_share: float
    cost: float
    shape: tuple[int, int]
    start_checksum: int  # the start is drawn from the rows, so it shows if those differ


class Mismatch(NamedTuple):
    """The library ran this many iterations, which is not the number asked for."""

    iterations: int


class Failure(NamedTuple):
    reason: str

    @property
    def cell(self) -> str:
        return " ".join(self.reason.replace("|", " ").split())


def print_outcomes(
    work: Any,
    outcomes: Mapping[str, Any],
    ours: Collection[str],
    columns: Sequence[str],
    cells: Callable[[Any, str], Sequence[Any]],
) -> None:
    """A row for each library. `cells(measurement, speed)` gets its speed against the best peer."""
    peers = [found for name, found in outcomes.items() if name not in ours]
    fastest = min((each.seconds for each in peers if not isinstance(each, Failure)), default=None)
    for name, found in outcomes.items():
        if isinstance(found, Failure):
            measure.row(work, name, found.cell, *[""] * (len(columns) - 3))
        else:
            speed = "no peer" if fastest is None else f"{fastest / found.seconds:.2f}×"
            measure.row(work, name, *cells(found, speed))


Outcome = Measurement | Mismatch | Failure


class Worker:
    """The process lasts from one work to the next, as importing PyTorch takes seconds."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self._pool: ProcessPoolExecutor | None = None

    def measure(self, work: Work) -> Outcome:
        return self.call(_outcome, work)

    def call(self, function: Callable[..., Any], work: Any, seconds: float = math.inf) -> Any:
        """function(library, work, repeats) in the process, or else a Failure."""
        if self._pool is None:
            self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            process = self._pool.submit(os.getpid).result()
            task = self._pool.submit(function, self.library, work, measure.REPEATS)
            if wait([task], None if seconds == math.inf else seconds).done:
                return task.result()
            os.kill(process, signal.SIGKILL)
            self.close()
            return Failure(f"cut off after {seconds:.0f} s")
        except Exception as error:  # the next work gets a fresh process
            self.close()
            print(f"{self.library.name}: {error.__cause__ or error}", file=sys.stderr)
            return Failure(f"failed: {error!r:.80}")

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown()
            self._pool = None


class _OtherCount(Exception):
    pass


def _outcome(library: Library, work: Work, repeats: int) -> Outcome:
    measure.REPEATS = repeats
    try:
        return _measurement(library, work)
    except _OtherCount as error:
        return Mismatch(*error.args)
    except (measure.Unavailable, ImportError) as reason:
        return Failure(f"not run: {reason!s:.80}")
    finally:
        empty_pools()  # the next library needs the room


def _measurement(library: Library, work: Work) -> Measurement:
    X = work.rows()
    start, host = data.some_rows(X, work.k).astype(np.float32), X.get()

    def fit(rows: Any) -> tuple[Any, Any]:
        centers, labels, count = library.fit(rows, start, work.iterations)
        cupy.cuda.runtime.deviceSynchronize()
        if count != work.iterations:
            raise _OtherCount(int(count))
        return centers, labels

    def from_host() -> list[np.ndarray]:
        rows = host if library.takes_host_rows else cupy.asarray(host)
        return [cupy.asnumpy(array) for array in fit(rows)]

    fit(X)  # compiles and tunes
    (centers, labels), peak = with_peak(lambda: fit(X))
    if library.labels_lag:
        labels = library.fit(X, centers, 1)[1]
    wrong, cost = data.judge(X, centers, labels, cupy)
    from_host()  # fills the pools again
    times = measure.medians({"device": lambda: fit(X), "host": from_host})
    checksum = zlib.crc32(start.get().tobytes())
    return Measurement(times["device"], times["host"], peak, wrong, cost, X.shape, checksum)


def empty_pools() -> None:
    cupy.get_default_memory_pool().free_all_blocks()
    if "torch" in sys.modules:
        sys.modules["torch"].cuda.empty_cache()


def with_peak(run: measure.Run) -> tuple[Any, int]:
    """CuPy and PyTorch keep what they take. cuML and FAISS give it back, hence the sampling."""
    empty_pools()
    free, done = [cupy.cuda.runtime.memGetInfo()[0]], threading.Event()

    def watch() -> None:
        while not done.wait(0.001):
            free.append(cupy.cuda.runtime.memGetInfo()[0])

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        return run(), free[0] - min(*free, cupy.cuda.runtime.memGetInfo()[0])
    finally:
        done.set()
        watcher.join()
