"""Lloyd's iteration: the one loop that every k-means method runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from gpukm.backends.fixed_point import Grid
from gpukm.backends.protocol import Clusters, HostArray, Stopping
from gpukm.methods.partition import Partition, partition_of
from gpukm.methods.problem import Iteration, Problem, Settings, Solution
from gpukm.methods.sample import TopRows
from gpukm.sources.dataset import Dataset


@dataclass(frozen=True)
class Lloyd:
    """Exact k-means."""

    def solve(self, dataset: Dataset, settings: Settings) -> Iterator[Solution]:
        problem = Problem.of(dataset, settings)
        for start in problem.starts():
            partition = partition_of(dataset, problem.k)
            yield solution(partition, lloyd(partition, start, problem.grid, problem.stopping))


class Descent(NamedTuple):
    centers: HostArray
    converged: bool
    history: tuple[Iteration, ...]
    unfilled: int


def lloyd(partition: Partition, start: HostArray, grid: Grid, stopping: Stopping) -> Descent:
    backend = partition.dataset.backend
    clusters = backend.clusters(start, grid, stopping)

    def iteration() -> None:
        partition.reassign(clusters)
        clusters.recenter()

    iterate = partition.schedule(iteration)
    history: list[Iteration] = []
    status = clusters.status()
    while not status.stopped:
        unfilled = 0
        if status.waits_for_refill:
            unfilled = _refill(partition, clusters)
        else:
            iterate()
        status = clusters.status()
        for shift in status.shifts:
            partition.record()
            history.append(Iteration(len(history) + 1, shift))
    return Descent(backend.to_host(clusters.centers), status.converged, tuple(history), unfilled)


def _refill(partition: Partition, clusters: Clusters) -> int:
    """Move empty clusters to the rows farthest from their centres. Returns how many found none."""
    dataset, backend = partition.dataset, partition.dataset.backend
    empty = clusters.empty()
    farthest = TopRows(dataset, len(empty))
    for block, labels in partition.blocks():
        costs = backend.to_host(backend.costs(block.rows, clusters.centers, labels))
        if dataset.weights is not None:
            costs[dataset.weights[block.span] == 0] = 0
        farthest.offer(block, costs)
    clusters.refill(empty[: len(farthest.rows)], farthest.rows)
    return len(empty) - len(farthest.rows)


def solution(partition: Partition, descent: Descent) -> Solution:
    """The last pass: label every row by the final centres, and add up what that costs."""
    backend = partition.dataset.backend
    centers = backend.to_device(descent.centers)
    inertia = Fraction(0)
    for block, labels in partition.blocks(centers):
        inertia += backend.total(backend.costs(block.rows, centers, labels), block.weights)
    return Solution(
        descent.centers,
        partition.labels,
        inertia,
        descent.converged,
        descent.history,
        descent.unfilled,
    )
