"""The exact minimum spanning tree under mutual reachability, by Borůvka's algorithm.

An edge's weight is max(its rows' distance, their two core distances), so many edges tie. They are
ordered by (weight, lower row, higher row), which makes the tree unique. A duplicate row is joined
to its first copy before any other edge of that weight. Under the cosine metric, rows of zeros come
after those edges instead, as they are no nearer to each other than to the rest.

Precomputed distances may leave groups with no link between them. Infinite edges join those.
"""

from typing import NamedTuple

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.neighbors.core import DistinctIndex, Neighborhoods, OnStage
from gpukm.neighbors.distinct import Distinct
from gpukm.neighbors.space import ORTHOGONAL, Space, reported

# Lists of nearest rows settle most edges without a search. They change no result.
_FEW_COLUMNS = 8
_LISTED = 6, 16  # neighbours per row: for few columns, where a search is cheap, and for many
_NO_EDGE = np.iinfo(np.int64).max


class SpanningTree(NamedTuple):
    edges: HostArray  # int32 [edge, lower or higher row], the lightest first
    weights: HostArray  # in the metric's units
    core_distances: HostArray  # of each row
    distinct: Distinct


def tree_bytes(d: int) -> int:
    """The memory that the search needs for each row of d columns, beyond the index."""
    return 128 + 48 * _LISTED[d > _FEW_COLUMNS]


def spanning_tree(
    space: Space, min_samples: int = 1, on_stage: OnStage | None = None
) -> SpanningTree:
    """With `min_samples` of 1, it is the tree of the distances themselves."""
    search = DistinctIndex(space, on_stage)
    listed = _LISTED[space.rows.shape[1] > _FEW_COLUMNS]
    forest = _Forest(search, search.neighborhoods(min_samples, listed))
    while forest.count > 1 and forest.grow():
        pass

    distinct, cores = search.distinct, forest.cores[search.distinct.inverse]
    keys, weights = map(np.concatenate, zip(*forest.edges, strict=True))
    by_key = np.argsort(keys)
    ends = distinct.rows[np.column_stack(np.divmod(keys[by_key], len(distinct.rows)))]
    firsts = distinct.rows[distinct.inverse]
    copies = np.flatnonzero(firsts != np.arange(len(space)))
    early, late = np.setdiff1d(copies, space.zero_rows, True), space.zero_rows[1:]
    ends = np.vstack([np.c_[firsts[early], early], ends, np.c_[firsts[late], late]], dtype=np.int32)
    weights = np.concatenate([cores[early], weights[by_key], np.full(len(late), ORTHOGONAL)])
    order = np.argsort(weights, kind="stable")
    weights = np.maximum.accumulate(reported(weights[order], space.metric))  # angles are rounded
    ends = ends[order]
    if forest.count > 1:
        ends = np.vstack([ends, forest.edges_between_components()], dtype=np.int32)
        weights = np.append(weights, np.full(forest.count - 1, np.inf))
    return SpanningTree(ends, weights, reported(cores, space.metric), distinct)


