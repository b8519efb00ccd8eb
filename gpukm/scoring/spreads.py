"""The clusters' means and their spread about them, and the two indices that are made of those."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpukm.backends import active_host
from gpukm.backends.fixed_point import LIMB_BITS, MAX_LIMBS, Extent, FixedPointFormat
from gpukm.backends.numpy.reference import ordered_sum
from gpukm.backends.protocol import Backend, Block, HostArray, Measure, Stopping, Sums
from gpukm.backends.spans import spans
from gpukm.data.budget import least_budget
from gpukm.data.dataset import Dataset
from gpukm.data.local import LocalData
from gpukm.data.parts import add_pairs
from gpukm.data.stats import DataStats
from gpukm.scoring.labelling import LabelRows, pieces, positions_of

_TABLE_BYTES = 1 << 24


class Spreads(NamedTuple):
    """Of each cluster, in float64. An empty one has zeros."""

    weights: HostArray
    means: HostArray
    variances: HostArray  # the mean squared distance to the mean

    @property
    def inertia(self) -> float:
        return math.fsum(self.weights * self.variances)


def checked_bytes(k: int, d: int, budget: int) -> int:
    """`spreads_bytes`, or a MemoryError if the budget has no room for them."""
    size = spreads_bytes(k, d)
    if (least := least_budget(size)) > budget:
        raise MemoryError(
            f"the means of {k:,} clusters in {d:,} columns cannot be streamed: they need "
            f"{least:,} bytes, and the memory limit is {budget:,}. Raise memory_limit"
        )
    return size


def spreads_bytes(k: int, d: int) -> int:
    """For the sums, in their usual number of limbs, and a few copies of the means."""
    return 8 * 8 * k * (d + 1)


def cluster_spreads(
    data: Dataset, stats: DataStats, k: int, label: LabelRows, centers: HostArray | None = None
) -> Spreads:
    """Two passes; or one, with `centers` that are near the means and of the rows' centre type."""
    sums = _Pass(k, label, stats.sum_format)
    if centers is None:
        weights, means = _weights_and_means(sums.run(data)[0], stats.sum_format)
        centers = means.astype(data.center_dtype)
        squares = _Pass(k, label).with_costs(data, stats, centers, Measure.SQUARED).run(data)[1]
    else:
        limbs, squares = sums.with_costs(data, stats, centers, Measure.SQUARED).run(data)
        weights, means = _weights_and_means(limbs, stats.sum_format)
    variances = squares - ordered_sum(np.square(means - centers))
    return Spreads(weights, means, np.maximum(variances, 0))


def calinski_harabasz(weights: HostArray, means: HostArray, inertia: float, n: int) -> float:
    """The spread between clusters over that within: NaN for one cluster, and inf without any."""
    weights, means = weights[weights > 0], means[weights > 0]
    if (k := len(weights)) < 2:
        return math.nan
    means -= means[0].copy()  # so that nothing is lost far from the origin
    means -= ordered_sum((weights[:, None] * means).T) / math.fsum(weights)
    between = math.fsum(weights * ordered_sum(np.square(means, out=means)))
    return between * (n - k) / (inertia * (k - 1)) if inertia > 0 else math.inf


