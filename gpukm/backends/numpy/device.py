"""The CPU as a device: its threads, and how much scratch memory each may use."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
import psutil
from threadpoolctl import ThreadpoolController

T = TypeVar("T")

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
    # Values are checked by their extent, and a distance may be too large for float32.
    np.seterr(over="ignore", under="ignore", invalid="ignore")


class Cpu:
    """Runs spans of rows on so many threads, or else on as many as BLAS was allowed."""

    name = "numpy"

    def __init__(self, memory_limit: int | None = None, threads: int | None = None) -> None:
        self.budget = memory_limit or int(_MEMORY_SHARE * psutil.virtual_memory().available)
        self.threads = 1
        self._given_threads = threads
        self._pool: ThreadPoolExecutor | None = None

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
        """Nothing is pooled."""

    def span_rows(self, row_bytes: int, scratch: int = CACHE_BYTES) -> int:
        """How many rows of `row_bytes` fit in a thread's scratch memory."""
        return max(1, min(scratch, self.budget // (16 * self.threads)) // max(row_bytes, 1))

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
