"""Runs several fits at once, so that each kernel is launched once for all of them.

Each fit has its own thread, but only one thread runs at a time. When a fit is ready to iterate, it
records the launches of one iteration and waits. Once every unfinished fit is waiting, the last one
merges the recorded launches and runs them.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Any, TypeVar

import cupy

from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.launch.loader import KernelLaunch
from gpukm.backends.cuda.launch.merging import merged
from gpukm.backends.numpy.batch import run_on_threads
from gpukm.backends.spans import spans

T = TypeVar("T")

_MOST_FITS = 128
_PER_THREAD_STREAM = 2  # cudaStreamPerThread, which is a different stream in each thread
_PATIENCE = 0.1  # seconds between a waiting fit's checks for cancellation


def run_together(gpu: Gpu, tasks: Sequence[Callable[[Any], T]], most: int) -> list[T]:
    results: list[T] = []
    for span in spans(len(tasks), min(most, _MOST_FITS)):
        group = tasks[span]
        lockstep = _Lockstep(gpu.id, len(group))
        members = [type(gpu)(gpu.id, gpu.budget // len(group)) for _ in group]
        for member in members:
            member.run_with_others = partial(lockstep.iterate, member)
        in_turn = [partial(lockstep.run, task) for task in group]
        results += run_on_threads(in_turn, members, len(group))
    return results


class _Lockstep:
    """The barrier at which the fits of one batch wait for each other."""

    def __init__(self, device: int, fits: int) -> None:
        self._device, self._stream = device, cupy.cuda.get_current_stream()
        if self._stream.ptr == _PER_THREAD_STREAM:
            self._stream.synchronize()
            self._stream = cupy.cuda.Stream()
        self._failure: BaseException | None = None
        self._turn = threading.Condition()  # only the thread that holds its lock runs
        self._unfinished = fits
        # Each waiting fit's launches, keyed by the number of iterations that it asked for.
        self._waiting: dict[int, list[list[KernelLaunch]]] = defaultdict(list)

    def run(self, task: Callable[[Gpu], T], member: Gpu) -> T:
        with self._turn, cupy.cuda.Device(self._device), self._stream:
            try:
                return task(member)
            finally:
                self._unfinished -= 1
                self._launch_if_all_wait()

    def iterate(self, member: Gpu, launches: list[KernelLaunch], times: int) -> None:
        waiting = self._waiting
        waiting[times].append(launches)
        self._launch_if_all_wait()
        while not self._turn.wait_for(lambda: self._waiting is not waiting, _PATIENCE):
            if member.cancelled:  # the other fits' threads may never have been started
                waiting[times].remove(launches)
                raise CancelledError
        if self._failure is not None:
            raise self._failure

    def _launch_if_all_wait(self) -> None:
        if sum(map(len, self._waiting.values())) < self._unfinished:
            return
        waiting, self._waiting = self._waiting, defaultdict(list)
        self._turn.notify_all()
        try:
            for times, iterations in waiting.items():
                for launch in merged(iterations) * times:
                    launch()
        except BaseException as error:
            self._failure = error  # the waiting fits raise it too: their launches did not run
            raise
