"""The CPU as a device: its threads, and how much scratch memory each may use."""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
import psutil
from numpy.typing import DTypeLike
from threadpoolctl import ThreadpoolController

from gpukm.backends.protocol import HostArray

T = TypeVar("T")
Selection = slice | HostArray  # of rows

CACHE_BYTES = 1 << 20  # a task that makes several passes over its rows should stay in L2
_MEMORY_SHARE = 0.6


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """Holds BLAS at one thread during a fit. The setting is the whole process's, and only the
    thread that changed it can put it back, so of fits that overlap the first does both."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._borrowed = 0

    @contextmanager
    def borrow_threads(self) -> Iterator[int]:
        with self._lock:
            first = not self._borrowed
            if first:
                counts = [library["num_threads"] for library in _blas().info()]
                self._borrowed = min(counts, default=psutil.cpu_count(logical=False) or 1)
                limit = _blas().limit(limits=1)
            threads = self._borrowed
        try:
            yield threads
        finally:
            if first:
                with self._lock:
                    limit.restore_original_limits()
                    self._borrowed = 0


_serial_blas = _SerialBlas()


def _ignore_overflow() -> None:
    # A screen may overflow; the rows concerned go to the recheck.
    np.seterr(over="ignore", under="ignore", invalid="ignore")


class Cpu:
    """Runs spans of rows on so many threads, or else on as many as BLAS was allowed."""

    name = "numpy"

    def __init__(self, memory_limit: int | None = None, threads: int | None = None) -> None:
        self.budget = memory_limit or int(_MEMORY_SHARE * psutil.virtual_memory().available)
        self.threads = 1
        self._given_threads = threads
        self._pool: ThreadPoolExecutor | None = None
        self._buffers = threading.local()

    @contextmanager
    def activate(self) -> Iterator[None]:
        with _serial_blas.borrow_threads() as threads, np.errstate():
            self.threads = self._given_threads or threads
            _ignore_overflow()
            self._pool = ThreadPoolExecutor(self.threads, "gpukm", _ignore_overflow)
            try:
                yield
            finally:
                self._pool.shutdown(cancel_futures=True)
                self._pool = None

    def release(self) -> None:
        self._buffers = threading.local()

    def scratch(self, purpose: str, shape: tuple[int, ...], dtype: DTypeLike) -> HostArray:
        """Valid until this thread asks again for the same purpose. Fresh memory is often mapped
        anew, in Dask's workers always, and its page faults cost more than the work."""
        size, buffers = math.prod(shape) * np.dtype(dtype).itemsize, vars(self._buffers)
        if len(buffers.setdefault(purpose, np.empty(0, np.uint8))) < size:
            buffers[purpose] = np.empty(size, np.uint8)
        return np.ndarray(shape, dtype, buffers[purpose])

    def gathered(self, purpose: str, rows: HostArray, chosen: Selection) -> HostArray:
        """`rows[chosen]`, in scratch memory unless it is a view."""
        if isinstance(chosen, slice):
            return rows[chosen]
        out = self.scratch(purpose, (len(chosen), rows.shape[1]), rows.dtype)
        return rows.take(chosen, axis=0, out=out, mode="clip")  # "raise" would buffer

    def converted(self, purpose: str, values: HostArray, dtype: DTypeLike) -> HostArray:
        """A copy in scratch memory."""
        out = self.scratch(purpose, values.shape, dtype)
        out[...] = values
        return out

    def span_rows(self, row_bytes: int, scratch: int = CACHE_BYTES) -> int:
        """How many rows of `row_bytes` fit in a thread's scratch memory."""
        return max(1, min(scratch, self.budget // (16 * self.threads)) // max(row_bytes, 1))

    def share_of(self, n: int) -> int:
        """A thread's share of n rows, unless that is too little work to hand over."""
        return max(-(-n // self.threads), 1024)

    def map_spans(self, work: Callable[[slice], T], n: int, most_rows: int) -> list[T]:
        """`work` on equal spans that cover n rows, in order."""
        tasks = -(-n // most_rows)
        if tasks <= 1 or self._pool is None:
            return [work(span) for span in spans(n, most_rows)]
        tasks += -tasks % self.threads
        every = list(spans(n, -(-n // tasks)))
        results: list[Any] = [None] * len(every)
        queue = iter(enumerate(every))

        # One future a thread: a future for each small span would cost more than its work.
        def drain() -> None:
            for index, span in queue:
                results[index] = work(span)

        try:
            helpers = [self._pool.submit(drain) for _ in range(self.threads - 1)]
            drain()
            for helper in helpers:
                helper.result()
        finally:
            every.clear()  # after an error or Ctrl-C, the other threads find no more work
        return results

    def repeat(self, step: Callable[[], None]) -> Callable[[int], None]:
        def run(times: int) -> None:
            for _ in range(times):
                step()

        return run


def spans(n: int, most_rows: int) -> Iterator[slice]:
    return (slice(start, min(start + most_rows, n)) for start in range(0, n, most_rows))


def count_of(chosen: Selection) -> int:
    return int(chosen.stop - chosen.start) if isinstance(chosen, slice) else len(chosen)


def positions_of(chosen: Selection) -> HostArray:
    return np.arange(chosen.start, chosen.stop) if isinstance(chosen, slice) else chosen


def part_of(whole: Selection, part: Selection) -> Selection:
    """`positions_of(whole)[part]`, and a slice if both are, as a slice needs no gathering."""
    if not isinstance(whole, slice):
        return whole[part]
    if isinstance(part, slice):
        return slice(whole.start + part.start, whole.start + part.stop)
    return np.asarray(part + whole.start)
