"""Moving rows between clusters' integer sums."""

from functools import partial

import numpy as np

from gpukm.backends.compiled.device import CompiledCpu, packed, view_of
from gpukm.backends.numpy.transfer import row_values
from gpukm.backends.protocol import Block, HostArray, Sums
from gpukm.backends.spans import spans

# Each thread has its own sums if they fit its cache, and if clearing and adding up all the copies
# touches only a few values for each row.
_PRIVATE_BYTES = 1 << 21
_PRIVATE_VALUES = 8


def suit_each_thread(cpu: CompiledCpu, sums: Sums, n: int) -> bool:
    """Whether each thread should add its part of n rows to a copy of the sums."""
    small = sums.limbs.nbytes <= cpu.span_rows(1, _PRIVATE_BYTES)
    return cpu.threads == 1 or (small and sums.limbs.size * cpu.threads <= _PRIVATE_VALUES * n)


def as_arguments(sums: Sums) -> tuple[HostArray, float, float]:
    return sums.limbs, sums.sum_format.value_scale, sums.sum_format.weight_scale


def add_rows(cpu: CompiledCpu, block: Block, labels: HostArray, sums: Sums) -> None:
    move_rows(cpu, block, None, packed(labels, np.int32), sums)


def move_rows(
    cpu: CompiledCpu, block: Block, old: HostArray | None, new: HostArray, sums: Sums
) -> None:
    """Take each row whose label changed out of its `old` cluster, if any, and into the `new`."""
    n, (limbs, k, _) = len(block), sums.limbs.shape
    kernel, view = cpu.kernels_for(block.rows.dtype).move_rows, view_of(block.rows)
    given = packed(block.weights), old, new, *as_arguments(sums)
    moved = n if old is None else int(np.count_nonzero(old != new))
    nanoseconds = 1 + 0.2 * (row_values(block.rows) + 8) * limbs * moved / max(n, 1)
    if suit_each_thread(cpu, sums, n):
        kernel(cpu.map_tasks, nanoseconds, view, slice(n), *given, cpu.threads)
        return
    # Each task scans all the labels, and updates only its own clusters. So tasks are few.
    by_clusters = partial(cpu.map_tasks, least_rows=-(-k // cpu.threads))
    for span in spans(n, 16 * cpu.threads * cpu.task_rows(n, nanoseconds)):
        kernel(by_clusters, nanoseconds * (span.stop - span.start) / k, view, span, *given, 0)
