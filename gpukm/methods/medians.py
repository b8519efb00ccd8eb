"""k-medians: Lloyd's iteration with Manhattan distances, and medians in place of means."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gpukm.backends.numpy.progress import HostClusters
from gpukm.backends.protocol import Backend, Block, Clusters, HostArray, Measure, Stopping
from gpukm.methods.descent import Descent
from gpukm.methods.lloyd import lloyd
from gpukm.methods.members import Members, Objective
from gpukm.methods.partition import Partition
from gpukm.methods.problem import Method, Problem, Settings, Solution
from gpukm.methods.sample import integer_masses
from gpukm.methods.starts import starts
from gpukm.sources.dataset import Dataset, Here


@dataclass(frozen=True)
class Medians(Method):
    metrics = {"manhattan": Measure.MANHATTAN}  # noqa: RUF012
    takes_sparse = streams = spreads = False

    def solve(self, dataset: Dataset, settings: Settings) -> Iterator[Solution]:
        problem = Problem.of(dataset, settings)
        for start in starts(problem, _MedianPartition):
            partition = _MedianPartition(dataset, problem.objective)
            descent = lloyd(partition, Descent(start), problem.stopping, problem.watch)
            yield problem.solution(partition.members, descent)


class _MedianPartition(Partition):
    def __init__(self, dataset: Dataset, objective: Objective) -> None:
        assert dataset.local is not None
        self._own = Members(dataset.local, objective)
        super().__init__(dataset, objective, Here(self._own))

    def clusters(self, start: Descent, stopping: Stopping) -> Clusters:
        (block,) = self._own.holding.kept or ()
        return _MedianClusters(self.backend, block, start.centers, stopping)  # type: ignore[return-value]

    def reassign(self, clusters: Clusters) -> None:
        assert isinstance(clusters, _MedianClusters)
        for _ in self._own.blocks(clusters.centers):
            clusters.labels = self._own.labels


class _MedianClusters(HostClusters):
    labels: HostArray

    def __init__(
        self, backend: Backend, block: Block, centers: HostArray, stopping: Stopping
    ) -> None:
        super().__init__(centers, stopping)
        self._backend, self._rows = backend, block.rows
        self._before = np.full(len(block), -1, np.int32)
        self._counted: HostArray = np.arange(len(block))
        self._masses = None
        if block.weights is not None:
            weights = backend.to_host(block.weights)
            self._counted = np.flatnonzero(weights)
            self._masses = integer_masses(weights, weights.max(), len(block))

    def recenter(self) -> None:
        """Only clusters that have gained or lost a row get new medians."""
        k, labels, before = (
            len(self.centers),
            self.labels[self._counted],
            self._before[self._counted],
        )
        self._before = self.labels.copy()
        sizes, moved = np.bincount(labels, minlength=k), labels != before
        changed = np.zeros(k + 1, bool)  # the last stands for no cluster
        changed[labels[moved]] = changed[before[moved]] = True
        if len(clusters := np.flatnonzero(changed[:k] & (sizes > 0))):
            among = np.flatnonzero(changed[labels])
            keys = labels[among].astype(np.min_scalar_type(k))  # narrow keys sort by radix
            members = self._counted[among[np.argsort(keys, kind="stable")]]
            offsets = np.append(0, np.cumsum(sizes[clusters]))
            masses = None if self._masses is None else self._masses[members]
            self.move(
                clusters,
                self._backend.to_host(self._backend.medians(self._rows, members, offsets, masses)),
            )
        self.end_iteration(np.flatnonzero(sizes == 0))
