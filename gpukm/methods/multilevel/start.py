"""The centres that the iterations start from, each in its group."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from gpukm.backends.protocol import Backend, Block, Groups, HostArray, Measure
from gpukm.backends.randomness import key_for
from gpukm.data import cosine
from gpukm.data.sample import dense_rows, subset
from gpukm.methods.centroid.groups import GroupTree
from gpukm.methods.centroid.problem import Problem
from gpukm.methods.multilevel import finishing
from gpukm.run.state import FitState

CENTERS_A_GROUP = 64
_ROWS_A_CENTER = 2, 64  # in the sample: the least, and the most
_SAMPLE_VALUES = 1 << 22  # up to which it has more than the least
_LEAST_ROWS = 1024
_HELD_OUT = 512  # further rows, on which centres from too small a sample are tried
_TRUSTED_ROWS = 32  # a cluster of so many has a mean that is near the true one
_TRIED_SHRINKAGE, _SHRINKAGE = 1 / 2, 1 / 8
_ROUNDS = 8  # of splitting, roughly


class Start(NamedTuple):
    centers: HostArray
    tree: GroupTree  # each of its groups has a centre
    group_of: HostArray


def sample_rows(n: int, d: int, k: int) -> int:
    least, most = _ROWS_A_CENTER
    return min(n, max(least * k, min(most * k, _SAMPLE_VALUES // d), _LEAST_ROWS) + _HELD_OUT)


def by_splitting(problem: Problem, sample: Block, key: int) -> Start:
    """Groups the sample's rows, and splits the costliest clusters of any group until there are k.

    So a group's share of k follows its cost.
    """
    backend, k, show = problem.backend, problem.k, problem.run.show_stage
    held_out, trusted = None, k
    if k + _HELD_OUT < len(sample) < min(_TRUSTED_ROWS * k, problem.data.shape[0]):
        chosen = np.arange(_HELD_OUT) * len(sample) // _HELD_OUT
        held_out, trusted = subset(backend, sample, chosen), len(sample) // _TRUSTED_ROWS
        sample = subset(backend, sample, np.delete(np.arange(len(sample)), chosen))
    tree = GroupTree.of(backend, sample, _group_count(k), key_for(key, "groups"))
    search = backend.group_search(sample.rows, _ROUNDS * CENTERS_A_GROUP)
    splitter = tree.splitter(backend, sample, search)
    grow = partial(splitter.grow, by_cost=True, on_round=lambda count: show("seeding", count / k))
    grow(trusted, key_for(key, "splits"))
    if held_out is not None:
        means, splitter.ancestors = splitter.centers.copy(), np.arange(len(splitter.centers))
        grow(k, key_for(key, "last splits"))
    centers, groups, ancestors = splitter.centers, splitter.groups, splitter.ancestors
    any_row = dense_rows(backend, sample.rows, np.array([0]))
    del sample, search, splitter, grow
    if held_out is not None:
        cost = partial(_cost, backend, held_out, tree, groups)
        centers = _shrunk_if_noisy(centers, means[ancestors], cost)
    if problem.objective.measure == Measure.COSINE:
        centers = cosine.unit_centers(backend, centers)
        centers[~centers.any(axis=1)] = any_row  # for rows that cancel
    if len(centers) == k:
        return Start(centers, *tree.without_unused(groups))
    # The sample has too few distinct rows. Copies of a centre get no row, and so move to far ones.
    state = FitState(centers[np.minimum(np.arange(k), len(centers) - 1)])
    labelled = problem.data.parts.map(partial(finishing.exactly, state.centers))
    return grouped(problem, finishing.solution(problem, state, labelled).state.centers, key)


def _shrunk_if_noisy(
    centers: HostArray, ancestors: HostArray, cost: Callable[[HostArray], Fraction]
) -> HostArray:
    """In many columns, the mean of a few rows lies so far out that it would get no other row.

    If that shows on new rows, the centres move most of the way back to the trusted means that they
    were split from, and only say in which directions to divide those clusters.
    """

    def shrunk(share: float) -> HostArray:
        result = centers * share
        result += ancestors * (1 - share)
        return result

    return shrunk(_SHRINKAGE) if cost(shrunk(_TRIED_SHRINKAGE)) < cost(centers) else centers


def _cost(
    backend: Backend, block: Block, tree: GroupTree, group_of: HostArray, centers: HostArray
) -> Fraction:
    """Of rows that meet the centres of their nearest group."""
    tree, group_of = tree.without_unused(group_of)
    search, groups = backend.group_search(block.rows), Groups.of(group_of, len(tree.centers))
    own = tree.probes(backend, search, len(block), 1)
    return backend.total(search.nearest(backend.to_device(centers), groups, own)[0].reshape(-1))


def grouped(problem: Problem, centers: HostArray, key: int) -> Start:
    """For centres from elsewhere, the groups are clusters of those."""
    backend, k = problem.backend, len(centers)
    block = Block(backend.to_device(centers))
    tree = GroupTree.of(backend, block, _group_count(k), key_for(key, "groups"))
    nearest = tree.probes(backend, backend.group_search(block.rows), k, 1)
    return Start(centers.copy(), *tree.without_unused(backend.to_host(nearest)[:, 0]))


def with_moves(problem: Problem, start: Start, before: HostArray, centers: HostArray) -> Start:
    """A start at `centers`. Those that have moved since `before` join their nearest group."""
    backend, moved = problem.backend, np.flatnonzero((centers != before).any(axis=1))
    search, group_of = (
        backend.group_search(backend.to_device(centers[moved])),
        start.group_of.copy(),
    )
    group_of[moved] = backend.to_host(start.tree.probes(backend, search, len(moved), 1))[:, 0]
    return Start(centers, *start.tree.without_unused(group_of))


def _group_count(k: int) -> int:
    return max(k // CENTERS_A_GROUP, 1)
