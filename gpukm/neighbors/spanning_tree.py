"""The exact minimum spanning tree under mutual reachability, by Borůvka's algorithm.

An edge's weight is max(its rows' distance, their two core distances), so many edges tie. They are
ordered by (weight, lower row, higher row), which makes the tree unique. A duplicate row is joined
to its first copy before any other edge of that weight. Under the cosine metric, rows of zeros come
after those edges instead, as they are no nearer to each other than to the rest.

Precomputed distances may leave groups with no link between them. Infinite edges join those.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpukm.backends import host_beside
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.numpy.graphs.forest import Forest
from gpukm.backends.protocol import HostArray
from gpukm.metrics import SPHERES
from gpukm.neighbors.core import DistinctIndex, OnStage
from gpukm.neighbors.distinct import Distinct
from gpukm.neighbors.space import ORTHOGONAL, Space, reported

# Lists of nearest rows settle most edges without a search. They change no result.
_FEW_COLUMNS = 8
_LISTED = (6, 12), (16, 32)  # the fewest and the most per row: for few columns, and for many
_BEFORE_ALL, _AFTER_ALL = -1, np.iinfo(np.int32).max  # as an edge's lower row, while it is sorted


class SpanningTree(NamedTuple):
    edges: HostArray  # int32 [edge, lower or higher row], the lightest first
    weights: HostArray  # in the metric's units
    core_distances: HostArray  # of each row
    distinct: Distinct


def tree_bytes(d: int) -> int:
    """The memory that the search needs for each row of d columns, beyond the index."""
    return 128 + 24 * _LISTED[d > _FEW_COLUMNS][1]


def spanning_tree(
    space: Space, min_samples: int = 1, on_stage: OnStage | None = None
) -> SpanningTree:
    """With `min_samples` of 1, it is the tree of the distances themselves."""
    search, in_units = DistinctIndex(space, on_stage), partial(reported, metric=space.metric)
    distinct, order = search.distinct, search.index.order
    with host_beside(space.backend) as host:
        forest, cores = _grown_forest(host, search, min_samples)
        cores, found = host.scatter(cores, order), len(order) - forest.count
        edges, weights = forest.edges[:found], forest.weights[:found]
        if len(order) == len(space):
            host.sort_edges(edges, weights)
        else:
            cores = host.gather(cores, distinct.inverse)
            edges, weights = _sorted_with_copies(host, space, distinct, cores, edges, weights)
        weights, cores = host.map_arrays(in_units, weights), host.map_arrays(in_units, cores)
    if space.metric in SPHERES:  # rounding may leave angles out of order
        weights = np.maximum.accumulate(weights)
    if forest.count > 1:
        edges = np.vstack([edges, _edges_between(forest.components)], dtype=np.int32)
        weights = np.append(weights, np.full(forest.count - 1, np.inf))
    return SpanningTree(edges, weights, cores, distinct)


def _grown_forest(
    host: NumpyBackend, search: DistinctIndex, min_samples: int
) -> tuple[Forest, HostArray]:
    """Borůvka's rounds, until no finite edge is left. Also returns the core distances."""
    # Only a list that reaches past a row's core distance can settle that row's lightest edge.
    least, most = _LISTED[search.space.rows.shape[1] > _FEW_COLUMNS]
    near = search.neighborhoods(host, min_samples, min(max(min_samples + 2, least), most))
    forest, before = host.forest(search.index.order, near), 0
    while forest.count not in (1, before):
        before = forest.count
        search.stage.begin(f"joining {forest.count:,} components")
        queries, ceilings = forest.unsettled()
        found = search.index.nearest_outside(queries, forest.components, near.cores, ceilings)
        forest.join(queries, *found)
    return forest, near.cores


def _sorted_with_copies(
    host: NumpyBackend,
    space: Space,
    distinct: Distinct,
    cores: HostArray,
    edges: HostArray,
    weights: HostArray,
) -> tuple[HostArray, HostArray]:
    """All the rows' edges and weights, from those of the distinct rows."""
    is_copy = np.ones(len(space), bool)
    is_copy[distinct.rows] = False
    copies = np.flatnonzero(is_copy)
    is_zero = np.isin(copies, space.zero_rows)
    of_copies = np.column_stack([np.where(is_zero, _AFTER_ALL, _BEFORE_ALL), copies])
    edges = np.vstack([host.gather(distinct.rows, edges), of_copies], dtype=np.int32)
    weights = np.append(weights, np.where(is_zero, ORTHOGONAL, cores[copies]))
    host.sort_edges(edges, weights)
    places = np.flatnonzero((edges[:, 0] == _BEFORE_ALL) | (edges[:, 0] == _AFTER_ALL))
    edges[places, 0] = distinct.rows[distinct.inverse[edges[places, 1]]]
    return edges, weights


def _edges_between(components: HostArray) -> HostArray:
    """Edges from the largest component to each of the others, in descending order of size.

    In that order, components that are too small to be clusters never add up to one. Only
    precomputed distances leave several, and their index keeps the rows' own order.
    """
    _, firsts, sizes = np.unique(components, return_index=True, return_counts=True)
    largest, *others = firsts[np.lexsort((firsts, -sizes))]
    return np.column_stack([np.minimum(others, largest), np.maximum(others, largest)])


def numbered_by_first_row(groups: HostArray) -> tuple[HostArray, HostArray]:
    """Labels from 0 on, and the group of each label. A group of -1 stays -1."""
    firsts = np.full(groups.max() + 2, len(groups))
    np.minimum.at(firsts, groups, np.arange(len(groups)))
    present = np.flatnonzero(firsts[:-1] < len(groups))
    in_order, numbers = present[np.argsort(firsts[present])], np.full(len(firsts), -1, np.int32)
    numbers[in_order] = np.arange(len(in_order))
    return numbers[groups], in_order
