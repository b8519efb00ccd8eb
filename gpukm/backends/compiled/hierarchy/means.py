"""Clusters as their sizes and sums, searched through a neighbour index of their means."""

from typing import Any

import numpy as np

from gpukm.backends.compiled.device import CompiledCpu, packed, view_of
from gpukm.backends.compiled.neighbors import CompiledIndex, index_bytes
from gpukm.backends.error_bound import centering_rows
from gpukm.backends.mean_bound import SHRINK, MeanError, origin_among
from gpukm.backends.protocol import Agglomeration, HostArray, Linkage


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
        m, d = len(sizes), rows.shape[1]
        self._cpu, self._left = cpu, m
        self._error = *MeanError.of(screened), SHRINK
        self._rounded, self._positions = np.empty((m, d), screened), np.empty(m, np.int32)
        self._means = cpu.kernels.ClusterMeans(
            view_of(rows),
            packed(members, np.int32),
            packed(sizes),
            int(linkage),
            origin_among(rows[centering_rows(len(rows))]),
            view_of(self._rounded),
            np.zeros((m // 2 + 1, d)),
        )
        cpu.map_tasks(self._means.start, m, 5 + d)
        self._build_index()

    def _build_index(self) -> None:
        live = self._means.compact()
        self._index = CompiledIndex(self._cpu, self._rounded[: len(live)], rows_move=True)
        self._mean_index = self._cpu.kernels.MeanIndex(
            self._means, self._index.compiled, live, self._positions
        )

    def nearest(self, queries: HostArray) -> tuple[HostArray, HostArray]:
        found = np.empty(len(queries)), np.empty(len(queries), np.int32)
        search = self._mean_index.nearest(packed(queries), *self._error, *found)
        self._index.run(search, len(queries))
        return found

    def merge(self, kept: HostArray, absorbed: HostArray) -> None:
        self._mean_index.merge(packed(kept), packed(absorbed))
        self._left -= len(kept)
        if 1 < self._left < len(self._index.order) // 2:  # absorbed clusters slow the search
            del self._index, self._mean_index  # before the next ones take their memory
            self._build_index()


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
