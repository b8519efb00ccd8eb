"""Runs a call on one thread, with its loops cut as for many, and finds what was serial in it.

All times are the thread's CPU time, so other processes change them little.
"""

import ctypes
import operator
import signal
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any
from unittest.mock import patch

import gpukm
from bench import measure
from gpukm.backends import host
from gpukm.backends.compiled.device import CompiledCpu
from gpukm.backends.numpy import batch
from gpukm.backends.numpy.device import Cpu

_SAMPLE_SECONDS = 2e-4
_PACKAGE = str(Path(gpukm.__file__).parent)


@dataclass
class Trace:
    """In seconds. `loops` has, for each function that starts loops, each one's tasks and time."""

    total: float = 0
    outside_loops: float = 0
    under_gil: float = 0
    serial_by_function: Counter[str] = field(default_factory=Counter)
    loops: dict[str, list[tuple[int, float]]] = field(default_factory=lambda: defaultdict(list))

    @property
    def serial(self) -> float:
        return self.outside_loops + self.under_gil


def trace(run: measure.Run, threads: int) -> Trace:
    """A loop that is a single task even for so many `threads` counts as outside the loops."""
    found = Trace()
    in_loop = ctypes.c_int.in_dll(_sampler(), "in_loop")

    def loop(run: measure.Run, tasks: int) -> Any:
        if in_loop.value or tasks < 2:
            return run()
        started, in_loop.value = time.thread_time(), 1
        result = run()
        in_loop.value = 0
        found.loops[_function_of(sys._getframe(2))].append((tasks, time.thread_time() - started))
        return result

    def run_spans(cpu: Cpu, work: Callable[[slice], Any], spans: list[slice]) -> Any:
        return loop(lambda: list(map(work, spans)), len(spans))

    def run_kernel_loop(cpu: Cpu, work: Any, n: int, task_rows: int, threads: int) -> None:
        loop(lambda: run_on_team(cpu, work, n, task_rows, 1), -(-n // task_rows))

    def run_fits(fits: Sequence[Any], backends: Sequence[Any], threads: int) -> Any:
        return loop(lambda: list(map(operator.call, fits, backends)), len(fits))

    run_on_team = CompiledCpu._run_on_team
    with (
        patch.object(host, "usable_threads", lambda wanted: threads),
        patch.object(Cpu, "_run_on_threads", run_spans),
        patch.object(CompiledCpu, "_run_on_team", run_kernel_loop),
        patch.object(batch, "run_on_threads", run_fits),
        _sampling(found),
    ):
        run()
    return found


@cache
def _sampler() -> ctypes.CDLL:
    return measure.c_library("gil_sampler.c")


@contextmanager
def _sampling(found: Trace) -> Iterator[None]:
    outside = ctypes.c_double.in_dll(_sampler(), "outside_loops")
    under_gil = ctypes.c_double.in_dll(_sampler(), "under_gil")

    def note_function(signal_number: int, frame: FrameType | None) -> None:
        before = found.serial
        found.outside_loops, found.under_gil = outside.value, under_gil.value
        found.serial_by_function[_function_of(frame)] += found.serial - before

    signal.signal(signal.SIGUSR1, note_function)
    _sampler().start()
    started = time.thread_time()
    signal.setitimer(signal.ITIMER_REAL, _SAMPLE_SECONDS, _SAMPLE_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        found.total = time.thread_time() - started


def _function_of(frame: FrameType | None) -> str:
    """The innermost function of gpukm on the stack, but for those that only hand out tasks."""
    while frame:
        path = frame.f_code.co_filename
        if path.startswith(_PACKAGE) and not path.endswith("device.py"):
            return f"{path.rpartition('/')[2][:-3]}.{frame.f_code.co_name}"
        frame = frame.f_back
    return "the benchmark"
