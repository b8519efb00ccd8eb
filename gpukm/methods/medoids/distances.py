"""Distances between rows, as k-medoids compares them: the same bits on every backend."""

from collections.abc import Iterator

import numpy as np

from gpukm.backends.fixed_point import Extent
from gpukm.backends.protocol import Array, Backend, HostArray, Measure, Rows, center_dtype
from gpukm.backends.spans import spans
from gpukm.data import sphere
from gpukm.methods.centroid.scaled_distances import ScaledDistances

_MOST_VALUES = 1 << 21  # distances worked on at once
_VALUE_BYTES = 48  # per distance: itself, its copies and its products


class RowDistances:
    """`ScaledDistances` between rows that are named by their positions."""

    def __init__(
        self, backend: Backend, rows: Rows, measure: Measure, extent: Extent, work_bytes: int
    ) -> None:
        """`extent` covers the rows and any other points. Temporary arrays take `work_bytes`."""
        self.n, self.d = rows.shape
        self.symmetric = not hasattr(rows, "indptr")  # the sparse distance is not, in its last bits
        self._backend, self._rows, self._work_bytes = backend, rows, work_bytes
        self._scaled = ScaledDistances(backend, rows, measure, extent)
        self.dtype = self._scaled.dtype

    def chunks(self, count: int, width: int) -> Iterator[slice]:
        """Spans over `count` lines of `width` values each, small enough to work on at once."""
        values = min(self._work_bytes // _VALUE_BYTES, _MOST_VALUES)
        return spans(count, max(values // width, 1))

    def select(self, positions: HostArray) -> Rows:
        """The rows at these ascending positions, in the form that `between` takes."""
        if self.symmetric and positions[-1] - positions[0] == len(positions) - 1:
            return self._rows[int(positions[0]) : int(positions[-1]) + 1]
        return (
            self._rows if len(positions) == self.n else self._backend.select(self._rows, positions)
        )

    def between(self, medoids: HostArray, selected: Rows) -> HostArray:
        """The table [medoid, selected row], on the host."""
        return self.from_points(self._backend.take(self._rows, medoids), selected)

    def from_points(self, points: Array, selected: Rows) -> HostArray:
        """The same for points that need not be rows."""
        return np.ascontiguousarray(self._scaled.table(selected, points).T)

    def to_medoids(self, medoids: HostArray, rows: HostArray) -> Iterator[HostArray]:
        """Tables [row, medoid] for these ascending rows, a chunk at a time."""
        for span in self.chunks(len(rows), max(len(medoids), self.d * self.symmetric)):
            yield self.between(medoids, self.select(rows[span])).T


class ArcDistances(RowDistances):
    """Great-circle distances between unit vectors, in float32."""

    def __init__(
        self, backend: Backend, rows: Rows, metric: str, extent: Extent, work_bytes: int
    ) -> None:
        super().__init__(backend, rows, Measure.SQUARED, extent, work_bytes)
        self.dtype, self._metric = np.dtype(np.float32), metric

    def from_points(self, points: Array, selected: Rows) -> HostArray:
        backend = self._backend
        table = backend.distances(selected, backend.to_device(points), Measure.SQUARED, self.dtype)
        return sphere.to_arcs(np.ascontiguousarray(backend.to_host(table).T), self._metric)


class PrecomputedDistances(RowDistances):
    """matrix[i, j] is what row i costs with row j as its medoid."""

    def __init__(self, matrix: HostArray, work_bytes: int) -> None:
        if not isinstance(matrix, np.ndarray):
            raise ValueError(
                "precomputed distances must be dense: a missing entry would count as 0"
            )
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"precomputed distances must be n x n, not {matrix.shape}")
        if matrix.min() < 0:
            row, column = np.unravel_index(matrix.argmin(), matrix.shape)
            raise ValueError(f"row {row} of X has a negative distance in column {column}")
        self.n, self.d = matrix.shape
        self.symmetric, self.dtype = False, center_dtype(matrix.dtype)
        self._matrix, self._work_bytes = matrix, work_bytes

    def select(self, positions: HostArray) -> HostArray:
        return positions

    def between(self, medoids: HostArray, selected: HostArray) -> HostArray:
        return np.ascontiguousarray(self._matrix[np.ix_(selected, medoids)].T, self.dtype)
