"""*Crowds*: sets of equal rows that fill several clusters.

Equal rows have the same few cheapest centres, which cannot hold a crowd. It would go there all the
same, and the solver would move it back one row at a time. So one row searches for the whole crowd,
for a longer list of centres, and the others get different parts of that list.
"""

from dataclasses import replace

import numpy as np

from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.numpy.transport import Arcs, to_beat
from gpukm.backends.protocol import HostArray
from gpukm.backends.randomness import uniform
from gpukm.data.dataset import Dataset
from gpukm.data.sample import SampleIndices, dense_rows
from gpukm.methods.balanced.search import ArcSearch

_LEAST_CLUSTERS = 2  # a crowd has more rows than this many clusters of average size
_LEAST_ROWS = 64  # and than this, as the solver soon moves so few
_ARCS = 2  # per row of a crowd
_CENTERS = 2  # a crowd's list has this many times as many centres as it would fill
_MORE_CENTERS = 4


def find_crowds(host: NumpyBackend, data: Dataset, centers: HostArray) -> HostArray:
    """Each row's crowd, or -1. It takes one pass, and two more if there may be any crowd.

    Only rows at the same distance from a probe point, near the `centers`, need be compared.
    """
    n, k = data.shape[0], len(centers)
    rows, crowds = np.arange(n, dtype=np.int32), np.full(n, -1, np.int32)
    probe = np.zeros_like(centers[:1])
    for share, center in zip(uniform(0, np.arange(8)) / 4, centers[:8], strict=False):
        probe += share.astype(centers.dtype) * center
    search = ArcSearch(data, probe, rows, least_weight=1)
    firsts = host.first_equal(search.arcs(rows, np.zeros_like(rows)).costs)
    leaders = np.flatnonzero(np.bincount(firsts) > max(_LEAST_CLUSTERS * n // k, _LEAST_ROWS))
    if len(leaders):
        crowds[leaders] = np.arange(len(leaders))
        crowds, block = crowds[firsts], data.gather(SampleIndices(leaders, None))
        points = dense_rows(data.backend, block.rows, np.arange(len(leaders)))
        rows = rows[crowds >= 0]
        crowds[rows[replace(search, centers=points).arcs(rows, crowds[rows]).costs > 0]] = -1
        if data.weights is not None:
            crowds[data.weights != data.weights[firsts]] = -1
    return crowds


class Crowds:
    """The crowds among a search's rows, and their cheapest centres at the latest prices."""

    def __init__(self, search: ArcSearch, crowds: HostArray, prices: HostArray) -> None:
        """`crowds` has each of those rows' crowd, or -1."""
        self._search, self._rows = search, np.flatnonzero(crowds >= 0).astype(np.int32)
        firsts = np.full(crowds.max() + 1, len(crowds), np.int32)
        np.minimum.at(firsts, crowds[self._rows], self._rows)
        self._leaders = np.sort(firsts[firsts < len(crowds)])
        self._crowds = np.searchsorted(self._leaders, firsts)[crowds[self._rows]]
        filled = np.bincount(self._crowds) * len(prices) // len(crowds)
        self._lengths = np.minimum(_CENTERS * filled + _MORE_CENTERS, len(prices))
        self._search_at(prices)

    def _search_at(self, prices: HostArray) -> None:
        count = int(self._lengths.max(initial=1))
        self._costs, self._centers = self._search.cheapest(self._leaders, prices, count)

    def cheapest(self) -> Arcs:
        """Each row's cheapest arc."""
        return Arcs(self._rows, self._centers[self._crowds, 0], self._costs[self._crowds, 0])

    def arcs(self, own: Arcs) -> Arcs:
        """Within each cluster, a crowd's rows take turns at the centres of its list."""
        in_turn = np.sort(
            own.centers[self._rows].astype(np.int64) << 32 | np.arange(len(self._rows))
        )
        in_turn = (in_turn & 0xFFFFFFFF).repeat(_ARCS)
        crowds = self._crowds[in_turn]
        places = crowds * self._costs.shape[1] + np.arange(len(in_turn)) % self._lengths[crowds]
        return Arcs(self._rows[in_turn], self._centers.take(places), self._costs.take(places))

    def better_than(self, own: Arcs, prices: HostArray) -> Arcs:
        """For each row that would leave its `own` arc at these prices, its cheapest arc."""
        self._search_at(prices)
        best, own = self.cheapest(), own.at(self._rows)
        thresholds = to_beat(own.costs, prices[own.centers])
        return best.at(np.flatnonzero(best.costs + prices[best.centers] < thresholds))
