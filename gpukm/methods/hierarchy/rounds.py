"""Merging every pair of mutual nearest clusters, round after round.

Ward's, average and complete linkage are *reducible*: a merged cluster is no nearer to any other
than the nearer of its parts was. So mutual nearest clusters would merge sooner or later anyway,
and a cluster's nearest is *stale* only once one of the two has merged.

To search again for every stale cluster in every round takes cubic time if most have the same
nearest. So a round searches only what extends a nearest-neighbour chain, and the other stale
clusters wait until there have been enough merges to pay for them.
"""

import numpy as np

from gpukm.backends.protocol import Agglomeration, HostArray, OnProgress
from gpukm.backends.spans import spans

# Each merge and each round earns this many searches of stale clusters.
_CREDIT_PER_MERGE, _CREDIT_PER_ROUND = 8, 8
# A long search is cut into pieces, to report its progress. A piece's queries lie farther apart,
# which slows a search by bounding boxes, so each piece compares at least _PIECE_VALUES values.
_PIECES, _PIECE_VALUES = 16, 2**38


class _Credit:
    """Decides when to search all the stale clusters. While merges are few, the price doubles."""

    def __init__(self) -> None:
        self._price, self._merges, self._rounds = 1, 0, 0

    def pays(self, merges: int, left: int) -> bool:
        """Records a round's merges. Returns whether the credit now pays for that search."""
        self._merges, self._rounds = self._merges + merges, self._rounds + 1
        if _CREDIT_PER_MERGE * self._merges + _CREDIT_PER_ROUND * self._rounds < self._price * left:
            return False
        self._price = 1 if self._merges > 2 * self._rounds else 2 * self._price
        self._merges = self._rounds = 0
        return True


class _NearestClusters:
    """What the last search found for each cluster, and whether that still holds."""

    def __init__(self, m: int) -> None:
        self.costs = np.zeros(m)
        self.nearest = np.zeros(m, np.int32)
        self.is_live = np.ones(m, bool)
        self._searched = np.full(m, -1)  # the round of its last search
        self._changed = np.zeros(m, np.int64)  # the round after its last merge
        self._follower = np.arange(m, dtype=np.int32)  # its predecessor in a chain
        self._round = 0

    def is_stale(self, clusters: HostArray | int) -> HostArray:
        return self._searched[clusters] < self._changed[self.nearest[clusters]]

    def search(self, clusters: Agglomeration, queries: HostArray) -> None:
        self.costs[queries], self.nearest[queries] = clusters.nearest(queries)
        self._searched[queries] = self._round

    def mutual_pairs(self, queries: HostArray) -> HostArray:
        """After the round's searches: the lower cluster of each new pair, in ascending order."""
        costs, targets = self.costs[queries], self.nearest[queries]
        theirs, beyond = self.costs[targets], self.nearest[targets]
        # Rounding can bring a merged cluster a little nearer than its parts were.
        outdone = (costs < theirs) | ((costs == theirs) & (queries < beyond))
        self._searched[targets[outdone]] = -1
        mutual = (beyond == queries) & ~self.is_stale(targets)
        self._follower[targets[~mutual]] = queries[~mutual]
        return _distinct(np.minimum(queries, targets)[mutual])

    def end_round(self, queries: HostArray, kept: HostArray, absorbed: HostArray) -> HostArray:
        """Returns the stale ends of the chains that this round has extended or shortened."""
        self._round += 1
        merged = np.concatenate([kept, absorbed])
        self._changed[merged], self.is_live[absorbed] = self._round, False
        ends = np.concatenate([kept, self._follower[merged], self.nearest[queries]])
        return _distinct(ends[self.is_live[ends] & self.is_stale(ends)])

    def end_of_chain(self, cluster: int) -> HostArray:
        """Costs fall along a chain, and mutual pairs have merged, so it ends in a stale cluster."""
        while not self.is_stale(cluster):
            self._follower[self.nearest[cluster]] = cluster
            cluster = self.nearest[cluster]
        return np.array([cluster], np.int32)


def _distinct(clusters: HostArray) -> HostArray:
    """The distinct values, in ascending order. `np.unique` takes several times as long."""
    clusters = np.sort(clusters)
    is_first = np.ones(len(clusters), bool)
    is_first[1:] = clusters[1:] != clusters[:-1]
    return np.asarray(clusters[is_first])


def merge_in_rounds(
    clusters: Agglomeration, m: int, on_progress: OnProgress, d: int = 1
) -> tuple[HostArray, HostArray]:
    """For each of the m clusters but the first: the lower one that absorbs it, and the cost.

    If rounding leaves a merge's cost below that of a merge within it, it is raised to match. `d` is
    the number of values that a search compares per pair.
    """
    state, left, credit, done = _NearestClusters(m), m, _Credit(), 0.0
    queries = live = np.arange(m, dtype=np.int32)
    parents, heights = np.zeros(m, np.int32), np.zeros(m)
    while left > 1:
        piece = 1 + max(_PIECE_VALUES // (left * d), len(queries) // _PIECES)
        for span in spans(len(queries), piece):
            state.search(clusters, queries[span])
            # The remaining work is quadratic in the clusters left. About one search in 8 merges.
            on_progress(done := max(done, 1 - ((left - span.stop / 8) / m) ** 2))
        kept = state.mutual_pairs(queries)
        absorbed = state.nearest[kept]
        if len(kept):
            clusters.merge(kept, absorbed)
            inner = np.maximum(heights[kept], heights[absorbed])
            heights[kept] = heights[absorbed] = np.maximum(state.costs[kept], inner)
            parents[absorbed] = kept
            left -= len(kept)
        start, queries = queries[0], state.end_round(queries, kept, absorbed)
        if credit.pays(len(kept), left):
            live = live[state.is_live[live]]
            queries = live[state.is_stale(live)]
        elif not len(queries):
            queries = state.end_of_chain(start)
    return parents[1:], heights[1:]
