"""Distances that the user has computed. There is nothing left for a kernel to do but compare."""

import numpy as np
from scipy.sparse import csr_array, issparse

from gpukm.backends.numpy.neighbors.brute_force import Bounds, BruteForce, is_own
from gpukm.backends.protocol import HostArray, OnProgress, Queries, Rows
from gpukm.backends.spans import spans

_ROUNDING = 1e-4  # of the largest distance: X[i, j] and X[j, i] may differ by so much
_BELOW_ZERO = 1e-5  # of the largest distance: 1 - cos may round to so much less than 0
_BLOCK_VALUES = 1 << 20


class PrecomputedIndex(BruteForce):
    """A query is a row of distances to the n rows. A pair that a sparse one lacks is no pair.

    Without a `table`, there are no own queries. An `undirected` table gives each pair the lesser
    of its two entries.
    """

    def __init__(
        self,
        table: Rows | None,
        n: int,
        budget: int,
        on_progress: OnProgress | None = None,
        undirected: bool = False,
    ) -> None:
        self._table, self._mirrored, width = table, False, n
        if table is not None and issparse(table):
            self._table = _with_diagonal(table, undirected)
            width = int(np.diff(self._table.indptr).max())
        elif table is not None and undirected:
            self._mirrored = differs_by_rounding(table)
        super().__init__(budget, n, width, on_progress)

    def _bounds(self, queries: Queries) -> Bounds:
        table, own = self._table, is_own(queries)
        part = table[queries] if table is not None and own else queries
        if issparse(part):
            return _padded(part)
        distances = np.maximum(part, 0, dtype=np.float64)
        if table is not None and own:
            if self._mirrored:
                np.minimum(distances, table[:, queries].T, out=distances)
            distances[np.arange(len(queries)), queries] = 0
        return Bounds(distances, distances, self.order)


def reached_from(table: Rows, limit: float, members: HostArray) -> HostArray:
    """For each row, the lowest member that leads to it through members, or -1.

    Row i leads to row j if X[i, j] is within the limit, whatever X[j, i] is.
    """
    lowest = np.full(len(members), -1, np.int32)
    for start in np.flatnonzero(members).tolist():
        if lowest[start] >= 0:
            continue
        lowest[start], stack = start, [start]
        while stack:
            near = _within(table, stack.pop(), limit)
            near = near[lowest[near] < 0]
            lowest[near] = start
            stack += near[members[near]].tolist()
    return lowest


def _within(table: Rows, row: int, limit: float) -> HostArray:
    if not issparse(table):
        return np.flatnonzero(table[row] <= np.float64(limit))
    stored = slice(table.indptr[row], table.indptr[row + 1])
    return np.asarray(table.indices[stored][table.data[stored] <= np.float64(limit)])


def check_distances(table: Rows, n: int) -> None:
    """For distances to n rows."""
    if table.shape[1] != n:
        raise ValueError(
            f"precomputed distances must have a column for each of the {n} rows of the fit, but X "
            f"has {table.shape[1]} columns"
        )
    values = table.data if issparse(table) else table
    if (least := float(values.min(initial=0))) < 0 and -least > _BELOW_ZERO * values.max():
        raise ValueError(f"Negative values in data: X has the precomputed distance {least:g}")


def _padded(part: csr_array) -> Bounds:
    lengths = np.diff(part.indptr)
    stored = np.arange(lengths.max(initial=1)) < lengths[:, None]
    distances, targets = np.full(stored.shape, np.inf), np.zeros(stored.shape, np.int32)
    distances[stored], targets[stored] = np.maximum(part.data, 0), part.indices
    return Bounds(distances, distances, targets)


def _with_diagonal(graph: csr_array, undirected: bool) -> csr_array:
    """SciPy's own arithmetic would drop the stored zeros, which are equal rows."""
    n, entries = graph.shape[0], graph.tocoo()
    ends = [entries.coords, entries.coords[::-1]] if undirected else [entries.coords]
    keys = np.concatenate([np.arange(n) * (n + 1), *(a.astype(np.int64) * n + b for a, b in ends)])
    values = np.concatenate([np.zeros(n, graph.dtype), *[entries.data] * len(ends)])
    order = np.argsort(keys, kind="stable")
    keys, firsts = np.unique(keys[order], return_index=True)
    offsets = np.searchsorted(keys, np.arange(n + 1) * n)
    return csr_array((np.minimum.reduceat(values[order], firsts), keys % n, offsets), (n, n))


def differs_by_rounding(table: HostArray) -> bool:
    """From its transpose. Any greater difference is an error."""
    n, tolerance, differs = len(table), _ROUNDING * float(table.max()), False
    for span in spans(n, _BLOCK_VALUES // n):
        gaps = np.abs(table[span].astype(np.float64) - table[:, span].T)
        row, column = np.unravel_index(gaps.argmax(), gaps.shape)
        if gaps[row, column] > tolerance:
            row += span.start
            raise ValueError(
                f"precomputed distances must be symmetric, but X[{row}, {column}] is "
                f"{table[row, column]:g} and X[{column}, {row}] is {table[column, row]:g}"
            )
        differs |= bool(gaps[row, column])
    return differs
