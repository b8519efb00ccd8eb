"""Clusters as their sizes and sums, searched by a k-d tree of their means and by a screen."""

from typing import Any

import numpy as np

from gpukm.backends.compiled import planning
from gpukm.backends.compiled.device import CompiledCpu, packed, view_of
from gpukm.backends.compiled.neighbors import index_bytes
from gpukm.backends.error_bound import centering_rows
from gpukm.backends.mean_bound import SHRINK, MeanError, origin_among
from gpukm.backends.protocol import Agglomeration, HostArray, Linkage
from gpukm.backends.spans import spans

_LEAST_TILES = 8  # tiles of queries in a task, as each task may read all the means
_WALK_NANOSECONDS = 500  # the time of one query in the tree


class CompiledClusterMeans:
    def __init__(
        self,
        cpu: CompiledCpu,
        rows: HostArray,
        members: HostArray,
        sizes: HostArray,
        linkage: Linkage,
        screened: np.dtype[Any],
    ) -> None:
        m, d, kernels = len(sizes), rows.shape[1], cpu.kernels
        self._cpu, self._left, self._d = cpu, m, d
        self._error = *MeanError.of(screened), SHRINK
        rounded, self._positions = np.empty((m, d), screened), np.arange(m, dtype=np.int32)
        self._means = (kernels.Float64Means if screened == np.float64 else kernels.Float32Means)(
            view_of(rows),
            packed(members, np.int32),
            packed(sizes),
            int(linkage),
            origin_among(rows[centering_rows(len(rows))]),
            view_of(rounded),
            rounded,
            np.zeros((m // 2 + 1, d)),
        )
        cpu.map_tasks(self._means.start, m, 5 + d)
        self._means.center()
        cpu.map_tasks(self._means.prepare, m, 5 + d / 4)
        self._arrange()

    def _arrange(self) -> None:
        self._means.arrange(self._positions)
        self._arranged = self._left

    def nearest(self, queries: HostArray) -> tuple[HostArray, HostArray]:
        cpu, tile, order = self._cpu, planning.TILE_CENTERS, np.argsort(self._positions[queries])
        costs, nearest = np.empty(len(queries)), np.empty(len(queries), np.int32)

        def of_tiles(tiles: slice) -> None:
            chosen = order[tiles.start * tile : tiles.stop * tile]
            found = np.empty(len(chosen)), np.empty(len(chosen), np.int32)
            self._means.nearest(queries[chosen], *self._error, *found)
            costs[chosen], nearest[chosen] = found

        swept = planning.row_nanoseconds(planning.Screen.INT8, self._d, self._left)
        tiles = -(-len(queries) // tile)
        most = cpu.task_rows(tiles, tile * (_WALK_NANOSECONDS + swept))
        cpu.map_spans(of_tiles, tiles, max(most, min(_LEAST_TILES, tiles // cpu.threads)))
        return costs, nearest

    def merge(self, kept: HostArray, absorbed: HostArray) -> None:
        for span in spans(len(kept), (1 << 22) // (64 + self._d)):
            self._means.merge(packed(kept[span]), packed(absorbed[span]))
        self._left -= len(kept)
        if self._left < self._arranged // 2:  # the absorbed clusters would slow the tree
            self._arrange()


def cluster_means(
    cpu: CompiledCpu,
    rows: HostArray,
    members: HostArray,
    sizes: HostArray,
    linkage: Linkage,
    screened: np.dtype[Any],
) -> Agglomeration:
    return CompiledClusterMeans(cpu, rows, members, sizes, linkage, screened)


def means_bytes(cpu: CompiledCpu, d: int, screened: np.dtype[Any]) -> int:
    """Per cluster: half a row of sums, the mean, its tree entry or codes, and search state."""
    mean_bytes = d * screened.itemsize
    return 4 * d + mean_bytes + index_bytes(cpu, d, mean_bytes, sparse=False) + 128
