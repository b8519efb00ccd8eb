"""FEKM's pass: a table of anchors, their clusters' sums, and the rows near their boundaries.

An anchor is a set of k centres, and each of its clusters has an allowance. A row is *stable* if,
at every anchor, its runner-up is farther than its own centre by at least that allowance. For any
centres near enough to an anchor, a stable row then has the label that it has at the anchor.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpukm.backends.protocol import Assignment, Backend, Block, HostArray, Sums
from gpukm.methods.members import Members
from gpukm.methods.sample import subset
from gpukm.sources.holding import Pile

_OUTWARD = 1 + 2.0**-20
_AFTER_OVERFLOW = 0.9  # of the capacity


def drifts(centers: HostArray, anchor: HostArray) -> HostArray:
    """For each cluster, the most that a member's margin can have shrunk."""
    step = centers.astype(np.float64) - anchor
    moved = np.sqrt(np.einsum("ij,ij->i", step, step))
    return np.asarray((moved + moved.max()) * _OUTWARD)


class Anchors(NamedTuple):
    centers: list[HostArray]
    shape: HostArray  # the clusters' allowances are this times `scale`
    scale: float
    fleeting: bool = False  # the first serves only its own centres, and so needs no allowance

    def nearest(self, centers: HostArray) -> tuple[int, bool]:
        """The best anchor for these centres, and whether the stable rows keep their labels."""
        needed = np.array([(drifts(centers, anchor) / self.shape).max() for anchor in self.centers])
        serves = needed < self.scale
        serves[0] &= not self.fleeting
        serves |= [np.array_equal(centers, anchor) for anchor in self.centers]
        best = int(np.lexsort((needed, ~serves))[0])
        return best, bool(serves[best])

    def scores(
        self, backend: Backend, assignment: Assignment, sums: list[Sums] | None = None
    ) -> HostArray:
        """Moves a block from anchor to anchor. A row is stable up to the scale that it scores."""
        least: HostArray | float = np.inf
        for index, anchor in enumerate(self.centers):
            assignment.relabel(anchor, None if sums is None else sums[index])
            if index == 0 and self.fleeting:
                continue
            allowances = self.shape[backend.to_host(assignment.labels)]
            least = np.minimum(least, assignment.margins() / allowances)
        return np.asarray(least)

    def on(self, backend: Backend) -> "Anchors":
        return self._replace(centers=list(map(backend.to_device, self.centers)))

    @property
    def reserve(self) -> float:
        return float(self.scale * self.shape.max())


@dataclass(frozen=True)
class Harvest:
    scale: float  # lower than was asked for, if too many rows were near a boundary
    totals: HostArray  # [anchor, limb, cluster, column]: the sums of all the rows
    boundary: list[Block]

    def merge(self, other: "Harvest") -> "Harvest":
        return Harvest(
            min(self.scale, other.scale), self.totals + other.totals, self.boundary + other.boundary
        )


def harvest(anchors: Anchors, share: float, members: Members) -> Harvest:
    """Reads a holding once, and keeps at most `share` of its rows."""
    holding, objective = members.holding, members.objective
    backend, (n, d) = holding.backend, holding.shape
    assert members.sums is not None
    anchors = anchors.on(backend)
    steps = [objective.zero_sums(backend, d) for _ in anchors.centers]
    kept = _Boundary(backend, int(share * n), anchors.scale)
    for block, assignment in members.assignments(prune=len(steps) > 1, reserve=anchors.reserve):
        kept.offer(block, anchors.scores(backend, assignment, steps))
    # Each step holds only the rows that moved since the anchor before.
    totals = np.stack([backend.to_host(step.limbs) for step in steps])
    totals[0] += backend.to_host(members.sums.limbs)
    np.cumsum(totals, axis=0, out=totals)
    members.sums.limbs[...] = backend.to_device(totals[-1])
    boundary = [
        Block(
            holding.outgoing(block.rows),
            None if block.weights is None else holding.outgoing(block.weights),
        )
        for block in kept.blocks()
    ]
    return Harvest(kept.scale, totals, boundary)


class _Boundary:
    """The rows that score below `scale`, which is lowered whenever they would be too many."""

    def __init__(self, backend: Backend, capacity: int, scale: float) -> None:
        self.scale = scale
        self._backend, self._capacity = backend, capacity
        self._clear()

    def _clear(self) -> None:
        self._pile = Pile(self._backend, self._capacity)
        self._scores: list[HostArray] = []
        self._count = 0

    def offer(self, block: Block, scores: HostArray) -> None:
        wanted = scores[scores < self.scale]
        if self._count + len(wanted) > self._capacity:
            held, blocks = np.concatenate([np.zeros(0), *self._scores]), self._pile.blocks()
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
            self._pile.add(replace(subset(self._backend, block, chosen), start=self._count))
            self._scores.append(scores[chosen])
            self._count += len(chosen)

    def blocks(self) -> list[Block]:
        return self._pile.blocks()
