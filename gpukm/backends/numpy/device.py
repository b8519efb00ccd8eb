"""The CPU as a device: its threads, and how much scratch memory each may use."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from gpukm.backends import host
from gpukm.backends.numpy.accelerate import default_threads
from gpukm.backends.spans import spans

T = TypeVar("T")

CACHE_BYTES = 1 << 20  # a task that makes several passes over its rows should stay in L2


if sys.platform == "win32":
    from threadpoolctl import OpenBLASController, register

    class _NumpysOpenBlas(OpenBLASController):
        """NumPy 2.6 gives its DLL a name that threadpoolctl 3.8 does not know."""

        filename_prefixes = ("scipy_openblas",)

    register(_NumpysOpenBlas)


@cache
def _blas_libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _SerialBlas:
    """Holds BLAS at one thread during a fit, as the fit runs threads of its own.

    The setting is the whole process's, and only the thread that changed it can put it back. So
    where fits overlap, the first to begin does both.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._borrowed = 0

    def borrow(self) -> tuple[int, list[int] | None]:
        """Returns BLAS's original thread count and, for the first fit, what to `give_back`."""
        with self._lock:
            if self._borrowed:
                return self._borrowed, None
            counts = [library.num_threads for library in _blas_libraries()]
            self._borrowed = min(counts) if counts else default_threads()
            for library in _blas_libraries():
                library.set_num_threads(1)
            return self._borrowed, counts

    def give_back(self, counts: list[int]) -> None:
        with self._lock:
            for library, count in zip(_blas_libraries(), counts, strict=True):
                library.set_num_threads(count)
            self._borrowed = 0


_serial_blas = _SerialBlas()

# NumPy's warnings are off: inputs are validated by their range, and a distance may overflow
# float32.
_UNCHECKED: dict[str, Any] = {"over": "ignore", "under": "ignore", "invalid": "ignore"}

active_cpu: ContextVar["Cpu | None"] = ContextVar("active_cpu", default=None)
if hasattr(os, "register_at_fork"):  # a child has none of its threads
    os.register_at_fork(after_in_child=lambda: active_cpu.set(None))


class Cpu:
    """Runs spans of rows on `threads` threads; by default, as many as BLAS and the host allow."""

    name = "numpy"
    batch_bytes = 0
    cancelled = False  # once set, a fit in a batch gives up

    def __init__(self, memory_limit: int | None = None, threads: int | None = None) -> None:
        self.budget = memory_limit or host.default_budget()
        self.threads = 1
        self._given_threads = threads
        self._pool: ThreadPoolExecutor | None = None

    @contextmanager
    def activate(self) -> Iterator[None]:
        """The context of a fit. Its threads end with it, so a process may fork between fits."""
        threads, borrowed = _serial_blas.borrow()
        outer = active_cpu.get()
        try:
            active_cpu.set(self)
            self.threads = self._given_threads or host.usable_threads(threads)
            with np.errstate(**_UNCHECKED):
                yield
        finally:
            active_cpu.set(outer)
            pool, self._pool, self.threads = self._pool, None, 1
            if borrowed is not None:
                _serial_blas.give_back(borrowed)
            if pool:
                pool.shutdown(cancel_futures=True)

    def take_share(self, fits: int) -> None:
        """Gives this copy of an active `Cpu` 1 / `fits` of its threads and its memory budget."""
        self._given_threads, self._pool = self.threads // fits, None
        self.budget //= fits

    def release(self) -> None:
        """Does nothing: the CPU backend has no memory pool."""

    def span_rows(self, row_bytes: int, scratch: int = CACHE_BYTES) -> int:
        """How many rows of `row_bytes` fit in a thread's scratch memory."""
        return max(1, min(scratch, self.budget // (16 * self.threads)) // max(row_bytes, 1))

    def map_spans(self, work: Callable[[slice], T], n: int, most_rows: int) -> list[T]:
        """`work` on equal spans that cover n rows, in order."""
        if 0 < n <= most_rows:
            return [self._unless_cancelled(work, slice(0, n))]
        if not n or self.threads == 1:
            return [self._unless_cancelled(work, span) for span in spans(n, most_rows)]
        tasks = -(-n // most_rows)
        tasks += -tasks % self.threads
        return self._run_on_threads(work, list(spans(n, -(-n // tasks))))

    def _run_on_threads(self, work: Callable[[slice], T], every: list[slice]) -> list[T]:
        results: list[Any] = [None] * len(every)
        queue = iter(enumerate(every))

        # One future per thread: a future for each small span would cost more than its work.
        def drain() -> None:
            with np.errstate(**_UNCHECKED):
                for index, span in queue:
                    results[index] = self._unless_cancelled(work, span)

        try:
            helpers = [
                self._helpers().submit(drain) for _ in range(min(self.threads, len(every)) - 1)
            ]
            drain()
            for helper in helpers:
                if not helper.cancel():  # one that has not woken yet is not worth waiting for
                    helper.result()
        finally:
            every.clear()  # after an error or Ctrl-C, the other threads find no more work
        return results

    def _helpers(self) -> ThreadPoolExecutor:
        """The fit's other threads, each of which starts when it is first needed."""
        self._pool = self._pool or ThreadPoolExecutor(self.threads - 1, "gpukm")
        return self._pool

    def check_cancelled(self) -> None:
        if self.cancelled:
            raise CancelledError

    def _unless_cancelled(self, work: Callable[[slice], T], span: slice) -> T:
        self.check_cancelled()
        return work(span)

    def repeat(self, step: Callable[[], None]) -> Callable[[int], None]:
        def run(times: int) -> None:
            for _ in range(times):
                step()

        return run
