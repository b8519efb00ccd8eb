"""The silhouettes of a sample of the rows, each measured against the whole clusters.

Within the sample alone, a small cluster would have too few rows to give a mean distance.
"""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from gpukm.backends.fixed_point import Extent
from gpukm.backends.protocol import Array, Backend, Block, HostArray, Measure, Rows
from gpukm.backends.randomness import uniform
from gpukm.backends.spans import spans
from gpukm.data import cosine
from gpukm.data.dataset import Dataset
from gpukm.data.local import LocalData
from gpukm.data.sample import SampleIndices, host_weights
from gpukm.methods.centroid.scaled_distances import ScaledDistances

# Labels some rows, which have these positions in the data. It may be sent to workers.
LabelRows = Callable[[Backend, Rows, HostArray], Array]

# Past _ALL_ROWS rows, a large cluster is represented by a sample of at least _LEAST_MEMBERS.
_ALL_ROWS, _LEAST_MEMBERS = 50_000, 512
_TILE_VALUES = 1 << 19  # distances held at once
_POINT_VALUES, _MOST_POINTS = 1 << 21, 512  # limits on the sampled rows made dense at once
_TOTALS_BYTES = 1 << 27  # the most memory for the totals of one pass


@dataclass(frozen=True)
class _Clusterings:
    """Several fits, by k. Their clusters are numbered consecutively, one fit after another."""

    labellers: Mapping[int, LabelRows]

    @property
    def starts(self) -> HostArray:
        """Each fit's first cluster, and then the number of all clusters."""
        return np.cumsum([0, *self.labellers])

    def clusters(self, backend: Backend, rows: Rows, positions: HostArray) -> HostArray:
        """Each row's cluster in each fit: [row, fit]."""
        labels = [
            backend.to_host(each(backend, rows, positions)) for each in self.labellers.values()
        ]
        return np.asarray(np.column_stack(labels) + self.starts[:-1])

    def of_block(self, backend: Backend, block: Block, span: slice) -> HostArray:
        positions = block.start + np.arange(span.start, span.stop)
        return self.clusters(
            backend, _part(backend, block.rows, positions - block.start), positions
        )

    def span_rows(self, local: LocalData, block: Block) -> int:
        """How many of a block's rows to label at a time."""
        row_bytes = 64 * len(self.labellers) + 12 * (block.rows.size // len(block) + 1)
        return max(min(local.backend.budget // 16, 1 << 26) // row_bytes, 32)


@dataclass(frozen=True)
class _Members:
    """The rows that represent the clusters. They are drawn by position, whatever the blocks."""

    rates: HostArray | None  # per cluster: a row's probability / its weight. None keeps all rows
    sampled: HostArray  # the positions of the rows that are scored, which are always kept
    key: int

    def weights(self, own: HostArray, clusters: HostArray, positions: HostArray) -> HostArray:
        """weight / probability for a row that is drawn, and 0 for the others."""
        if self.rates is None:
            return own
        chances = np.minimum(np.ldexp(1.0, np.frexp(own * self.rates[clusters].max(axis=1))[1]), 1)
        chances[np.isin(positions, self.sampled)] = 1
        return np.where(uniform(self.key, positions) < chances, own / chances, 0)


def silhouettes(
    data: Dataset,
    indices: SampleIndices,
    labellers: Mapping[int, LabelRows],
    measure: Measure,
    extent: Extent,
    key: int,
) -> dict[int, float]:
    """The sample's mean silhouette for each k. The distances are computed once for all fits.

    `extent` is that of the rows. Under the cosine metric, rows have length 1 or are ignored.
    """
    backend, fits, sample = data.backend, _Clusterings(labellers), data.gather(indices)
    positions, shares = indices.positions, host_weights(backend, sample)
    if measure == Measure.COSINE:
        shares = shares * cosine.is_nonzero(backend, sample.rows)
    measure = Measure.EUCLIDEAN if measure == Measure.SQUARED else measure
    members = _Members(_rates(data, fits), positions, key)
    clusters, starts = fits.clusters(backend, sample.rows, positions), fits.starts
    weights = np.ones(len(sample)) if data.weights is None else data.weights[positions]

    widths = np.empty(clusters.shape)
    room = min(backend.budget // 16, _TOTALS_BYTES)
    for span in spans(len(sample), max(room // (8 * int(starts[-1])), 32)):
        points = backend.to_host(_part(backend, sample.rows, np.arange(span.start, span.stop)))
        task = partial(_totals, fits, members, points, measure, extent)
        totals = data.parts.reduce(task, operator.add)
        for fit, (first, end) in enumerate(pairwise(starts)):
            widths[span, fit] = _widths(
                totals[first:end], clusters[span, fit] - first, weights[span]
            )
    # The totals' last bits may depend on the blocks, so round to the distances' own float32.
    terms = widths.astype(np.float32) * shares[:, None]
    weight = math.fsum(shares) or math.nan
    return {k: math.fsum(own) / weight for k, own in zip(labellers, terms.T, strict=True)}


def _part(backend: Backend, rows: Rows, chosen: HostArray) -> Rows:
    """The rows at the ascending indices `chosen`, not copied if that is all of them."""
    return rows if len(chosen) == rows.shape[0] else backend.select(rows, chosen)


def _rates(data: Dataset, fits: _Clusterings) -> HostArray | None:
    if data.shape[0] <= _ALL_ROWS:
        return None
    masses = data.parts.reduce(partial(_masses, fits), operator.add)
    ks = np.diff(fits.starts)
    # Probabilities are rounded up to powers of two, to keep the totals exact. So ask for half.
    wanted = np.maximum(_ALL_ROWS // (2 * ks), _LEAST_MEMBERS).repeat(ks)
    return np.asarray(wanted / np.where(masses > 0, masses, 1))


def _masses(fits: _Clusterings, local: LocalData) -> HostArray:
    """Each cluster's weight."""
    masses = np.zeros(fits.starts[-1])
    for block in local.blocks():
        weights = host_weights(local.backend, block)
        for span in spans(len(block), fits.span_rows(local, block)):
            np.add.at(masses, fits.of_block(local.backend, block, span), weights[span, None])
    return masses


def _totals(
    fits: _Clusterings,
    members: _Members,
    points: Rows,
    measure: Measure,
    extent: Extent,
    local: LocalData,
) -> HostArray:
    """[cluster, point]: the sum of weight x distance. A last column has the sum of the weights."""
    backend, (count, d) = local.backend, points.shape
    totals, points = np.zeros((fits.starts[-1], count + 1)), backend.to_device(points)
    at_once = max(min(min(_POINT_VALUES, backend.budget // 256) // d, _MOST_POINTS, count), 1)
    tile_rows = max(min(_TILE_VALUES, backend.budget // 256) // at_once, 32)
    scaled = ScaledDistances(backend, points, measure, extent)
    for block in local.blocks():
        own_weights = host_weights(backend, block)
        for span in spans(len(block), fits.span_rows(local, block)):
            clusters, places = fits.of_block(backend, block, span), np.arange(span.start, span.stop)
            weights = members.weights(own_weights[span], clusters, block.start + places)
            kept = np.flatnonzero(weights)
            for tile in (kept[part] for part in spans(len(kept), tile_rows)):
                rows = _part(backend, block.rows, places[tile])
                present, membership = _membership(clusters[tile], weights[tile])
                totals[present, count] += membership.sum(axis=1)
                for strip in spans(count, at_once):
                    dense = backend.take(points, np.arange(strip.start, strip.stop))
                    totals[present, strip] += membership @ scaled.table(rows, dense)
    return totals


def _membership(clusters: HostArray, weights: HostArray) -> tuple[HostArray, csr_array]:
    """The clusters that some rows are in, and [cluster, row] with those rows' weights."""
    present, places = np.unique(clusters.ravel(), return_inverse=True)
    n, fits = clusters.shape
    return present, csr_array((weights.repeat(fits), (places, np.arange(n).repeat(fits))))


def _widths(totals: HostArray, labels: HostArray, weights: HostArray) -> HostArray:
    """The points' silhouettes under one fit. A lone row scores 0, and a lone cluster NaN."""
    totals, masses, each = totals[:, :-1], totals[:, -1], np.arange(len(labels))
    rest_of_cluster = masses[labels] - weights
    with np.errstate(divide="ignore", invalid="ignore"):
        own, others = totals[labels, each] / rest_of_cluster, totals / masses[:, None]
        others[labels, each] = others[masses == 0] = np.inf
        nearest = others.min(axis=0)
        widths = (nearest - own) / np.maximum(nearest, own)
    return np.where((rest_of_cluster > 0) & (np.maximum(nearest, own) > 0), widths, 0)
