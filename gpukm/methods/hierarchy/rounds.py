"""Merging every pair of mutual nearest clusters, round after round.

Ward's, average and complete linkage are *reducible*: a merged cluster is no nearer to any other
than the nearer of its parts was. So mutual nearest clusters would merge sooner or later anyway,
and a cluster's nearest is *stale* only once one of the two has merged.

To search again for every stale cluster in every round takes cubic time if most have the same
nearest. So a round searches only what extends a nearest-neighbour chain, and the other stale
clusters wait until there have been enough merges to pay for them.
"""

import numpy as np

from gpukm.backends.numpy import NumpyBackend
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


def merge_in_rounds(
    host: NumpyBackend, clusters: Agglomeration, m: int, on_progress: OnProgress, d: int = 1
) -> tuple[HostArray, HostArray]:
    """For each of the m clusters but the first: the lower one that absorbs it, and the cost.

    If rounding leaves a merge's cost below that of a merge within it, it is raised to match. `d` is
    the number of values that a search compares per pair.
    """
    parents, heights = np.zeros(m, np.int32), np.zeros(m)
    state, queries = host.nearest_clusters(parents, heights), np.arange(m, dtype=np.int32)
    left, credit, done = m, _Credit(), 0.0
    while left > 1:
        piece = 1 + max(_PIECE_VALUES // (left * d), len(queries) // _PIECES)
        for span in spans(len(queries), piece):
            state.record(queries[span], *clusters.nearest(queries[span]))
            # The remaining work is quadratic in the clusters left. About one search in 8 merges.
            on_progress(done := max(done, 1 - ((left - span.stop / 8) / m) ** 2))
        kept, absorbed = state.mutual_pairs(queries)
        if len(kept):
            clusters.merge(kept, absorbed)
            left -= len(kept)
        start, queries = int(queries[0]), state.end_round(queries, kept, absorbed)
        if credit.pays(len(kept), left):
            queries = state.stale()
        elif not len(queries):
            queries = state.end_of_chain(start)
    return parents[1:], heights[1:]
