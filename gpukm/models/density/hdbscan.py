"""HDBSCAN's result."""

from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal, Self, get_args

import numpy as np
from scipy.sparse import coo_array, issparse

from gpukm import checks
from gpukm.backends import device_of, host_backend
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.numpy.graphs.condensed_tree import CondensedTree
from gpukm.backends.protocol import HostArray, NeighborIndex, Rows, center_dtype
from gpukm.data.inputs import on_host
from gpukm.data.preprocessing.transform import Preprocessing
from gpukm.data.session import Session, open_session
from gpukm.models.columns import check_columns
from gpukm.models.density.centers import centroids_of, medoid_rows
from gpukm.models.density.membership import SoftLabeller
from gpukm.models.density.model import DensityClustering
from gpukm.models.density.selection import (
    Selection,
    Selector,
    exemplars,
    outlier_scores,
    persistence,
)
from gpukm.models.fitted_rows import RowLabeller
from gpukm.neighbors.core import cores_among
from gpukm.neighbors.distinct import Distinct
from gpukm.neighbors.space import reported
from gpukm.neighbors.spanning_tree import numbered_by_first_row
from gpukm.sources.dropped import DroppedRows

StoredCenters = Literal["centroid", "medoid", "both"]

_SELECTING = tuple(each.name for each in fields(Selector))


@dataclass(frozen=True)
class _WithinReach(RowLabeller):
    min_samples: int
    reaches: HostArray  # of each fitted row

    def of_zero_rows(self, fitted: HostArray) -> int:
        return int(self.labels[fitted[0]]) if len(fitted) else -1

    @property
    def ranks(self) -> int:
        return min(self.min_samples, len(self.labels))

    def of_queries(self, index: NeighborIndex, queries: Rows, distinct: Distinct) -> HostArray:
        count = min(self.ranks, len(distinct.rows))
        distances, rows = index.nearest(queries, count)
        cores = cores_among(distances, rows, distinct.counts, self.ranks)
        nearest = distinct.rows[rows[:, 0]]
        is_near = reported(cores, self.metric) <= self.reaches[nearest]
        return np.where(is_near, self.labels[nearest], -1)


