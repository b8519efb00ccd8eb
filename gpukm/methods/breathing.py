"""A way out of local optima, after Fritzke's breathing k-means.

Add centres where the cost is highest, settle, remove those that are missed least, and settle
again. It runs on a sample, and what it finds is one more start for the fit.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpukm.backends.error_bound import unit_scale
from gpukm.backends.protocol import Backend, Block, HostArray, Measure, Stopping
from gpukm.backends.randomness import uniform
from gpukm.methods.descent import Descent
from gpukm.methods.lloyd import lloyd
from gpukm.methods.members import Objective
from gpukm.methods.partition import Partition
from gpukm.methods.sample import Picks, dense_rows, host_weights, subset
from gpukm.sources.dataset import Dataset

PartitionType = Callable[[Dataset, Objective], Partition]

_LEAST_ROWS = 4096
_ROWS_PER_CENTER = 64
_DEPTH = 5  # centres added in a breath, until that stops helping
_SETTLING = Stopping(max_iter=4, shift=0.0)
_WORTHWHILE = 2e-3  # the least share of the cost that a breath must save
_RANKED_VALUES = 1 << 20


class _State(NamedTuple):
    centers: HostArray
    labels: HostArray
    costs: HostArray  # each row's, weighted
    cost: float


def breathe(
    backend: Backend,
    sample: Block,
    objective: Objective,
    partition: PartitionType,
    start: HostArray,
    key: int,
) -> HostArray:
    size = max(_LEAST_ROWS, _ROWS_PER_CENTER * objective.k)
    if size < len(sample):
        sample = subset(backend, sample, Picks.draw(len(sample), size, None, key).positions)
    search = _Search(backend, sample, objective, partition)
    best, depth, breath = search.settled(start), min(_DEPTH, objective.k - 1), 0
    while depth > 0 and best.cost > 0:
        breath += 1
        added = search.beside_the_costliest(
            best, depth, uniform(key, np.arange(len(sample)), [breath])
        )
        crowded = search.descend(np.concatenate([best.centers, added]))
        trial = search.settled(search.without_the_least_useful(crowded, len(added)))
        depth -= not trial.cost < best.cost * (1 - _WORTHWHILE)
        best = trial if trial.cost < best.cost else best
    return best.centers


class _Search:
    def __init__(
        self, backend: Backend, sample: Block, objective: Objective, partition: PartitionType
    ) -> None:
        self._backend, self._sample = backend, sample
        self._objective, self._partition = objective, partition
        self._weights = host_weights(backend, sample)
        self._scale = unit_scale(backend.extent(sample.rows).largest, np.float64)  # for float32

    def descend(self, centers: HostArray) -> HostArray:
        dataset, objective = Dataset.of(self._backend, self._sample), self._objective
        partition = self._partition(dataset, replace(objective, k=len(centers)))
        return lloyd(partition, Descent(centers), _SETTLING).centers

    def settled(self, centers: HostArray) -> _State:
        backend, rows, measure = self._backend, self._sample.rows, self._objective.measure
        centers = self.descend(centers)
        targets = backend.to_device(centers)
        labels = backend.nearest(rows, targets, measure)
        costs = backend.to_host(backend.costs(rows, targets, labels, measure)) * self._weights
        return _State(centers, backend.to_host(labels), costs, float(np.cumsum(costs)[-1]))

    def beside_the_costliest(self, state: _State, count: int, chances: HostArray) -> HostArray:
        """A row from each of the costliest clusters, drawn in proportion to its cost."""
        totals = np.bincount(state.labels, state.costs)
        costliest = np.argsort(-totals, kind="stable")[: min(count, np.count_nonzero(totals))]
        keys = state.costs / chances
        chosen = [np.where(state.labels == cluster, keys, 0).argmax() for cluster in costliest]
        return dense_rows(self._backend, self._sample.rows, np.array(chosen))

    def without_the_least_useful(self, centers: HostArray, count: int) -> HostArray:
        """Two close centres each seem useless, so the heir of a removed one is spared."""
        first, second, loss = self._two_nearest(centers)
        usefulness = np.bincount(first, loss * self._weights, len(centers))
        left = np.arange(len(centers))
        for _ in range(count):
            removed = int(left[usefulness[left].argmin()])
            usefulness[np.bincount(second[first == removed], minlength=1).argmax()] = np.inf
            left = left[left != removed]
        return centers[left]

    def _two_nearest(self, centers: HostArray) -> tuple[HostArray, ...]:
        """Each row's nearest centre, its second, and how much more that one costs."""
        backend, rows, measure = self._backend, self._sample.rows, self._objective.measure
        targets, parts = backend.to_device(centers), []
        scale = self._scale ** (1 if measure == Measure.MANHATTAN else 2)
        step = max(1, _RANKED_VALUES // len(centers))
        for start in range(0, len(self._sample), step):
            part = backend.distances(
                rows[start : start + step], targets, measure, np.float32, scale
            )
            table = backend.to_host(part)
            first, each = table.argmin(axis=1), np.arange(len(table))
            least = table[each, first]
            table[each, first] = np.inf
            second = table.argmin(axis=1)
            parts.append((first, second, table[each, second] - least))
        return tuple(np.concatenate(arrays) for arrays in zip(*parts, strict=True))
