"""Moving rows between clusters' integer sums."""

import threading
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


class ThreadSums:
    """Sums that threads add to without a lock: each has its own, which `gather` adds up."""

    def __init__(self, sums: Sums) -> None:
        self._sums = sums
        self._limbs = {threading.get_ident(): sums.limbs}

    @staticmethod
    def suit(cpu: CompiledCpu, sums: Sums, n: int) -> bool:
        small = sums.limbs.nbytes <= cpu.span_rows(1, _PRIVATE_BYTES)
        return cpu.threads == 1 or (small and sums.limbs.size * cpu.threads <= _PRIVATE_VALUES * n)

    def own(self) -> tuple[HostArray, float, float]:
        """This thread's limbs and their scales, as a kernel takes them."""
        limbs, sum_format = self._sums
        if (thread := threading.get_ident()) not in self._limbs:
            self._limbs[thread] = np.zeros_like(limbs)
        return self._limbs[thread], sum_format.value_scale, sum_format.weight_scale

    def gather(self) -> None:
        total, *others = self._limbs.values()
        for limbs in others:
            total += limbs


def add_rows(cpu: CompiledCpu, block: Block, labels: HostArray, sums: Sums) -> None:
    move_rows(cpu, block, None, packed(labels, np.int32), sums)


def move_rows(
    cpu: CompiledCpu, block: Block, old: HostArray | None, new: HostArray, sums: Sums
) -> None:
    """Take each row whose label changed out of its `old` cluster, if any, and into the `new`."""
    (limbs, sum_format), n, k = sums, len(block), sums.limbs.shape[1]
    kernel, view = cpu.kernels_for(block.rows.dtype).move_rows, view_of(block.rows)
    weights = packed(block.weights)
    moved = n if old is None else int(np.count_nonzero(old != new))
    task_rows = cpu.task_rows(
        n, 1 + 0.2 * (row_values(block.rows) + 8) * sum_format.limbs * moved / max(n, 1)
    )
    if task_rows >= n or ThreadSums.suit(cpu, sums, n):
        totals = ThreadSums(sums)
        cpu.map_spans(
            lambda span: kernel(view, span, weights, old, new, slice(k), *totals.own()),
            n,
            task_rows,
        )
        totals.gather()
        return

    def of_clusters(span: slice, clusters: slice) -> None:
        kernel(
            view,
            span,
            weights,
            old,
            new,
            clusters,
            limbs,
            sum_format.value_scale,
            sum_format.weight_scale,
        )

    # Each thread scans all the labels, and updates only its own subset of the clusters.
    for span in spans(n, 16 * cpu.threads * task_rows):
        cpu.map_spans(partial(of_clusters, span), k, -(-k // cpu.threads))