@dataclass(frozen=True, kw_only=True, eq=False)
class HDBSCANClustering(DensityClustering):
    """What HDBSCAN returns. The options are attributes too.

    Clusters are numbered in the order of their first rows. A new row has the label of its nearest
    fitted row if it is nearly as dense as that cluster's own rows, and is otherwise noise.

    Attributes:
        probabilities: How firmly each row belongs to its cluster, up to 1; 0 for noise.
        outlier_scores: GLOSH, from 0 to 1: one less a row's density over the greatest finite one
            in its part of the tree.
        core_distances: From each row to its `min_samples`-th nearest, itself included.
        centroids: The clusters' means, weighted by probability, if `store_centers` asks for them.
            For places, their mean directions.
        medoids: The same for their most central rows.
    """

    __module__ = "gpukm"  # pickles name the public path
    _kind = "hdbscan"
    _arrays = "centroids", "medoids"
    _row_arrays = "labels", "probabilities", "outlier_scores", "core_distances"
    _row_types = dict.fromkeys(_row_arrays[1:], np.float64)
    _private_arrays = (*DensityClustering._private_arrays, "_edges", "_weights")

    min_cluster_size: int
    cluster_selection_method: str
    cluster_selection_epsilon: float
    max_cluster_size: int | None
    allow_single_cluster: bool
    store_centers: str | None
    probabilities: Any = field(repr=False)
    outlier_scores: Any = field(repr=False)
    core_distances: Any = field(repr=False)
    centroids: Any = field(default=None, repr=False)
    medoids: Any = field(default=None, repr=False)
    _edges: HostArray = field(repr=False)  # between the rows that were not dropped
    _weights: HostArray = field(repr=False)

    @property
    def spanning_tree(self) -> HostArray:
        """(n - 1) x 3 on the host: two rows and their mutual reachability, the least first."""
        return np.column_stack([self._among_all(self._edges), self._weights])

    @property
    def persistence(self) -> HostArray:
        """For each cluster, from 0 to 1: over how wide a range of densities it keeps its rows.

        That is the mean range over the greatest finite density in the tree. A density is
        1 / distance, and equal rows that never leave count as 1.
        """
        return persistence(tree := self._condensed_tree(), self._selection(tree))

    @property
    def exemplar_indices(self) -> list[HostArray]:
        """For each cluster, the numbers of the rows at each of its peaks of density, ascending.

        Those are the rows that stay longest in each leaf of its part of the tree.
        """
        found = self._selection(tree := self._condensed_tree())
        return [self._among_all(rows) for rows in exemplars(tree, found)]

    def predict_proba(
        self, X: Any, *, backend: str | None = None, memory_limit: int | str | None = None
    ) -> Any:
        """n x k: each row's share in every cluster, for the fit's rows or for new ones.

        A row's shares add up to 1, and the cluster of the nearest row that is not noise has the
        greatest. So `argmax(axis=1)` gives the noise a cluster too.
        """
        labels = self._selection(self._condensed_tree()).labels
        labeller = SoftLabeller(self._rows, labels, self.metric, self.min_samples, self.n_clusters)
        with self._session(X, backend, memory_limit) as session:
            check_columns(session.source, self._n_columns, self.columns)
            return labeller.of_session(session)

    def select(self, min_cluster_size: int | None = None, **options: Any) -> Self:
        """The clusters that other options choose from the same tree. `min_samples` stays as it is.

        The options are `cluster_selection_method`, `cluster_selection_epsilon`,
        `max_cluster_size`, `allow_single_cluster` and `store_centers`; by default, this model's.
        """
        store_centers = options.pop("store_centers", self.store_centers)
        check_centers(store_centers, self.metric)
        if unknown := sorted(set(options) - set(_SELECTING)):
            raise TypeError(
                f"select takes {', '.join(_SELECTING)} and store_centers; "
                f"another {unknown[0]} needs a new fit"
            )
        if min_cluster_size is not None:
            options["min_cluster_size"] = min_cluster_size
        selector = replace(self._selector, **options)
        with (host := host_backend()).activate():
            values = selected(host, self._edges, self._weights, selector)
        for name in values.keys() & set(self._row_arrays):
            values[name] = self._like_labels(self._of_all_rows(values[name]))
        changed = replace(self, **values, store_centers=store_centers, _saved_sizes=None)
        return changed._with_centers()

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Any:
        """The labels of DBSCAN*, which has no border rows: what edges below this distance join."""
        from scipy.sparse.csgraph import connected_components  # slow to import

        cut_distance = checks.non_negative("cut_distance", cut_distance)
        min_cluster_size = checks.whole_number("min_cluster_size", min_cluster_size)
        edges, n = self._edges[self._weights < cut_distance], self._n_kept
        graph = coo_array((np.ones(len(edges), bool), tuple(edges.T)), (n, n))
        groups = connected_components(graph, directed=False)[1]
        groups[np.bincount(groups)[groups] < min_cluster_size] = -1
        return self._like_labels(self._of_all_rows(numbered_by_first_row(groups)[0]))

    @property
    def _n_kept(self) -> int:
        return len(self._edges) + 1

    @property
    def _selector(self) -> Selector:
        return Selector(*(getattr(self, name) for name in _SELECTING))

    def _among_all(self, rows: HostArray) -> HostArray:
        """Numbers among the rows that were not dropped, as numbers in X."""
        if self._dropped is None:
            return rows
        return DroppedRows(self._n_kept + len(self._dropped), self._dropped).among_all(rows)

    def _condensed_tree(self) -> CondensedTree:
        return host_backend().condensed_tree(self._edges, self._weights, self.min_cluster_size)

    def _selection(self, tree: CondensedTree) -> Selection:
        return self._selector.select(host_backend(), tree)

    def _labeller(self) -> RowLabeller:
        found = self._selection(tree := self._condensed_tree())
        reaches = self._selector.reaches_of_rows(tree, found, self.metric)
        return _WithinReach(self._rows, found.labels, self.metric, self.min_samples, reaches)

    def _fit_columns(self) -> dict[str, Any]:
        columns = {"probability": self.probabilities, "outlier_score": self.outlier_scores}
        return {name: on_host(values, name) for name, values in columns.items()}

    def _of_given_rows(self, preprocessing: Preprocessing, session: Session) -> Self:
        return super()._of_given_rows(preprocessing, session)._with_centers()

    def _with_centers(self) -> Self:
        """The model with the centres that `store_centers` asks for, in X's units."""
        centers: dict[str, Any] = {"centroids": None, "medoids": None}
        if self.store_centers is None:
            return replace(self, **centers)
        labels, probabilities, *_ = self._selection(self._condensed_tree())
        device = device_of(self.labels)
        backend = self._requested_backend if device is None else f"cuda:{device}"
        with open_session(self._rows, backend, self._memory_limit) as session:
            if self.store_centers != "centroid":
                rows = self._rows[medoid_rows(session, labels, probabilities, self.metric)]
                rows = rows.toarray() if issparse(rows) else rows
                centers["medoids"] = rows.astype(center_dtype(rows.dtype))
            if self.store_centers != "medoid":
                centers["centroids"] = centroids_of(session, labels, probabilities, self.metric)
        scaling = self._preprocessing or Preprocessing()
        for name, values in centers.items():
            centers[name] = None if values is None else self._like_labels(scaling.unscaled(values))
        return replace(self, **centers)

    def _check_stored(self) -> None:
        super()._check_stored()
        _check_tree(self._edges, self._weights)
        if self.metric != "precomputed" and np.isinf(self._weights).any():
            raise ValueError("its weights are not finite")
        self._check_stored_rows(self._n_kept)
        check_centers(self.store_centers, self.metric)
        found = self._selection(self._condensed_tree())
        if not self.min_samples or self.n_clusters != len(found.clusters):
            raise ValueError("its min_samples or n_clusters are not those of its tree")
        labels = self._of_all_rows(found.labels)
        if self.labels is not None and not np.array_equal(self.labels, labels):
            raise ValueError("its labels are not those of its tree")


