"""Distances that the user has computed. There is nothing left for a kernel to do but compare."""

import warnings

import numpy as np
from scipy.sparse import csr_array, issparse

from gpukm.backends.numpy.neighbors.brute_force import Bounds, BruteForce, is_own
from gpukm.backends.protocol import Backend, Block, HostArray, OnProgress, Queries, Rows
from gpukm.backends.spans import spans
from gpukm.data.local import LocalData
from gpukm.data.sample import dense_rows
from gpukm.data.stats import LARGEST_VALUE, checked_extent

_ROUNDING = 1e-4  # times the largest distance: the tolerance between X[i, j] and X[j, i]
_BELOW_ZERO = 1e-5  # times the largest distance: how far below 0 rounding may take 1 - cos
_BLOCK_VALUES = 1 << 20


class PrecomputedIndex(BruteForce):
    """An index of given distances. A query is a row of distances to the n rows.

    An infinite or unstored distance means no link. Without a `table`, the index's own rows cannot
    be queries. An `undirected` table gives each pair the smaller of its two entries.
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
    """Validates a matrix of distances to n rows."""
    if table.shape[1] != n:
        raise ValueError(
            f"precomputed distances must have a column for each of the {n} rows of the fit, but X "
            f"has {table.shape[1]} columns"
        )
    values = table.data if issparse(table) else table
    if (least := float(values.min(initial=0))) < 0 and -least > _BELOW_ZERO * _largest(values):
        raise ValueError(f"Negative values in data: X has the precomputed distance {least:g}")


def check_links(local: LocalData, block: Block) -> None:
    """Rejects the values that are invalid in any X, except inf, which here means no link."""
    backend = local.backend
    if backend.extent(block.rows).largest <= LARGEST_VALUE:
        return
    for span in spans(len(block), _values_at_once(backend) // local.shape[1]):
        part = backend.to_host(backend.select(block.rows, np.arange(span.start, span.stop)))
        values = part.data if issparse(part) else part
        if np.isnan(values).any():  # the usual advice, to drop or fill the row, does not apply
            row, column = (int(places[0]) for places in (part != part).nonzero())
            where = local.locate(block.start + span.start + row, "NaN", column)
            raise ValueError(f"{where}: among precomputed distances, write inf for no link")
        values[values == np.inf] = 0
        checked_extent(local, Block(backend.to_device(part), None, block.start + span.start))


def warn_if_distances(backend: Backend, rows: Rows, metric: str) -> None:
    """Warns, as SciPy's `linkage` does, if X looks like a matrix of distances."""
    n, d = rows.shape
    if metric == "precomputed" or n != d or n < 3 or hasattr(rows, "indptr"):
        return
    if not (tolerance := _ROUNDING * backend.extent(rows).largest):
        return
    for span in spans(n, _values_at_once(backend) // n):
        chosen = np.arange(span.start, span.stop)
        part, mirror = dense_rows(backend, rows, chosen), backend.to_host(rows[:, span].copy()).T
        faults = -part.min(), part.diagonal(span.start).max(), np.abs(part - mirror).max()
        if max(faults) > tolerance:
            return
    from scipy.cluster.hierarchy import ClusterWarning  # slow to import

    warnings.warn(
        "X is square, symmetric and not negative, with a diagonal of zeros, so it looks "
        "suspiciously like an uncondensed distance matrix. Its rows are clustered as points: "
        "if it holds distances, pass metric='precomputed'",
        ClusterWarning,
        stacklevel=4,  # the caller of gpukm.fit
    )


def _values_at_once(backend: Backend) -> int:
    return min(_BLOCK_VALUES, backend.budget // 256)


def _largest(values: HostArray) -> float:
    """The largest finite distance."""
    if (largest := float(values.max(initial=0))) < np.inf:
        return largest
    parts = (
        values[span] for span in spans(len(values), _BLOCK_VALUES * len(values) // values.size)
    )
    return max(float(part.max(where=part < np.inf, initial=0)) for part in parts)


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


def differs_by_rounding(table: HostArray, block_values: int = _BLOCK_VALUES) -> bool:
    """Whether it differs from its transpose, by rounding or by links stored on one side only.

    Any other difference is an error.
    """
    n, tolerance, differs = len(table), _ROUNDING * _largest(table), False
    for span in spans(n, min(block_values, _BLOCK_VALUES) // n):
        with np.errstate(invalid="ignore"):
            gaps = np.abs(table[span].astype(np.float64) - table[:, span].T)
        differs |= bool((gaps == np.inf).any())
        gaps[~np.isfinite(gaps)] = 0
        row, column = np.unravel_index(gaps.argmax(), gaps.shape)
        if gaps[row, column] > tolerance:
            row += span.start
            raise ValueError(
                f"precomputed distances must be symmetric, but X[{row}, {column}] is "
                f"{table[row, column]:g} and X[{column}, {row}] is {table[column, row]:g}"
            )
        differs |= bool(gaps[row, column])
    return differs
