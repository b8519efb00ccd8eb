"""Moving rows between clusters' integer sums."""

import threading

import numpy as np

from gpukm.backends.compiled.device import CompiledCpu, packed, view_of
from gpukm.backends.numpy.device import spans
from gpukm.backends.numpy.transfer import row_values
from gpukm.backends.protocol import Block, HostArray, Sums

_PRIVATE_BYTES = 1 << 21  # sums this small are cheap for each thread to have its own of


def add_rows(cpu: CompiledCpu, block: Block, labels: HostArray, sums: Sums) -> None:
    move_rows(cpu, block, None, packed(labels, np.int32), sums)


def move_rows(
    cpu: CompiledCpu, block: Block, old: HostArray | None, new: HostArray, sums: Sums
) -> None:
    """Take each row whose label changed out of its `old` cluster, if any, and into the `new`."""
    (limbs, grid), n, k = sums, len(block), sums.limbs.shape[1]
    kernel, view = cpu.kernels_for(block.rows.dtype).move_rows, view_of(block.rows)
    weights = packed(block.weights)

    def move(span: slice, clusters: slice, totals: HostArray) -> None:
        kernel(view, span, weights, old, new, clusters, totals, grid.value_scale, grid.weight_scale)

    moved = n if old is None else int(np.count_nonzero(old != new))
    values = moved * (row_values(block.rows) + 8) * grid.limbs
    task_rows = cpu.task_rows(n, 0.5 + 0.2 * values / n)
    if task_rows >= n:
        move(slice(n), slice(k), limbs)
    elif cpu.span_rows(limbs.nbytes // 2, _PRIVATE_BYTES) > 1 and values > 8 * limbs.size:
        private: dict[int, HostArray] = {}

        def of_span(span: slice) -> None:
            if (thread := threading.get_ident()) not in private:
                private[thread] = np.zeros_like(limbs)
            move(span, slice(k), private[thread])

        cpu.map_spans(of_span, n, task_rows)
        for totals in private.values():
            limbs += totals
    else:  # each thread has some of the clusters, and looks at every row's labels
        for span in spans(n, 16 * cpu.threads * task_rows):
            cpu.map_spans(
                lambda clusters, span=span: move(span, clusters, limbs),  # type: ignore[misc]
                k,
                -(-k // cpu.threads),
            )
