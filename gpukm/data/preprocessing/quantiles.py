"""Exact weighted quantiles of each column, in bounded memory.

Each pass counts the values of an interval in bins, and the bin that holds the wanted rank becomes
the next interval. The counts are integers, so blocks, workers and the number of bins change only
how many passes it takes.
"""

from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.data.dataset import Dataset
from gpukm.data.local import LocalData
from gpukm.data.preprocessing.moments import ColumnTotals, in_multiples
from gpukm.data.preprocessing.tiles import tiles
from gpukm.data.preprocessing.transform import Preprocessing

_LIMB_BITS = 32  # so that the limbs of 2**32 rows add up in a uint64
_LEAST_BINS, _MOST_BINS = 1 << 4, 1 << 14  # of one interval
_HISTOGRAM_BYTES = 1 << 25
_SIGN = np.uint64(1 << 63)


class _Masses(NamedTuple):
    """The weights as whole multiples of 2**exponent, each of so many limbs."""

    exponent: int
    limbs: int
    lightest: int

    @classmethod
    def of(cls, weights: HostArray | None) -> "_Masses":
        if weights is None:
            return cls(0, 1, 1)
        weights = weights[weights > 0]
        fractions, exponents = np.frexp(weights)
        significands = np.ldexp(fractions, 53).astype(np.int64)
        lowest = int((exponents + np.frexp(significands & -significands)[1]).min()) - 54
        limbs = -(-(int(exponents.max()) - lowest) // _LIMB_BITS)
        return cls(lowest, limbs, int(np.ldexp(weights.min(), -lowest)))

    def split(self, weights: HostArray) -> list[HostArray]:
        """The lowest limb first."""
        places = self.exponent + _LIMB_BITS * np.arange(self.limbs)
        limbs = (np.floor(np.ldexp(weights, -place)) % 2.0**_LIMB_BITS for place in places.tolist())
        return [limb.astype(np.uint64) for limb in limbs]


class _Histograms(NamedTuple):
    masses: HostArray  # [limb, interval, bin]
    least: HostArray  # [interval, bin]: the least key that fell in it
    greatest: HostArray

    def merge(self, other: "_Histograms") -> "_Histograms":
        return _Histograms(
            self.masses + other.masses,
            np.minimum(self.least, other.least),
            np.maximum(self.greatest, other.greatest),
        )


def column_quantiles(
    data: Dataset,
    preprocessing: Preprocessing,
    totals: ColumnTotals,
    weights: HostArray | None,
    shares: Sequence[Fraction],
) -> HostArray:
    """[share, column], interpolated as by `numpy.quantile`. `weights` are the kept rows'.

    The lightest row counts as one row, and any other as its weight over that one's.
    """
    masses, d = _Masses.of(weights), data.shape[1]
    weight = totals.weights + (0 if preprocessing.fills is None else totals.missing_weights)
    # With the values laid end to end, each as long as its mass, a quantile is the mean over a
    # stretch as long as the lightest. That meets two values at most: those at its ends.
    starts = np.outer(np.array(shares), in_multiples(weight, masses.exponent) - masses.lightest)
    ends = starts + masses.lightest
    ranks = np.concatenate([starts // 1, -(-ends // 1) - 1]).reshape(-1)
    columns = np.tile(np.arange(d), 2 * len(shares))
    values, below = _select(data, preprocessing, totals, masses, columns, ranks)
    lower, upper = values.reshape(2, *starts.shape)
    upper_share = ((ends - below.reshape(2, *starts.shape)[1]) / masses.lightest).clip(max=1)
    exact = np.frompyfunc(Fraction, 1, 1)
    return (exact(lower) + (exact(upper) - exact(lower)) * upper_share).astype(np.float64)


def _select(
    data: Dataset,
    preprocessing: Preprocessing,
    totals: ColumnTotals,
    masses: _Masses,
    columns: HostArray,
    ranks: HostArray,
) -> tuple[HostArray, HostArray]:
    """For each rank, its column's least value with more mass than that at or below it.

    Also the mass that lies below that value.
    """
    low, high = _keys(totals.least[columns]), _keys(totals.greatest[columns])
    below = np.zeros(len(ranks), object)
    budget = data.parts.reduce(lambda local: local.backend.budget, min)
    most_bins = max(min(budget // 16, _HISTOGRAM_BYTES) // (8 * masses.limbs + 16), _LEAST_BINS)
    while len(searches := np.flatnonzero(low < high)[: most_bins // _LEAST_BINS]):
        wanted = np.column_stack([columns.astype(np.uint64), low, high])[searches]
        intervals, owners = np.unique(wanted, axis=0, return_inverse=True)
        bins = min(most_bins // len(intervals), _MOST_BINS, max(data.shape[0], _LEAST_BINS))
        count = partial(_histograms, preprocessing, masses, intervals, bins)
        found = data.parts.reduce(count, _Histograms.merge)
        for search, interval in zip(searches.tolist(), owners.reshape(-1).tolist(), strict=True):
            used = np.flatnonzero(found.least[interval] <= found.greatest[interval])
            limbs = found.masses[:, interval, used].cumsum(axis=1).astype(object)
            running = sum(limb << (_LIMB_BITS * place) for place, limb in enumerate(limbs))
            place = int(np.searchsorted(running, ranks[search] - below[search], "right"))
            if place == len(used):
                assert data.session is not None
                raise data.session.source.changed()
            below[search] += np.append([0], running)[place]
            low[search] = found.least[interval, used[place]]
            high[search] = found.greatest[interval, used[place]]
    return np.where(low & _SIGN, low ^ _SIGN, ~low).view(np.float64), below


def _histograms(
    preprocessing: Preprocessing, masses: _Masses, intervals: HostArray, bins: int, local: LocalData
) -> _Histograms:
    """`intervals` has a column, a least and a greatest key in each row."""
    columns, low, high = intervals.T
    widths, size = high - low, len(intervals) * bins
    steps = widths // np.uint64(bins) + np.uint64(1)
    counts = np.zeros((masses.limbs, size), np.uint64)
    least, greatest = np.full(size, ~np.uint64(0)), np.zeros(size, np.uint64)
    for values, weights, _ in tiles(local, preprocessing, len(intervals)):
        # A key below the interval wraps round to a large one, and a NaN's lies outside any.
        offsets = _keys(values)[columns] - low[:, None]
        interval, row = np.nonzero(offsets <= widths[:, None])
        offsets = offsets[interval, row]
        cells = interval * bins + (offsets // steps[interval]).astype(np.intp)
        keys = offsets + low[interval]
        np.minimum.at(least, cells, keys)
        np.maximum.at(greatest, cells, keys)
        if weights is None:
            np.add.at(counts[0], cells, np.uint64(1))
        else:
            for total, limb in zip(counts, masses.split(weights), strict=True):
                np.add.at(total, cells, limb[row])
    shape = len(intervals), bins
    return _Histograms(counts.reshape(-1, *shape), least.reshape(shape), greatest.reshape(shape))


def _keys(values: HostArray) -> HostArray:
    """Integers in the order of the float64 values."""
    bits = (values + 0.0).view(np.uint64)  # -0.0 becomes 0.0
    return np.where(bits & _SIGN, ~bits, bits | _SIGN)
