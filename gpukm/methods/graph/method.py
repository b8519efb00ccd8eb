"""What the methods on a graph share: building it, and clustering it again."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
from scipy.sparse import csr_array

from gpukm.backends import host_backend, host_beside
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.protocol import HostArray, OnProgress, Rows
from gpukm.data.budget import DataShape, MemoryNeeds
from gpukm.data.dataset import Dataset
from gpukm.methods.centroid.probes import check_probes, probes_for
from gpukm.methods.method import Method
from gpukm.methods.option import option, options_of
from gpukm.metrics import OF_PAIRS
from gpukm.models.fitted_rows import kept_by_model
from gpukm.models.graph import GraphClustering, RowGraph
from gpukm.neighbors.adjacency import given_links, neighbor_links, with_copies
from gpukm.neighbors.core import OnStage
from gpukm.neighbors.distinct import Distinct, distinct_rows
from gpukm.neighbors.knn import check_count, graph_bytes, nearest_others
from gpukm.neighbors.precomputed import warn_if_distances
from gpukm.neighbors.space import SPACE_METRICS, Space, all_rows, compared_bytes
from gpukm.neighbors.spanning_tree import numbered_by_first_row
from gpukm.run import Run
from gpukm.sources.source import Source

M = TypeVar("M", bound=GraphClustering)

_USUAL_NEIGHBORS = 15
# For each end of a link: the graph, its copies while it is built, and the coarser graphs.
_LINK_BYTES = 56
_NODE_BYTES = 160


@dataclass(frozen=True, kw_only=True)
class GraphMethod(Method):
    """A subclass defines `partition`."""

    metrics = *SPACE_METRICS, "adjacency"
    streams = runs_on_cluster = False

    k: int | None = None
    n_neighbors: int | None = option(
        f"Each row is linked to so many nearest others. By default {_USUAL_NEIGHBORS}, or a third "
        "of the rows if that is less.",
        default=None,
    )
    probes: int | None = option(
        "For millions of rows: find approximate neighbours, in so many nearest of about √n groups.",
        default=None,
    )

    def __post_init__(self) -> None:
        check_probes(self.probes, self.metric)

    def partition(
        self, host: NumpyBackend, graph: RowGraph, on_stage: OnStage
    ) -> tuple[HostArray, dict[str, Any]]:
        """Each row's cluster, and the model's further fields."""
        raise NotImplementedError

    def checked_against(self, source: Source) -> Self:
        n, d = source.shape
        if self.k is not None and self.k > n:
            raise ValueError(f"k is {self.k}, but {source.name} has only {n} rows (n_samples={n})")
        if self.metric == "adjacency":
            if self.n_neighbors is not None:
                raise ValueError("metric 'adjacency' takes the graph as it is: omit n_neighbors")
            if n != d:
                raise ValueError(
                    f"a graph's weights must be square, but {source.name} is {n} x {d}"
                )
            return self
        count = self.n_neighbors or max(min(_USUAL_NEIGHBORS, n // 3), 1)
        check_count("n_neighbors", count, n)
        return replace(self, n_neighbors=count)

    def memory(self, shape: DataShape) -> MemoryNeeds:
        self.refuse_weights(shape)
        self.refuse_checkpoint(shape)
        row_bytes, is_sparse = _NODE_BYTES, shape.row_bytes != shape.d * shape.dtype.itemsize
        if self.n_neighbors is None:
            stored = 2 * shape.row_bytes // (shape.dtype.itemsize + 4) if is_sparse else shape.d
            return MemoryNeeds(row_bytes=row_bytes + stored * _LINK_BYTES)
        row_bytes += max(graph_bytes(self.n_neighbors), 2 * self.n_neighbors * _LINK_BYTES)
        if self.metric == "precomputed":  # sparse distances are sorted
            return MemoryNeeds(row_bytes=row_bytes + is_sparse * 12 * shape.row_bytes)
        copies = 1 + (self.probes is not None)  # the search's, and after those the model's
        row_bytes += copies * shape.row_bytes + compared_bytes(shape, self.metric)
        return MemoryNeeds(row_bytes=row_bytes, indexed=True)

    def fit(self, data: Dataset, run: Run) -> GraphClustering:
        rows, every = all_rows(data, self.metric == "precomputed"), np.arange(data.shape[0])
        if self.metric != "adjacency":
            warn_if_distances(data.backend, rows, self.metric)
        links, nodes = self._links(data, rows, partial(run.show_stage, "finding neighbours"))
        assert data.session is not None
        kept = kept_by_model(data.session, None if self.metric in OF_PAIRS else rows, every)
        graph = RowGraph(links, nodes, kept["_rows"], run.rng("graph"))
        with host_beside(data.backend) as host:
            values = self._fields(host, graph, run.show_stage)
        return self.result(
            data,
            labels=values["_kept_labels"].copy(),
            n_neighbors=self.n_neighbors,
            _links=links,
            _nodes=nodes,
            _key=np.array([graph.key], np.uint64),
            **values,
            **kept,
        )

    def _links(
        self, data: Dataset, rows: Rows, on_progress: OnProgress
    ) -> tuple[csr_array, HostArray]:
        if self.n_neighbors is None:
            return given_links(data.backend.to_host(rows)), np.arange(data.shape[0], dtype=np.int32)
        space = Space.of(data.backend, rows, self.metric)
        if self.metric == "precomputed":
            distinct = Distinct.of(np.arange(len(space)))
        else:  # or a row's copies would use up its neighbours, and link it to no other
            distinct = distinct_rows(data.backend, space.rows)
        searched, found = (
            space.subset(distinct.rows),
            (np.zeros((1, 0)), np.zeros((1, 0), np.int32)),
        )
        if count := min(self.n_neighbors, len(searched) - 1):
            found = nearest_others(searched, count, on_progress, probes_for(searched, self.probes))
        if len(searched) < len(space) or not count:
            found = with_copies(found[1], distinct, self.n_neighbors)
        return neighbor_links(*found, space.zero_rows)

    def _fields(self, host: NumpyBackend, graph: RowGraph, on_stage: OnStage) -> dict[str, Any]:
        """Those of the model that depend on the options, once it has its graph."""
        if self.k is not None and self.k > graph.n_nodes:
            raise ValueError(
                f"k is {self.k}, but X has only {graph.n_nodes} distinct row(s), and equal rows "
                "share a cluster"
            )
        clusters, values = self.partition(host, graph, on_stage)
        labels, present = numbered_by_first_row(clusters)
        return values | {"_kept_labels": labels, "n_clusters": len(present)}

    @classmethod
    def select(cls, model: M, progress: bool | None, **options: Any) -> M:
        """The model that a fit with these options and the same seed would give."""
        known = options_of(cls)
        given = {name: known[name].checked(v) for name, v in options.items() if v is not None}
        method, run = cls(metric=model.metric, **given), Run(0, progress)
        with run.fitting(None), (host := host_backend()).activate():
            values = method._fields(host, model._row_graph, run.show_stage)
        values["labels"] = model._of_all_rows(values["_kept_labels"].copy())
        values |= {name: model._like_labels(values[name]) for name in ("labels", *model._arrays)}
        return replace(model, _saved_sizes=None, **values)
