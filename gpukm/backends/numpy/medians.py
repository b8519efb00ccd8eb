"""Weighted medians of runs of rows. kernels/medians.cu is the twin."""

import numpy as np

from gpukm.backends.numpy.device import Cpu
from gpukm.backends.protocol import HostArray, center_dtype
from gpukm.backends.spans import spans


def medians(
    cpu: Cpu, rows: HostArray, members: HostArray, offsets: HostArray, masses: HostArray | None
) -> HostArray:
    result = np.empty((len(offsets) - 1, rows.shape[1]), center_dtype(rows.dtype))
    tasks = [
        (run, slice(offsets[run], offsets[run + 1]), columns)
        for run, size in enumerate(np.diff(offsets).tolist())
        for columns in spans(
            rows.shape[1], cpu.span_rows(size * (8 if masses is None else 32), 1 << 21)
        )
    ]

    def of_span(span: slice) -> None:
        for run, places, columns in tasks[span]:
            values = rows[members[places], columns].T.astype(result.dtype, order="C")
            lower, upper = _middle(values, None if masses is None else masses[places])
            # Adding zero leaves no sign on it, which would depend on the order.
            result[run, columns] = (lower.astype(np.float64) + upper) * 0.5 + 0.0

    cpu.map_spans(of_span, len(tasks), 1)
    return result


def _middle(values: HostArray, masses: HostArray | None) -> tuple[HostArray, HostArray]:
    """In each row, the least value with half the mass at or below it, and with more than half."""
    count = values.shape[1]
    if masses is None:
        values.sort()  # NumPy's vectorised sort beats its selection on repeated values
        return values[:, (count - 1) // 2], values[:, count // 2]
    order, each = values.argsort(), np.arange(len(values))
    doubled = 2 * masses[order].cumsum(axis=1)
    places = (
        (doubled < doubled[:, -1:] // 2).sum(axis=1),
        (doubled <= doubled[:, -1:] // 2).sum(axis=1),
    )
    return values[each, order[each, places[0]]], values[each, order[each, places[1]]]
