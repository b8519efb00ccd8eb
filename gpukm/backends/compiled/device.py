"""The CPU with compiled kernels: handing them rows, and cutting their work into tasks."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from gpukm.backends.compiled.library import Kernels, extension, kernels_of
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.protocol import HostArray, Rows

T = TypeVar("T")

_SHORTEST_TASK = 2e5  # nanoseconds; less is not worth waking a thread for
_LONGEST_TASK = 2e7  # Ctrl-C is noticed between tasks
_TASKS_PER_THREAD = 8  # so that the threads finish together


class CompiledCpu(NumpyBackend):
    def __init__(
        self, path: str, memory_limit: int | None = None, threads: int | None = None
    ) -> None:
        super().__init__(memory_limit, threads)
        self.path = path
        self.kernels: Kernels = kernels_of(path)

    def kernels_for(self, dtype: np.dtype[Any]) -> Kernels:
        """The kernels for rows of this type."""
        return self.kernels.float64 if dtype == np.float64 else self.kernels.float32

    def task_rows(self, n: int, row_nanoseconds: float) -> int:
        """How many of n rows make one task. The estimated time affects only the tasks' size."""
        share = n * row_nanoseconds / (_TASKS_PER_THREAD * self.threads)
        return 1 + int(min(max(share, _SHORTEST_TASK), _LONGEST_TASK) / row_nanoseconds)

    def map_tasks(self, work: Callable[[slice], T], n: int, row_nanoseconds: float) -> list[T]:
        return self.map_spans(work, n, self.task_rows(n, row_nanoseconds))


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