def davies_bouldin(data: Dataset, stats: DataStats, k: int, label: LabelRows) -> float:
    """The mean of each cluster's worst (radius + other's radius) / distance between their means.

    A radius is the mean distance to the mean. No cluster may be empty.
    """
    means = _weights_and_means(_Pass(k, label, stats.sum_format).run(data)[0], stats.sum_format)[1]
    radii = _Pass(k, label).with_costs(data, stats, means, Measure.EUCLIDEAN).run(data)[1]
    backend, worst = data.backend, np.empty(k)
    on_backend = backend.to_device(means)
    for span in spans(k, max(min(backend.budget // 64, _TABLE_BYTES) // (8 * k), 1)):
        table = backend.distances(on_backend[span], on_backend, Measure.EUCLIDEAN, np.float64)
        apart = backend.to_host(table)
        apart[apart == 0] = np.inf  # as in scikit-learn, clusters with one mean are no pair
        worst[span] = ((radii[span, None] + radii) / apart).max(axis=1)
    return math.fsum(worst) / k


@dataclass(frozen=True)
class _Pass:
    """Adds up each cluster's rows, or their distances to its centre, or both, in fixed point."""

    k: int
    label: LabelRows
    sum_format: FixedPointFormat | None = None
    cost_format: FixedPointFormat | None = None
    centers: HostArray | None = None
    measure: Measure = Measure.SQUARED

    def with_costs(
        self, data: Dataset, stats: DataStats, centers: HostArray, measure: Measure
    ) -> "_Pass":
        cost_format = _cost_format(data, stats.extent, centers, 1 + (measure == Measure.SQUARED))
        return replace(self, cost_format=cost_format, centers=centers, measure=measure)

    def run(self, data: Dataset) -> tuple[HostArray, HostArray]:
        """The limbs of the sums, and the mean distances."""
        sums, costs = data.parts.reduce(self._add_up, add_pairs)
        if self.cost_format:
            costs = _weights_and_means(costs, self.cost_format)[1][:, 0]
        return sums, costs

    def _add_up(self, local: LocalData) -> tuple[HostArray, HostArray]:
        backend, sums, costs = local.backend, None, None
        if self.sum_format:
            sums = _zero_sums(backend, self.sum_format, self.k, local.shape[1])
        with active_host() as host:
            if self.cost_format:
                costs = _zero_sums(host, self.cost_format, self.k, 1)
                centers = backend.to_device(self.centers)
            for block in pieces(local):
                found = self.label(backend, block.rows, positions_of(block))
                labels = backend.to_device(found, np.int32)
                if sums:
                    backend.add_rows(block, labels, sums)
                if costs:
                    is_wide = centers.dtype == np.float64
                    rows = backend.to_device(block.rows, np.float64) if is_wide else block.rows
                    column = backend.to_host(backend.costs(rows, centers, labels, self.measure))
                    weights = None if block.weights is None else backend.to_host(block.weights)
                    host.add_rows(Block(column[:, None], weights), backend.to_host(labels), costs)
        none = np.zeros(0)
        return backend.to_host(sums.limbs) if sums else none, costs.limbs if costs else none


def _cost_format(data: Dataset, values: Extent, centers: HostArray, power: int) -> FixedPointFormat:
    """For distances to this power. It holds them exactly, down to the least gap between values."""
    longest = 4 * max(values.largest, float(np.abs(centers).max())) * data.shape[1]
    shortest = min(values.smallest, longest) * 2.0**-53
    weights = np.ones(1) if data.weights is None else data.weights[data.weights > 0]
    heaviest, lightest = float(weights.max()), float(weights.min())
    found = FixedPointFormat.covering(
        Extent(longest**power, shortest**power), np.float64, Extent(heaviest, lightest)
    )
    # `covering` gives up on values below 1e-100, as the squares of valid distances may be.
    bits = 54 + power * (math.frexp(longest)[1] - math.frexp(shortest)[1] + 1)
    return replace(found, limbs=min(max(found.limbs, bits // LIMB_BITS + 1), MAX_LIMBS))


def _zero_sums(backend: Backend, sum_format: FixedPointFormat, k: int, d: int) -> Sums:
    return Sums(backend.zeros(sum_format.shape(k, d), np.int64), sum_format)


def _weights_and_means(
    limbs: HostArray, sum_format: FixedPointFormat
) -> tuple[HostArray, HostArray]:
    count, k, width = limbs.shape
    with active_host() as host:
        clusters = host.clusters(np.zeros((k, width - 1)), sum_format, Stopping(1, 0))
        clusters.sums = Sums(limbs, sum_format)
        clusters.recenter()
    exact = np.zeros(k, object)
    for limb in limbs[:, :, -1].astype(object):
        exact = (exact << LIMB_BITS) + limb
    weights = (exact / (1 << LIMB_BITS * (count - 1))).astype(np.float64)
    return weights / sum_format.weight_scale, clusters.centers
