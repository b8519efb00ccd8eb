"""Neighbour searches: by a k-d tree for few columns, and otherwise by cells around pivots."""

import threading
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from gpukm.backends.compiled import planning
from gpukm.backends.compiled.cells import Cells, cells_of
from gpukm.backends.compiled.centering import centering_of, coded_bytes, quantized
from gpukm.backends.compiled.device import CompiledCpu, packed, view_of
from gpukm.backends.compiled.planning import MOST_TREE_COLUMNS, Screen
from gpukm.backends.numpy.neighbors.brute_force import is_all, is_own
from gpukm.backends.numpy.transfer import row_values
from gpukm.backends.protocol import (
    HostArray,
    Measure,
    NeighborIndex,
    OnProgress,
    Queries,
    Rows,
    center_dtype,
)
from gpukm.backends.spans import spans

_BLOCK = 32  # queries searched together; kTileLanes in kernels/cpu/common/base.h
_BATCH_BLOCKS = 8  # blocks per task at least, as brute force reads each row once for all of them
_ZEROS_PER_VALUE = 128  # dense rows with so many are searched as CSR
_CONVERSION_BYTES = 56  # per value, while a dense one becomes CSR
_TREE_NANOSECONDS = 125  # a query's time in a tree is about this times 2^columns
_MOST_MUTUAL_COUNT = 128  # longer lists take more time to keep sorted than half the products do
_NEAR_SHARE, _NEAR_ROWS = 32, (1024, 16384)  # a first pass takes n / 32 rows, within this range
_NEAR_COST = 16  # of a near pair over a far one, as more of them are rechecked


def neighbor_index(
    cpu: CompiledCpu,
    rows: Rows,
    measure: Measure = Measure.SQUARED,
    on_progress: OnProgress | None = None,
) -> NeighborIndex:
    return CompiledIndex(cpu, rows, measure, on_progress)


def index_bytes(_: CompiledCpu, d: int, row_bytes: int, sparse: bool) -> int:
    if sparse:
        return 64
    if d > MOST_TREE_COLUMNS:
        return 64 + coded_bytes(d)
    width = 1 << max(d - 1, 1).bit_length()  # of the float64 points and boxes
    # For a float32 screen, two copies of the row replace the point.
    copies = (planning.index_screen(d, sparse) == Screen.PRODUCT) * (row_bytes + 4 * d + 4)
    return 64 + 13 * width + max(copies - 8 * (width + 1), 0)


