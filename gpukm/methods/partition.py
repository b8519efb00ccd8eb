"""The part of Lloyd's iteration that depends on where the rows live."""

import operator
from collections.abc import Callable, Mapping
from functools import partial

from gpukm.backends.protocol import Clusters, HostArray, Measure, Stopping
from gpukm.methods.descent import Descent, Iteration
from gpukm.methods.members import BoundedMembers, Members, Objective, members_of
from gpukm.methods.sample import TopRows
from gpukm.sources.dataset import Dataset, Here, Parts


class Partition:
    """The rows in their clusters. Each part of the data sums its own, and the totals are added."""

    settled = False  # converged by a rule of its own

    def __init__(self, dataset: Dataset, objective: Objective, members: Parts[Members]) -> None:
        self.dataset = dataset
        self.backend = dataset.backend
        self.objective = objective
        self.members = members
        self._labelled_by: HostArray | None = None

    def clusters(self, start: Descent, stopping: Stopping) -> Clusters:
        spherical = self.objective.measure == Measure.COSINE
        return self.backend.clusters(start.centers, self.objective.grid, stopping, spherical)

    def reassign(self, clusters: Clusters) -> None:
        """Give each row to its nearest centre, so that `clusters.sums` are the clusters' sums."""
        self._labelled_by = centers = self.backend.to_host(clusters.centers).copy()
        total = self.members.reduce(lambda members: members.total(centers), operator.add)
        clusters.sums.limbs[...] = self.backend.to_device(total)

    def farthest(self, clusters: Clusters, count: int) -> HostArray:
        """At most so many rows, those farthest from their centres, none weightless."""
        task = partial(_farthest, self._labelled_by, self.backend.to_host(clusters.centers), count)
        return self.members.reduce(task, TopRows.merge).rows

    def schedule(self, iteration: Callable[[], None]) -> Callable[[], None]:
        """A function that runs as many iterations as are worth starting without a look."""
        return iteration

    def record(self, iteration: Iteration) -> Iteration:
        """An iteration has ended; its line of the history may be added to."""
        return iteration

    def memory(self) -> Mapping[str, HostArray]:
        """What a resumed fit needs beside the centres."""
        return {}


def _farthest(
    labelled_by: HostArray | None, moved: HostArray, count: int, members: Members
) -> TopRows:
    backend, measure = members.holding.backend, members.objective.measure
    centers, top = backend.to_device(moved), TopRows.none(members.holding, count)
    for block, labels in members.blocks(labelled_by):
        costs = backend.to_host(backend.costs(block.rows, centers, labels, measure))
        if block.weights is not None:
            costs[backend.to_host(block.weights) == 0] = 0
        top = top.with_block(backend, block, costs)
    return top


class LocalPartition(Partition):
    """Rows in this process move within the clusters' own sums, with no wait for the device."""

    def __init__(self, dataset: Dataset, objective: Objective) -> None:
        assert dataset.local is not None
        self._own = members_of(dataset.local, objective)
        super().__init__(dataset, objective, Here(self._own))

    def reassign(self, clusters: Clusters) -> None:
        for _, assignment in self._own.assignments():
            assignment.follow(clusters)

    def schedule(self, iteration: Callable[[], None]) -> Callable[[], None]:
        if not isinstance(self._own, BoundedMembers):
            return iteration
        steps = min(assignment.steps_per_sync for _, assignment in self._own.kept)
        return partial(self.backend.repeat(iteration), steps)

    def record(self, iteration: Iteration) -> Iteration:
        # Only now is it known that a step which was started had work to do.
        self._own.holding.passes.count += isinstance(self._own, BoundedMembers)
        return iteration


def partition_of(dataset: Dataset, objective: Objective) -> Partition:
    if dataset.local is not None:
        return LocalPartition(dataset, objective)
    members = dataset.parts.map(partial(members_of, objective=objective, tallied=True))
    return Partition(dataset, objective, members)
