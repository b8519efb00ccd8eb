"""Which cluster each row of one holding is in."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gpukm.backends.fixed_point import FixedPointFormat
from gpukm.backends.protocol import Array, Assignment, Backend, Block, HostArray, Measure, Sums
from gpukm.sources.holding import Holding


@dataclass(frozen=True)
class Objective:
    k: int
    grid: FixedPointFormat
    measure: Measure

    def zero_sums(self, backend: Backend, d: int) -> Sums:
        return Sums(backend.zeros(self.grid.shape(self.k, d), np.int64), self.grid)


class Members:
    """Keeps only the labels, so that of rows read anew only those that move are summed again.

    If `tallied`, it also keeps its clusters' sums.
    """

    def __init__(self, holding: Holding, objective: Objective, tallied: bool = False) -> None:
        self.holding = holding
        self.objective = objective
        self.sums = objective.zero_sums(holding.backend, holding.shape[1]) if tallied else None
        self._labels: HostArray | None = None

    @property
    def labels(self) -> Array:
        if self._labels is None:
            self._labels = np.full(self.holding.shape[0], -1, np.int32)
        return self._labels

    def _stored(self) -> Iterator[tuple[Block, HostArray]]:
        first = 0
        for block in self.holding.blocks():
            yield block, self.labels[first : first + len(block)]
            first += len(block)

    def assignments(
        self, *, prune: bool = False, reserve: float = 0.0
    ) -> Iterator[tuple[Block, Assignment]]:
        """A pass in which the caller moves the rows."""
        backend = self.holding.backend
        for block, labels in self._stored():
            assignment = backend.assignment(
                block, self.objective.k, backend.to_device(labels), prune=prune, reserve=reserve
            )
            yield block, assignment
            labels[:] = backend.to_host(assignment.labels)

    def blocks(self, centers: Array | None = None) -> Iterator[tuple[Block, Array]]:
        """A pass over the rows with their labels, first renewed for `centers` if given."""
        backend, measure = self.holding.backend, self.objective.measure
        if centers is None:
            yield from ((block, backend.to_device(labels)) for block, labels in self._stored())
            return
        centers = backend.to_device(centers)
        if self.sums is None:
            for block, stored in self._stored():
                labels = backend.nearest(block.rows, centers, measure)
                stored[:] = backend.to_host(labels)
                yield block, labels
        else:
            for block, assignment in self.assignments():
                assignment.relabel(centers, self.sums)
                yield block, assignment.labels

    def total(self, centers: Array) -> Array:
        """The sums of the clusters that these centres make."""
        assert self.sums is not None
        for _ in self.blocks(centers):
            pass
        return self.holding.outgoing(self.sums.limbs)


class BoundedMembers(Members):
    """Rows that stay on the backend keep their bounds too, and most are skipped."""

    def __init__(self, holding: Holding, objective: Objective, tallied: bool = False) -> None:
        super().__init__(holding, objective, tallied)
        self.kept = [
            (block, holding.backend.assignment(block, objective.k, prune=True))
            for block in holding.kept or ()
        ]

    @property
    def labels(self) -> Array:
        return self.holding.backend.concatenate([each.labels for _, each in self.kept])

    def assignments(
        self, *, prune: bool = False, reserve: float = 0.0
    ) -> Iterator[tuple[Block, Assignment]]:
        yield from self.kept

    def blocks(self, centers: Array | None = None) -> Iterator[tuple[Block, Array]]:
        centers = None if centers is None else self.holding.backend.to_device(centers)
        for block, assignment in self.kept:
            if centers is not None:
                assignment.relabel(centers, self.sums)
            yield block, assignment.labels
        self.holding.passes.count += 1


class GivenMembers(Members):
    """Labels from elsewhere, such as a sketch, that no centres change."""

    def __init__(self, holding: Holding, objective: Objective, labels: Array) -> None:
        super().__init__(holding, objective)
        self._labels = holding.backend.to_host(labels)

    def blocks(self, centers: Array | None = None) -> Iterator[tuple[Block, Array]]:
        return super().blocks()

    def total(self, centers: Array) -> Array:
        backend = self.holding.backend
        sums = self.objective.zero_sums(backend, self.holding.shape[1])
        for block, labels in self.blocks():
            backend.add_rows(block, labels, sums)
        return self.holding.outgoing(sums.limbs)


def members_of(holding: Holding, objective: Objective, tallied: bool = False) -> Members:
    return (Members if holding.kept is None else BoundedMembers)(holding, objective, tallied)
