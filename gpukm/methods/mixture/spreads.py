"""The scale of each column, from which the default regulariser and one of the starts follow.

A column's variance would not do: far groups, or one outlier, make it much larger than that of any
component. Nor would the variances within a start's clusters, as likelihoods could then not be
compared between starts, or between values of k.
"""

from functools import cached_property

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.backends.randomness import uniform
from gpukm.data.dataset import Dataset
from gpukm.data.preprocessing.moments import column_totals
from gpukm.data.preprocessing.transform import Preprocessing
from gpukm.data.sample import SampleIndices

_SAMPLE_VALUES = 1 << 20
_SAMPLE_ROWS = 128, 1024  # the fewest and the most
_GROUP_GAP = 64  # a gap of more than this many median gaps separates two groups of values
_ROUNDING = 8  # units in the last place: values that differ by no more are one value


def sample_size(d: int) -> int:
    fewest, most = _SAMPLE_ROWS
    return max(fewest, min(_SAMPLE_VALUES // d, most))


class ColumnSpreads:
    """The spreads of validated rows, computed on first use."""

    def __init__(self, data: Dataset) -> None:
        self._data = data

    @cached_property
    def sample(self) -> HostArray:
        """Rows drawn by weight, so that whole weights give the sample that repeated rows do."""
        data = self._data
        (n, d), weights = data.shape, data.weights
        draws = np.arange(sample_size(d))
        quantiles = (draws + uniform(0, draws)) / len(draws)
        if weights is None:
            drawn = (quantiles * n).astype(np.int64)
        else:
            ends = np.cumsum(weights)
            drawn = ends.searchsorted(quantiles * ends[-1], "right")
        positions, places = np.unique(drawn, return_inverse=True)
        rows = data.gather(SampleIndices(positions, None)).rows
        return np.asarray(data.backend.to_host(rows)[places])

    @cached_property
    def sampled(self) -> HostArray:
        """Each column's spread within its groups of values; 0 if the sample has only one value."""
        return np.array([_spread(column) for column in self.sample.T])

    @cached_property
    def tied_fractions(self) -> HostArray:
        """For each column, the fraction of the sample that has its commonest value."""
        most = [np.unique(column, return_counts=True)[1].max() for column in self.sample.T]
        return np.where(self.sampled > 0, np.divide(most, len(self.sample)), 1)

    def of_all_columns(self) -> HostArray:
        """The spreads, all above 0. A column that is constant in the sample takes a pass over X."""
        spreads = self.sampled
        if spreads.all():
            return spreads
        totals = column_totals(self._data, Preprocessing(), sums=False)
        spreads = np.where(spreads > 0, spreads, _ranges(totals.least, totals.greatest) / 2)
        # A constant column takes the smallest of the others' spreads, which swamps no variance.
        least = spreads[spreads > 0].min() if spreads.any() else np.abs(totals.least).max() or 1
        return np.where(spreads > 0, spreads, least)


def _spread(column: HostArray) -> float:
    """Half the width of a typical group of its distinct values: near σ for a normal column."""
    values = np.unique(column).astype(np.float64)
    gaps = np.diff(values)
    gaps = gaps[gaps > _ROUNDING * np.finfo(np.float64).eps * np.abs(values[1:])]
    if not len(gaps) or not _ranges(values[0], values[-1]):
        return 0.0
    gap = _lower_median(gaps)
    lengths = np.diff(np.flatnonzero(gaps > _GROUP_GAP * gap), prepend=-1, append=len(gaps)) - 1
    return gap * _lower_median(lengths.repeat(lengths)) / 2


def _lower_median(values: HostArray) -> float:
    return float(np.sort(values)[(len(values) - 1) // 2])


def _ranges(least: HostArray, greatest: HostArray) -> HostArray:
    """The columns' ranges; 0 if only rounding separates the ends, as in a sum of percentages."""
    with np.errstate(over="ignore"):
        is_narrow = (least.astype(np.float32) == least) & (greatest.astype(np.float32) == greatest)
    unit = np.where(is_narrow, np.finfo(np.float32).eps, np.finfo(np.float64).eps) * np.abs(least)
    return np.where(greatest - least > _ROUNDING * unit, greatest - least, 0)
