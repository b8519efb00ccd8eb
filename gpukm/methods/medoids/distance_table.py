"""Distances from candidate medoids to rows, in strips that are kept while the budget lasts."""

from collections.abc import Iterator

import numpy as np

from gpukm.backends.protocol import Backend, HostArray, Measure, Rows, center_dtype
from gpukm.backends.spans import spans

_STRIP_VALUES = 1 << 21
_MOST_STRIP_ROWS = 256


class RowDistances:
    """Distances between rows, as float32, which every backend rounds alike."""

    def __init__(
        self, backend: Backend, rows: Rows, measure: Measure, scale: float, dense: bool
    ) -> None:
        self.n, self.d = rows.shape
        self.symmetric = dense  # the sparse reference distance is not, in its last bits
        self._backend, self._rows, self._measure, self._scale = backend, rows, measure, scale

    def select(self, positions: HostArray) -> Rows:
        """The rows at these ascending positions, in the form that `between` takes."""
        if self.symmetric and positions[-1] - positions[0] == len(positions) - 1:
            return self._rows[int(positions[0]) : int(positions[-1]) + 1]
        return (
            self._rows if len(positions) == self.n else self._backend.select(self._rows, positions)
        )

    def between(self, medoids: HostArray, selected: Rows) -> HostArray:
        """The table [medoid, selected row], on the host."""
        backend = self._backend
        centers = backend.to_device(
            backend.take(self._rows, medoids), center_dtype(self._rows.dtype)
        )
        table = backend.distances(selected, centers, self._measure, np.float32, self._scale)
        return np.ascontiguousarray(backend.to_host(table).T)


class PrecomputedDistances(RowDistances):
    """matrix[i, j] is what row i costs with row j as its medoid."""

    def __init__(self, matrix: HostArray) -> None:
        self.n, self.d = matrix.shape
        self.symmetric = False
        self._matrix = matrix

    def select(self, positions: HostArray) -> HostArray:
        return positions

    def between(self, medoids: HostArray, selected: HostArray) -> HostArray:
        values = self._matrix[np.ix_(selected, medoids)].T
        return np.ascontiguousarray(values, center_dtype(values.dtype))


class DistanceTable:
    """From each row in `candidates` to each row in `counted`: those whose cost is added up."""

    def __init__(
        self, pairwise: RowDistances, candidates: HostArray, counted: HostArray, budget: int
    ) -> None:
        self.pairwise, self.candidates, self.counted = pairwise, candidates, counted
        self.strip_rows = min(
            max(_STRIP_VALUES // max(len(counted), pairwise.d), 1), _MOST_STRIP_ROWS
        )
        self._selected = pairwise.select(counted)
        self._kept: list[HostArray] = []
        self._room = (
            0
            if isinstance(pairwise, PrecomputedDistances)
            else budget // (4 * len(counted) * self.strip_rows)
        )

    def strips(self) -> Iterator[tuple[HostArray, HostArray]]:
        """A few candidates at a time, with their table [candidate, counted row]."""
        for index, span in enumerate(spans(len(self.candidates), self.strip_rows)):
            strip = self._kept[index] if index < len(self._kept) else self._compute(span)
            if index == len(self._kept) < self._room:
                self._kept.append(strip)
            yield self.candidates[span], strip

    def _compute(self, span: slice) -> HostArray:
        pairwise, candidates = self.pairwise, self.candidates[span]
        if not (pairwise.symmetric and len(self.candidates) == len(self.counted) == pairwise.n):
            return pairwise.between(candidates, self._selected)
        # What lies left of the diagonal is in the strips above.
        rest = pairwise.between(candidates, self._selected[len(self._kept) * self.strip_rows :])
        return np.hstack([*(strip[:, span].T for strip in self._kept), rest])
