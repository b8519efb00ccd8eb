"""The last labelling, and the rows that it finds for centres which have none."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from gpukm.backends.protocol import Block, HostArray, Measure, center_dtype
from gpukm.data import cosine
from gpukm.data.local import LocalData
from gpukm.data.parts import Parts
from gpukm.data.sample import dense_rows, highest, host_weights
from gpukm.methods.centroid.problem import Problem, Solution
from gpukm.methods.multilevel.labels import ProbedLabels
from gpukm.run.state import FitState

_SPARE_ROWS = 16, 1 / 32  # a pass keeps so many rows, plus this share of k, for empty clusters


class Farthest(NamedTuple):
    """Rows that are far from their centres, the farthest first; ties go to the lowest row.

    No two have the same cluster and cost, so no two are equal.
    """

    costs: HostArray
    positions: HostArray
    clusters: HostArray
    rows: HostArray

    def merge(self, other: "Farthest", most: int) -> "Farthest":
        both = Farthest(*map(np.concatenate, zip(self, other, strict=True)))
        order = np.lexsort((both.positions, -both.costs))
        best = _distinct(order, both.costs, both.clusters)[:most]
        return Farthest(*(each[best] for each in both))


class Tally(NamedTuple):
    cost: Fraction  # of squared distances
    has_rows: HostArray  # for each cluster; rows of weight 0 do not count
    farthest: Farthest

    def merge(self, other: "Tally") -> "Tally":
        farthest = self.farthest.merge(other.farthest, _most_spare(len(self.has_rows)))
        return Tally(self.cost + other.cost, self.has_rows | other.has_rows, farthest)


@dataclass(frozen=True)
class Labelled:
    """One process's rows, with their labels at these centres, after these moves.

    A cluster keeps each earlier one of these, so they share their `centers`.
    """

    local: LocalData
    centers: HostArray
    labels: HostArray
    tally: Tally
    moves: tuple[tuple[HostArray, HostArray], ...] = ()  # some clusters, and their new centres


def exactly(centers: HostArray, local: LocalData) -> Labelled:
    backend = local.backend
    on_backend = backend.to_device(centers)
    blocks = ((b, backend.to_host(backend.nearest(b.rows, on_backend))) for b in local.blocks())
    return _tallied(local, centers, blocks)


def as_probed(stamp: int | None, centers: HostArray, labels: ProbedLabels) -> Labelled:
    return _tallied(labels.local, centers, labels.blocks_at(stamp, centers))


def solution(problem: Problem, state: FitState, labelled: Parts[Labelled]) -> Solution:
    """Empty clusters move to the farthest rows, until none is empty or every row is a centre."""
    centers, tally = state.centers, labelled.reduce(attrgetter("tally"), Tally.merge)
    least = problem.objective.rounding_cost
    while len(empty := np.flatnonzero(~tally.has_rows)[: (tally.farthest.costs > least).sum()]):
        rows = tally.farthest.rows[: len(empty)]
        moved = labelled.map(partial(_after_moves, empty, rows))
        after = moved.reduce(attrgetter("tally"), Tally.merge)
        if after.cost >= tally.cost:  # a sparse row need not be at exactly 0 from its dense copy
            break
        labelled, tally, centers = moved, after, _with_moves(centers, (empty, rows))
    inertia = tally.cost
    if problem.objective.measure == Measure.COSINE:
        inertia = inertia / 2 + cosine.cost_of_zero_rows(problem.data, problem.stats.weight)
    state = replace(state, centers=centers, n_empty=int(np.count_nonzero(~tally.has_rows)))
    return Solution(state, inertia, labelled.map(attrgetter("labels")))


def _most_spare(k: int) -> int:
    return _SPARE_ROWS[0] + int(_SPARE_ROWS[1] * k)


def _with_moves(centers: HostArray, *moves: tuple[HostArray, HostArray]) -> HostArray:
    centers = centers.copy()
    for moved, rows in moves:
        centers[moved] = rows
    return centers


def _after_moves(moved: HostArray, rows: HostArray, before: Labelled) -> Labelled:
    """One pass, in which a row meets only its own centre and those that have moved."""
    local, moves = before.local, (*before.moves, (moved, rows))
    backend, centers = local.backend, _with_moves(before.centers, *moves)

    def blocks() -> Iterator[tuple[Block, HostArray]]:
        every, new = backend.to_device(centers), backend.to_device(rows)
        for block, span in local.blocks_and_spans():
            own, other = (
                before.labels[span],
                moved[backend.to_host(backend.nearest(block.rows, new))],
            )
            to_own, to_other = (
                backend.to_host(backend.costs(block.rows, every, backend.to_device(each, np.int32)))
                for each in (own, other)
            )
            leaves = (to_other < to_own) | ((to_other == to_own) & (other < own))
            labels = np.where(leaves, other, own).astype(np.int32)
            if len(lost := np.flatnonzero(np.isin(own, moved))):  # these have no weight
                nearest = backend.nearest(backend.select(block.rows, lost), every)
                labels[lost] = backend.to_host(nearest)
            yield block, labels

    return replace(_tallied(local, centers, blocks()), centers=before.centers, moves=moves)


def _tallied(
    local: LocalData, centers: HostArray, blocks: Iterable[tuple[Block, HostArray]]
) -> Labelled:
    backend, k, most = local.backend, len(centers), _most_spare(len(centers))
    on_backend, labels, first = backend.to_device(centers), np.empty(local.shape[0], np.int32), 0
    cost, has_rows, no_rows = Fraction(0), np.zeros(k, bool), np.zeros(0, np.int64)
    farthest = Farthest(
        np.zeros(0), no_rows, no_rows, centers[:0].astype(center_dtype(local.dtype))
    )
    for block, own in blocks:
        labels[first : first + len(block)], first = own, first + len(block)
        costs = backend.costs(block.rows, on_backend, backend.to_device(own))
        cost += backend.total(costs, block.weights)
        counts = host_weights(backend, block) > 0
        has_rows[own[counts]] = True
        costs = backend.to_host(costs) * counts
        if len(farthest.costs) == most:
            costs[costs < farthest.costs[-1]] = 0
        if len(best := _costliest(costs, own, most)):
            rows = dense_rows(backend, block.rows, best)
            farthest = farthest.merge(
                Farthest(costs[best], block.start + best, own[best], rows), most
            )
    return Labelled(local, centers, labels, Tally(cost, has_rows, farthest))


def _costliest(costs: HostArray, labels: HostArray, most: int) -> HostArray:
    """Up to `most` rows of positive cost, as `Farthest` orders them."""
    count = most
    while True:
        count *= 4  # more are sorted only while they are mostly equal rows
        ranked = highest(costs, count)
        if len(best := _distinct(ranked, costs, labels)) >= most or len(ranked) < count:
            return best[:most]


def _distinct(ranked: HostArray, costs: HostArray, labels: HostArray) -> HostArray:
    """The `ranked` rows, without any that has the cost and the label of an earlier one."""
    pairs = costs[ranked] + 1j * labels[ranked]
    return ranked[np.sort(np.unique(pairs, return_index=True)[1])]
