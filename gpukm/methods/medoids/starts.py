"""Starting medoids, as row numbers."""

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.methods.medoids.distance_table import DistanceTable
from gpukm.methods.medoids.distances import RowDistances


def most_central(table: DistanceTable, k: int) -> HostArray:
    """The k candidates of least total distance to the rows (Park and Jun, 2009)."""
    return table.candidates[np.argsort(table.totals(), kind="stable")[:k]]


def build(table: DistanceTable, k: int) -> HostArray:
    """PAM's BUILD: each medoid in turn is the candidate that lowers the loss most."""
    chosen: list[int] = []
    costs = np.full(len(table.counted), np.inf, table.pairwise.dtype)
    for _ in range(min(k, len(table.candidates))):
        totals = table.totals(costs)
        totals[chosen] = np.inf
        chosen.append(int(totals.argmin()))
        np.minimum(costs, next(table.chunks(np.array(chosen[-1:])))[0], out=costs)
    return table.candidates[chosen]


TABLE_STARTS = {"heuristic": most_central, "build": build}


def rows_nearest(pairwise: RowDistances, centers: HostArray, eligible: HostArray) -> HostArray:
    """The eligible row nearest each centre, or another where two centres would share one."""
    k = len(centers)
    nearest, least = np.full(k, eligible[0]), np.full(k, np.inf)
    for span in pairwise.chunks(len(eligible), max(k, pairwise.d * pairwise.symmetric)):
        table = pairwise.from_points(centers, pairwise.select(eligible[span]))
        closer = table.min(axis=1) < least
        nearest[closer] = eligible[span][table.argmin(axis=1)[closer]]
        least[closer] = table.min(axis=1)[closer]
    repeats = np.setdiff1d(np.arange(k), np.unique(nearest, return_index=True)[1])
    unused = np.concatenate([np.setdiff1d(eligible[: 2 * k], nearest), nearest[repeats]])
    nearest[repeats] = unused[: len(repeats)]
    return nearest
