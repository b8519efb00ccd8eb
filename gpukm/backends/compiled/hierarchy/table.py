"""The table of pairs, filled, searched and merged by the compiled kernels."""

import numpy as np

from gpukm.backends.compiled.device import CompiledCpu, packed, view_of
from gpukm.backends.error_bound import centering_rows, typical
from gpukm.backends.numpy.hierarchy.table import PairTable, share_of_pairs
from gpukm.backends.protocol import Agglomeration, HostArray, Linkage, Measure, OnProgress

_ENTRY_NANOSECONDS = 3
_TILE_ROWS = 16  # a multiple of kOwnRows in kernels/cpu/hierarchy/pair_tiles.h
_MOST_TILES = 4  # per task: enough to amortise reading the other rows, and they fit in L2


class CompiledPairTable(PairTable):
    _cpu: CompiledCpu

    def __init__(self, cpu: CompiledCpu, sizes: HostArray, linkage: Linkage) -> None:
        super().__init__(cpu, sizes, linkage)
        arrays = self._totals, self._sizes, self._within, self._partners
        self._kernels = cpu.kernels.PairTable(int(linkage), *arrays)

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
        search, live, queries = self._kernels.nearest, self._live, packed(queries)
        self._cpu.map_tasks(
            lambda span: search(live, queries[span], costs[span], nearest[span]),
            len(queries),
            _ENTRY_NANOSECONDS * len(live),
        )
        return costs, nearest

    def _combine(self, kept: HostArray) -> None:
        combine, live, kept = self._kernels.combine, self._live, packed(kept)
        self._cpu.map_tasks(
            lambda span: combine(live, span, kept), len(live), 2 * _ENTRY_NANOSECONDS * len(kept)
        )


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
