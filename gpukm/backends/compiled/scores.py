"""Sums of distances by cluster, from the tables of kernels/cpu/scores/."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from gpukm.backends.compiled.device import CompiledCpu, view_of
from gpukm.backends.error_bound import centering_rows
from gpukm.backends.numpy.scores import is_mutual, largest_tile
from gpukm.backends.numpy.transfer import row_values
from gpukm.backends.protocol import DistanceSums, PairMetric, Rows, Tile

_BLOCK = 192  # kBlock in kernels/cpu/scores/distance_table.h
_FEW_COLUMNS = 32  # for so few, differences are as fast as a product, even of sparse rows
# A table of narrow rows should stay in the cache. Wide rows are packed for each table, which a
# larger one repays. Either has several blocks for each thread.
_NARROW_BLOCKS, _WIDE_BLOCKS, _BLOCKS_PER_THREAD = 3, 8, 4
_MOST_SCRATCH = 1 << 27


class CompiledDistanceSums:
    def __init__(self, cpu: CompiledCpu, rows: Rows, metric: PairMetric, dropped_bits: int) -> None:
        (n, d), origin = rows.shape, None
        self._cpu, self._is_narrow = cpu, d <= _FEW_COLUMNS
        if dropped_bits and not (
            self._is_narrow or issparse(rows) or metric == PairMetric.MANHATTAN
        ):
            # A median ignores outliers, and is the background where a column has one.
            sample = np.sort(rows[centering_rows(n)], axis=0)
            origin = sample[len(sample) // 2].astype(np.float64)
        self._table = cpu.kernels.DistanceTable(int(metric), dropped_bits, d, origin)
        blocks = _NARROW_BLOCKS if self._is_narrow else _WIDE_BLOCKS
        blocks = max(blocks, int((_BLOCKS_PER_THREAD * cpu.threads) ** 0.5))
        row_bytes = 48 * row_values(rows) if issparse(rows) else 18 * d
        scratch = min(cpu.budget // 8, _MOST_SCRATCH)
        most = largest_tile(scratch, 8, row_bytes + 128 * (cpu.threads + 3))
        self.tile_rows = most if most < _BLOCK else _BLOCK * min(most // _BLOCK, blocks)

    def add(self, tile: Tile, points: Tile) -> None:
        tasks, table, view = self._cpu.map_tasks, self._table, self._view(tile.rows)
        table.fill(tasks, view, view if tile is points else self._view(points.rows))
        table.add(tasks, *(tile.members or ()), False, points.totals)
        if is_mutual(tile, points):
            table.add(tasks, *(points.members or ()), True, tile.totals)

    def _view(self, rows: Rows) -> Any:
        return view_of(rows.toarray() if self._is_narrow and issparse(rows) else rows)


def distance_sums(
    cpu: CompiledCpu, rows: Rows, metric: PairMetric, dropped_bits: int
) -> DistanceSums:
    return CompiledDistanceSums(cpu, rows, metric, dropped_bits)
