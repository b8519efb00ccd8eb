"""The total distance from each of some rows, the *points*, to each cluster, a tile at a time.

A total takes its cluster's rows one by one, in the order of X. So its bits do not depend on the
tiles, the blocks or the threads.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gpukm.backends.protocol import (
    Backend,
    Block,
    DistanceSums,
    HostArray,
    Members,
    OnProgress,
    PairMetric,
    Rows,
    Tile,
)
from gpukm.backends.spans import spans
from gpukm.data.dataset import Dataset
from gpukm.data.local import LocalData
from gpukm.data.parts import add_pairs
from gpukm.data.sample import SampleIndices, host_weights
from gpukm.scoring.labelling import Clusterings, pieces, positions_of

# From rows' weights, clusters and positions: the weights with which they represent the clusters.
Thinning = Callable[[HostArray, HostArray, HostArray], HostArray]

_MOST_TOTALS_BYTES = 1 << 27


class Points(NamedTuple):
    rows: Rows
    positions: HostArray
    clusters: HostArray  # [point, fit]
    weights: HostArray
    # Every row of any weight from the first to the last is a point, so a pair serves both its rows.
    are_mutual: bool


@dataclass(frozen=True)
class PairTotals:
    fits: Clusterings
    metric: PairMetric
    dropped_bits: int  # see `DistanceSums`
    thinning: Thinning | None = None  # it must keep the points as they are

    def in_chunks(
        self, data: Dataset, positions: HostArray, on_progress: OnProgress
    ) -> Iterator[tuple[slice, Points, HostArray, HostArray]]:
        """For as many points as fit in memory: [cluster, point] totals, and the clusters' weights.

        Each chunk takes two passes.
        """
        backend, n, is_local = data.backend, data.shape[0], data.local is not None
        counted = n if data.weights is None else np.count_nonzero(data.weights)
        are_mutual = is_local and len(positions) == counted
        chunks = list(spans(len(positions), self._chunk_rows(data)))
        work = sum(_pairs(positions[span], n, are_mutual) for span in chunks)
        advance = _Progress(on_progress, work).advance if is_local else _ignore
        for span in chunks:
            own = positions[span]
            rows = data.gather(SampleIndices(own, None)).rows
            points = Points(
                rows if is_local else backend.to_host(rows),
                own,
                self.fits.clusters(backend, rows, own),
                np.ones(len(own)) if data.weights is None else data.weights[own],
                are_mutual,
            )
            del rows
            totals, masses = data.parts.reduce(partial(self._add_up, points, advance), add_pairs)
            points = points._replace(rows=None)  # their memory is for the next chunk
            yield span, points, totals, masses
            del totals

    def _chunk_rows(self, data: Dataset) -> int:
        """The totals are held twice while they are joined, as are rows from several blocks."""
        total_bytes = 16 * int(self.fits.starts[-1])
        point_bytes = total_bytes + 2 * data.row_bytes + 48 * len(self.fits.labellers)
        room = max(data.spare_bytes * 3 // 4, data.backend.budget // 16)
        return max(min(room // point_bytes, _MOST_TOTALS_BYTES // total_bytes), 32)

    def _add_up(
        self, points: Points, advance: Callable[[float], None], local: LocalData
    ) -> tuple[HostArray, HostArray]:
        totals = _Totals(self, local.backend, points, advance)
        first, end = int(points.positions[0]), int(points.positions[-1]) + 1
        for block in pieces(local, len(self.fits.labellers)):
            if not points.are_mutual:
                totals.add_rows(block)
                continue
            totals.add_rows(block, 0, first - block.start)
            if block.start <= first < block.span.stop:
                totals.add_points()
            totals.add_rows(block, end - block.start)
        return np.hstack(
            [local.backend.to_host(tile.totals) for tile in totals.tiles]
        ), totals.masses


class _Totals:
    """Those of one chunk of points, while the rows go by."""

    def __init__(
        self, plan: PairTotals, backend: Backend, points: Points, advance: Callable[[float], None]
    ) -> None:
        self._plan, self._backend, self._points, self._advance = plan, backend, points, advance
        rows, k = backend.to_device(points.rows), int(plan.fits.starts[-1])
        self._sums: DistanceSums = backend.distance_sums(rows, plan.metric, plan.dropped_bits)
        self.masses = np.zeros(k)
        self.tiles = [
            Tile(
                rows[span],
                self._members(points.clusters[span], points.weights[span])
                if points.are_mutual
                else None,
                backend.zeros((k, span.stop - span.start), np.float64),
            )
            for span in spans(len(points.positions), self._sums.tile_rows)
        ]

    def add_points(self) -> None:
        """The points as members. Each tile meets the others in their order, as the totals need."""
        np.add.at(self.masses, self._points.clusters, self._points.weights[:, None])
        for number, tile in enumerate(self.tiles):
            for other in self.tiles[number:]:
                self._sums.add(tile, other)
                self._advance(tile.rows.shape[0] * other.rows.shape[0] / (1 + (other is tile)))

    def add_rows(self, block: Block, start: int = 0, stop: int | None = None) -> None:
        """The block's rows from `start` to `stop`, if there are any, as members."""
        backend, plan = self._backend, self._plan
        span = slice(max(start, 0), len(block) if stop is None else min(stop, len(block)))
        if (count := span.stop - span.start) <= 0:
            return
        rows = block.rows if count == len(block) else block.rows[span]
        positions, weights = positions_of(block)[span], host_weights(backend, block)[span]
        clusters = plan.fits.clusters(backend, rows, positions)
        if plan.thinning:
            weights = plan.thinning(weights, clusters, positions)
        np.add.at(self.masses, clusters, weights[:, None])
        if not len(kept := np.flatnonzero(weights)):
            self._advance(count * len(self._points.positions))
        for own in (kept[part] for part in spans(len(kept), self._sums.tile_rows)):
            tile = Tile(backend.select(rows, own), self._members(clusters[own], weights[own]))
            for points in self.tiles:
                self._sums.add(tile, points)
                self._advance(count * len(own) / len(kept) * points.rows.shape[0])

    def _members(self, clusters: HostArray, weights: HostArray) -> Members:
        order = np.argsort(clusters, axis=None, kind="stable")
        present, starts = np.unique(clusters.ravel()[order], return_index=True)
        rows, to_device = order // clusters.shape[1], self._backend.to_device
        numbers = (
            to_device(each, np.int32) for each in (present, np.append(starts, [len(order)]), rows)
        )
        return Members._make([*numbers, to_device(weights[rows])])


def _pairs(positions: HostArray, n: int, are_mutual: bool) -> float:
    """The work for one chunk of points, counting rows of no weight as if they had some."""
    count, covered = len(positions), int(positions[-1] - positions[0]) + 1
    return count * (n - covered + count / 2) if are_mutual else count * n


class _Progress:
    def __init__(self, on_progress: OnProgress, pairs: float) -> None:
        self._on_progress, self._pairs, self._done = on_progress, pairs, 0.0

    def advance(self, pairs: float) -> None:
        self._done += pairs
        self._on_progress(min(self._done / self._pairs, 1))


def _ignore(pairs: float) -> None:
    """A worker has no progress bar."""
