"""The CPU with compiled kernels: handing them rows, and cutting their work into tasks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from gpukm.backends.compiled.library import Kernels, extension, kernels_of
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.protocol import HostArray, Rows

T = TypeVar("T")

_SHORTEST_TASK = 2e5  # nanoseconds; less is not worth waking a thread for
_LONGEST_TASK = 2e7  # Ctrl-C is noticed between tasks
_KERNEL_TASKS_FINER = 8  # a task of a kernel's own loop takes no GIL, so it may be shorter
_TASKS_PER_THREAD = 8  # so that the threads finish together


class CompiledCpu(NumpyBackend):
    def __init__(
        self, path: str, memory_limit: int | None = None, threads: int | None = None
    ) -> None:
        super().__init__(memory_limit, threads)
        self.path = path
        self.kernels: Kernels = kernels_of(path)
        self._team = extension.Team(1)  # kernels/cpu/team.cpp

    def kernels_for(self, dtype: np.dtype[Any]) -> Kernels:
        """The kernels for rows of this type."""
        return self.kernels.float64 if dtype == np.float64 else self.kernels.float32

    @contextmanager
    def activate(self) -> Iterator[None]:
        with super().activate():
            self._team = extension.Team(self.threads)
            try:
                yield
            finally:
                team, self._team = self._team, extension.Team(1)
                team.dismiss()

    def task_rows(self, n: int, row_nanoseconds: float, in_python: bool = True) -> int:
        """How many of n rows make one task. The estimated time affects only the tasks' size."""
        even = n * row_nanoseconds / (_TASKS_PER_THREAD * self.threads)
        shortest = _SHORTEST_TASK / (1 if in_python else _KERNEL_TASKS_FINER)
        return 1 + int(min(max(even, shortest), _LONGEST_TASK) / row_nanoseconds)

    def map_tasks(
        self, work: Callable[[slice], T], n: int, row_nanoseconds: float, least_rows: int = 1
    ) -> list[T]:
        """`map_spans` with tasks of a suitable size.

        A kernel that is given this method calls it with its own loop as `work`, for no result.
        """
        in_python = not isinstance(work, extension.KernelLoop)
        task_rows = max(self.task_rows(n, row_nanoseconds, in_python), least_rows)
        if in_python:
            return self.map_spans(work, n, task_rows)
        self.check_cancelled()
        threads = min(self.threads, -(-n // task_rows), n * row_nanoseconds / _SHORTEST_TASK + 1)
        self._run_on_team(work, n, task_rows, int(threads))
        return []

    def _run_on_team(self, loop: Any, n: int, task_rows: int, threads: int) -> None:
        """It starts helpers until there are `threads` in all. Any others that wait join in too."""
        team = self._team
        for _ in range(team.enlist(max(threads - 1, 0))):
            self._helpers().submit(team.serve, team.shift)
        team.run(loop, n, task_rows, self.check_cancelled)

    def _run_on_threads(self, work: Callable[[slice], T], every: list[slice]) -> list[T]:
        self._team.dismiss()  # its helpers are the pool's threads
        return super()._run_on_threads(work, every)


def packed(array: HostArray | None, dtype: Any = None) -> Any:
    """As a kernel takes it: C-ordered and aligned, and not copied if it is so already."""
    if array is None:
        return None
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.aligned else array.copy()


def view_of(rows: Rows) -> Any:
    if isinstance(rows, np.ndarray):
        return extension.dense_rows(packed(rows))
    return extension.sparse_rows(
        *map(packed, (rows.data, rows.indices, rows.indptr)), rows.shape[1]
    )
