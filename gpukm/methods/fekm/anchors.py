"""FEKM's pass: a table of anchors, their clusters' sums, and the rows near their boundaries.

An *anchor* is a set of k centres, with an *allowance* for each cluster.
A row's *margin* is how much farther its second nearest centre is than its nearest. A row is
*stable* if at every anchor its margin is at least its cluster's allowance, and otherwise it is a
*boundary* row. By the triangle inequality, centres near enough to an anchor give a stable row the
label that it has at that anchor, so only the boundary rows need to be kept.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpukm.backends.protocol import Assignment, Backend, Block, HostArray, Sums
from gpukm.data.local import BlockJoiner
from gpukm.data.sample import subset
from gpukm.methods.centroid.labels import Labels

_OUTWARD = 1 + 2.0**-20  # covers rounding
_AFTER_OVERFLOW = 0.9  # after an overflow, boundary rows fill this fraction of the capacity


def drifts(centers: HostArray, anchor: HostArray) -> HostArray:
    """For each cluster, the most that its rows' margins can have shrunk since the anchor."""
    step = centers.astype(np.float64) - anchor
    moved = np.sqrt(np.einsum("ij,ij->i", step, step))
    return np.asarray((moved + moved.max()) * _OUTWARD)


class Anchors(NamedTuple):
    centers: list[HostArray]
    radii: HostArray  # the clusters' allowances are these times `scale`
    scale: float
    first_is_exact: bool = False  # the first anchor is used only at equal centres: no allowance

    def nearest(self, centers: HostArray) -> tuple[int, bool]:
        """The best anchor for these centres, and whether the stable rows keep their labels."""
        needed = np.array([(drifts(centers, anchor) / self.radii).max() for anchor in self.centers])
        serves = needed < self.scale
        serves[0] &= not self.first_is_exact
        serves |= [np.array_equal(centers, anchor) for anchor in self.centers]
        best = int(np.lexsort((needed, ~serves))[0])
        return best, bool(serves[best])

    def scores(
        self, backend: Backend, assignment: Assignment, sums: list[Sums] | None = None
    ) -> HostArray:
        """Labels a block at each anchor. Returns the largest scale at which each row is stable."""
        least: HostArray | float = np.inf
        for index, anchor in enumerate(self.centers):
            assignment.relabel(anchor, None if sums is None else sums[index])
            if index == 0 and self.first_is_exact:
                continue
            allowances = self.radii[backend.to_host(assignment.labels)]
            least = np.minimum(least, assignment.margins() / allowances)
        return np.asarray(least)

    def on(self, backend: Backend) -> "Anchors":
        return self._replace(centers=list(map(backend.to_device, self.centers)))

    @property
    def reserve(self) -> float:
        """The largest allowance. Margins below it must be computed, not merely bounded."""
        return float(self.scale * self.radii.max())


@dataclass(frozen=True)
class PassResult:
    scale: float  # lower than was asked for, if too many rows were near a boundary
    totals: HostArray  # [anchor, limb, cluster, column]: the sums of all the rows
    boundary: list[Block]

    def merge(self, other: "PassResult") -> "PassResult":
        return PassResult(
            min(self.scale, other.scale), self.totals + other.totals, self.boundary + other.boundary
        )


def anchored_pass(anchors: Anchors, share: float, labels: Labels) -> PassResult:
    """Reads one process's rows once, and keeps at most `share` of them as boundary rows."""
    local, objective = labels.local, labels.objective
    backend, (n, d) = local.backend, local.shape
    assert labels.sums is not None
    anchors = anchors.on(backend)
    steps = [objective.zero_sums(backend, d) for _ in anchors.centers]
    kept = _BoundaryRows(backend, int(share * n), anchors.scale)
    for block, assignment in labels.assignments(prune=len(steps) > 1, reserve=anchors.reserve):
        kept.offer(block, anchors.scores(backend, assignment, steps))
    # Each step holds only the rows that moved since the anchor before.
    totals = np.stack([backend.to_host(step.limbs) for step in steps])
    totals[0] += backend.to_host(labels.sums.limbs)
    np.cumsum(totals, axis=0, out=totals)
    labels.sums.limbs[...] = backend.to_device(totals[-1])
    boundary = [
        Block(
            local.outgoing(block.rows),
            None if block.weights is None else local.outgoing(block.weights),
        )
        for block in kept.blocks()
    ]
    return PassResult(kept.scale, totals, boundary)


class _BoundaryRows:
    """Keeps the rows whose score is below `scale`, and lowers `scale` if they are too many."""

    def __init__(self, backend: Backend, capacity: int, scale: float) -> None:
        self.scale = scale
        self._backend, self._capacity = backend, capacity
        self._clear()

    def _clear(self) -> None:
        self._joiner = BlockJoiner(self._backend, self._capacity)
        self._scores: list[HostArray] = []
        self._count = 0

    def offer(self, block: Block, scores: HostArray) -> None:
        wanted = scores[scores < self.scale]
        if self._count + len(wanted) > self._capacity:
            held, blocks = np.concatenate([np.zeros(0), *self._scores]), self._joiner.blocks()
            rank = int(_AFTER_OVERFLOW * self._capacity)
            self.scale = float(np.partition(np.append(held, wanted), rank)[rank])
            self._clear()
            while blocks:  # one at a time, so that its memory is free for the next
                earlier = blocks.pop(0)
                self._add(earlier, held[: len(earlier)])
                held = held[len(earlier) :]
        self._add(block, scores)

    def _add(self, block: Block, scores: HostArray) -> None:
        if len(chosen := np.flatnonzero(scores < self.scale)):
            self._joiner.add(replace(subset(self._backend, block, chosen), start=self._count))
            self._scores.append(scores[chosen])
            self._count += len(chosen)

    def blocks(self) -> list[Block]:
        return self._joiner.blocks()
