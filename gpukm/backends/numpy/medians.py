"""Weighted medians of runs of rows. kernels/medians.cu is the twin."""

import numpy as np

from gpukm.backends.fixed_point import LIMB_BITS, weight_limbs
from gpukm.backends.numpy.device import Cpu
from gpukm.backends.protocol import HostArray, center_dtype
from gpukm.backends.spans import spans


def medians(
    cpu: Cpu, rows: HostArray, members: HostArray, offsets: HostArray, weights: HostArray | None
) -> HostArray:
    limbs = None if weights is None else weight_limbs(weights)
    result = np.empty((len(offsets) - 1, rows.shape[1]), center_dtype(rows.dtype))
    tasks = [
        (run, slice(offsets[run], offsets[run + 1]), columns)
        for run, size in enumerate(np.diff(offsets).tolist())
        for columns in spans(
            rows.shape[1], cpu.span_rows(size * (8 if limbs is None else 40), 1 << 21)
        )
    ]

    def of_span(span: slice) -> None:
        for run, places, columns in tasks[span]:
            values = rows[members[places], columns].T.astype(result.dtype, order="C")
            lower, upper = _middle(values, None if limbs is None else limbs[:, places])
            # Adding zero turns -0.0 into 0.0; otherwise the sign would depend on the order.
            result[run, columns] = (lower.astype(np.float64) + upper) * 0.5 + 0.0

    cpu.map_spans(of_span, len(tasks), 1)
    return result


def _middle(values: HostArray, limbs: HostArray | None) -> tuple[HostArray, HostArray]:
    """The lower and the upper weighted median of each row of `values`."""
    count = values.shape[1]
    if limbs is None:
        values.sort()  # NumPy's vectorised sort beats its selection on repeated values
        return values[:, (count - 1) // 2], values[:, count // 2]
    order, each = values.argsort(), np.arange(len(values))
    # balance = (weight up to and including a value) - (weight after it), from the lowest limb up.
    # It ends as the highest limb, which has the sign. `level` says that the lower limbs are all 0.
    balance, level = np.zeros(order.shape, np.int64), np.ones(order.shape, bool)
    for limb in limbs:
        level &= balance.astype(np.uint32) == 0
        balance >>= LIMB_BITS
        up_to = limb[order].cumsum(axis=1, dtype=np.int64)
        balance += up_to
        balance -= np.subtract(up_to[:, -1:].copy(), up_to, out=up_to)
    lower = (balance < 0).sum(axis=1)
    upper = lower + (level[each, lower] & (balance[each, lower] == 0))
    return values[each, order[each, lower]], values[each, order[each, upper]]
