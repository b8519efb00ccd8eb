"""Sums of distances by cluster. kernels/scores/distance_sums.cu is the twin."""

import math
from functools import partial

import numpy as np

from gpukm.backends.arcs import angles
from gpukm.backends.numpy.device import Cpu
from gpukm.backends.numpy.neighbors import NumpyIndex
from gpukm.backends.numpy.transfer import row_span, row_values
from gpukm.backends.protocol import DistanceSums, HostArray, Members, PairMetric, Rows, Tile

_MOST_TILE_ROWS = 512


def largest_tile(scratch: int, pair_bytes: int, row_bytes: int) -> int:
    """The most rows m, but at least 1, for which m² pairs and m rows fit in `scratch` bytes."""
    root = math.isqrt(row_bytes**2 + 4 * pair_bytes * scratch)
    return max((root - row_bytes) // (2 * pair_bytes), 1)


def is_mutual(tile: Tile, points: Tile) -> bool:
    """Whether `DistanceSums.add` adds the other way round too."""
    return tile is not points and tile.totals is not None and points.members is not None


def to_fewer_bits(values: HostArray, dropped_bits: int) -> HostArray:
    unit = 1 << dropped_bits
    return ((values.view(np.int64) + unit // 2) & -unit).view(np.float64)


class NumpyDistanceSums:
    def __init__(self, cpu: Cpu, rows: Rows, metric: PairMetric, dropped_bits: int) -> None:
        self._cpu, self._metric, self._dropped_bits = cpu, metric, dropped_bits
        most = largest_tile(cpu.budget // 16, 96, 48 * row_values(rows))
        self.tile_rows = min(most, _MOST_TILE_ROWS)

    def add(self, tile: Tile, points: Tile) -> None:
        table = self._table(tile.rows, points.rows)
        _add(table, tile.members, points.totals)
        if is_mutual(tile, points):
            _add(table.T, points.members, tile.totals)

    def _table(self, rows: Rows, points: Rows) -> HostArray:
        metric, dropped = self._metric, self._dropped_bits
        index = NumpyIndex(self._cpu, points, metric.reference, None)
        table = np.empty((rows.shape[0], points.shape[0]))

        def of_span(span: slice) -> None:
            values = index.table(row_span(rows, span), partial(to_fewer_bits, dropped_bits=dropped))
            if metric.reference.adds_squares:
                values = angles(values) if metric == PairMetric.ARC else np.sqrt(values)
            table[span] = to_fewer_bits(values, dropped)

        self._cpu.map_spans(of_span, len(table), max(-(-len(table) // self._cpu.threads), 64))
        return table


def _add(table: HostArray, members: Members | None, totals: HostArray | None) -> None:
    assert members is not None
    assert totals is not None
    clusters = members.clusters.repeat(np.diff(members.offsets))
    for cluster, row, weight in zip(clusters, members.rows, members.weights, strict=True):
        totals[cluster] += weight * table[row]


def distance_sums(cpu: Cpu, rows: Rows, metric: PairMetric, dropped_bits: int) -> DistanceSums:
    return NumpyDistanceSums(cpu, rows, metric, dropped_bits)
