"""The reference distance, which defines every label. kernels/reference.cuh is the twin."""

import numpy as np
from scipy.sparse import issparse

from gpukm.backends.numpy.device import Cpu, spans
from gpukm.backends.numpy.transfer import row_values
from gpukm.backends.protocol import HostArray, Rows

LANES = 32


def ordered_sum(terms: HostArray) -> HostArray:
    """Each row's sum in the reference order: term i goes to lane i % 32, then the lanes fold."""
    n, d = terms.shape
    whole = d - d % LANES
    if whole:
        # NumPy adds along any axis but the last strictly in order.
        lanes = np.add.reduce(terms[:, :whole].reshape(n, whole // LANES, LANES), axis=1)
        lanes[:, : d - whole] += terms[:, whole:]
        return _fold(lanes)
    return _fold(terms)


def _fold(lanes: HostArray) -> HostArray:
    """Add lane i + 16 to lane i, then i + 8, and so on. Missing lanes are zero."""
    lanes = lanes.T.copy()
    for half in (16, 8, 4, 2, 1):
        if len(lanes) > half:
            lanes[: len(lanes) - half] += lanes[half:]
            lanes = lanes[:half]
    return np.asarray(lanes[0])


class Reference:
    """Reference distances from `rows` to `centers`, for chosen pairs."""

    def __init__(self, cpu: Cpu, rows: Rows, centers: HostArray) -> None:
        self._rows = rows
        self._centers = centers.astype(np.float64, copy=False)
        self._norms = ordered_sum(np.square(self._centers)) if issparse(rows) else None
        self.span_rows = cpu.span_rows(8 * (row_values(rows) + 4))

    def of_pairs(self, rows: HostArray, centers: HostArray) -> HostArray:
        distances = np.empty(len(rows))
        for span in spans(len(rows), self.span_rows):
            distances[span] = self.of_span(rows[span], centers[span])
        return distances

    def of_span(self, chosen: slice | HostArray, centers: HostArray) -> HostArray:
        """One thread's worth of rows; a single centre serves them all."""
        rows = self._rows[chosen]
        if self._norms is None:
            terms = rows.astype(np.float64)
            terms -= self._centers[centers]
            return ordered_sum(np.square(terms, out=terms))
        n = rows.shape[0]
        owner = np.repeat(np.arange(n), np.diff(rows.indptr))
        center = self._centers[np.broadcast_to(centers, n)[owner], rows.indices]
        terms = np.square(rows.data - center) - np.square(center)
        lane = (np.arange(rows.nnz) - rows.indptr[owner]) % LANES
        lanes = np.bincount(owner * LANES + lane, terms, n * LANES).reshape(n, LANES)
        return np.asarray(self._norms[centers] + _fold(lanes))


def costs(cpu: Cpu, rows: Rows, centers: HostArray, labels: HostArray | None = None) -> HostArray:
    reference = Reference(cpu, rows, centers)
    result = np.empty(rows.shape[0])

    def of_span(span: slice) -> None:
        own = np.zeros(1, np.intp) if labels is None else labels[span]
        # The sparse form can round below zero.
        np.maximum(reference.of_span(span, own), 0, out=result[span])

    cpu.map_spans(of_span, len(result), reference.span_rows)
    return result


def distances(cpu: Cpu, rows: HostArray, centers: HostArray) -> HostArray:
    reference = Reference(cpu, rows, centers)
    origin = centers.mean(axis=0, dtype=np.float64)
    centred = centers - origin
    center_norms = np.vecdot(centred, centred)
    result = np.empty((len(rows), len(centers)), centers.dtype)

    def of_span(span: slice) -> None:
        part = rows[span] - origin
        norms = np.vecdot(part, part)[:, None] + center_norms
        squares = norms - 2 * (part @ centred.T)
        # Where the product form has cancelled, take the direct one.
        row, center = np.nonzero(squares < norms * 2.0**-10)
        squares[row, center] = reference.of_pairs(row + span.start, center)
        result[span] = np.sqrt(squares)

    cpu.map_spans(of_span, len(rows), cpu.span_rows(8 * sum(centers.shape), 1 << 22))
    return result
