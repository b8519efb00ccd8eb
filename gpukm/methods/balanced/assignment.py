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
from gpukm.backends.numpy.transport import Arcs
from gpukm.backends.protocol import HostArray
from gpukm.data.sample import SampleIndices
from gpukm.methods.balanced.candidates import Candidates, listed_arcs
from gpukm.methods.balanced.search import ArcSearch

CANDIDATES = 4  # per row, in addition to its current centre
ROW_BYTES = 1024  # for a row's arcs, and the solver's heaps of them
_THINNING = 4  # a sample has this many times fewer rows, each with this many times more candidates
_SAMPLE_EXCESS = 0.64  # a sample's prices may misplace n * this / sqrt(its rows per cluster) rows
_SCATTERED = 4  # extra candidates per row, once two rounds have failed to reach the optimum
_MOST_KEPT = 4  # arcs per row from earlier rounds; past that, they are dropped when the cost falls
_THINNED_ROUNDS = 16  # after so many, every row of a crowd may get the same cheaper centre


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
    crowds: HostArray,
    limits: Limits,
    start: Assignment,
    count: int = CANDIDATES,
) -> Assignment:
    """The optimal assignment. A good `start` saves time, and keeps its labels where costs tie.

    `crowds` is from `find_crowds`, for the search's rows.
    """
    prices, n = start.prices, len(start.labels)
    candidates = Candidates(host, search, crowds, prices, count)
    if not prices.any():  # where no limit binds, this is k-means' own assignment
        sizes = np.bincount(labels := candidates.cheapest(), minlength=len(prices))
        if limits.size_min <= sizes.min() and sizes.max() <= limits.size_max:
            return Assignment(labels, prices)
    own = search.arcs(np.arange(n, dtype=np.int32), start.labels)
    sample_size = n // len(prices) // _THINNING
    if sample_size and candidates.excess(own, *limits) > n * _SAMPLE_EXCESS / math.sqrt(
        sample_size
    ):
        del candidates
        prices = _prices_of_sample(host, search, crowds, limits, prices, sample_size, count)
        candidates = Candidates(host, search, crowds, prices, count)

    kept = scattered = own.at(own.rows[:0])
    least_total = None
    for failures in itertools.count():
        arcs = candidates.arcs(own, kept, scattered)
        chosen, prices = host.transport(arcs, n, prices, *limits)
        own = Arcs(own.rows, host.gather(arcs.centers, chosen), host.gather(arcs.costs, chosen))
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
        if failures < _THINNED_ROUNDS:  # one centre cannot take a whole crowd
            crowded = np.flatnonzero(crowds[better.rows] >= 0)
            is_kept = crowds[better.rows] < 0
            is_kept[crowded[:: len(crowded) * len(prices) // n + 1]] = True
            better = better.at(is_kept)
        kept = Arcs.joined(host, kept, better)
        # Similar rows all want the same few centres, which are full. So offer them different ones.
        if (groups := min(8 * failures, len(prices) // _SCATTERED)) > 1:
            scattered = listed_arcs(
                host, better.rows, *search.cheapest(better.rows, prices, _SCATTERED, groups)
            )
    return Assignment(own.centers, prices)


def _prices_of_sample(
    host: NumpyBackend,
    search: ArcSearch,
    crowds: HostArray,
    limits: Limits,
    prices: HostArray,
    size: int,
    count: int,
) -> HostArray:
    """The optimal prices for a sample of `size` rows per cluster, as a start for all the rows.

    This follows Mérigot's multiscale transport (2011).
    """
    n, taken = len(search.positions), size * len(prices)
    # At random, as every fourth row of a file may not be like the others.
    chosen = SampleIndices.draw(n, taken, None, key=0).positions
    sample = replace(search, positions=search.positions[chosen])
    least, most = (round(limit * taken / n) for limit in limits)
    limits = Limits(min(least, size), max(most, size))
    return assign(
        host, sample, crowds[chosen], limits, Assignment.in_turn(taken, prices), count * _THINNING
    ).prices


def _pairs(arcs: Arcs) -> HostArray:
    return np.asarray(arcs.rows.astype(np.int64) << 32 | arcs.centers)
