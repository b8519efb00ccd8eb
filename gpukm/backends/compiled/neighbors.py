"""Neighbour searches: by a k-d tree for few columns, and otherwise by cells around pivots."""

import threading
from functools import cached_property
from typing import Any

import numpy as np

from gpukm.backends.compiled import planning
from gpukm.backends.compiled.cells import Cells, cells_of
from gpukm.backends.compiled.device import CompiledCpu, packed, view_of
from gpukm.backends.compiled.library import extension
from gpukm.backends.numpy.neighbors.brute_force import is_own
from gpukm.backends.numpy.transfer import row_values
from gpukm.backends.protocol import HostArray, NeighborIndex, OnProgress, Queries, Rows

_PACKET = 32  # queries searched together; kPacketLanes in kernels/cpu/neighbors/packet.h
_FEW_COLUMNS, _MOST_TREE_COLUMNS = 8, 16  # between these, a trial decides for or against a tree
_TRIAL_PACKETS = 8
_MOST_TREE_SHARE = 0.25  # a tree may visit this fraction of the rows, as each costs it 4 times more
_FEW_SCREENED = 1024
_BATCH_PACKETS = 8  # packets per task at least, as brute force reads each row once for all of them
_TREE_NANOSECONDS = 250  # per query and column


def neighbor_index(
    cpu: CompiledCpu, rows: Rows, manhattan: bool = False, on_progress: OnProgress | None = None
) -> NeighborIndex:
    return CompiledIndex(cpu, rows, manhattan, on_progress)


def index_bytes(_: CompiledCpu, d: int, row_bytes: int, sparse: bool) -> int:
    if sparse:
        return 64
    if d <= _MOST_TREE_COLUMNS:  # float64 points and boxes, padded to a power of two
        return 64 + (13 << max(d - 1, 1).bit_length())
    return 64 + planning.code_bytes(d) + 4 * planning.TERMS


def merge_table(_: CompiledCpu, edges: HostArray) -> HostArray:
    table = np.empty((len(edges), 3), np.int32)
    extension.merge_table(packed(edges, np.int32), table)
    return table


