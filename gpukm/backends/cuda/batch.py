"""Several fits at once, whose iterations share launches.

Each fit has a thread, and one runs at a time. When it is ready to iterate, it notes the launches
of an iteration and waits. Once all wait, each kernel is launched for them all.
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
_PER_THREAD_STREAM = 2  # the handle that means another stream in each thread
_PATIENCE = 0.1  # seconds between two looks at whether a waiting fit was cancelled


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
    def __init__(self, device: int, fits: int) -> None:
        self._device, self._stream = device, cupy.cuda.get_current_stream()
        if self._stream.ptr == _PER_THREAD_STREAM:
            self._stream.synchronize()
            self._stream = cupy.cuda.Stream()
        self._failure: BaseException | None = None
        self._turn = threading.Condition()  # the thread that holds its lock runs
        self._unfinished = fits
        self._waiting: dict[int, list[list[KernelLaunch]]] = defaultdict(list)  # by iterations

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
            if member.cancelled:  # perhaps before the other fits' threads were started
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
            self._failure = error  # no fit may go on as if its launches had run
            raise
