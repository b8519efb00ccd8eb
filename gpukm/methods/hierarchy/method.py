"""Agglomerative clustering: its options, and what it refuses."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np

from gpukm.backends.protocol import HostArray, Rows
from gpukm.data.budget import DataShape, MemoryNeeds
from gpukm.data.dataset import Dataset
from gpukm.data.preprocessing.transform import Preprocessing
from gpukm.methods.hierarchy.connectivity import Links, checked_connectivity
from gpukm.methods.hierarchy.distances import distances_by_scipy
from gpukm.methods.hierarchy.linked import completed
from gpukm.methods.hierarchy.memory import (
    ORDERING_BYTES,
    SQUARE_BYTES,
    TRIANGLE_BYTES,
    check_room,
    link_bytes,
    linked_needs,
    memory_needs,
)
from gpukm.methods.hierarchy.merges import linkage_matrix, space_of
from gpukm.methods.hierarchy.ordering import with_ordered_leaves
from gpukm.methods.method import Method
from gpukm.methods.option import option
from gpukm.models.fitted_rows import kept_by_model
from gpukm.models.hierarchy import Hierarchy
from gpukm.models.merge_tree import LINKAGES, OF_MEANS, check_cut, clusters_at, labels_at
from gpukm.neighbors.precomputed import warn_if_distances
from gpukm.neighbors.space import SPACE_METRICS, all_rows
from gpukm.run import Run
from gpukm.sources.dropped import DroppedRows
from gpukm.sources.source import Source

LinkageName = Literal["ward", "single", "average", "complete", "weighted", "centroid", "median"]


@dataclass(frozen=True, kw_only=True)
class Agglomerative(Method):
    """Hierarchical clustering, whose tree can be cut again at any k or height."""

    name = "agglomerative"
    model = Hierarchy
    metrics = SPACE_METRICS
    streams = runs_on_cluster = False

    k: int | None = option("How many clusters, unless distance_threshold is given.", default=None)
    linkage: LinkageName = option("What merging two clusters costs.", default="ward")
    distance_threshold: float | None = option(
        "In place of k: clusters that are this far apart, or more, do not merge.", default=None
    )
    connectivity: Any = option(
        "An n x n matrix, sparse or dense, whose nonzero entries link rows: only linked clusters "
        "merge. In Python, also a function that makes one from the rows.",
        default=None,
        check=checked_connectivity,
    )
    optimal_ordering: bool = option(
        "Flip the branches so that neighbouring leaves are near. It is slow beyond a few thousand "
        "rows.",
        default=False,
    )
    pdist_metric: Any = None  # from `gpukm.linkage`: a metric of SciPy's, in place of `metric`
    makes_dense: bool = False  # X is sparse, and the linkage needs dense rows
    keeps_rows: bool = True  # `gpukm.linkage` labels no new rows

    def __post_init__(self) -> None:
        check_cut(self.k, self.distance_threshold)
        if self.metric not in (able := LINKAGES[self.linkage]):
            others = [name for name, metrics in LINKAGES.items() if self.metric in metrics]
            raise ValueError(
                f"{self.linkage} linkage takes the metric {' or '.join(map(repr, able))}; for "
                f"{self.metric!r}, linkage must be {' or '.join(map(repr, others))}"
            )
        is_linked = self.connectivity is not None
        if is_linked and self.metric == "precomputed" and self.linkage in OF_MEANS:
            raise ValueError(
                f"with connectivity, {self.linkage} linkage compares the clusters' means, so it "
                "needs the rows themselves, and not precomputed distances"
            )

    def preprocessed(self, preprocessing: Preprocessing, dropped: DroppedRows | None) -> Self:
        if dropped is None or not isinstance(self.connectivity, Links):
            return self
        return replace(self, connectivity=self.connectivity.without(dropped))

    def checked_against(self, source: Source) -> Self:
        n, is_sparse = source.shape[0], source.stored is not None
        if self.k is not None and self.k > n:
            raise ValueError(f"k is {self.k}, but {source.name} has only {n} rows (n_samples={n})")
        if isinstance(self.connectivity, Links):
            self.connectivity.check_size(n)
        is_linked, is_single = self.connectivity is not None, self.linkage == "single"
        if self.metric != "precomputed":
            by_tree = is_single and not (is_linked or self._quadratic_work(n))
            return replace(self, makes_dense=is_sparse and not by_tree)
        if is_sparse and self.optimal_ordering:
            raise ValueError(
                "optimal_ordering needs every distance, so precomputed ones must be dense"
            )
        if is_sparse and not (is_single or is_linked):
            raise ValueError(
                f"{self.linkage} linkage needs every distance, so precomputed ones must be dense; "
                "only single linkage, or a fit with connectivity, takes sparse ones"
            )
        return self

    def memory(self, shape: DataShape) -> MemoryNeeds:
        self.refuse_weights(shape)
        self.refuse_checkpoint(shape)
        needs_of = memory_needs if self.connectivity is None else linked_needs
        needs = needs_of(shape, self.linkage, self.metric, self.makes_dense)
        if isinstance(self.connectivity, Links):
            needs = needs._replace(later_bytes=link_bytes(len(self.connectivity.ends)))
        if (work := self._quadratic_work(shape.n)) and work[0] > needs.later_bytes:
            needs = needs._replace(later_bytes=work[0], later_advice=f"That counts that {work[1]}")
        return needs

    def _quadratic_work(self, n: int) -> tuple[int, str] | None:
        """The bytes that SciPy's part of the work needs, if it has any, and for what."""
        table_bytes = SQUARE_BYTES * (self.pdist_metric is not None)
        if self.optimal_ordering:
            what = f"optimal_ordering holds several tables of {n:,} x {n:,}"
            return (table_bytes + ORDERING_BYTES) * n * n, what
        if self.pdist_metric is not None:
            what = f"the metric {self.pdist_metric!r} takes a table of {n:,} x {n:,} distances"
            return (table_bytes + TRIANGLE_BYTES) * n * n, what
        return None

    def _tree(self, data: Dataset, rows: Rows, run: Run) -> tuple[HostArray, int | None]:
        """The linkage matrix, and how many connected components `connectivity` has."""
        backend, n, metric = data.backend, rows.shape[0], self.metric
        if work := self._quadratic_work(n):
            check_room(data, *work)
        links, components = self.connectivity, None
        if callable(links):
            (links := Links.of_matrix(links(backend.to_host(rows)))).check_size(n)
        if self.makes_dense:
            rows = backend.take(rows, np.arange(n))
        if self.pdist_metric is not None:
            run.show_stage("distances", 0)
            table = distances_by_scipy(backend.to_host(rows), self.pdist_metric)
            rows, metric = backend.to_device(table), "precomputed"
        space = space_of(backend, rows, metric)
        if links is not None:
            links, components = completed(data, space, links, run.show_stage)
        merges = linkage_matrix(data, space, rows, links, self.linkage, run.show_stage)
        if self.optimal_ordering:
            merges = with_ordered_leaves(merges, space, partial(run.show_stage, "ordering"))
        return merges, components

    def fit(self, data: Dataset, run: Run) -> Hierarchy:
        rows = all_rows(data)
        warn_if_distances(data.backend, rows, self.metric)
        merges, components = self._tree(data, rows, run)
        k = clusters_at(merges, self.linkage, self.k, self.distance_threshold)
        assert data.session is not None
        kept = rows if self.keeps_rows and self.metric != "precomputed" else None
        return self.result(
            data,
            labels=labels_at(merges, k),
            linkage=self.linkage,
            linkage_matrix=merges,
            n_clusters=k,
            distance_threshold=self.distance_threshold,
            n_connected_components=components,
            **kept_by_model(data.session, kept, np.arange(len(merges) + 1)),
        )
