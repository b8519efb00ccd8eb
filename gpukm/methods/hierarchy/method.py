"""Agglomerative clustering: its options, and what it refuses."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from gpukm.backends import host_beside
from gpukm.data.budget import DataShape, MemoryNeeds
from gpukm.data.dataset import Dataset
from gpukm.methods.hierarchy.memory import memory_needs
from gpukm.methods.hierarchy.merges import linkage_matrix
from gpukm.methods.method import Method
from gpukm.methods.option import option
from gpukm.models.fitted_rows import kept_by_model
from gpukm.models.hierarchy import Hierarchy
from gpukm.models.merge_tree import LINKAGES, check_cut, clusters_at, labels_at
from gpukm.neighbors.precomputed import warn_if_distances
from gpukm.neighbors.space import SPACE_METRICS, all_rows
from gpukm.run import Run
from gpukm.sources.source import Source

LinkageName = Literal["ward", "single", "average", "complete"]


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

    def checked_against(self, source: Source) -> Self:
        if self.k is not None and self.k > (n := source.shape[0]):
            raise ValueError(f"k is {self.k}, but {source.name} has only {n} rows (n_samples={n})")
        makes_dense = source.stored is not None and self.linkage != "single"
        if makes_dense and self.metric == "precomputed":
            raise ValueError(
                f"{self.linkage} linkage needs every distance, so precomputed ones must be dense; "
                "only single linkage takes sparse ones"
            )
        return replace(self, makes_dense=makes_dense)

    def memory(self, shape: DataShape) -> MemoryNeeds:
        self.refuse_weights(shape)
        self.refuse_checkpoint(shape)
        return memory_needs(shape, self.linkage, self.metric, self.makes_dense)

    def fit(self, data: Dataset, run: Run) -> Hierarchy:
        backend, rows = data.backend, all_rows(data)
        warn_if_distances(backend, rows, self.metric)
        every = np.arange(rows.shape[0])
        given = backend.take(rows, every) if self.makes_dense else rows
        with host_beside(backend) as host:
            merges = linkage_matrix(host, data, given, self.linkage, self.metric, run.show_stage)
        del given  # the model's copy of the rows reuses its memory
        k = clusters_at(merges, self.k, self.distance_threshold)
        assert data.session is not None
        kept = rows if self.keeps_rows and self.metric != "precomputed" else None
        return self.result(
            data,
            labels=labels_at(merges, k),
            linkage=self.linkage,
            linkage_matrix=merges,
            n_clusters=k,
            distance_threshold=self.distance_threshold,
            **kept_by_model(data.session, kept, every),
        )
