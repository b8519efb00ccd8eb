"""HDBSCAN (Campello, Moulavi and Sander, 2013), from the exact spanning tree."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from gpukm import checks
from gpukm.backends import host_beside
from gpukm.backends.protocol import HostArray
from gpukm.data.budget import DataShape, MemoryNeeds
from gpukm.data.dataset import Dataset
from gpukm.methods.density.method import DensityMethod
from gpukm.methods.option import option
from gpukm.models.density.hdbscan import HDBSCANClustering, StoredCenters, check_centers, selected
from gpukm.models.density.selection import SelectionMethod, Selector
from gpukm.models.fitted_rows import kept_by_model
from gpukm.neighbors.core import check_enough_links, check_min_samples
from gpukm.neighbors.precomputed import warn_if_distances
from gpukm.neighbors.space import Space, all_rows
from gpukm.neighbors.spanning_tree import spanning_tree, tree_bytes
from gpukm.run import Run
from gpukm.sources.source import Source


@dataclass(frozen=True, kw_only=True)
class Hdbscan(DensityMethod):
    """Clusters of any shape and of different densities; the other rows are noise."""

    name = "hdbscan"
    model = HDBSCANClustering

    min_cluster_size: int = option(
        "The fewest rows in a cluster.", default=5, check=partial(checks.whole_number, least=2)
    )
    min_samples: int | None = option(
        "A row's density is that of so many nearest rows, itself included; more make more noise. "
        "By default min_cluster_size.",
        default=None,
    )
    cluster_selection_method: SelectionMethod = option(
        "Take the most stable clusters (excess of mass), or the finest.", default="eom"
    )
    cluster_selection_epsilon: float = option(
        "Clusters that are closer than this stay together.", default=0.0
    )
    max_cluster_size: int | None = option("The most rows in a cluster, for eom.", default=None)
    allow_single_cluster: bool = option("Let all the rows be one cluster.", default=False)
    store_centers: StoredCenters | None = option("Find the clusters' centres too.", default=None)
    max_distance: float | None = option(
        "Among precomputed distances, how far apart groups of rows with no link between them are. "
        "By default, infinitely far.",
        default=None,
        check=checks.positive,
    )

    def __post_init__(self) -> None:
        if self.max_distance is not None and self.metric != "precomputed":
            raise ValueError(
                "max_distance stands for missing distances, so it needs metric='precomputed', "
                f"and not {self.metric!r}"
            )
        check_centers(self.store_centers, self.metric)

    def checked_against(self, source: Source) -> Self:
        check_min_samples(self.min_samples or 1, source.shape[0])
        return self

    def memory(self, shape: DataShape) -> MemoryNeeds:
        if shape.weighted:
            raise ValueError(
                f"method {self.name!r} takes no sample_weight: repeat a row to make it count more, "
                "or use 'dbscan'"
            )
        return self._needs(shape, tree_bytes(shape.d))

    def fit(self, data: Dataset, run: Run) -> HDBSCANClustering:
        rows, n = all_rows(data, self.metric == "precomputed"), data.shape[0]
        assert data.session is not None
        warn_if_distances(data.backend, rows, self.metric)
        min_samples = self.min_samples or min(self.min_cluster_size, n)
        edges, weights, core_distances = self._tree(
            Space.of(data.backend, rows, self.metric), min_samples, run
        )
        selector = Selector(
            self.min_cluster_size,
            self.cluster_selection_method,
            self.cluster_selection_epsilon,
            self.max_cluster_size,
            self.allow_single_cluster,
        )
        with host_beside(data.backend) as host:
            selection = selected(host, edges, weights, selector)
        kept = None if self.metric == "precomputed" else rows
        return self.result(
            data,
            min_samples=min_samples,
            store_centers=self.store_centers,
            core_distances=core_distances,
            _edges=edges,
            _weights=weights,
            **selection,
            **kept_by_model(data.session, kept, np.arange(n)),
        )

    def _tree(
        self, space: Space, min_samples: int, run: Run
    ) -> tuple[HostArray, HostArray, HostArray]:
        """The edges, their weights, and the core distances."""
        edges, weights, cores, _ = spanning_tree(space, min_samples, run.show_stage)
        if self.max_distance is None:
            check_enough_links(space, cores, min_samples)
            return edges, weights, cores
        # Groups without a link are no closer than any that have one. Rows with too few stay apart.
        gap = weights.max(where=weights < np.inf, initial=self.max_distance)
        weights[(weights == np.inf) & (cores[edges] < np.inf).all(axis=1)] = gap
        order = np.argsort(weights, kind="stable")
        return edges[order], weights[order], cores