def selected(
    host: NumpyBackend, edges: HostArray, weights: HostArray, selector: Selector
) -> dict[str, Any]:
    """The model's fields that follow from its spanning tree, for the rows that were not dropped."""
    tree = host.condensed_tree(edges, weights, selector.min_cluster_size)
    labels, probabilities, clusters, _ = selector.select(host, tree)
    return asdict(selector) | {
        "n_clusters": len(clusters),
        "labels": labels,
        "probabilities": probabilities,
        "outlier_scores": outlier_scores(host, tree),
    }


def check_centers(store_centers: Any, metric: str) -> None:
    if store_centers is not None:
        checks.one_of("store_centers", store_centers, get_args(StoredCenters))
        if metric == "precomputed":
            raise ValueError("store_centers needs the rows, and not precomputed distances")


def _check_tree(edges: HostArray | None, weights: HostArray | None) -> None:
    from scipy.sparse.csgraph import connected_components

    if edges is None or edges.dtype != np.int32 or edges.shape[1:] != (2,):
        raise ValueError("its edges are not pairs of int32")
    n = len(edges) + 1
    graph = coo_array((np.ones(n - 1, bool), tuple(edges.T)), (n, n))
    if connected_components(graph, directed=False)[0] > 1:
        raise ValueError("its edges are not a tree")
    if weights is None or weights.dtype != np.float64 or weights.shape != (n - 1,):
        raise ValueError("its weights are not one float64 for each edge")
    if not (weights >= np.append([0], weights[:-1])).all():
        raise ValueError("its weights do not rise from 0")