class CompiledIndex:
    """The kernels identify a row by its *position* in `order`, and use the arrays in place."""

    def __init__(
        self,
        cpu: CompiledCpu,
        rows: Rows,
        measure: Measure = Measure.SQUARED,
        on_progress: OnProgress | None = None,
        *,
        rows_move: bool = False,
    ) -> None:
        """With `rows_move`, the kernels will change the rows, so no cell can have a radius."""
        if not rows_move and _is_mostly_zero(rows):
            rows = _as_csr(rows)
        (n, d), sparse = rows.shape, not isinstance(rows, np.ndarray)
        self._cpu, self._on_progress, self._is_sparse = cpu, on_progress, sparse
        self._has_tree = not sparse and d <= MOST_TREE_COLUMNS
        screen = planning.index_screen(d, sparse, measure)
        self._query_nanoseconds = planning.row_nanoseconds(screen, row_values(rows), n)
        if self._has_tree:
            self.compiled, self.order = self._tree_of(rows, screen, measure)
            # The more columns, the less a tree is sure to rule out.
            self._query_nanoseconds = min(self._query_nanoseconds, _TREE_NANOSECONDS * 2.0**d)
            return
        cells = Cells.one(n) if sparse else cells_of(cpu, rows, measure)
        if rows_move:
            cells.radii[:] = np.inf
        centering = centering_of(cpu, rows, screen, n)
        codes = quantized(cpu, rows, centering, screen)
        self.compiled = cpu.kernels.Index(
            cpu.map_tasks, view_of(rows), centering, screen, int(measure), codes, *cells
        )
        self.order = cells.order

    def _tree_of(self, rows: Rows, screen: Screen, measure: Measure) -> tuple[Any, HostArray]:
        cells = Cells.one(rows.shape[0])
        given = centering_of(self._cpu, rows, screen), screen, int(measure), None, *cells
        return self._cpu.kernels.Index(self._cpu.map_tasks, view_of(rows), *given), cells.order

    @cached_property
    def _positions(self) -> HostArray:
        return self._cpu.scatter(np.arange(len(self.order), dtype=np.int32), self.order)

    def _in_order(self, queries: Queries) -> tuple[Any, HostArray, HostArray | None]:
        """The queries in the order in which the kernels search fastest.

        Returns their rows (None for the index's own), their numbers for the kernel, and each one's
        index in `queries`, or None if they are in order already.
        """
        if is_own(queries):
            positions = self._cpu.gather(self._positions, queries)
            if (positions[:-1] <= positions[1:]).all():
                return None, positions, None
            sources = np.argsort(positions, kind="stable")
            return None, positions[sources], sources
        view = view_of(_as_csr(queries) if self._is_sparse else queries)
        if self._has_tree and queries.shape[0] > _BLOCK:
            sources = self._tree_of(queries, Screen.FEW_COLUMNS, Measure.SQUARED)[1]
            return view, sources, sources
        return view, np.arange(queries.shape[0], dtype=np.int32), None

    def _as_asked(self, answers: HostArray, sources: HostArray | None) -> HostArray:
        return answers if sources is None else self._cpu.scatter(answers, sources)

    def run(
        self, search: Any, queries: int, ranks: int = 1, done: Callable[[float], float] = float
    ) -> None:
        """Runs one of the kernels' searches of so many queries, on all the threads.

        `done` converts the share of the queries that are answered to a share of the time.
        """
        cpu, blocks, caller = self._cpu, -(-queries // _BLOCK), threading.get_ident()

        def of_span(span: slice) -> None:
            search.run(slice(span.start * _BLOCK, span.stop * _BLOCK))
            if self._on_progress and threading.get_ident() == caller:
                self._on_progress(done(span.stop / blocks))

        most = cpu.task_rows(blocks, _BLOCK * (self._query_nanoseconds + 50 * ranks))
        cpu.map_spans(of_span, blocks, max(most, min(_BATCH_BLOCKS, blocks // cpu.threads)))

    def weight_within(self, limit: float, weights: HostArray | None, enough: int) -> HostArray:
        n = len(self.order)
        queries, totals = np.arange(n, dtype=np.int32), np.zeros(n, np.int64)
        weights = None if weights is None else self._cpu.gather(weights, self.order)
        given, (near, first) = (limit, weights, enough, totals), _first_pass(n)
        near, first = (n, 1.0) if self._has_tree else (near, first)
        self.run(self.compiled.weight_within(queries, *given, near), n, 1, lambda x: first * x)
        if near < n:  # the rows that are left will meet most others, so each pair serves both
            left = queries[totals < enough]
            search = self.compiled.mutual_weight_within(left, *given)
            self.run(search, len(left), 1, lambda share: first + (1 - first) * share)
        return self._cpu.scatter(totals, self.order)

    def components(self, limit: float, members: HostArray) -> HostArray:
        queries = np.flatnonzero(self._cpu.gather(members, self.order)).astype(np.int32)
        parents, lowest = np.empty_like(self.order), np.empty_like(self.order)
        self.run(self.compiled.unite(queries, limit, parents), len(queries))
        self.compiled.lowest_rows(parents, lowest)
        return lowest

    def _pieces(self, queries: Queries) -> list[Queries]:
        """Dense queries of a CSR index are converted a few at a time, as they may be full."""
        if is_own(queries) or not (self._is_sparse and isinstance(queries, np.ndarray)):
            return [queries]
        most = self._cpu.span_rows(_CONVERSION_BYTES * queries.shape[1], self._cpu.budget)
        return [queries[span] for span in spans(len(queries), most)]

    def least_label(self, queries: Queries, limit: float, labels: HostArray) -> HostArray:
        if len(pieces := self._pieces(queries)) > 1:
            return np.concatenate([self.least_label(piece, limit, labels) for piece in pieces])
        rows, numbers, sources = self._in_order(queries)
        labels, least = self._cpu.gather(labels, self.order), np.full(len(numbers), -1, np.int32)
        self.run(self.compiled.least_label(rows, numbers, limit, labels, least), len(numbers))
        return self._as_asked(least, sources)

    def nearest(self, queries: Queries, count: int) -> tuple[HostArray, HostArray]:
        if len(pieces := self._pieces(queries)) > 1:
            far, near = zip(*(self.nearest(piece, count) for piece in pieces), strict=True)
            return np.concatenate(far), np.concatenate(near)
        if not self._has_tree and count <= _MOST_MUTUAL_COUNT and is_all(queries, self.order):
            return self._mutual_nearest(count)
        rows, numbers, sources = self._in_order(queries)
        shape = len(numbers), count
        distances, found = np.empty(shape), np.empty(shape, np.int32)
        self.run(self.compiled.nearest(rows, numbers, distances, found), len(numbers), count)
        return self._as_asked(distances, sources), self._as_asked(found, sources)

    def _mutual_nearest(self, count: int) -> tuple[HostArray, HostArray]:
        """Each query meets the earlier rows, so the time so far grows as its position squared."""
        n = len(self.order)
        distances, found = np.empty((n, count)), np.empty((n, count), np.int32)
        lists, (near, first) = self.compiled.shared_lists(distances, found), _first_pass(n)
        search = partial(self.compiled.mutual_nearest, np.arange(n, dtype=np.int32), lists)
        self.run(search(0, near), n, count, lambda share: first * share)
        if near < n:
            self.run(search(near, n), n, count, lambda share: first + (1 - first) * share**2)
        return distances, found

    def merge_nearest(
        self, queries: Rows, numbers: HostArray, distances: HostArray, rows: HostArray
    ) -> tuple[HostArray, HostArray]:
        numbers, start = numbers[self.order], 0
        distances, rows = packed(distances), packed(rows)
        for piece in self._pieces(queries):
            span = slice(start, start := start + piece.shape[0])
            view = view_of(_as_csr(piece) if self._is_sparse else piece)
            every = np.arange(piece.shape[0], dtype=np.int32)
            search = self.compiled.merge_nearest(view, every, numbers, distances[span], rows[span])
            self.run(search, len(every), rows.shape[1])
        return distances, rows

    def nearest_outside(
        self, queries: HostArray, components: HostArray, floors: HostArray, ceilings: HostArray
    ) -> tuple[HostArray, HostArray]:
        weights, targets = np.full(len(queries), np.inf), np.full(len(queries), -1, np.int32)
        given = queries, components, floors, (ceilings := ceilings.copy()), weights, targets
        self.run(self.compiled.nearest_outside(*given), len(queries))

        def if_lightest(own: HostArray, weight: HostArray, target: HostArray) -> HostArray:
            return np.where(weight > ceilings.take(components.take(own)), -1, target)

        return ceilings, self._cpu.map_arrays(if_lightest, queries, weights, targets)


def _first_pass(n: int) -> tuple[int, float]:
    """How many rows a query meets in the first of two passes, and that pass's share of the time."""
    near = min(max(n // _NEAR_SHARE, _NEAR_ROWS[0]), _NEAR_ROWS[1])
    if 2 * near > n:
        return n, 1.0
    return near, _NEAR_COST * near / (_NEAR_COST * near + n - near)


def _is_mostly_zero(rows: Rows) -> bool:
    """Such rows have many tied distances, which must all be rechecked. As CSR, that is quick."""
    if not isinstance(rows, np.ndarray) or rows.shape[1] < _ZEROS_PER_VALUE:
        return False
    sample = rows[:: len(rows) // 64 + 1]
    return all(np.count_nonzero(part) * _ZEROS_PER_VALUE <= part.size for part in (sample, rows))


def _as_csr(rows: Rows) -> Rows:
    if not isinstance(rows, np.ndarray):
        return rows
    places = np.nonzero(rows)
    return csr_array((rows[places].astype(center_dtype(rows.dtype)), places), rows.shape)
