"""Distances between rows, as k-medoids compares them: the same bits on every backend."""

import math
from collections.abc import Iterator

import numpy as np

from gpukm.backends.error_bound import unit_scale
from gpukm.backends.fixed_point import Extent
from gpukm.backends.protocol import Array, Backend, HostArray, Measure, Rows, center_dtype
from gpukm.backends.spans import spans

_MOST_VALUES = 1 << 21  # distances worked on at once
_VALUE_BYTES = 48  # for each of those: the distance, its copies and its products
_LEAST_NORMAL = 2.0**-126  # of float32
_SCALE_STEP = 2.0**250  # float32's normal numbers span a little more
_LAST_SCALE = 2.0**760  # a further step would pass float64's range


class RowDistances:
    """Reference distances rounded to float32's 24 bits, which every backend does alike.

    Where they may span more than float32's range, they are computed at several scales, and each
    is taken from the largest scale at which it does not overflow. Tables are then float64.
    """

    def __init__(
        self, backend: Backend, rows: Rows, measure: Measure, extent: Extent, work_bytes: int
    ) -> None:
        """`extent` covers the rows and any other points. Temporary arrays take `work_bytes`."""
        self.n, self.d = rows.shape
        self.symmetric = not hasattr(rows, "indptr")  # the sparse distance is not, in its last bits
        self._backend, self._rows, self._measure = backend, rows, measure
        self._work_bytes = work_bytes
        self._scales = _scales(extent, self.d, center_dtype(rows.dtype), measure)
        self.dtype = np.dtype(np.float32 if len(self._scales) == 1 else np.float64)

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
        backend = self._backend
        points = backend.to_device(points, center_dtype(self._rows.dtype))

        def at(scale: float) -> HostArray:
            table = backend.distances(selected, points, self._measure, np.float32, scale)
            return np.ascontiguousarray(backend.to_host(table).T, self.dtype)

        table = at(self._scales[0])
        if len(self._scales) > 1:
            table /= self._scales[0]
            for scale in self._scales[1:]:
                finer = at(scale)
                np.divide(finer, scale, out=table, where=np.isfinite(finer))
        return table

    def to_medoids(self, medoids: HostArray, rows: HostArray) -> Iterator[HostArray]:
        """Tables [row, medoid] for these ascending rows, a chunk at a time."""
        for span in self.chunks(len(rows), max(len(medoids), self.d * self.symmetric)):
            yield self.between(medoids, self.select(rows[span])).T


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


def _scales(extent: Extent, d: int, dtype: np.dtype[np.floating], measure: Measure) -> list[float]:
    """Rising powers of two. In float32, no distance overflows the first or underflows the last."""
    scales = [math.ldexp(unit_scale(extent.largest, np.float64), 125 - d.bit_length())]
    least = extent.smallest * float(np.finfo(dtype).eps) / 2  # difference of two unequal values
    if measure == Measure.COSINE:
        least *= least / 2
    while least * scales[-1] < _LEAST_NORMAL and scales[-1] <= _LAST_SCALE:
        scales.append(scales[-1] * _SCALE_STEP)
    return scales
