"""Merging the cheapest pair in a table of all pairs. kernels/cpu/graphs/table_merges.h is the twin.

This is Müllner's generic algorithm. Each cluster keeps a lower bound on its cost to any higher one,
and the lowest of those that may attain it. Only when a cluster's bound is the least of all, and is
not attained, are its costs searched again.
"""

import numpy as np

from gpukm.backends.numpy.device import Cpu
from gpukm.backends.protocol import HostArray, Linkage, OnProgress


def table_merges(
    cpu: Cpu, table: HostArray, sizes: HostArray, linkage: Linkage, on_progress: OnProgress
) -> tuple[HostArray, HostArray]:
    """Merges m clusters of float64 `sizes`, whose condensed float64 costs, `table`, it overwrites.

    Returns each merge's two int32 clusters, of which the lower absorbs the higher, and its cost.
    Ties go to the lowest such pair. When clusters of sizes a and b merge at the cost z, a third
    that had the costs x and y gets, as Lance and Williams put it,

        WEIGHTED  x/2 + y/2
        CENTROID  (p·x + q·y) − p·q·z, with p = a / (a + b) and q = b / (a + b)
        MEDIAN    the same, with p = q = 1/2

    The last two take squared distances. As z is the least cost, they stay above 3/4 of it.
    """
    m, sizes = len(sizes), sizes.copy()
    live, bounds, nearest = np.arange(m), np.full(m, np.inf), np.arange(m)
    starts = live * (2 * m - 3 - live) // 2 - 1  # pair (i, j) is at starts[i] + j
    pairs, costs = np.empty((m - 1, 2), np.int32), np.empty(m - 1)

    def search(cluster: int) -> None:
        later = live[live.searchsorted(cluster, "right") :]
        own = table[starts[cluster] + later]
        bounds[cluster] = own.min(initial=np.inf)
        nearest[cluster] = later[own.argmin()] if len(later) else cluster

    def places(cluster: int, others: HostArray) -> HostArray:
        return starts[np.minimum(others, cluster)] + np.maximum(others, cluster)

    for cluster in range(m):
        search(cluster)
    for merge in range(m - 1):
        while True:
            kept = int(bounds.argmin())
            absorbed, cost = int(nearest[kept]), bounds[kept]
            if sizes[absorbed] and table[starts[kept] + absorbed] == cost:
                break
            search(kept)
        a, b = sizes[kept], sizes[absorbed]
        pairs[merge], costs[merge] = (kept, absorbed), cost
        sizes[kept], sizes[absorbed], bounds[absorbed] = a + b, 0, np.inf
        live = live[live != absorbed]

        p, q = (a / (a + b), b / (a + b)) if linkage == Linkage.CENTROID else (0.5, 0.5)
        less, others = 0 if linkage == Linkage.WEIGHTED else p * q * cost, live[live != kept]
        own = places(kept, others)
        table[own] = merged = (p * table[own] + q * table[places(absorbed, others)]) - less
        wins_tie = (merged == bounds[others]) & (kept < nearest[others])
        is_nearer = (others < kept) & ((merged < bounds[others]) | wins_tie)
        bounds[others[is_nearer]], nearest[others[is_nearer]] = merged[is_nearer], kept
        search(kept)
        cpu.check_cancelled()
        on_progress((merge + 1) / (m - 1))
    return pairs, costs
