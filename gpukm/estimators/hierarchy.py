"""The estimator of agglomerative clustering."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from gpukm import checks
from gpukm.estimators.centroid import is_in_memory
from gpukm.estimators.pairwise import PairwiseMetric, takes_all_rows
from gpukm.estimators.rows import RowsEstimator
from gpukm.methods.hierarchy.connectivity import Links
from gpukm.models.merge_tree import LINKAGES, OF_MEANS


class AgglomerativeClustering(RowsEstimator):
    """scikit-learn's class, without `memory`, and with `predict` and SciPy's other linkages.

    `result_` is the `Hierarchy`, which cuts the tree again without a new fit. `metric` is
    "euclidean", "manhattan", "cosine", "chebyshev", "correlation", "haversine", "haversine-km" or
    "precomputed"; or, for an n x n table, any other of `pairwise_distances`, or a function that
    takes X and returns that table. With `connectivity`, a function takes two rows. The whole tree
    is always computed, and `compute_full_tree` only shortens `children_`.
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
                X := self._checked(X, reset=True),
                k=self.n_clusters,
                linkage=self.linkage,
                distance_threshold=self.distance_threshold,
                connectivity=self._links(X),
            )
        self.n_leaves_, self.n_clusters_ = self.result_._n_kept, self.result_.n_clusters
        self.n_connected_components_ = self.result_.n_connected_components or 1
        merges = self.result_._merges
        if self._stops_early():
            merges = merges[: self.n_leaves_ - self.n_clusters_]
        self.children_ = merges[:, :2].astype(np.intp)
        self.__dict__.pop("distances_", None)
        if self.compute_distances or self.distance_threshold is not None:
            self.distances_ = merges[:, 2].copy()
        return self

    def _links(self, X: Any) -> Any:
        """A function gets X here, unless that is in a file or on a GPU: then the fit calls it."""
        given = self.connectivity
        if given is None or (callable(given) and not is_in_memory(X)):
            return given
        return Links.of_matrix(given(X) if callable(given) else given)

    def _distances(self, pairwise: PairwiseMetric, X: Any, options: dict[str, Any]) -> Any:
        """A function is called for the links alone, if no others have to be added."""
        links = options["connectivity"]
        if links is not None and callable(self.metric) and isinstance(X, np.ndarray):
            links.check_size(len(X))
            if links.components()[1] == 1:
                return links.matrix(pairwise.of_pairs(X, links.ends))
        return super()._distances(pairwise, X, options)

    def _stops_early(self) -> bool:
        """Whether scikit-learn would leave the merges above the cut out of `children_`."""
        if self.connectivity is None or self.n_clusters is None or self.linkage == "single":
            return False
        if isinstance(self.compute_full_tree, str):
            return bool(self.n_clusters >= max(100, 0.02 * self.n_leaves_))
        return not self.compute_full_tree

    def _check_parameters(self) -> None:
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
        if self.linkage in OF_MEANS and self._own_metric() not in LINKAGES[self.linkage]:
            raise ValueError(
                f"{self.linkage} linkage takes only Euclidean or haversine distances, not "
                f"{self.metric!r}"
            )

    def _own_metric(self) -> str | None:
        metric = super()._own_metric()
        return None if (metric, self.linkage) == ("haversine", "average") else metric

    def _pairwise_metric(self, X: Any) -> PairwiseMetric:
        of_all_rows = self.connectivity is None and takes_all_rows(self.metric)
        return replace(super()._pairwise_metric(X), of_all_rows=of_all_rows)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        needs_all = self.linkage != "single" and self.connectivity is None
        tags.input_tags.sparse = self.metric != "precomputed" or not needs_all
        return tags
