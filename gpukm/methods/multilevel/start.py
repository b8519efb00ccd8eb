"""The centres that the iterations start from, each in its group."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpukm.backends.protocol import Block, HostArray, Measure
from gpukm.backends.randomness import key_for
from gpukm.data import cosine
from gpukm.data.sample import dense_rows
from gpukm.methods.centroid.groups import GroupTree
from gpukm.methods.centroid.problem import Problem
from gpukm.methods.multilevel import finishing
from gpukm.run.state import FitState

CENTERS_A_GROUP = 64
_ROWS_A_CENTER = 3, 64  # in the sample: the least, and the most
_SAMPLE_VALUES = 1 << 22  # up to which it has more than the least
_LEAST_ROWS = 1024
_ROUNDS = 8  # of splitting, roughly


class Start(NamedTuple):
    centers: HostArray
    tree: GroupTree  # each of its groups has a centre
    group_of: HostArray


def sample_rows(n: int, d: int, k: int) -> int:
    least, most = _ROWS_A_CENTER
    return min(n, max(least * k, min(most * k, _SAMPLE_VALUES // d), _LEAST_ROWS))


def by_splitting(problem: Problem, sample: Block, key: int) -> Start:
    """Groups the sample's rows, and splits the costliest clusters of any group until there are k.

    So a group's share of k follows its cost.
    """
    backend, k = problem.backend, problem.k
    tree = GroupTree.of(backend, sample, _group_count(k), key_for(key, "groups"))
    search = backend.group_search(sample.rows, _ROUNDS * CENTERS_A_GROUP)
    splitter = tree.splitter(backend, sample, search)
    splitter.grow(k, key_for(key, "splits"), True, partial(problem.run.show_stage, "seeding"))
    centers, groups = splitter.centers, splitter.groups
    del search, splitter
    if problem.objective.measure == Measure.COSINE:
        centers = cosine.unit_centers(backend, centers)
        centers[~centers.any(axis=1)] = dense_rows(backend, sample.rows, np.array([0]))  # cancelled
    if len(centers) == k:
        return Start(centers, *tree.without_unused(groups))
    # The sample has too few distinct rows. Copies of a centre get no row, and so move to far ones.
    state = FitState(centers[np.minimum(np.arange(k), len(centers) - 1)])
    labelled = problem.data.parts.map(partial(finishing.exactly, state.centers))
    return grouped(problem, finishing.solution(problem, state, labelled).state.centers, key)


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
