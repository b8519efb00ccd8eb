"""Eager swaps of a medoid for another row, as in FasterPAM (Schubert and Rousseeuw, 2021)."""

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.methods.distance_table import Table

_REAL_GAIN = 1 - 1e-12  # less could be rounding, and swaps could then go round in a circle
_RANKED_VALUES = 1 << 22


class Swaps:
    """Knows each judge's nearest medoid, and how far that and the second nearest are."""

    def __init__(self, table: Table, weights: HostArray | None, medoids: HostArray) -> None:
        self.medoids = medoids.copy()
        self._table, self._weights = table, weights
        self._first, self._second, self._near, self._next = self._rank(np.arange(len(table.judges)))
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

    def _rank(self, judges: HostArray) -> tuple[HostArray, ...]:
        space, parts = self._table.space, []
        step = max(1, _RANKED_VALUES // max(len(self.medoids), space.d * space.symmetric))
        for start in range(0, len(judges), step):
            rows = self._table.judges[judges[start : start + step]]
            distances, each = space.between(self.medoids, space.select(rows)), np.arange(len(rows))
            first = distances.argmin(axis=0)
            near = distances[first, each]
            distances[first, each] = np.inf
            second = distances.argmin(axis=0)
            parts.append((first, second, near, distances[second, each]))
        return tuple(np.concatenate(arrays) for arrays in zip(*parts, strict=True))