class _Forest:
    """The components so far. An edge's *key* is lower row * n + higher row."""

    def __init__(self, search: DistinctIndex, near: Neighborhoods) -> None:
        self._search, self.cores = search, near.cores
        self.count, listed = near.rows.shape
        self.edges = [(np.zeros(0, np.int64), np.zeros(0))]  # each round's keys and weights
        self._components = np.arange(self.count, dtype=np.int32)
        # A lower bound on the weight of each row's edges to rows that are not on its list.
        self._unlisted = np.maximum(near.cores, near.distances[:, -1])
        self._rows, self._targets = np.repeat(self._components, listed), near.rows.ravel()
        self._weights = np.maximum(near.distances, near.cores[:, None]).ravel()
        np.maximum(self._weights, near.cores[self._targets], out=self._weights)
        self._keep((self._rows != self._targets) & (self._targets >= 0))

    def grow(self) -> bool:
        """One round: each component but perhaps the largest takes its lightest edge.

        Returns whether there was any finite one.
        """
        components, n = self._components, len(self._components)
        owners, ceilings = components[self._rows], np.full(self.count, np.inf)
        np.minimum.at(ceilings, owners, self._weights)

        # The largest component does not search: it would take longest, and the others reach it.
        unsettled = self._unlisted <= ceilings[components]
        largest = np.bincount(components).argmax()
        waits = unsettled[components == largest].any()
        order = self._search.index.order
        queries = order[(unsettled & (components != largest))[order]]
        self._search.stage.begin(f"joining {self.count:,} components")
        ceilings, reached = self._search.index.nearest_outside(
            queries, components, self.cores, ceilings
        )
        self._unlisted[queries] = np.maximum(self._unlisted[queries], ceilings[components[queries]])

        lightest = np.flatnonzero(self._weights == ceilings[owners])
        rows = np.append(self._rows[lightest], queries[reached >= 0]).astype(np.int64)
        targets = np.append(self._targets[lightest], reached[reached >= 0])
        keys, candidates = np.full(self.count, _NO_EDGE), np.minimum(rows, targets) * (n - 1)
        np.minimum.at(keys, components[rows], candidates + rows + targets)
        if waits:
            keys[largest] = _NO_EDGE
        keys[ceilings == np.inf] = _NO_EDGE
        if has_edges := bool((keys != _NO_EDGE).any()):
            self._merge(keys, ceilings)
        return has_edges

    def edges_between_components(self) -> HostArray:
        """Edges from the largest component to each of the others, in descending order of size.

        In that order, components that are too small to be clusters never add up to one.
        """
        _, firsts, sizes = np.unique(self._components, return_index=True, return_counts=True)
        largest, *others = firsts[np.lexsort((firsts, -sizes))]
        return np.column_stack([np.minimum(others, largest), np.maximum(others, largest)])

    def _merge(self, keys: HostArray, weights: HostArray) -> None:
        """Merges each component with the one that its edge leads to."""
        own, parents = np.flatnonzero(keys != _NO_EDGE), np.arange(self.count)
        lower, higher = np.divmod(keys[own], len(self._components))
        parents[own] = self._components[lower].astype(np.intp) + self._components[higher] - own
        # Two components that chose each other chose the same edge. The lower becomes the root.
        is_root = (parents[parents] == np.arange(self.count)) & (np.arange(self.count) <= parents)
        parents[is_root] = np.flatnonzero(is_root)
        self.edges.append((keys[~is_root], weights[~is_root]))
        numbers = np.cumsum(is_root, dtype=np.int32) - 1
        self._components = numbers[roots_of(parents)][self._components]
        self.count = int(numbers[-1]) + 1
        self._keep(self._components[self._rows] != self._components[self._targets])

    def _keep(self, useful: HostArray) -> None:
        """Keeps only some of the listed edges."""
        kept = np.flatnonzero(useful)
        self._rows, self._targets = self._rows[kept], self._targets[kept]
        self._weights = self._weights[kept]


def numbered_by_first_row(groups: HostArray) -> tuple[HostArray, HostArray]:
    """Labels from 0 on, and the group of each label. A group of -1 stays -1."""
    firsts = np.full(groups.max() + 2, len(groups))
    np.minimum.at(firsts, groups, np.arange(len(groups)))
    present = np.flatnonzero(firsts[:-1] < len(groups))
    in_order, numbers = present[np.argsort(firsts[present])], np.full(len(firsts), -1, np.int32)
    numbers[in_order] = np.arange(len(in_order))
    return numbers[groups], in_order


def roots_of(parents: HostArray) -> HostArray:
    """Each node's root, in a forest whose roots are their own parents."""
    while not np.array_equal(higher := parents[parents], parents):
        parents = higher
    return parents
