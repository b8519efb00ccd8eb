"""k-medians: Lloyd's iteration with Manhattan distances, and medians in place of means."""

from dataclasses import dataclass

import numpy as np

from gpukm.backends.numpy.clusters import HostClusters
from gpukm.backends.protocol import Backend, Block, Clusters, HostArray, Stopping
from gpukm.data.dataset import Dataset
from gpukm.data.parts import LocalPart
from gpukm.data.sample import integer_masses
from gpukm.methods.centroid.labels import Labels, Objective
from gpukm.methods.centroid.lloyd import lloyd
from gpukm.methods.centroid.method import CentroidMethod
from gpukm.methods.centroid.problem import Problem, better, clustering
from gpukm.methods.centroid.starts import starts
from gpukm.methods.centroid.step import LloydStep
from gpukm.models.clustering import Clustering
from gpukm.run import Run
from gpukm.run.state import FitState

_MOST_ROUNDED_RATIO = 1024  # weights are rounded if largest / smallest is at most this


@dataclass(frozen=True, kw_only=True)
class Medians(CentroidMethod):
    """k-medians, which withstands outliers."""

    name = "medians"
    metrics = ("manhattan",)
    takes_sparse = streams = runs_on_cluster = False

    def fit(self, data: Dataset, run: Run) -> Clustering:
        problem, best = Problem.of(self, data, run), None
        for start in starts(problem, _MedianStep):
            step = _MedianStep(data, problem.objective)
            state = lloyd(step, FitState(start), problem.stopping, run)
            best = better(best, problem.solution(step.labels, state))
        return clustering(self, data, best)


class _MedianStep(LloydStep):
    def __init__(self, data: Dataset, objective: Objective) -> None:
        assert data.local is not None
        self._labels = Labels(data.local, objective)
        super().__init__(data, objective, LocalPart(self._labels))

    def begin(self, start: FitState, stopping: Stopping) -> Clusters:
        (block,) = self._labels.local.resident or ()
        return _MedianClusters(self.backend, block, start.centers, stopping)  # type: ignore[return-value]

    def assign(self, clusters: Clusters) -> None:
        assert isinstance(clusters, _MedianClusters)
        self._labels.relabel(clusters.centers)
        clusters.labels = self._labels.array


class _MedianClusters(HostClusters):
    """`Clusters` without sums: each centre moves to the median, by column, of its rows."""

    labels: HostArray

    def __init__(
        self, backend: Backend, block: Block, centers: HostArray, stopping: Stopping
    ) -> None:
        super().__init__(centers, stopping)
        self._backend, self._rows = backend, block.rows
        self._previous_labels = np.full(len(block), -1, np.int32)
        self._active: HostArray = np.arange(len(block))  # the rows of non-zero weight
        self._weights = None
        if block.weights is not None:
            self._weights = _rounded_weights(backend.to_host(block.weights))
            self._active = np.flatnonzero(self._weights)

    def recenter(self) -> None:
        """Only clusters that have gained or lost a row get new medians."""
        k = len(self.centers)
        labels, before = self.labels[self._active], self._previous_labels[self._active]
        self._previous_labels = self.labels.copy()
        sizes, moved = np.bincount(labels, minlength=k), labels != before
        changed = np.zeros(k + 1, bool)  # the last entry absorbs -1, the label at the start
        changed[labels[moved]] = changed[before[moved]] = True
        if len(clusters := np.flatnonzero(changed[:k] & (sizes > 0))):
            affected = np.flatnonzero(changed[labels])
            keys = labels[affected].astype(np.min_scalar_type(k))  # so that NumPy uses a radix sort
            members = self._active[affected[np.argsort(keys, kind="stable")]]
            offsets = np.append(0, np.cumsum(sizes[clusters]))
            weights = None if self._weights is None else self._weights[members]
            medians = self._backend.medians(self._rows, members, offsets, weights)
            self.move(clusters, self._backend.to_host(medians))
        self.end_iteration(np.flatnonzero(sizes == 0))


def _rounded_weights(weights: HostArray) -> HostArray:
    """Weights of similar size, rounded to integers with a relative error of at most n * 2**-49.

    Rounding can only decide a near tie, such as 0.1 + 0.2 against 0.3, but it is part of the bits
    that a given start must keep giving. Weights that differ more are returned as they are.
    """
    heaviest = weights.max()
    if heaviest > _MOST_ROUNDED_RATIO * weights[weights > 0].min():
        return weights
    return integer_masses(weights, heaviest, len(weights)).astype(np.float64)
