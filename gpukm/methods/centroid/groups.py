"""A tree of groups of even size, through which a row finds its nearest few."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpukm.backends.fixed_point import Extent, FixedPointFormat
from gpukm.backends.protocol import Array, Backend, Block, Groups, GroupSearch, HostArray, Measure
from gpukm.backends.randomness import key_for
from gpukm.data.sample import SampleIndices, dense_rows, host_weights
from gpukm.methods.centroid.labels import Objective
from gpukm.methods.centroid.splitting import Splitter

_MOST_AT_TOP = 512  # a row meets every group of the top level; more get a level above them
_FAN_OUT = 32  # groups in each of the level above
_ROWS_A_GROUP = 64  # in the sample from which a level is made
_SETTLING_ITERATIONS = 2
_PATHS = 6  # that a row follows through the upper levels


class Level(NamedTuple):
    centers: HostArray
    parents: HostArray  # each one's group in the level above; at the top, 0


@dataclass(frozen=True)
class GroupTree:
    """Its levels run from the top down. The *groups* are the centres of the last."""

    levels: tuple[Level, ...]

    @classmethod
    def of(cls, backend: Backend, block: Block, count: int, key: int) -> "GroupTree":
        """At most `count` groups, each with about as much of the block's weight."""
        weights = host_weights(backend, block)
        size = min(_ROWS_A_GROUP * count, len(block))
        drawn = SampleIndices.draw(len(block), size, weights, key_for(key, "sample"))
        rows = block.rows
        if len(drawn.positions) < len(block):
            rows = backend.select(rows, drawn.positions)
        sample = Block(rows, None if drawn.weights is None else backend.to_device(drawn.weights))
        search = backend.group_search(rows, 4 * min(count, _MOST_AT_TOP))
        if count > _MOST_AT_TOP:
            above = cls.of(backend, sample, count // _FAN_OUT, key_for(key, "level above"))
        else:
            above = cls((Level(dense_rows(backend, rows, np.array([0])), np.zeros(1, np.int32)),))
        splitter = above.splitter(backend, sample, search)
        splitter.grow(count, key_for(key, "splits"), by_cost=False, on_round=lambda _: None)
        for _ in range(_SETTLING_ITERATIONS):
            splitter.iterate()
        splitter.even_out(key_for(key, "evening"))
        above, parents = above.without_unused(splitter.groups)
        level = Level(splitter.centers, parents)
        return cls((*above.levels, level) if count > _MOST_AT_TOP else (level,))

    @property
    def centers(self) -> HostArray:
        return self.levels[-1].centers

    def probes(self, backend: Backend, search: GroupSearch, n: int, count: int) -> Array:
        """The `count` nearest groups of the search's n rows, with -1 where it finds fewer.

        At each level a row meets only the children of its nearest few in the level above.
        """
        nearest, above = backend.zeros((n, 1), np.int32), 1
        for level in self.levels:
            paths = count if level is self.levels[-1] else max(_PATHS, count // 2)
            given = backend.to_device(level.centers), Groups.of(level.parents, above), nearest
            above = len(level.centers)
            nearest = search.nearest(*given, min(paths, above))[1]
        return nearest

    def splitter(self, backend: Backend, sample: Block, search: GroupSearch) -> Splitter:
        """For centres within these groups. It takes plain means, whatever the fit's metric."""
        own = backend.to_host(self.probes(backend, search, len(sample), 1))[:, 0]
        weights = sample.weights
        extent = Extent(1, 1) if weights is None else backend.extent(weights.reshape(-1, 1))
        values = backend.extent(sample.rows), sample.rows.dtype
        objective = Objective(0, FixedPointFormat.covering(*values, extent), Measure.SQUARED)
        return Splitter(backend, sample, search, objective, self.centers, own)

    def without_unused(self, groups: HostArray) -> tuple["GroupTree", HostArray]:
        """The tree of only these groups, and their numbers in it."""
        used, renumbered = np.unique(groups, return_inverse=True)
        centers, parents = (each[used] for each in self.levels[-1])
        above = GroupTree(self.levels[:-1])
        if above.levels:
            above, parents = above.without_unused(parents)
        return GroupTree((*above.levels, Level(centers, parents))), renumbered.astype(np.int32)


def even_groups(backend: Backend, block: Block, count: int, key: int) -> HostArray:
    """The centres of at most `count` groups, each with about as much of the block's weight."""
    return GroupTree.of(backend, block, count, key).centers
