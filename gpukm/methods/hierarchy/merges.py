"""From rows to SciPy's linkage matrix: by a spanning tree, by means, or by a table of pairs."""

from functools import partial

import numpy as np

from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.protocol import Agglomeration, HostArray, Linkage, Measure, Rows
from gpukm.data.dataset import Dataset
from gpukm.methods.hierarchy.memory import check_table, screened_type, uses_means
from gpukm.methods.hierarchy.rounds import merge_in_rounds
from gpukm.methods.hierarchy.ties import prefers_table
from gpukm.metrics import METRICS, SPHERES
from gpukm.neighbors.core import OnStage
from gpukm.neighbors.distinct import Distinct, distinct_rows
from gpukm.neighbors.precomputed import differs_by_rounding
from gpukm.neighbors.space import ORTHOGONAL, Space, reported
from gpukm.neighbors.spanning_tree import spanning_tree


def linkage_matrix(
    host: NumpyBackend, data: Dataset, rows: Rows, linkage: str, metric: str, on_stage: OnStage
) -> HostArray:
    """`rows` are all of the data's. Only for single linkage may they be sparse."""
    backend = data.backend
    # Unit rows in float32 would leave the heights only seven digits.
    space = Space.of(
        backend, backend.to_device(rows, np.float64) if metric == "cosine" else rows, metric
    )
    if linkage == "single":
        edges, heights, *_ = spanning_tree(space, 1, on_stage)
        if unlinked := np.count_nonzero(heights == np.inf):
            raise ValueError(
                f"the sparse distances fall into {unlinked + 1} groups with no distance stored "
                "between them: store more, or cluster each group on its own"
            )
    else:
        edges, heights = _reducible_merges(host, space, rows, linkage, data, on_stage)
    table = host.merge_table(edges)
    return np.column_stack([table[:, :2], heights, table[:, 2]])


def _reducible_merges(
    host: NumpyBackend, space: Space, given: Rows, linkage: str, data: Dataset, on_stage: OnStage
) -> tuple[HostArray, HostArray]:
    """Each merge as an edge between its clusters' first rows, in order; and the heights."""
    n, metric = len(space), space.metric
    if metric == "precomputed":
        differs_by_rounding(space.rows)
        distinct = Distinct.of(np.arange(n))
    else:
        distinct = distinct_rows(space.backend, space.rows)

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
    if linkage == "ward":
        heights = np.sqrt(heights) * (SPHERES[metric].radius if metric in SPHERES else 1)
    elif linkage == "complete" or metric == "cosine":
        heights = heights if metric == "precomputed" else reported(heights, metric)
    return edges, np.maximum.accumulate(heights)  # rounding may leave angles out of order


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
    as_it_is = rule == Linkage.AVERAGE or metric == "manhattan"
    measure = METRICS[metric] if as_it_is else Measure.SQUARED
    return backend.pair_table(space.subset(distinct.rows).rows, sizes, rule, measure, on_progress)
