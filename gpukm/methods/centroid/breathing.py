"""A way out of local optima, after Fritzke's breathing k-means.

A breath adds centres where the cost is highest, iterates, removes the centres whose loss costs
least, and iterates again. It runs on a sample, and what it finds is one more start for the fit.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpukm.backends.protocol import Backend, Block, HostArray, Stopping
from gpukm.backends.randomness import uniform
from gpukm.backends.spans import spans
from gpukm.data.dataset import Dataset
from gpukm.data.sample import SampleIndices, dense_rows, host_weights, subset
from gpukm.methods.centroid.labels import Objective
from gpukm.methods.centroid.lloyd import lloyd
from gpukm.methods.centroid.scaled_distances import ScaledDistances
from gpukm.methods.centroid.step import LloydStep
from gpukm.methods.centroid.two_nearest import TwoNearest, two_nearest
from gpukm.run.state import FitState

MakeStep = Callable[[Dataset, Objective], LloydStep]

_LEAST_ROWS = 4096
_ROWS_PER_CENTER = 64
_DEPTH = 5  # centres added in a breath, until that stops helping
_FEW_ITERATIONS = Stopping(max_iter=4, shift=0.0)
_WORTHWHILE = 2e-3  # the smallest fraction of the cost that a breath must save
_TABLE_VALUES = 1 << 20  # distances held at once


class _Trial(NamedTuple):
    centers: HostArray
    labels: HostArray
    costs: HostArray  # each row's, weighted
    cost: float


def breathing_rows(k: int) -> int:
    return max(_LEAST_ROWS, _ROWS_PER_CENTER * k)


def breathing_sample(backend: Backend, sample: Block, k: int, key: int) -> Block:
    """The part of a uniform sample that the search needs."""
    if (size := breathing_rows(k)) >= len(sample):
        return sample
    return subset(backend, sample, SampleIndices.draw(len(sample), size, None, key).positions)


def breathe(
    backend: Backend,
    sample: Block,
    objective: Objective,
    make_step: MakeStep,
    start: HostArray,
    key: int,
) -> HostArray:
    search = _Search(backend, sample, objective, make_step)
    best, depth, breath = search.trial_from(start), min(_DEPTH, objective.k - 1), 0
    while depth > 0 and best.cost > 0:
        breath += 1
        added = search.rows_to_add(best, depth, uniform(key, np.arange(len(sample)), [breath]))
        crowded = search.iterated(np.concatenate([best.centers, added]))
        trial = search.trial_from(search.without_least_useful(crowded, len(added)))
        if not trial.cost < best.cost * (1 - _WORTHWHILE):
            depth -= 1
        best = trial if trial.cost < best.cost else best
    return best.centers


class _Search:
    def __init__(
        self, backend: Backend, sample: Block, objective: Objective, make_step: MakeStep
    ) -> None:
        self._backend, self._sample = backend, sample
        self._objective, self._make_step = objective, make_step
        self._weights = host_weights(backend, sample)
        extent = backend.extent(sample.rows)
        self._distances = ScaledDistances(backend, sample.rows, objective.measure, extent)

    def iterated(self, centers: HostArray) -> HostArray:
        data, objective = Dataset.of(self._backend, self._sample), self._objective
        step = self._make_step(data, replace(objective, k=len(centers)))
        return lloyd(step, FitState(centers), _FEW_ITERATIONS).centers

    def trial_from(self, centers: HostArray) -> _Trial:
        backend, rows, measure = self._backend, self._sample.rows, self._objective.measure
        centers = self.iterated(centers)
        targets = backend.to_device(centers)
        labels = backend.nearest(rows, targets, measure)
        costs = backend.to_host(backend.costs(rows, targets, labels, measure)) * self._weights
        return _Trial(centers, backend.to_host(labels), costs, float(np.cumsum(costs)[-1]))

    def rows_to_add(self, state: _Trial, count: int, chances: HostArray) -> HostArray:
        """A row from each of the costliest clusters, drawn in proportion to its cost."""
        totals = np.bincount(state.labels, state.costs)
        costliest = np.argsort(-totals, kind="stable")[: min(count, np.count_nonzero(totals))]
        keys = state.costs / chances
        chosen = [np.where(state.labels == cluster, keys, 0).argmax() for cluster in costliest]
        return dense_rows(self._backend, self._sample.rows, np.array(chosen))

    def without_least_useful(self, centers: HostArray, count: int) -> HostArray:
        """Removes the centres whose loss costs least.

        Of two close centres each seems useless, so one that takes over a removed one's rows is
        kept.
        """
        first, second, near, next_nearest = self._two_nearest(centers)
        loss = next_nearest - near  # what a row would cost more without its centre
        usefulness = np.bincount(first, loss * self._weights, len(centers))
        left = np.arange(len(centers))
        for _ in range(count):
            removed = int(left[usefulness[left].argmin()])
            usefulness[np.bincount(second[first == removed], minlength=1).argmax()] = np.inf
            left = left[left != removed]
        return centers[left]

    def _two_nearest(self, centers: HostArray) -> TwoNearest:
        targets = self._backend.to_device(centers)
        return two_nearest(
            self._distances.table(self._sample.rows[span], targets)
            for span in spans(len(self._sample), _TABLE_VALUES // len(centers))
        )
