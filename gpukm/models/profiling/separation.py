"""How well a column tells the clusters apart: the share of its variation that they explain.

For numbers that is η² of the ranks, as in the Kruskal–Wallis test. With the values themselves, one
outlier in a cluster of its own would explain nearly all the variance of every column that it is
extreme in. Noise is left out.
"""

import numpy as np
from scipy.sparse import csc_array, issparse

from gpukm.backends.protocol import HostArray
from gpukm.backends.spans import spans
from gpukm.models.profiling.membership import Sample

_SPAN_VALUES = 1 << 16


def of_numbers(sample: Sample) -> HostArray:
    """For each column of the sample's rows. A NaN is left out."""
    members, d = np.flatnonzero(sample.labels >= 0), sample.rows.shape[1]
    numbers, clusters = np.unique(sample.labels[members], return_inverse=True)
    if len(numbers) < 2 or not d:
        return np.zeros(d)
    rows = csc_array(sample.rows[members]) if issparse(sample.rows) else sample.rows
    weights = sample.weights[members] / sample.weights[members].sum()
    found = []
    for span in spans(d, 1 + _SPAN_VALUES // max(rows.size // d, len(numbers))):
        columns = rows[:, span] if issparse(rows) else rows[members, span].astype(np.float64)
        found.append(_of_ranks(csc_array(columns), clusters, weights))
    return np.concatenate(found)


def _of_ranks(table: csc_array, clusters: HostArray, weights: HostArray) -> HostArray:
    """Ranks are counted from that of 0, so that a sparse column's zeros need none."""
    k, d = int(clusters.max()) + 1, table.shape[1]
    rows, columns, values = (
        table.indices,
        np.repeat(np.arange(d), np.diff(table.indptr)),
        table.data,
    )
    is_missing = np.isnan(values)
    absent = np.bincount(
        (columns * k + clusters[rows])[is_missing], weights[rows][is_missing], d * k
    )
    masses = np.bincount(clusters, weights, k) - absent.reshape(d, k)
    order = np.lexsort((values, columns))
    order = order[~is_missing[order] & (values[order] != 0)]
    rows, columns, values = rows[order], columns[order], values[order]
    own, totals = weights[rows], masses.sum(axis=1)

    starts_tie = (np.diff(columns, prepend=-1) != 0) | (np.diff(values, prepend=0) != 0)
    ties = np.cumsum(starts_tie) - 1
    tied = np.bincount(ties, own)
    stored, negative = np.bincount(columns, own, d), np.bincount(columns, own * (values < 0), d)
    ranks = (np.cumsum(tied) - tied / 2)[ties] - (np.cumsum(stored) - stored + negative)[columns]
    ranks += np.sign(values) * (totals - stored)[columns] / 2

    sums = np.bincount(columns * k + clusters[rows], own * ranks, d * k).reshape(d, k)
    of_mean = _ratio(np.square(sums.sum(axis=1)), totals)
    between = _ratio(np.square(sums), masses).sum(axis=1) - of_mean
    whole = np.bincount(columns, own * np.square(ranks), d) - of_mean
    # Rounded, so that columns which separate equally well keep their order.
    return _ratio(between, whole).clip(0, 1).round(9)


def of_categories(masses: HostArray, n: int) -> float:
    """Goodman and Kruskal's τ, in the direction in which it is larger.

    `masses` is [cluster, category], of n rows. One direction alone would be small for the 50
    states in five regions, and the other for two sexes in 50 clusters.
    """
    return round(max(_tau(masses, n), _tau(masses.T, n)), 9)


def _tau(masses: HostArray, n: int) -> float:
    """Of the table's column, given its row; less what so many rows would explain by chance."""
    given, total = masses.sum(axis=1), masses.sum()
    if not total or n <= (count := np.count_nonzero(given)):
        return 0.0
    within = 1 - _ratio(np.square(masses / total).sum(axis=1), given / total).sum()
    if (whole := 1 - np.square(masses.sum(axis=0) / total).sum()) < 1e-12:
        return 0.0
    return float(np.clip(1 - within / whole * (n - 1) / (n - count), 0, 1))


def _ratio(numerators: HostArray, denominators: HostArray) -> HostArray:
    """0 where only rounding keeps a denominator from 0. They are at most 1."""
    ratios = np.zeros(numerators.shape)
    return np.divide(numerators, denominators, ratios, where=denominators > 1e-12)
