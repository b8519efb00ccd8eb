"""Eager swaps of a medoid for another row, as in FasterPAM (Schubert and Rousseeuw, 2021)."""

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.backends.spans import spans
from gpukm.methods.centroid.two_nearest import TwoNearest, two_nearest
from gpukm.methods.medoids.distance_table import DistanceTable

_REAL_GAIN = 1 - 1e-12  # less could be rounding, and swaps could then go round in a circle
_TABLE_VALUES = 1 << 22  # distances held at once


class Swaps:
    """Keeps each counted row's two nearest medoids, `_first` and `_second`, and their distances,
    `_near` and `_next`. From these, one strip of distances gives the loss of every swap."""

    def __init__(self, table: DistanceTable, weights: HostArray | None, medoids: HostArray) -> None:
        self.medoids = medoids.copy()
        self._table, self._weights = table, weights
        self._first, self._second, self._near, self._next = self._rank(
            np.arange(len(table.counted))
        )
        self._regroup()

    def sweep(self) -> int:
        """Tries every candidate once, and returns how many were taken."""
        taken = 0
        for candidates, strip in self._table.strips():
            while len(candidates):
                losses = self._losses(strip)
                best = losses.min(axis=1)
                better = np.flatnonzero(
                    (best < self._loss * _REAL_GAIN) & ~np.isin(candidates, self.medoids)
                )
                if not len(better):
                    break
                chosen = better[best[better].argmin()]
                self._swap(int(losses[chosen].argmin()), candidates[chosen], strip[chosen])
                taken += 1
                better = better[better != chosen]
                candidates, strip = candidates[better], strip[better]
        return taken

    def shortlist(self, size: int) -> HostArray:
        """The most promising candidates, about as many for each medoid."""
        tables = (self._losses(strip) for _, strip in self._table.strips())
        parts = [(table.min(axis=1), table.argmin(axis=1)) for table in tables]
        losses, replaced = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        order = np.lexsort((losses, replaced))
        ranks = np.arange(len(order)) - np.searchsorted(replaced[order], replaced[order])
        return np.sort(self._table.candidates[order[np.argsort(ranks, kind="stable")[:size]]])

    def _losses(self, strip: HostArray) -> HostArray:
        """[candidate, medoid]: the loss after that swap."""
        strip = strip.take(self._order, axis=1)
        staying = self._by_cluster(np.minimum(strip, self._near[self._order]))
        leaving = self._by_cluster(np.minimum(strip, self._next[self._order], out=strip))
        return np.asarray(staying.sum(axis=1, keepdims=True) + (leaving - staying))

    def _by_cluster(self, costs: HostArray) -> HostArray:
        if self._weights is not None:
            costs = costs * self._weights[self._order]
        totals = np.zeros((len(costs), len(self.medoids)))
        totals[:, self._filled] = np.add.reduceat(costs, self._starts, axis=1, dtype=np.float64)
        return totals

    def _regroup(self) -> None:
        """Sorts the rows by cluster, so that `_by_cluster` adds up contiguous runs."""
        self._order = np.argsort(self._first, kind="stable")
        self._filled, self._starts = np.unique(self._first[self._order], return_index=True)
        self._loss = self._by_cluster(self._near[None, self._order]).sum()

    def _swap(self, medoid: int, row: int, distances: HostArray) -> None:
        self.medoids[medoid] = row
        orphans = np.flatnonzero((self._first == medoid) | (self._second == medoid))
        nearest = (distances < self._near) | ((distances == self._near) & (medoid < self._first))
        self._second = np.where(
            nearest, self._first, np.where(distances < self._next, medoid, self._second)
        )
        self._next = np.where(nearest, self._near, np.minimum(distances, self._next))
        self._first[nearest], self._near[nearest] = medoid, distances[nearest]
        if len(orphans):
            tables = self._first, self._second, self._near, self._next
            for table, values in zip(tables, self._rank(orphans), strict=True):
                table[orphans] = values
        self._regroup()

    def _rank(self, places: HostArray) -> TwoNearest:
        """The two nearest medoids of the counted rows at these places."""
        pairwise, rows = self._table.pairwise, self._table.counted[places]
        row_values = max(len(self.medoids), pairwise.d * pairwise.symmetric)
        return two_nearest(
            pairwise.between(self.medoids, pairwise.select(rows[span])).T
            for span in spans(len(rows), _TABLE_VALUES // row_values)
        )