class CompiledIndex:
    """The kernels identify a row by its *position* in `order`, and use the arrays in place."""

    def __init__(
        self, cpu: CompiledCpu, rows: Rows, manhattan: bool, on_progress: OnProgress | None
    ) -> None:
        (n, d), sparse = rows.shape, not isinstance(rows, np.ndarray)
        self._cpu, self._on_progress = cpu, on_progress
        self._has_tree = not sparse and d <= _MOST_TREE_COLUMNS
        if self._has_tree:
            self._index, self.order = self._tree_of(rows, manhattan)
            screened = self._screened_in_tree() if d > _FEW_COLUMNS else 0
            self._query_nanoseconds = d * max(_TREE_NANOSECONDS, screened / 16)
            self._has_tree = screened <= max(_MOST_TREE_SHARE * n, _FEW_SCREENED)
        if self._has_tree:
            return
        self._index = None  # frees the tree, if one was tried
        screen = planning.tile_screen(d, rows.dtype, sparse, manhattan)
        cells = Cells.one(n) if sparse else cells_of(cpu, rows, manhattan)
        self._index = cpu.kernels.Index(view_of(rows), screen, manhattan, *cells)
        if screen == planning.Screen.INT8:
            cpu.map_tasks(self._index.quantize, n, d / 4)
        self.order = cells.order
        self._query_nanoseconds = planning.row_nanoseconds(screen, row_values(rows), n)

    def _tree_of(self, rows: Rows, manhattan: bool) -> tuple[Any, HostArray]:
        cells, screen = Cells.one(rows.shape[0]), planning.Screen.FEW_COLUMNS
        return self._cpu.kernels.Index(view_of(rows), screen, manhattan, *cells), cells.order

    def _screened_in_tree(self) -> float:
        """How many rows a trial packet of queries visits in the tree, on average.

        That is few unless the data's intrinsic dimension is near its number of columns.
        """
        if (n := len(self.order)) <= _FEW_SCREENED:
            return n
        starts = np.linspace(0, n - _PACKET, _TRIAL_PACKETS)
        queries = (starts[:, None] + np.arange(_PACKET)).ravel().astype(np.int32)
        found = np.empty((len(queries), 8)), np.empty((len(queries), 8), np.int32)
        return float(self._index.nearest(None, queries, *found).run(slice(None))) / _TRIAL_PACKETS

    @cached_property
    def _positions(self) -> HostArray:
        return _unsorted(np.arange(len(self.order), dtype=np.int32), self.order)

    def _in_order(self, queries: Queries) -> tuple[Any, HostArray, HostArray]:
        """The queries in the order in which the kernels search fastest.

        Returns their rows (None for the index's own), their numbers for the kernel, and each one's
        index in `queries`.
        """
        if is_own(queries):
            positions = self._positions[queries]
            sources = np.argsort(positions, kind="stable")
            return None, positions[sources], sources
        sources = np.arange(queries.shape[0], dtype=np.int32)
        if self._has_tree and len(sources) > _PACKET:
            sources = self._tree_of(queries, False)[1]
        return view_of(queries), sources, sources

    def _run(self, search: Any, queries: int, ranks: int = 1) -> None:
        cpu, packets, caller = self._cpu, -(-queries // _PACKET), threading.get_ident()

        def of_span(span: slice) -> None:
            search.run(slice(span.start * _PACKET, span.stop * _PACKET))
            if self._on_progress and threading.get_ident() == caller:
                self._on_progress(span.stop / packets)

        most = cpu.task_rows(packets, _PACKET * (self._query_nanoseconds + 50 * ranks))
        cpu.map_spans(of_span, packets, max(most, min(_BATCH_PACKETS, packets // cpu.threads)))

    def weight_within(self, limit: float, weights: HostArray | None, enough: int) -> HostArray:
        n = len(self.order)
        queries, totals = np.arange(n, dtype=np.int32), np.zeros(n, np.int64)
        weights = None if weights is None else weights[self.order]
        self._run(self._index.weight_within(queries, limit, weights, enough, totals), n)
        return _unsorted(totals, self.order)

    def components(self, limit: float, members: HostArray) -> HostArray:
        queries = np.flatnonzero(members[self.order]).astype(np.int32)
        parents, lowest = np.empty_like(self.order), np.empty_like(self.order)
        self._run(self._index.unite(queries, limit, parents), len(queries))
        self._index.lowest_rows(parents, lowest)
        return lowest

    def least_label(self, queries: Queries, limit: float, labels: HostArray) -> HostArray:
        rows, numbers, sources = self._in_order(queries)
        labels, least = labels[self.order], np.full(len(numbers), -1, np.int32)
        self._run(self._index.least_label(rows, numbers, limit, labels, least), len(numbers))
        return _unsorted(least, sources)

    def nearest(self, queries: Queries, count: int) -> tuple[HostArray, HostArray]:
        rows, numbers, sources = self._in_order(queries)
        shape = len(numbers), count
        distances, found = np.empty(shape), np.empty(shape, np.int32)
        self._run(self._index.nearest(rows, numbers, distances, found), len(numbers), count)
        return _unsorted(distances, sources), _unsorted(found, sources)

    def nearest_outside(
        self, queries: HostArray, components: HostArray, floors: HostArray, ceilings: HostArray
    ) -> tuple[HostArray, HostArray]:
        weights, targets = np.full(len(queries), np.inf), np.full(len(queries), -1, np.int32)
        given = queries, components, floors, (ceilings := ceilings.copy()), weights, targets
        self._run(self._index.nearest_outside(*given), len(queries))
        targets[weights > ceilings[components[queries]]] = -1
        return ceilings, targets


def _unsorted(values: HostArray, sources: HostArray) -> HostArray:
    if (sources[:-1] < sources[1:]).all():
        return values
    result = np.empty_like(values)
    result[sources] = values
    return result
