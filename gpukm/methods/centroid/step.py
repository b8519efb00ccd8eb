"""The assignment step of Lloyd's iteration, which depends on where the rows live."""

import operator
from collections.abc import Callable, Mapping
from functools import partial

from gpukm.backends.protocol import Array, Clusters, HostArray, Measure, Stopping
from gpukm.data.dataset import Dataset
from gpukm.data.parts import LocalPart, Parts
from gpukm.data.sample import TopRows
from gpukm.methods.centroid.labels import Labels, LabelsWithBounds, Objective, labels_for
from gpukm.run.state import FitState, Iteration


class LloydStep:
    """Each process sums its own rows by cluster, and those sums are added up.

    FEKM, mini-batch k-means and k-medians are subclasses that assign or recentre differently.
    """

    converged = False  # by a stopping rule of the subclass's own

    def __init__(self, data: Dataset, objective: Objective, labels: Parts[Labels]) -> None:
        self.data = data
        self.backend = data.backend
        self.objective = objective
        self.labels = labels
        self._assigned_to: HostArray | None = None  # the centres, if `labels` may be out of date

    def begin(self, start: FitState, stopping: Stopping) -> Clusters:
        """The centres and their sums on the backend, ready for the first iteration."""
        spherical = self.objective.measure == Measure.COSINE
        return self.backend.clusters(start.centers, self.objective.sum_format, stopping, spherical)

    def assign(self, clusters: Clusters) -> None:
        """Gives each row to its nearest centre, and leaves the sums in `clusters.sums`."""
        self._assigned_to = centers = self.backend.to_host(clusters.centers).copy()
        clusters.sums.limbs[...] = self.backend.to_device(self.total_sums(centers))

    def total_sums(self, centers: HostArray) -> Array:
        """One pass, for the limbs of the sums of these centres' clusters."""
        return self.labels.reduce(lambda labels: labels.sums_for(centers), operator.add)

    def farthest_rows(self, clusters: Clusters, count: int) -> HostArray:
        """At most `count` rows of non-zero weight: those farthest from their centres."""
        task = partial(_farthest, self._assigned_to, self.backend.to_host(clusters.centers), count)
        return self.labels.reduce(task, TopRows.merge).rows

    def batched(self, iteration: Callable[[], None]) -> Callable[[], None]:
        """A function that runs as many iterations as the backend queues between two syncs."""
        return iteration

    def end_iteration(self, iteration: Iteration) -> Iteration:
        """Called once for each finished iteration. It may add to that iteration's history entry."""
        return iteration

    def state_arrays(self) -> Mapping[str, HostArray]:
        """What a resumed fit needs beside the centres."""
        return {}


def _farthest(
    assigned_to: HostArray | None, moved: HostArray, count: int, labels: Labels
) -> TopRows:
    backend, measure = labels.local.backend, labels.objective.measure
    centers, top = backend.to_device(moved), TopRows.none(labels.local, count)
    for block, own in labels.blocks(assigned_to):
        costs = backend.to_host(backend.costs(block.rows, centers, own, measure))
        costs[costs <= labels.objective.rounding_cost] = 0
        if block.weights is not None:
            costs[backend.to_host(block.weights) == 0] = 0
        top = top.with_block(backend, block, costs)
    return top


class LocalStep(LloydStep):
    """For rows in this process. Kernels update `clusters.sums` in place, so nothing waits."""

    def __init__(self, data: Dataset, objective: Objective) -> None:
        assert data.local is not None
        self._labels = labels_for(data.local, objective)
        super().__init__(data, objective, LocalPart(self._labels))

    def assign(self, clusters: Clusters) -> None:
        for _, assignment in self._labels.assignments():
            assignment.follow(clusters)

    def batched(self, iteration: Callable[[], None]) -> Callable[[], None]:
        if not isinstance(self._labels, LabelsWithBounds):
            return iteration
        steps = min(assignment.steps_per_sync for _, assignment in self._labels.assignments())
        return partial(self.backend.repeat(iteration), steps)

    def end_iteration(self, iteration: Iteration) -> Iteration:
        # Counted here, since iterations that were started after convergence read no rows.
        self._labels.local.passes.count += isinstance(self._labels, LabelsWithBounds)
        return iteration


def kmeans_step(data: Dataset, objective: Objective) -> LloydStep:
    """The plain k-means step for rows in memory, streamed, or on a cluster."""
    if data.local is not None:
        return LocalStep(data, objective)
    labels = data.parts.map(partial(labels_for, objective=objective, with_sums=True))
    return LloydStep(data, objective, labels)
