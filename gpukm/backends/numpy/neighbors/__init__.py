"""Neighbour searches by brute force, from bounds on every pair's distance."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.sparse import issparse

from gpukm.backends.error_bound import float64_error
from gpukm.backends.numpy.device import Cpu
from gpukm.backends.numpy.neighbors.brute_force import Bounds, BruteForce, is_own
from gpukm.backends.numpy.reference import reference_of
from gpukm.backends.numpy.screens.product import ProductScreen
from gpukm.backends.numpy.transfer import row_values
from gpukm.backends.protocol import HostArray, Measure, NeighborIndex, OnProgress, Queries, Rows
from gpukm.backends.spans import spans


def neighbor_index(
    cpu: Cpu, rows: Rows, measure: Measure = Measure.SQUARED, on_progress: OnProgress | None = None
) -> NeighborIndex:
    return NumpyIndex(cpu, rows, measure, on_progress)


def index_bytes(_: Cpu, d: int, row_bytes: int, sparse: bool) -> int:
    return 80 + (2 * row_bytes if sparse else 8 * d)


class NumpyIndex(BruteForce):
    def __init__(
        self, cpu: Cpu, rows: Rows, measure: Measure, on_progress: OnProgress | None
    ) -> None:
        super().__init__(cpu.budget, rows.shape[0], rows.shape[0], on_progress)
        self._cpu, self._rows, self._measure = cpu, rows, measure

    def table(self, queries: Rows, rounded: Callable[[HostArray], HostArray]) -> HostArray:
        """Every distance, [query, row], after a rounding that keeps their order."""
        bounds = self._bounds(queries)
        values = rounded(bounds.upper)
        doubtful = np.nonzero(rounded(bounds.lower) != values)
        values[doubtful] = rounded(self._distances(queries, bounds, doubtful))
        return values

    def _wide(self, queries: Queries) -> Rows:
        return (self._rows[queries] if is_own(queries) else queries).astype(np.float64)

    def _bounds(self, queries: Queries) -> Bounds:
        part = self._wide(queries)
        if issparse(part):
            is_sum = self._measure != Measure.CHEBYSHEV
            return self._sparse_bounds(part) if is_sum else self._sparse_chebyshev_bounds(part)
        value, error = self._screen.of_rows(part)
        return Bounds(value - error, value + error, self.order)

    @cached_property
    def _screen(self) -> ProductScreen:
        return ProductScreen(self._rows, self._rows, self._measure)

    def _sparse_bounds(self, part: Rows) -> Bounds:
        sizes = self._norms_of(part)[:, None] + self._norms
        error = 4 * float64_error(part.shape[1]) * sizes + 1e-300
        if self._measure == Measure.MANHATTAN:  # a shared column takes off twice the lesser size
            shared = (abs(part).sqrt() @ abs(self._columns).sqrt()).toarray()
            return Bounds(sizes - 2 * shared - error, sizes + error, self.order)
        value = sizes - 2 * (part @ self._columns).toarray()
        return Bounds(value - error, value + error, self.order)

    def _sparse_chebyshev_bounds(self, part: Rows) -> Bounds:
        """Two rows that share no column are as far apart as their largest value."""
        own, others = self._norms_of(part)[:, None], self._norms
        shares = (part.astype(bool) @ self._columns.astype(bool)).toarray()
        largest = np.maximum(own, others)
        lower, upper = np.where(shares, (abs(own - others), own + others), largest)
        return Bounds(lower, upper, self.order)

    @cached_property
    def _columns(self) -> Rows:
        return self._rows.T.tocsr().astype(np.float64)

    @cached_property
    def _norms(self) -> HostArray:
        return self._norms_of(self._columns.T)

    def _norms_of(self, rows: Rows) -> HostArray:
        if self._measure == Measure.CHEBYSHEV:
            return reference_of(rows, self._measure)
        return np.asarray((rows.power(2) if self._measure.adds_squares else abs(rows)).sum(axis=1))

    def _distances(
        self, queries: Queries, bounds: Bounds, pairs: tuple[HostArray, ...]
    ) -> HostArray:
        (query, target), part = pairs, self._wide(queries)
        distances = np.empty(len(query))
        for span in spans(len(query), self._cpu.span_rows(64 * (row_values(self._rows) + 8))):
            steps = part[query[span]] - self._rows[target[span]]
            distances[span] = reference_of(steps, self._measure)
        return distances
