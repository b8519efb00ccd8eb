"""Each row's few nearest centres: screen every distance, and recheck those that may rank."""

import numpy as np
from numpy.typing import DTypeLike

from gpukm.backends.numpy.device import Cpu
from gpukm.backends.numpy.reference import Reference, finished
from gpukm.backends.numpy.screens.product import ProductScreen, screen_rows
from gpukm.backends.numpy.transfer import row_span
from gpukm.backends.protocol import HostArray, Measure, Rows


def k_nearest(
    cpu: Cpu,
    rows: Rows,
    centers: HostArray,
    count: int,
    measure: Measure = Measure.SQUARED,
    prices: HostArray | None = None,
    weights: HostArray | None = None,
    dtype: DTypeLike = np.float64,
) -> tuple[HostArray, HostArray]:
    n = rows.shape[0]
    screen = ProductScreen(rows, centers, measure)
    reference = Reference(cpu, rows, centers, measure)
    distances, indices = np.empty((n, count)), np.empty((n, count), np.int32)

    def of_span(span: slice) -> None:
        def keys(values: HostArray) -> HostArray:
            """Rounding is monotonic, so bounds on a distance give bounds on its key."""
            weighted = values if weights is None else weights[span, None] * values
            return weighted if prices is None else weighted + prices

        value, error = screen.of_span(span)
        lost = ~np.isfinite(value)  # a centre that a user has set to NaN is infinitely far
        value[lost], error[lost] = np.inf, 0
        limit = np.partition(keys(value + error), count - 1, axis=1)[:, count - 1 : count]
        row, center = np.nonzero(keys(value - error) <= limit)
        value[:] = np.inf
        value[row, center] = np.fmin(reference.of_pairs(row + span.start, center), np.inf)
        ranked = center[np.lexsort((keys(value)[row, center], row))]
        firsts = np.searchsorted(row, np.arange(len(value)))
        indices[span] = ranked[firsts[:, None] + np.arange(count)]
        distances[span] = finished(np.take_along_axis(value, indices[span], axis=1), measure)
        if measure == Measure.COSINE:
            distances[span][np.asarray(abs(row_span(rows, span)).sum(axis=1)) == 0] = 1

    cpu.map_spans(of_span, n, screen_rows(cpu, rows, 2 * len(centers)))
    return distances.astype(dtype, copy=False), indices
