"""From rows to SciPy's linkage matrix: by a spanning tree, means, a table of pairs or a graph."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.sparse import issparse

from gpukm.backends import host_beside
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.protocol import Agglomeration, Backend, HostArray, Linkage, Rows
from gpukm.data.dataset import Dataset
from gpukm.methods.hierarchy.connectivity import Links
from gpukm.methods.hierarchy.distances import condensed_distances, is_upper_triangle, values_at_once
from gpukm.methods.hierarchy.linked import merges_along
from gpukm.methods.hierarchy.memory import (
    ON_HOST,
    check_room,
    check_table,
    screened_type,
    uses_means,
)
from gpukm.methods.hierarchy.rounds import merge_in_rounds
from gpukm.methods.hierarchy.ties import prefers_table
from gpukm.metrics import ANGULAR, METRICS, SPHERES
from gpukm.models.merge_tree import OF_MEANS, has_inversions
from gpukm.neighbors.core import OnStage
from gpukm.neighbors.distinct import Distinct, distinct_rows
from gpukm.neighbors.precomputed import differs_by_rounding
from gpukm.neighbors.space import ORTHOGONAL, Space, reported
from gpukm.neighbors.spanning_tree import spanning_tree


def space_of(backend: Backend, rows: Rows, metric: str) -> Space:
    """`rows` are all of the data's."""
    # Unit rows in float32 would leave the heights only seven digits.
    widened = backend.to_device(rows, np.float64) if metric in ANGULAR else rows
    return Space.of(backend, widened, metric)


def linkage_matrix(
    data: Dataset, space: Space, given: Rows, links: Links | None, linkage: str, on_stage: OnStage
) -> HostArray:
    """`given` are the rows that the space was made of. `links`, if any, connect them all."""
    by_tree = linkage == "single" and links is None
    if space.metric == "precomputed" and not issparse(space.rows):
        space = _checked_table(data, space, by_tree)
    with host_beside(data.backend) as host:
        if links is not None:
            edges, heights = merges_along(host, space, links, linkage, on_stage)
        elif by_tree:
            edges, heights = _single_merges(space, on_stage)
        elif linkage in ON_HOST:
            edges, heights = _table_merges(host, space, linkage, data, on_stage)
        else:
            edges, heights = _reducible_merges(host, space, given, linkage, data, on_stage)
        table = host.merge_table(edges)
    if linkage in OF_MEANS:
        radius = SPHERES[space.metric].radius if space.metric in SPHERES else 1
        heights = np.sqrt(heights) * radius
    if not has_inversions(linkage, links is not None):
        # Rounding may leave angles and averages out of order, and given distances below 0.
        heights = np.maximum.accumulate(np.maximum(heights, 0))
    return np.column_stack([table[:, :2], heights, table[:, 2]])


def _checked_table(data: Dataset, space: Space, by_tree: bool) -> Space:
    """Distances are symmetric, or only above the diagonal. A spanning tree reads both sides."""
    table = space.rows
    is_triangle = is_upper_triangle(table)
    if is_triangle and by_tree:
        check_room(data, table.nbytes, "single linkage makes a triangle of distances symmetric")
        return replace(space, rows=np.maximum(table, table.T))
    if not (is_triangle or by_tree):  # the tree's own index checks that
        differs_by_rounding(table, values_at_once(space))
    return space


def _single_merges(space: Space, on_stage: OnStage) -> tuple[HostArray, HostArray]:
    edges, heights, *_ = spanning_tree(space, 1, on_stage)
    if unlinked := np.count_nonzero(heights == np.inf):
        raise ValueError(
            f"the sparse distances fall into {unlinked + 1} groups with no distance stored "
            "between them: store more, or cluster each group on its own"
        )
    return edges, heights


def _table_merges(
    host: NumpyBackend, space: Space, linkage: str, data: Dataset, on_stage: OnStage
) -> tuple[HostArray, HostArray]:
    """Each merge as an edge between its clusters' first rows, in order; and the costs."""
    every, rule, distinct = np.arange(len(space)), Linkage[linkage.upper()], _distinct(space)
    firsts = distinct.rows[distinct.inverse]
    firsts[space.zero_rows] = space.zero_rows  # they are not at distance 0 from each other
    distinct, copies = Distinct.of(firsts), np.flatnonzero(firsts != every)
    check_table(data, len(distinct.rows), linkage, space.metric)
    table = condensed_distances(
        space.subset(distinct.rows), partial(on_stage, "distances"), squared=rule.compares_means
    )
    sizes = distinct.counts.astype(np.float64)
    pairs, costs = host.table_merges(table, sizes, rule, partial(on_stage, "merging"))
    copies = copies[np.argsort(firsts[copies], kind="stable")]
    edges = [np.column_stack([firsts[copies], copies]), distinct.rows[pairs]]
    return np.vstack(edges, dtype=np.int32), np.append(np.zeros(len(copies)), costs)


def _distinct(space: Space) -> Distinct:
    if space.metric == "precomputed":
        return Distinct.of(np.arange(len(space)))
    return distinct_rows(space.backend, space.rows)


def _reducible_merges(
    host: NumpyBackend, space: Space, given: Rows, linkage: str, data: Dataset, on_stage: OnStage
) -> tuple[HostArray, HostArray]:
    """Each merge as an edge between its clusters' first rows, in order; and the costs."""
    n, metric, distinct = len(space), space.metric, _distinct(space)

    # Every row but row 0 is the higher end of one edge. A duplicate's leads to its first copy.
    lower, costs = distinct.rows[distinct.inverse], np.zeros(n)
    costs[space.zero_rows] = ORTHOGONAL
    if (m := len(distinct.rows)) > 1:
        clusters = _first_clusters(space, given, distinct, linkage, data, on_stage)
        d = space.rows.shape[1] if uses_means(linkage, metric) else 1
        parents, found = merge_in_rounds(host, clusters, m, partial(on_stage, "merging"), d)
        lower[distinct.rows[1:]], costs[distinct.rows[1:]] = distinct.rows[parents], found

    edges, heights = np.stack([lower[1:], np.arange(1, n)], axis=1, dtype=np.int32), costs[1:]
    host.sort_edges(edges, heights)
    if linkage == "complete" or metric in ANGULAR:
        heights = heights if metric == "precomputed" else reported(heights, metric)
    return edges, heights


def _first_clusters(
    space: Space, given: Rows, distinct: Distinct, linkage: str, data: Dataset, on_stage: OnStage
) -> Agglomeration:
    """Their costs are in the reference distance's units, unless lengths have to be averaged."""
    backend, metric, rule = space.backend, space.metric, Linkage[linkage.upper()]
    sizes = distinct.counts.astype(np.float64)
    if uses_means(linkage, metric) and not prefers_table(data, space, distinct):
        screened = screened_type(data.center_dtype, metric)
        return backend.cluster_means(space.rows, distinct.rows, sizes, rule, screened)
    check_table(data, len(sizes), linkage, metric)
    on_progress = partial(on_stage, "distances")
    if metric == "precomputed":
        return backend.pair_table(given, sizes, rule, None, on_progress)
    measure = METRICS[metric] if rule == Linkage.AVERAGE else METRICS[metric].reference
    return backend.pair_table(space.subset(distinct.rows).rows, sizes, rule, measure, on_progress)
