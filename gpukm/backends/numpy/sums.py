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
    arriving = np.flatnonzero(old != new)
    leaving = arriving[old[arriving] >= 0]
    rows = np.concatenate([arriving, leaving])
    clusters = np.concatenate([new[arriving], old[leaving]])
    # In order of cluster, a span of rows touches few sums. Narrow keys sort by radix.
    order = np.argsort(clusters.astype(np.min_scalar_type(sums.limbs.shape[1])), kind="stable")
    lock = threading.Lock()

    def of_span(span: slice) -> None:
        chosen = order[span]
        signs = np.where(chosen < len(arriving), 1.0, -1.0)
        _add(block, rows[chosen], clusters[chosen], signs, sums, lock)

    span_rows = cpu.span_rows(8 * (row_values(block.rows) + 8), 1 << 21)
    cpu.map_spans(of_span, len(rows), span_rows)


def _add(
    block: Block,
    rows: HostArray,
    clusters: HostArray,
    signs: HostArray,
    sums: Sums,
    lock: threading.Lock,
) -> None:
    starts = np.flatnonzero(np.diff(clusters, prepend=-1))
    touched = clusters[starts]
    segments = csr_array((signs, np.arange(len(rows)), np.append(starts, len(rows))))
    weights = np.ones(len(rows)) if block.weights is None else block.weights[rows]
    part = block.rows[rows]
    sparse = issparse(part)
    values = (part.data if sparse else part).astype(np.float64, copy=False)
    if block.weights is not None:
        values *= np.repeat(weights, np.diff(part.indptr)) if sparse else weights[:, None]
    limbs, value_scale = sums.grid.limbs, sums.grid.value_scale
    # A span is short enough that float64 adds its digits exactly.
    value_digits = _digits(values, value_scale, limbs) if limbs > 1 else [values]
    weight_digits = _digits(weights, sums.grid.weight_scale, limbs)
    for totals, digits, weight in zip(sums.limbs, value_digits, weight_digits, strict=True):
        if sparse:
            total = (segments @ csr_array((digits, part.indices, part.indptr), part.shape)).tocoo()
            where, amount = (touched[total.row], total.col), total.data
        else:
            where, amount = (touched, slice(-1)), segments @ digits
        if limbs == 1:  # the values are their own digits but for the scale, which can come last
            amount *= value_scale
        weight_amount = np.add.reduceat(signs * weight, starts)
        with lock:
            totals[where] += amount.astype(np.int64)
            totals[touched, -1] += weight_amount.astype(np.int64)


def _digits(values: HostArray, scale: float, limbs: int) -> Iterator[HostArray]:
    """Each limb's integers, the highest first. `values` is used up."""
    for _ in range(limbs):
        values *= scale
        digits = np.rint(values)
        yield digits
        values -= digits
        scale = 2.0**LIMB_BITS
