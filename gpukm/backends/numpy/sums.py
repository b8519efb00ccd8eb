"""Moving rows between clusters' integer sums."""

import threading
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csc_array, csr_array, issparse

from gpukm.backends.fixed_point import LIMB_BITS
from gpukm.backends.numpy.device import Cpu
from gpukm.backends.numpy.transfer import row_values
from gpukm.backends.protocol import Block, HostArray, Rows, Sums

_FEW_CLUSTERS = 32  # for so many, a dense product beats a sparse one
_FEW_SUMS = 1 << 12  # so many stay in the cache, whatever the order of the rows


def add_rows(cpu: Cpu, block: Block, labels: HostArray, sums: Sums) -> None:
    move_rows(cpu, block, np.full_like(labels, -1), labels, sums)


def move_rows(cpu: Cpu, block: Block, old: HostArray, new: HostArray, sums: Sums) -> None:
    """Take each row whose label changed out of its `old` cluster, if any, and into the `new`."""
    rows, lock = np.flatnonzero(old != new), threading.Lock()
    if sums.limbs.size > _FEW_SUMS:
        # In order of cluster, a span of rows touches few sums. Narrow keys sort by radix.
        keys = new[rows].astype(np.min_scalar_type(sums.limbs.shape[1]))
        rows = rows[np.argsort(keys, kind="stable")]

    def of_span(span: slice) -> None:
        chosen = rows[span]
        _add(cpu, block, chosen, *_moves(old[chosen], new[chosen], block), sums, lock)

    cpu.map_spans(of_span, len(rows), cpu.span_rows(8 * (row_values(block.rows) + 8), 1 << 21))


def _moves(old: HostArray, new: HostArray, block: Block) -> tuple[HostArray, Rows]:
    """The clusters concerned, and [cluster, row]: 1 where it arrives and -1 where it leaves."""
    clusters, signs = new, np.ones(len(new))
    if (leaves := old >= 0).any():
        clusters = np.column_stack([new, np.where(leaves, old, new)]).reshape(-1)
        signs = np.column_stack([signs, -1.0 * leaves]).reshape(-1)
    touched = np.flatnonzero(present := np.bincount(clusters) > 0)
    starts = np.arange(0, len(signs) + 1, len(signs) // len(new))
    moves = csc_array((signs, (present.cumsum() - 1)[clusters], starts), (len(touched), len(new)))
    if issparse(block.rows):
        return touched, moves.tocsr()
    few = len(touched) <= min(_FEW_CLUSTERS, block.rows.shape[1])
    return touched, moves.toarray() if few else moves


def _add(
    cpu: Cpu,
    block: Block,
    rows: HostArray,
    touched: HostArray,
    moves: Rows,
    sums: Sums,
    lock: threading.Lock,
) -> None:
    weights = np.ones(len(rows)) if block.weights is None else block.weights[rows]
    sparse = issparse(block.rows)
    part: Rows = block.rows[rows] if sparse else cpu.gathered("rows", block.rows, rows)
    values = cpu.converted("wide", part.data if sparse else part, np.float64)
    if block.weights is not None:
        values *= np.repeat(weights, np.diff(part.indptr)) if sparse else weights[:, None]
    limbs, value_scale = sums.grid.limbs, sums.grid.value_scale
    # A span is short enough that float64 adds its digits exactly.
    value_digits = (
        _digits(values, value_scale, limbs, cpu.scratch("vectors", values.shape, np.float64))
        if limbs > 1
        else [values]
    )
    weight_digits = _digits(weights, sums.grid.weight_scale, limbs, np.empty(len(rows)))
    for totals, digits, weight in zip(sums.limbs, value_digits, weight_digits, strict=True):
        if sparse:
            total = (moves @ csr_array((digits, part.indices, part.indptr), part.shape)).tocoo()
            where, amount = (touched[total.row], total.col), total.data
        else:
            where, amount = (touched, slice(-1)), moves @ digits
        if limbs == 1:  # the values are their own digits but for the scale, which can come last
            amount *= value_scale
        weight_amount = moves @ weight
        with lock:
            totals[where] += amount.astype(np.int64)
            totals[touched, -1] += weight_amount.astype(np.int64)


def _digits(values: HostArray, scale: float, limbs: int, digits: HostArray) -> Iterator[HostArray]:
    """Each limb's integers, the highest first, in `digits`. `values` is used up."""
    for _ in range(limbs):
        values *= scale
        yield np.rint(values, out=digits)
        values -= digits
        scale = 2.0**LIMB_BITS
