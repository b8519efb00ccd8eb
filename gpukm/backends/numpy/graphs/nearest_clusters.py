"""What a hierarchy's last search found for each cluster, and whether that still holds.

methods/hierarchy/rounds.py explains the rounds. Clusters are int32, and lists of them ascend.
"""

import numpy as np

from gpukm.backends.numpy.device import Cpu
from gpukm.backends.protocol import HostArray


class NearestClusters:
    def __init__(self, parents: HostArray, heights: HostArray) -> None:
        """These zeros get, for each cluster, the one that absorbs it and the cost."""
        m, self._parents, self._heights = len(parents), parents, heights
        self._costs = np.zeros(m)
        self._nearest = np.zeros(m, np.int32)
        self._is_live = np.ones(m, bool)
        self._searched = np.full(m, -1)  # the round of its last search
        self._changed = np.zeros(m, np.int64)  # the round after its last merge
        self._follower = np.arange(m, dtype=np.int32)  # its predecessor in a chain
        self._round = 0

    def _is_stale(self, clusters: HostArray | int) -> HostArray:
        return self._searched[clusters] < self._changed[self._nearest[clusters]]

    def record(self, queries: HostArray, costs: HostArray, nearest: HostArray) -> None:
        self._costs[queries], self._nearest[queries] = costs, nearest
        self._searched[queries] = self._round

    def mutual_pairs(self, queries: HostArray) -> tuple[HostArray, HostArray]:
        """After the round's searches: the lower and the higher cluster of each new pair."""
        costs, targets = self._costs[queries], self._nearest[queries]
        theirs, beyond = self._costs[targets], self._nearest[targets]
        # Rounding can bring a merged cluster a little nearer than its parts were.
        outdone = (costs < theirs) | ((costs == theirs) & (queries < beyond))
        self._searched[targets[outdone]] = -1
        mutual = (beyond == queries) & ~self._is_stale(targets)
        self._follower[targets[~mutual]] = queries[~mutual]
        kept = np.unique(np.minimum(queries, targets)[mutual])
        return kept, self._nearest[kept]

    def end_round(self, queries: HostArray, kept: HostArray, absorbed: HostArray) -> HostArray:
        """Records the merges. Returns the stale ends of the chains that this round has changed."""
        inner = np.maximum(self._heights[kept], self._heights[absorbed])
        self._heights[kept] = self._heights[absorbed] = np.maximum(self._costs[kept], inner)
        self._parents[absorbed] = kept
        self._round += 1
        merged = np.concatenate([kept, absorbed])
        self._changed[merged], self._is_live[absorbed] = self._round, False
        ends = np.concatenate([kept, self._follower[merged], self._nearest[queries]])
        return np.unique(ends[self._is_live[ends] & self._is_stale(ends)])

    def stale(self) -> HostArray:
        live = np.flatnonzero(self._is_live).astype(np.int32)
        return live[self._is_stale(live)]

    def end_of_chain(self, cluster: int) -> HostArray:
        """Costs fall along a chain, and mutual pairs have merged, so it ends in a stale cluster."""
        while not self._is_stale(cluster):
            self._follower[self._nearest[cluster]] = cluster
            cluster = self._nearest[cluster]
        return np.array([cluster], np.int32)


def nearest_clusters(_: Cpu, parents: HostArray, heights: HostArray) -> NearestClusters:
    return NearestClusters(parents, heights)
