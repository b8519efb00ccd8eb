"""The labels of one process's rows, from one iteration to the next."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from gpukm.backends.fixed_point import FixedPointFormat
from gpukm.backends.protocol import Array, Assignment, Block, HostArray, Measure, Sums, TransferOps
from gpukm.data.local import LocalData


@dataclass(frozen=True)
class Objective:
    """What a worker must know of the fit: how many clusters, their sums' format, and the cost."""

    k: int
    sum_format: FixedPointFormat
    measure: Measure

    @property
    def rounding_cost(self) -> float:
        """A row that costs no more is at its centre, and so cannot fill an empty cluster.

        The mean of equal places is brought to length 1 again, which may change its last bits.
        """
        return 2.0**-100 if self.measure == Measure.COSINE else 0.0

    def zero_sums(self, backend: TransferOps, d: int) -> Sums:
        return Sums(backend.zeros(self.sum_format.shape(self.k, d), np.int64), self.sum_format)


class Labels:
    """Labels on the host, which suits streamed rows.

    If `with_sums`, it also keeps the clusters' sums, and updates them for rows that change label.
    """

    def __init__(self, local: LocalData, objective: Objective, with_sums: bool = False) -> None:
        self.local = local
        self.objective = objective
        self.sums = objective.zero_sums(local.backend, local.shape[1]) if with_sums else None
        self._array: HostArray | None = None

    @property
    def array(self) -> Array:
        """A label for each row; -1 before the first pass."""
        if self._array is None:
            self._array = np.full(self.local.shape[0], -1, np.int32)
        return self._array

    def start_as(self, labels: HostArray) -> None:
        """Sets the labels before the first pass. The sums must already match them."""
        self._array = labels.copy()

    def assignments(
        self, *, prune: bool = False, reserve: float = 0.0
    ) -> Iterable[tuple[Block, Assignment]]:
        """One pass, in which the caller relabels each block through its `Assignment`."""
        backend, k = self.local.backend, self.objective.k
        for block, span in self.local.blocks_and_spans():
            before = backend.to_device(self.array[span])
            assignment = backend.assignment(block, k, before, prune=prune, reserve=reserve)
            yield block, assignment
            self.array[span] = backend.to_host(assignment.labels)

    def blocks(self, centers: Array | None = None) -> Iterator[tuple[Block, Array]]:
        """One pass over the blocks with their labels: by `centers` if given, or as they were."""
        backend, measure = self.local.backend, self.objective.measure
        if centers is None:
            for block, span in self.local.blocks_and_spans():
                yield block, backend.to_device(self.array[span])
            return
        centers = backend.to_device(centers)
        if self.sums is None:
            for block, span in self.local.blocks_and_spans():
                labels = backend.nearest(block.rows, centers, measure)
                self.array[span] = backend.to_host(labels)
                yield block, labels
        else:
            for block, assignment in self.assignments():
                assignment.relabel(centers, self.sums)
                yield block, assignment.labels

    def relabel(self, centers: Array) -> None:
        """The same pass, for a caller that has no use for the blocks."""
        for _ in self.blocks(centers):
            pass

    def sums_for(self, centers: Array) -> Array:
        """One pass, which returns the limbs of the sums of these centres' clusters."""
        assert self.sums is not None
        self.relabel(centers)
        return self.local.outgoing(self.sums.limbs)


class LabelsWithBounds(Labels):
    """Resident rows also keep Hamerly's or Yinyang's bounds, so that most can be skipped."""

    def __init__(self, local: LocalData, objective: Objective, with_sums: bool = False) -> None:
        super().__init__(local, objective, with_sums)
        self._assignments = [
            (block, local.backend.assignment(block, objective.k, prune=True))
            for block in local.resident or ()
        ]

    @property
    def array(self) -> Array:
        return self.local.backend.concatenate([each.labels for _, each in self._assignments])

    def start_as(self, labels: HostArray) -> None:
        first = 0
        for block, assignment in self._assignments:
            assignment.labels[...] = self.local.backend.to_device(
                labels[first : first + len(block)]
            )
            first += len(block)

    def assignments(
        self, *, prune: bool = False, reserve: float = 0.0
    ) -> Iterable[tuple[Block, Assignment]]:
        return self._assignments

    def blocks(self, centers: Array | None = None) -> Iterator[tuple[Block, Array]]:
        centers = None if centers is None else self.local.backend.to_device(centers)
        for block, assignment in self._assignments:
            if centers is not None:
                assignment.relabel(centers, self.sums)
            yield block, assignment.labels
        self.local.passes.count += 1


class FixedLabels(Labels):
    """Labels from elsewhere, such as a sketch, which no centres change."""

    def __init__(self, local: LocalData, objective: Objective, labels: Array) -> None:
        super().__init__(local, objective)
        self._array = local.backend.to_host(labels)

    def blocks(self, centers: Array | None = None) -> Iterator[tuple[Block, Array]]:
        return super().blocks()

    def sums_for(self, centers: Array) -> Array:
        return self.local.outgoing(self._own_sums().limbs)

    def unfixed(self) -> Labels:
        """Ordinary labels that start as these, so that only the rows which leave are moved."""
        labels = labels_for(self.local, self.objective)
        labels.start_as(self.array)
        labels.sums, self.sums = self._own_sums(), None
        return labels

    def _own_sums(self) -> Sums:
        if self.sums is None:
            sums = self.objective.zero_sums(self.local.backend, self.local.shape[1])
            for block, labels in self.blocks():
                self.local.backend.add_rows(block, labels, sums)
            self.sums = sums
        return self.sums


def labels_for(local: LocalData, objective: Objective, with_sums: bool = False) -> Labels:
    return (Labels if local.resident is None else LabelsWithBounds)(local, objective, with_sums)
