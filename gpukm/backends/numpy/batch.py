"""Several fits at once, which share the CPU's threads."""

import copy
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from gpukm.backends.numpy.device import Cpu

T = TypeVar("T")

_POLL_SECONDS = 0.1  # on Windows, Ctrl-C does not end a wait


def run_together(cpu: Cpu, tasks: Sequence[Callable[[Any], T]], most: int) -> list[T]:
    """Gives each fit its own threads, which wait less than when all work on one fit at a time."""
    at_once = min(most, cpu.threads, len(tasks))
    members = [copy.copy(cpu) for _ in tasks]
    for member in members:
        member.take_share(at_once)
    return run_on_threads(tasks, members, at_once)


def run_on_threads(
    tasks: Sequence[Callable[[Any], T]], members: Sequence[Any], threads: int
) -> list[T]:
    """Runs each task with its backend. An error in one, or Ctrl-C, cancels the others."""
    with ThreadPoolExecutor(threads, "gpukm") as pool:
        try:
            futures = [pool.submit(*pair) for pair in zip(tasks, members, strict=True)]
            ended = set[Future[T]]()
            while len(ended) < len(futures) and not any(each.exception() for each in ended):
                ended = wait(futures, _POLL_SECONDS, FIRST_EXCEPTION).done
            return [future.result() for future in futures if future in ended]
        finally:
            for member in members:
                member.cancelled = True
