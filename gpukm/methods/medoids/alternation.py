"""k-medoids in the manner of Lloyd's iteration (Park and Jun, 2009): quick, but easily stuck."""

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.methods.centroid.two_nearest import two_nearest
from gpukm.methods.medoids.distance_table import DistanceTable
from gpukm.methods.medoids.swaps import REAL_GAIN


class Alternation:
    def __init__(self, table: DistanceTable, medoids: HostArray) -> None:
        self.medoids = medoids.copy()
        self._table = table

    def sweep(self) -> int:
        """Labels the rows, gives each cluster its best member, and returns how many changed."""
        table, before = self._table, self.medoids.copy()
        labels, _, costs, _ = two_nearest(table.pairwise.to_medoids(before, table.counted))
        order = np.argsort(labels, kind="stable")
        clusters = np.split(order, labels[order].searchsorted(np.arange(1, len(before))))
        for cluster, members in enumerate(clusters):
            if len(members):
                self._recenter(cluster, members)
        for cluster, members in enumerate(clusters):
            if not len(members):  # as in k-means, it moves to the row farthest from its centre
                costs[np.isin(table.counted, self.medoids)] = 0
                if costs.any():
                    self.medoids[cluster] = table.counted[costs.argmax()]
        return int(np.count_nonzero(self.medoids != before))

    def _recenter(self, cluster: int, members: HostArray) -> None:
        table, rows = self._table, self._table.counted[members]
        candidates = np.append(self.medoids[cluster], np.setdiff1d(rows, self.medoids))
        weights = None if table.weights is None else table.weights[members]
        totals = DistanceTable(table.pairwise, candidates, rows, weights).totals()
        if totals.min() < totals[0] * REAL_GAIN:
            self.medoids[cluster] = candidates[totals.argmin()]
