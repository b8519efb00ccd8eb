"""Moving rows between clusters' integer sums."""

import threading
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array, issparse

from gpukm.backends.fixed_point import LIMB_BITS
from gpukm.backends.numpy.device import Cpu
from gpukm.backends.numpy.transfer import row_values
from gpukm.backends.protocol import Block, HostArray, Sums


def add_rows(cpu: Cpu, block: Block, labels: HostArray, sums: Sums) -> None:
    move_rows(cpu, block, np.full_like(labels, -1), labels, sums)


def move_rows(cpu: Cpu, block: Block, old: HostArray, new: HostArray, sums: Sums) -> None:
    """Take each row whose label changed out of its `old` cluster, if any, and into the `new`."""
    moved, sum_format, lock = np.flatnonzero(old != new), sums.sum_format, threading.Lock()

    def of_span(span: slice) -> None:
        chosen = moved[span]
        clusters, moves = _moves(old[chosen], new[chosen])
        rows, sparse = block.rows[chosen], issparse(block.rows)
        weights = np.ones(len(chosen)) if block.weights is None else block.weights[chosen]
        if sparse:
            values = rows.data * np.repeat(weights, np.diff(rows.indptr))
        else:
            values = rows * weights[:, None]
        for totals, digits, weight in zip(
            sums.limbs,
            _digits(values * sum_format.value_scale, sum_format.limbs),
            _digits(weights * sum_format.weight_scale, sum_format.limbs),
            strict=True,
        ):
            if sparse:
                change = (
                    moves @ csr_array((digits, rows.indices, rows.indptr), rows.shape)
                ).tocoo()
                where, amount = (clusters[change.row], change.col), change.data
            else:
                where, amount = (clusters, slice(-1)), moves @ digits
            with lock:
                totals[where] += amount
                totals[clusters, -1] += moves @ weight

    cpu.map_spans(of_span, len(moved), cpu.span_rows(32 * (row_values(block.rows) + 4), 1 << 22))


def _moves(old: HostArray, new: HostArray) -> tuple[HostArray, csr_array]:
    """The clusters concerned, and [cluster, row]: 1 where it arrives and -1 where it leaves."""
    leaving = np.flatnonzero(old >= 0)
    clusters, places = np.unique(np.append(new, old[leaving]), return_inverse=True)
    signs = np.repeat(np.array([1, -1], np.int64), [len(new), len(leaving)])
    return clusters, csr_array((signs, (places, np.append(np.arange(len(new)), leaving))))


def _digits(values: HostArray, limbs: int) -> Iterator[HostArray]:
    """Each limb's integers, the highest first."""
    for _ in range(limbs):
        digits = np.rint(values)
        yield digits.astype(np.int64)
        values = (values - digits) * 2.0**LIMB_BITS
