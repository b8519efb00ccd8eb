"""Which cluster each row is in: the part of Lloyd's iteration that depends on where rows live."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from gpukm.backends.protocol import Array, Backend, Block, Clusters, HostArray
from gpukm.sources.dataset import Dataset


class Partition(Protocol):
    dataset: Dataset

    @property
    def labels(self) -> Array: ...

    def reassign(self, clusters: Clusters) -> None:
        """Give each row to its nearest centre, so that `clusters.sums` are the clusters' sums."""

    def blocks(self, centers: Array | None = None) -> Iterator[tuple[Block, Array]]:
        """A pass over the rows with their labels, first renewed for `centers` if given."""

    def schedule(self, iteration: Callable[[], None]) -> Callable[[], None]:
        """A function that runs as many iterations as are worth starting without a look."""

    def record(self) -> None:
        """An iteration has ended."""


def partition_of(dataset: Dataset, k: int) -> Partition:
    return ResidentPartition(dataset, k) if dataset.resident else StreamedPartition(dataset, k)


def nearest(backend: Backend, block: Block, centers: Array) -> Array:
    assignment = backend.assignment(block, len(centers))
    assignment.relabel(centers)
    return assignment.labels


class ResidentPartition:
    """Rows that stay on the backend keep their bounds, and most are skipped."""

    def __init__(self, dataset: Dataset, k: int) -> None:
        self.dataset = dataset
        self._parts = [
            (block, dataset.backend.assignment(block, k, prune=True)) for block in dataset.blocks()
        ]
        dataset.count_passes(-1)  # setting up is part of the first iteration's pass

    @property
    def labels(self) -> Array:
        labels = [assignment.labels for _, assignment in self._parts]
        if len(labels) == 1:
            return labels[0]
        return np.concatenate([self.dataset.backend.to_host(part) for part in labels])

    def reassign(self, clusters: Clusters) -> None:
        for _, assignment in self._parts:
            assignment.follow(clusters)

    def blocks(self, centers: Array | None = None) -> Iterator[tuple[Block, Array]]:
        self.dataset.count_passes(1)
        for block, assignment in self._parts:
            if centers is not None:
                assignment.relabel(centers)
            yield block, assignment.labels

    def schedule(self, iteration: Callable[[], None]) -> Callable[[], None]:
        repeat = self.dataset.backend.repeat(iteration)
        steps = min(assignment.steps_per_look for _, assignment in self._parts)
        return lambda: repeat(steps)

    def record(self) -> None:
        self.dataset.count_passes(1)


class StreamedPartition:
    """Rows that are read anew keep only their labels, so only those that move are summed again."""

    def __init__(self, dataset: Dataset, k: int) -> None:
        self.dataset = dataset
        self.labels: HostArray = np.full(dataset.shape[0], -1, np.int32)
        self._k = k

    def reassign(self, clusters: Clusters) -> None:
        backend = self.dataset.backend
        for block, labels in self.blocks():
            assignment = backend.assignment(block, self._k, labels)
            assignment.follow(clusters)
            self.labels[block.span] = backend.to_host(assignment.labels)

    def blocks(self, centers: Array | None = None) -> Iterator[tuple[Block, Array]]:
        backend = self.dataset.backend
        for block in self.dataset.blocks():
            if centers is None:
                labels = backend.to_device(self.labels[block.span])
            else:
                labels = nearest(backend, block, centers)
                self.labels[block.span] = backend.to_host(labels)
            yield block, labels

    def schedule(self, iteration: Callable[[], None]) -> Callable[[], None]:
        return iteration

    def record(self) -> None:
        pass


class GivenPartition(StreamedPartition):
    """Labels from elsewhere, such as a sketch. One iteration over it finds its clusters' means."""

    def __init__(self, dataset: Dataset, k: int, labels: HostArray) -> None:
        super().__init__(dataset, k)
        self.labels[:] = labels

    def reassign(self, clusters: Clusters) -> None:
        for block, labels in self.blocks():
            self.dataset.backend.add_rows(block, labels, clusters.sums)
