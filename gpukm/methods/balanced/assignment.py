"""The cheapest assignment of rows to centres under size limits, with no n x k matrix.

It is a transport problem, whose dual is a price for each centre: at the right prices, every row's
own centre has its least cost plus price. The problem is solved over a few candidate centres for
each row. A search among all the centres then finds any that a row would prefer at the new prices,
and those become candidates, until there is none. This is column generation.
"""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.numpy.transport import Arcs, quotas_at, to_beat
from gpukm.backends.protocol import HostArray
from gpukm.methods.balanced.search import ArcSearch

CANDIDATES = 4  # per row, in addition to its current centre
ROW_BYTES = 1024  # for a row's arcs, and the solver's heaps of them
_THINNING = 4  # a sample has this many times fewer rows, each with this many times more candidates
_SAMPLE_EXCESS = 0.64  # a sample's prices may misplace n * this / sqrt(its rows per cluster) rows
_SCATTERED = 4  # extra candidates per row, once two rounds have failed to reach the optimum
_MOST_KEPT = 4  # arcs per row from earlier rounds; past that, they are dropped when the cost falls


class Limits(NamedTuple):
    size_min: int
    size_max: int


class Assignment(NamedTuple):
    """Labels that satisfy the size limits, and a price for each centre."""

    labels: HostArray
    prices: HostArray

    @classmethod
    def in_turn(cls, n: int, prices: HostArray) -> "Assignment":
        """Round-robin labels. Their equal sizes satisfy any feasible limits."""
        return cls((np.arange(n) % len(prices)).astype(np.int32), prices)


def assign(
    host: NumpyBackend,
    search: ArcSearch,
    limits: Limits,
    start: Assignment,
    count: int = CANDIDATES,
) -> Assignment:
    """The optimal assignment. A good `start` saves time, and keeps its labels where costs tie."""
    prices, n = start.prices, len(start.labels)
    candidates = _Candidates(search, prices, count)
    if not prices.any():  # where no limit binds, this is k-means' own assignment
        sizes = np.bincount(candidates.cheapest, minlength=len(prices))
        if limits.size_min <= sizes.min() and sizes.max() <= limits.size_max:
            return Assignment(candidates.cheapest, prices)
    own = search.own(start.labels)
    sample_size = n // len(prices) // _THINNING
    if sample_size and candidates.excess(own, limits) > n * _SAMPLE_EXCESS / math.sqrt(sample_size):
        del candidates
        prices = _prices_of_sample(host, search, limits, prices, sample_size, count)
        candidates = _Candidates(search, prices, count)

    kept = scattered = own.at(own.rows[:0])
    least_total = None
    for failures in itertools.count():
        arcs = Arcs.joined(own, candidates.arcs, kept, scattered)
        chosen, prices = host.transport(arcs, n, prices, *limits)
        own = arcs.at(chosen)
        del arcs
        if limits.size_min == limits.size_max:  # only the prices' differences matter
            prices -= np.sort(prices)[len(prices) // 2]
        better = candidates.better_than(own, prices)
        if not len(better.rows):
            break
        # The loop ends, as each round lowers the cost or keeps a new arc.
        total = host.total(own.costs)
        if least_total is None or total < least_total:
            least_total = total
            if len(kept.rows) >= _MOST_KEPT * n:
                kept = kept.at(own.rows[:0])
        elif np.isin(_pairs(better), _pairs(kept)).all():
            break  # the solver already had these arcs, so their gain is only rounding error
        kept = Arcs.joined(kept, better)
        # Similar rows all want the same few centres, which are full. So offer them different ones.
        if (groups := min(8 * failures, len(prices) // _SCATTERED)) > 1:
            scattered = _arcs(
                better.rows, *search.cheapest(better.rows, prices, _SCATTERED, groups)
            )
    return Assignment(own.centers, prices)


def _prices_of_sample(
    host: NumpyBackend, search: ArcSearch, limits: Limits, prices: HostArray, size: int, count: int
) -> HostArray:
    """The optimal prices for a sample of `size` rows per cluster, as a start for all the rows.

    This follows Mérigot's multiscale transport (2011).
    """
    n, taken = len(search.positions), size * len(prices)
    sample = replace(search, positions=search.positions[np.arange(taken) * n // taken])
    least, most = (round(limit * taken / n) for limit in limits)
    limits = Limits(min(least, size), max(most, size))
    return assign(host, sample, limits, Assignment.in_turn(taken, prices), count * _THINNING).prices


class _Candidates:
    """Each row's cheapest centres at its last search.

    A row's *floor* is a lower bound on its cost + price at all the other centres.
    """

    def __init__(self, search: ArcSearch, prices: HostArray, count: int) -> None:
        self._search, self._prices, self._count = search, prices, min(count, len(prices))
        self._rows = np.arange(len(search.positions), dtype=np.int32)
        self._costs, self._centers = search.cheapest(self._rows, prices, self._count)
        self._floors = self._costs[:, -1] + prices[self._centers[:, -1]]

    @property
    def arcs(self) -> Arcs:
        return _arcs(self._rows, self._costs, self._centers)

    @property
    def cheapest(self) -> HostArray:
        return self._centers[:, 0].copy()

    def excess(self, own: Arcs, limits: Limits) -> int:
        """How many rows would break the size limits, if each took its cheapest centre."""
        prices, cheapest = self._prices, self.cheapest
        moves = self._costs[:, 0] + prices[cheapest] < to_beat(own.costs, prices[own.centers])
        sizes = np.bincount(np.where(moves, cheapest, own.centers), minlength=len(prices))
        surplus = sizes - quotas_at(prices, sizes, *limits)
        return int(max(surplus.clip(min=0).sum(), -surplus.clip(max=0).sum()))

    def better_than(self, own: Arcs, prices: HostArray) -> Arcs:
        """For each row that would leave its `own` arc at these prices, its cheapest arc.

        A row is searched again only if its floor allows that an unlisted centre is cheaper.
        """
        self._floors += (prices - self._prices).min()
        self._prices, threshold = prices, to_beat(own.costs, prices[own.centers])
        if self._count < len(prices):
            rows = own.rows[self._floors < threshold]
            costs, centers = self._search.cheapest(rows, prices, self._count)
            self._costs[rows], self._centers[rows] = costs, centers
            self._floors[rows] = costs[:, -1] + prices[centers[:, -1]]
        # Huge prices can round the costs away, so the listed centres are checked too.
        values = self._costs + prices[self._centers]
        rows = np.unique(np.flatnonzero(values < threshold[:, None]) // self._count)
        best = rows, values[rows].argmin(axis=1)
        return Arcs(own.rows[rows], self._centers[best], self._costs[best])


def _arcs(rows: HostArray, costs: HostArray, centers: HostArray) -> Arcs:
    return Arcs(np.repeat(rows, costs.shape[1]), centers.ravel(), costs.ravel())


def _pairs(arcs: Arcs) -> HostArray:
    return np.asarray(arcs.rows.astype(np.int64) << 32 | arcs.centers)
