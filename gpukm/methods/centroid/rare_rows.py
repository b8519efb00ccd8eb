"""Adds to a uniform sample the rows that it would miss, although they matter.

At given centres, a row's

    sensitivity = (its cost / mean cost) + (mean cluster weight / its cluster's weight).

That is high for a row far from every centre, and for one in a small cluster. Such *rare* rows are
sampled in proportion to it, and replace the rare rows of the uniform sample, so that the sample's
cost still estimates that of all the rows.
"""

from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from gpukm.backends.protocol import Array, Backend, Block, HostArray, Measure, Rows
from gpukm.backends.randomness import key_for
from gpukm.data.dataset import Dataset
from gpukm.data.local import LocalData
from gpukm.data.sample import host_weights, integer_masses
from gpukm.data.stats import DataStats
from gpukm.methods.centroid.cost_sample import cost_sample
from gpukm.methods.centroid.labels import Objective

_RARE = 16  # a row is rare from this sensitivity up; the mean sensitivity is 2
_SHARE = 0.25  # the rare rows may add this fraction of the uniform sample's size
SAMPLE_COPIES = 2 * (1 + _SHARE)  # memory for the two samples, separate and then joined


class _Totals(NamedTuple):
    masses: HostArray  # the clusters' weights, as integers that add up in any order
    cost: Fraction
    highest_costs: HostArray  # the largest cost of a row in each cluster

    def merge(self, other: "_Totals") -> "_Totals":
        highest = np.maximum(self.highest_costs, other.highest_costs)
        return _Totals(self.masses + other.masses, self.cost + other.cost, highest)


def with_rare_rows(
    data: Dataset,
    stats: DataStats,
    sample: Block,
    objective: Objective,
    centers: HostArray,
    key: int,
) -> tuple[Block, Objective]:
    """The sample, and an objective whose sums suit its weights. Without rare rows, both as given.

    Unless the sample has all the rows, it takes a pass to look for them, and another to draw them.
    """
    backend, measure, n = data.backend, objective.measure, data.shape[0]
    if len(sample) == (n if data.weights is None else np.count_nonzero(data.weights)):
        return sample, objective
    heaviest = 1.0 if data.weights is None else float(data.weights.max())
    totals = data.reduce_blocks(partial(_totals, measure, heaviest, n), _Totals.merge, centers)
    used = totals.masses > 0
    smallness = used * (totals.masses.sum() / used.sum()) / np.maximum(totals.masses, 1)
    mean_cost = float(totals.cost / stats.weight) or np.inf
    if (totals.highest_costs / mean_cost + smallness).max() < _RARE:
        return sample, objective
    sensitivities = partial(_rare_sensitivities, measure, mean_cost, smallness)
    size = max(1, int(_SHARE * len(sample)))
    rare = cost_sample(data, sensitivities, centers, size, key_for(key, "rare rows"))
    if rare is None:
        return sample, objective
    weights = host_weights(backend, sample)
    weights = weights / np.cumsum(weights)[-1] * float(stats.weight)
    own = sensitivities(backend, sample.rows, backend.to_device(centers))
    weights[backend.to_host(own) > 0] = 0
    weights = backend.to_device(np.append(weights, rare.unbiased_weights))
    both = Block(backend.concatenate([sample.rows, rare.rows]), weights)
    return both, replace(objective, sum_format=Dataset.of(backend, both).stats().sum_format)


def _totals(
    measure: Measure, heaviest: float, n: int, local: LocalData, block: Block, centers: Array
) -> _Totals:
    backend = local.backend
    labels = backend.nearest(block.rows, centers, measure)
    costs = backend.costs(block.rows, centers, labels, measure)
    labels, weights = backend.to_host(labels), host_weights(backend, block)
    masses, highest = np.zeros(len(centers), np.int64), np.zeros(len(centers))
    np.add.at(masses, labels, integer_masses(weights, heaviest, n))
    np.maximum.at(highest, labels, backend.to_host(costs) * (weights > 0))
    return _Totals(masses, backend.total(costs, block.weights), highest)


def _rare_sensitivities(
    measure: Measure,
    mean_cost: float,
    smallness: HostArray,
    backend: Backend,
    rows: Rows,
    centers: Array,
) -> Array:
    """0 for a row that is not rare."""
    labels = backend.nearest(rows, centers, measure)
    costs = backend.to_host(backend.costs(rows, centers, labels, measure))
    # A row of weight 0 does not count towards the mean, so its ratio to the mean could overflow.
    sensitivities = np.minimum(costs, 1e200 * mean_cost) / mean_cost
    sensitivities += smallness[backend.to_host(labels)]
    return backend.to_device(sensitivities * (sensitivities >= _RARE))
