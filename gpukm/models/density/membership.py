"""HDBSCAN's soft labels: each row's share in every cluster.

For a row with the core distance c, a cluster whose nearest member is d away weighs 1 / (c² + d²)⁴,
and the shares are the weights over their sum. So a row's own label has its greatest share, the
shares change smoothly from one cluster to the next, and they even out where rows are far apart.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse

from gpukm.backends import host_beside
from gpukm.backends.numpy.reference import ordered_sum
from gpukm.backends.protocol import Backend, HostArray, Measure, NeighborIndex, Rows
from gpukm.metrics import METRICS
from gpukm.models.density.selection import rows_by_label
from gpukm.models.fitted_rows import RowLabeller
from gpukm.neighbors.core import cores_among
from gpukm.neighbors.distinct import Distinct
from gpukm.neighbors.precomputed import check_distances
from gpukm.neighbors.space import Space

_FARTHEST = 64  # a cluster whose c² + d² is more times the least has no share: 64⁻⁴ = 2⁻²⁴
_KEPT_ROWS = 1024  # a smaller cluster is indexed again for each batch, as many indexes take memory


@dataclass(frozen=True)
class SoftLabeller(RowLabeller):
    """Gives a row its shares, in place of one label."""

    min_samples: int
    n_clusters: int

    indexes: ClassVar[int] = 2  # of all the rows, and of each cluster's

    @property
    def ranks(self) -> int:
        return min(self.min_samples, len(self.labels))

    @property
    def like(self) -> HostArray:
        return np.zeros((0, self.n_clusters))

    def _search(self, backend: Backend, dtype: np.dtype[Any]) -> Callable[[Rows], HostArray]:
        space, index, distinct = self._build_index(backend, dtype)
        if space is None:
            return partial(self._of_distances, backend, index)
        labels = self.labels[distinct.rows]
        return _ClusterSearch(space, index, distinct, labels, self.n_clusters, self.ranks).shares

    def _of_distances(self, backend: Backend, index: NeighborIndex, rows: Rows) -> HostArray:
        check_distances(table := backend.to_host(rows), len(self.labels))
        near = index.nearest(table, self.ranks)[0]
        # The farthest link stands in for the core distance of a row that has too few.
        cores = near.max(axis=1, where=near < np.inf, initial=0)
        least = np.full((len(cores), self.n_clusters + 1), np.inf)  # the last column is the noise's
        if issparse(table):
            links = table.tocoo()
            np.minimum.at(least, (links.row, self.labels[links.col]), links.data)
        else:
            order = np.argsort(self.labels, kind="stable")
            present, starts = np.unique(self.labels[order], return_index=True)
            least[:, present] = np.minimum.reduceat(table[:, order], starts, axis=1)
        return _shares(backend, least[:, :-1].clip(min=0), cores, are_squares=False)


class _ClusterSearch:
    """Finds the nearest member of every cluster that is near enough to a row to have a share."""

    def __init__(
        self,
        space: Space,
        index: NeighborIndex,
        distinct: Distinct,
        labels: HostArray,
        n_clusters: int,
        ranks: int,
    ) -> None:
        """`space`, `index` and `labels` are those of the distinct rows."""
        self._space, self._index, self._copies = space, index, distinct.counts
        self._ranks, self._is_member = ranks, labels >= 0
        self._positions = np.argsort(index.order)
        self._are_squares = METRICS[space.metric] in (Measure.EUCLIDEAN, Measure.COSINE)
        self._members = rows_by_label(labels, n_clusters)
        self._kept = {
            label: space.subset(members).index()
            for label, members in enumerate(self._members)
            if len(members) >= _KEPT_ROWS
        }

    def shares(self, rows: Rows) -> HostArray:
        backend, (queries, zero_rows) = self._space.backend, self._space.queries(rows)
        distances, near = self._index.nearest(queries, min(self._ranks, len(self._space)))
        cores = cores_among(distances, near, self._copies, self._ranks)
        bounds = distances.min(axis=1, where=self._is_member[near], initial=np.inf)
        # Queries that are close together rule out the same clusters, so they are searched together.
        order = np.argsort(self._positions[near[:, 0]])
        least = self._nearest_members(backend.select(queries, order), cores[order], bounds[order])
        shares = np.empty(least.shape[::-1])
        shares[order] = _shares(backend, least.T, cores[order], self._are_squares)
        shares[zero_rows] = 1 / len(least)  # they are equally far from every row
        return shares

    def _nearest_members(self, queries: Rows, cores: HostArray, bounds: HostArray) -> HostArray:
        """[cluster, query] reference distances; any that gives no share may be infinite instead.

        `bounds` are each query's distance to some cluster, or infinite. They are lowered here.
        """
        least = np.full((len(self._members), len(cores)), np.inf)
        factor = 1.01 * (_FARTHEST if self._are_squares else np.sqrt(_FARTHEST))  # with a margin
        for label, members in enumerate(self._members):
            if not (count := len(members)):
                continue
            index = self._kept.get(label) or self._space.subset(members).index()
            # The search starts as if it had found a row, numbered `count`, at the limit.
            limits = factor * (cores + bounds)[:, None]
            start = np.where(limits < np.inf, np.int32(count), np.int32(-1))
            numbers = np.arange(count, dtype=np.int32)
            distances, found = index.merge_nearest(queries, numbers, limits, start)
            np.copyto(least[label], distances[:, 0], where=found[:, 0] < count)
            np.minimum(bounds, least[label], out=bounds)
        return least


def _shares(backend: Backend, least: HostArray, cores: HostArray, are_squares: bool) -> HostArray:
    """From [query, cluster] distances, and core distances. A row with no finite one has zeros."""

    def of_span(least: HostArray, cores: HostArray) -> HostArray:
        if not are_squares:
            least, cores = least * least, cores * cores
        squares = np.add(least, cores[:, None], order="C")
        lowest = squares.min(axis=1, keepdims=True)
        weights = ((squares == lowest) & (lowest < np.inf)).astype(np.float64)
        is_near = (squares > lowest) & (squares <= _FARTHEST * lowest)
        np.divide(lowest, squares, out=weights, where=is_near)
        weights *= weights
        weights *= weights
        return np.asarray(weights / np.maximum(ordered_sum(weights), 1)[:, None])

    with host_beside(backend) as host:
        return host.map_arrays(of_span, least, cores)
