"""The table of pairs, filled, searched and merged by the compiled kernels."""

import numpy as np

from gpukm.backends.compiled.device import CompiledCpu, packed, view_of
from gpukm.backends.error_bound import centering_rows, typical
from gpukm.backends.numpy.hierarchy.table import PairTable, share_of_pairs
from gpukm.backends.protocol import Agglomeration, HostArray, Linkage, Measure, OnProgress

_TILE_ROWS = 16  # a multiple of kOwnRows in kernels/cpu/hierarchy/pair_tiles.h
_MOST_TILES = 4  # per task: enough to amortise reading the other rows, and they fit in L2


class CompiledPairTable(PairTable):
    _cpu: CompiledCpu

    def __init__(self, cpu: CompiledCpu, sizes: HostArray, linkage: Linkage) -> None:
        super().__init__(cpu, sizes, linkage)
        self._kernels = cpu.kernels.PairTable(int(linkage), self._totals, self._sizes)

    def fill(self, rows: HostArray, measure: Measure | None, on_progress: OnProgress) -> None:
        if measure is None:
            super().fill(rows, measure, on_progress)
            return
        (m, d), view = rows.shape, view_of(rows)
        origin = typical(rows[centering_rows(m)]).mean(axis=0)

        def of_tiles(tiles: slice) -> None:
            span = slice(tiles.start * _TILE_ROWS, min(tiles.stop * _TILE_ROWS, m - 1))
            self._kernels.fill(view, span, int(measure), origin)
            on_progress(share_of_pairs(span.stop, m))

        tiles = -(-(m - 1) // _TILE_ROWS)
        most_tiles = self._cpu.task_rows(tiles, _TILE_ROWS * m * (2 + 0.03 * d))
        self._cpu.map_spans(of_tiles, tiles, min(most_tiles, _MOST_TILES))

    def nearest(self, queries: HostArray) -> tuple[HostArray, HostArray]:
        costs, nearest = np.empty(len(queries)), np.empty(len(queries), np.int32)
        self._kernels.nearest(self._cpu.map_tasks, packed(queries), costs, nearest)
        return costs, nearest

    def merge(self, kept: HostArray, absorbed: HostArray) -> None:
        self._kernels.merge(self._cpu.map_tasks, packed(kept), packed(absorbed))


def pair_table(
    cpu: CompiledCpu,
    rows: HostArray,
    sizes: HostArray,
    linkage: Linkage,
    measure: Measure | None,
    on_progress: OnProgress,
) -> Agglomeration:
    table = CompiledPairTable(cpu, sizes, linkage)
    table.fill(rows, measure, on_progress)
    return table
