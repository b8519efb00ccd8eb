"""The estimator of agglomerative clustering."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from gpukm import checks
from gpukm.estimators.pairwise import PairwiseMetric, takes_all_rows
from gpukm.estimators.rows import RowsEstimator
from gpukm.models.merge_tree import LINKAGES


class AgglomerativeClustering(RowsEstimator):
    """scikit-learn's class, without `connectivity` and `memory`, and with `predict`.

    `result_` is the `Hierarchy`, which cuts the tree again without a new fit. `metric` is
    "euclidean", "manhattan", "cosine", "haversine", "haversine-km" or "precomputed"; or, for an
    n x n table, any other of `pairwise_distances`, or a function that takes X and returns that
    table. The whole tree is always computed.
    """

    __module__ = "gpukm"  # pickles name the public path
    _method = "agglomerative"

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: Any = "euclidean",
        memory: Any = None,
        connectivity: Any = None,
        compute_full_tree: bool | str = "auto",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
        backend: str = "auto",
        memory_limit: int | str | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances
        self.backend = backend
        self.memory_limit = memory_limit

    def fit(self, X: Any, y: Any = None) -> Self:
        with self._checking_parameters():
            self._check_parameters()
            self._fit_checked(
                self._checked(X, reset=True),
                k=self.n_clusters,
                linkage=self.linkage,
                distance_threshold=self.distance_threshold,
            )
        merges = self.result_._merges
        self.children_, self.n_clusters_ = merges[:, :2].astype(np.intp), self.result_.n_clusters
        self.n_leaves_, self.n_connected_components_ = len(merges) + 1, 1
        self.__dict__.pop("distances_", None)
        if self.compute_distances or self.distance_threshold is not None:
            self.distances_ = merges[:, 2].copy()
        return self

    def _check_parameters(self) -> None:
        if self.connectivity is not None:
            raise ValueError(
                "connectivity is not supported, as any two clusters may merge: leave it None, or "
                "use scikit-learn's AgglomerativeClustering"
            )
        if self.memory is not None:
            raise ValueError(
                "memory is not supported: leave it None, and use result_.cut(k) to cut the same "
                "tree again. To bound the bytes that a fit takes, set memory_limit"
            )
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError(
                "Exactly one of n_clusters and distance_threshold must be set, and the other None"
            )
        if self.n_clusters is not None:
            checks.whole_number("n_clusters", self.n_clusters)
        if not (isinstance(self.compute_full_tree, str) and self.compute_full_tree == "auto"):
            is_full = checks.flag("compute_full_tree", self.compute_full_tree)
            if self.distance_threshold is not None and not is_full:
                raise ValueError("compute_full_tree must be True if distance_threshold is set")
        checks.flag("compute_distances", self.compute_distances)
        checks.one_of("linkage", self.linkage, LINKAGES)
        if self.linkage == "ward" and self._own_metric() not in LINKAGES["ward"]:
            raise ValueError(
                f"ward linkage takes only Euclidean or haversine distances, not {self.metric!r}"
            )

    def _own_metric(self) -> str | None:
        metric = super()._own_metric()
        return None if (metric, self.linkage) == ("haversine", "average") else metric

    def _pairwise_metric(self, X: Any) -> PairwiseMetric:
        return replace(super()._pairwise_metric(X), of_all_rows=takes_all_rows(self.metric))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.metric != "precomputed" or self.linkage == "single"
        return tags
