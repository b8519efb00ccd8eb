"""Sums of distances by cluster, from the tables of kernels/cpu/scores/."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from gpukm.backends.compiled.device import CompiledCpu, view_of
from gpukm.backends.error_bound import centering_rows
from gpukm.backends.numpy.scores import is_mutual, largest_tile
from gpukm.backends.numpy.transfer import row_values
from gpukm.backends.protocol import DistanceSums, HostArray, PairMetric, Rows, Tile

_BLOCK = 192  # kBlock in kernels/cpu/scores/distance_table.h
_FEW_COLUMNS = 16  # for so few, differences are as fast as a product, even of sparse rows
# A table of narrow rows should stay in the cache. Wide rows are packed for each table, which a
# larger one repays. Either has several blocks for each thread.
_NARROW_BLOCKS, _WIDE_BLOCKS, _BLOCKS_PER_THREAD = 3, 8, 4
_MOST_SCRATCH = 1 << 27


class CompiledDistanceSums:
    def __init__(self, cpu: CompiledCpu, rows: Rows, metric: PairMetric, dropped_bits: int) -> None:
        (n, d), origin = rows.shape, None
        self._cpu, self._is_narrow = cpu, d <= _FEW_COLUMNS
        self._sparse_origin: csr_array | None = None
        if issparse(rows) and not self._is_narrow:
            self._sparse_origin = _sparse_medians(rows[centering_rows(n)])
        elif dropped_bits and not self._is_narrow and metric.reference.adds_squares:
            origin = _medians(rows[centering_rows(n)])
        self._table = cpu.kernels.DistanceTable(int(metric), dropped_bits, d, origin)
        blocks = _NARROW_BLOCKS if self._is_narrow else _WIDE_BLOCKS
        blocks = max(blocks, int((_BLOCKS_PER_THREAD * cpu.threads) ** 0.5))
        row_bytes = 80 * row_values(rows) if issparse(rows) else 18 * d
        scratch = min(cpu.budget // 8, _MOST_SCRATCH)
        most = largest_tile(scratch, 8, row_bytes + 128 * (cpu.threads + 3))
        self.tile_rows = most if most < _BLOCK else _BLOCK * min(most // _BLOCK, blocks)

    def add(self, tile: Tile, points: Tile) -> None:
        tasks, table = self._cpu.map_tasks, self._table
        if self._sparse_origin is None:
            view = _dense_view(tile.rows)
            table.fill_dense(tasks, view, view if tile is points else _dense_view(points.rows))
        else:
            centred = (_less(self._sparse_origin, each.rows) for each in (tile, points))
            table.fill_sparse(tasks, *map(view_of, (tile.rows, points.rows, *centred)))
        table.add(tasks, *(tile.members or ()), False, points.totals)
        if is_mutual(tile, points):
            table.add(tasks, *(points.members or ()), True, tile.totals)


def _dense_view(rows: Rows) -> Any:
    return view_of(rows.toarray() if issparse(rows) else rows)


def _medians(sample: HostArray) -> HostArray:
    """An origin for products. It ignores outliers, and is the background where a column has one."""
    return np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)


def _sparse_medians(sample: csr_array) -> csr_array:
    """The same as one sparse row. It keeps large values, such as dates, from cancelling."""
    columns, counts = np.unique(sample.indices[: sample.nnz], return_counts=True)
    columns = columns[2 * counts > sample.shape[0]]
    values = _medians(sample[:, columns].toarray())
    return csr_array((values, columns, [0, len(columns)]), (1, sample.shape[1]))


def _less(origin: csr_array, rows: csr_array) -> csr_array:
    """In float64."""
    if not origin.nnz:
        return rows.astype(np.float64, copy=False)
    return rows - origin[np.zeros(rows.shape[0], np.intp)]


def distance_sums(
    cpu: CompiledCpu, rows: Rows, metric: PairMetric, dropped_bits: int
) -> DistanceSums:
    return CompiledDistanceSums(cpu, rows, metric, dropped_bits)
