"""The reference distance, which defines every label. kernels/common/reference.cuh is the twin."""

from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array, issparse

from gpukm.backends.numpy.device import Cpu
from gpukm.backends.numpy.screens.product import ProductScreen, screen_rows
from gpukm.backends.numpy.transfer import row_span, row_values
from gpukm.backends.protocol import ZERO_ROW, HostArray, Measure, Rows, center_dtype
from gpukm.backends.spans import spans

LANES = 32
CANCELLED = 2.0**-16  # a sparse sum below this times the centre's norm has lost too many digits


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


def lane_sums(terms: HostArray, places: HostArray, lengths: HostArray) -> HostArray:
    """Sums consecutive runs of terms, of the given lengths, each in the reference order."""
    n = len(lengths)
    lanes = np.repeat(np.arange(0, n * LANES, LANES), lengths) + (places & (LANES - 1))
    return _fold(np.bincount(lanes, terms, n * LANES).reshape(n, LANES))


def reference_of(steps: Rows, measure: Measure) -> HostArray:
    """The dense reference distance of each row of float64 differences, which may be CSR."""
    term = np.square if measure.adds_squares else np.abs
    if measure == Measure.CHEBYSHEV:
        largest = abs(steps).max(axis=1)
        return np.ravel(largest.toarray() if issparse(largest) else largest)
    if not issparse(steps):
        return ordered_sum(term(steps))
    steps.sort_indices()
    return lane_sums(term(steps.data), steps.indices, np.diff(steps.indptr))


def finished(distances: HostArray, measure: Measure) -> HostArray:
    """The `measure`, from reference distances."""
    distances = np.maximum(distances, 0)  # a screen's estimate can be below zero
    if measure == Measure.EUCLIDEAN:
        return np.sqrt(distances, out=distances)
    return distances * 0.5 if measure == Measure.COSINE else distances


class Reference:
    """Reference distances from `rows` to `centers`, for chosen pairs."""

    def __init__(
        self, cpu: Cpu, rows: Rows, centers: HostArray, measure: Measure = Measure.SQUARED
    ) -> None:
        self._cpu = cpu
        self._rows = rows
        self._centers = centers.astype(np.float64, copy=False)
        self._measure, self._term = measure, np.square if measure.adds_squares else np.abs
        self.span_rows = cpu.span_rows(24 * (row_values(rows) + 4 + 28 * issparse(rows)))

    @cached_property
    def _norms(self) -> HostArray:
        return ordered_sum(self._term(self._centers))

    def of_pairs(self, rows: HostArray, centers: HostArray) -> HostArray:
        distances = np.empty(len(rows))
        for span in spans(len(rows), self.span_rows):
            distances[span] = self.of_span(rows[span], centers[span])
        return distances

    def of_span(self, chosen: slice | HostArray, centers: HostArray) -> HostArray:
        """From at most `span_rows` rows, each to its own centre or all to a single one."""
        if not issparse(self._rows):
            return reference_of(self._rows[chosen] - self._centers[centers], self._measure)
        rows = row_span(self._rows, chosen) if isinstance(chosen, slice) else self._rows[chosen]
        if self._measure == Measure.CHEBYSHEV:
            return self._as_if_dense(rows, np.broadcast_to(centers, rows.shape[0]))
        distances = self.sparse_sums(rows, centers)
        if len(cancelled := np.flatnonzero(distances < CANCELLED * self._norms[centers])):
            own = np.broadcast_to(centers, len(distances))[cancelled]
            distances[cancelled] = self._as_if_dense(rows[cancelled], own)
        return distances

    def sparse_sums(self, rows: csr_array, centers: HostArray) -> HostArray:
        """Each centre's norm, corrected at the row's stored columns. The two parts can cancel."""
        (n, d), lengths = rows.shape, np.diff(rows.indptr)
        firsts = (
            np.repeat(centers * np.intp(d), lengths) if len(centers) == n else int(centers[0]) * d
        )
        center = self._centers.take(firsts + rows.indices)
        terms = self._term(rows.data - center) - self._term(center)
        places = np.arange(rows.nnz) - np.repeat(rows.indptr[:-1], lengths)
        return np.asarray(self._norms[centers] + lane_sums(terms, places, lengths))

    def _as_if_dense(self, rows: csr_array, centers: HostArray) -> HostArray:
        """The dense reference distances. A column that is zero on both sides adds nothing."""
        distinct, own = np.unique(centers, return_inverse=True)
        targets, distances = csr_array(self._centers[distinct]), np.empty(len(own))
        most_values = row_values(rows) + int(np.diff(targets.indptr).max())
        for span in spans(len(own), self._cpu.span_rows(48 * (most_values + 16))):
            distances[span] = reference_of(rows[span] - targets[own[span]], self._measure)
        return distances


def costs(
    cpu: Cpu,
    rows: Rows,
    centers: HostArray,
    labels: HostArray | None = None,
    measure: Measure = Measure.SQUARED,
) -> HostArray:
    reference = Reference(cpu, rows, centers, measure)
    result = np.empty(rows.shape[0])

    def of_span(span: slice) -> None:
        own = np.zeros(1, np.intp) if labels is None else labels[span]
        result[span] = finished(reference.of_span(span, own), measure)

    cpu.map_spans(of_span, len(result), reference.span_rows)
    return result


def unit_rows(cpu: Cpu, rows: Rows) -> Rows:
    squares = costs(cpu, rows, np.zeros((1, rows.shape[1])))
    lengths = np.where(squares < ZERO_ROW, np.inf, np.sqrt(squares))
    dtype = center_dtype(rows.dtype)
    if issparse(rows):
        values = (rows.data / np.repeat(lengths, np.diff(rows.indptr))).astype(dtype)
        return csr_array((values, rows.indices, rows.indptr), rows.shape)
    return np.divide(rows, lengths[:, None], out=np.empty(rows.shape, dtype), dtype=np.float64)


def distances(
    cpu: Cpu, rows: Rows, centers: HostArray, measure: Measure, dtype: DTypeLike, scale: float = 1.0
) -> HostArray:
    screen, reference = (
        ProductScreen(rows, centers, measure),
        Reference(cpu, rows, centers, measure),
    )
    has_screen = not (issparse(rows) and measure == Measure.CHEBYSHEV)
    result = np.empty((rows.shape[0], len(centers)), dtype)

    def reported(values: HostArray) -> HostArray:
        return (finished(values, measure) * scale).astype(dtype, copy=False)

    def of_span(span: slice) -> None:
        if result.dtype == np.float64 or not has_screen:  # a product cannot give float64's bits
            doubtful = np.ones(result[span].shape, bool)
        else:
            value, error = screen.of_span(span)
            result[span] = reported(value - error)
            doubtful = reported(value + error) > result[span]
        row, center = np.nonzero(doubtful)
        result[span][row, center] = reported(reference.of_pairs(row + span.start, center))
        if measure == Measure.COSINE:
            result[span][np.asarray(abs(row_span(rows, span)).sum(axis=1)) == 0] = scale

    cpu.map_spans(of_span, len(result), screen_rows(cpu, rows, len(centers)))
    return result
