"""Swaps of a medoid for another row, as in PAM and FasterPAM (Schubert and Rousseeuw, 2021)."""

from collections.abc import Iterable

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.methods.centroid.two_nearest import TwoNearest, two_nearest
from gpukm.methods.medoids.distance_table import DistanceTable

REAL_GAIN = 1 - 1e-12  # a smaller gain could be rounding error, and swaps could then cycle


class Swaps:
    """FasterPAM, which takes a swap as soon as it finds one.

    Keeps each counted row's two nearest medoids, `_first` and `_second`, and their distances,
    `_near` and `_next`. From these, a candidate's distances give the loss of each of its swaps.
    """

    def __init__(self, table: DistanceTable, medoids: HostArray) -> None:
        self.medoids = medoids.copy()
        self._table = table
        self._first, self._second, self._near, self._next = self._rank(table.counted)
        self._regroup()

    def sweep(self) -> int:
        """Tries every candidate once, and returns how many were taken."""
        taken = 0
        for places in self._table.strips():
            while len(places := self._swap_best(places, *self._best_swaps([places]))):
                taken, places = taken + 1, places[1:]
        return taken

    def shortlist(self, size: int) -> HostArray:
        """The most promising candidates, about as many for each medoid."""
        losses, replaced = self._best_swaps(self._table.strips())
        order = np.lexsort((losses, replaced))
        ranks = np.arange(len(order)) - np.searchsorted(replaced[order], replaced[order])
        return np.sort(self._table.candidates[order[np.argsort(ranks, kind="stable")[:size]]])

    def _swap_best(self, places: HostArray, losses: HostArray, replaced: HostArray) -> HostArray:
        """Makes the best swap, if any helps. Returns its index, then the others that would help."""
        candidates = self._table.candidates[places]
        better = np.flatnonzero(
            (losses < self.loss * REAL_GAIN) & ~np.isin(candidates, self.medoids)
        )
        if not len(better):
            return better
        chosen = better[losses[better].argmin()]
        self._swap(int(replaced[chosen]), int(places[chosen]))
        return places[np.append(chosen, better[better != chosen])]

    def _best_swaps(self, strips: Iterable[HostArray]) -> tuple[HostArray, HostArray]:
        """For each candidate, the least loss after a swap, and the medoid that it replaces."""
        least, replaced = [np.zeros(0)], [np.zeros(0, np.intp)]
        for places in filter(len, strips):
            for losses in map(self._losses, self._table.chunks(places)):
                least.append(losses.min(axis=1))
                replaced.append(losses.argmin(axis=1))
        return np.concatenate(least), np.concatenate(replaced)

    def _losses(self, distances: HostArray) -> HostArray:
        """[candidate, medoid]: the loss after that swap."""
        distances = distances.take(self._order, axis=1)
        staying = self._by_cluster(np.minimum(distances, self._near[self._order]))
        leaving = self._by_cluster(np.minimum(distances, self._next[self._order], out=distances))
        return np.asarray(staying.sum(axis=1, keepdims=True) + (leaving - staying))

    def _by_cluster(self, costs: HostArray) -> HostArray:
        if self._table.weights is not None:
            costs = costs * self._table.weights[self._order]
        totals = np.zeros((len(costs), len(self.medoids)))
        totals[:, self._filled] = np.add.reduceat(costs, self._starts, axis=1, dtype=np.float64)
        return totals

    def _regroup(self) -> None:
        """Sorts the rows by cluster, so that `_by_cluster` adds up contiguous runs."""
        self._order = np.argsort(self._first, kind="stable")
        self._filled, self._starts = np.unique(self._first[self._order], return_index=True)
        self.loss = self._by_cluster(self._near[None, self._order]).sum()

    def _swap(self, medoid: int, place: int) -> None:
        distances = next(self._table.chunks(np.array([place])))[0]
        self.medoids[medoid] = self._table.candidates[place]
        orphans = np.flatnonzero((self._first == medoid) | (self._second == medoid))
        nearest = (distances < self._near) | ((distances == self._near) & (medoid < self._first))
        self._second = np.where(
            nearest, self._first, np.where(distances < self._next, medoid, self._second)
        )
        self._next = np.where(nearest, self._near, np.minimum(distances, self._next))
        self._first[nearest], self._near[nearest] = medoid, distances[nearest]
        if len(orphans):
            tables = self._first, self._second, self._near, self._next
            for table, values in zip(tables, self._rank(self._table.counted[orphans]), strict=True):
                table[orphans] = values
        self._regroup()

    def _rank(self, rows: HostArray) -> TwoNearest:
        return two_nearest(self._table.pairwise.to_medoids(self.medoids, rows))


class BestSwaps(Swaps):
    """PAM, whose sweep takes only the best swap of all."""

    def sweep(self) -> int:
        places = np.arange(len(self._table.candidates))
        return min(len(self._swap_best(places, *self._best_swaps(self._table.strips()))), 1)
