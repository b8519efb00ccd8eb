"""The estimators of DBSCAN and HDBSCAN."""

from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpukm import checks
from gpukm.backends.protocol import HostArray
from gpukm.estimators.centroid import is_in_memory
from gpukm.estimators.rows import RowsEstimator
from gpukm.estimators.search import SearchEstimator, minkowski_options

_INFINITE, _MISSING = -2, -3  # scikit-learn's labels for such rows


class DBSCAN(SearchEstimator, RowsEstimator):
    """scikit-learn's class, with its labels, in memory linear in the rows, and with `predict`.

    `result_` is the `DBSCANClustering`. `metric` is "euclidean", "manhattan", "cosine",
    "chebyshev", "correlation", "haversine", "haversine-km" or "precomputed"; or, for an n x n
    table, any other of `pairwise_distances`. `algorithm`, `leaf_size` and `n_jobs` have no effect.
    """

    __module__ = "gpukm"  # pickles name the public path
    _method = "dbscan"

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
        backend: str = "auto",
        memory_limit: int | str | None = None,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs
        self.backend = backend
        self.memory_limit = memory_limit

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        with self._checking_parameters():
            self._check_search_parameters()
            X = self._checked(X, reset=True)
            self._fit_checked(
                X,
                eps=checks.positive("eps", self.eps),
                min_samples=checks.whole_number("min_samples", self.min_samples),
                sample_weight=self._weights(sample_weight, X),
            )
        self.core_sample_indices_, self.components_ = self.result_.core_indices, self.result_._rows
        if self.result_._longitude_first:
            self.components_ = self.components_[:, ::-1]
        if self.components_ is None and is_in_memory(X):
            self.components_ = X[self.core_sample_indices_]
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return self.fit(X, sample_weight=sample_weight).labels_

    def _metric_options(self) -> dict[str, Any]:
        return minkowski_options(self.metric, self.p) | super()._metric_options()


class HDBSCAN(SearchEstimator, RowsEstimator):
    """scikit-learn's class, from the exact spanning tree, with `predict` and `predict_proba`.

    It has the `hdbscan` package's `outlier_scores_`, `cluster_persistence_` and `exemplars_` too,
    but its `min_samples` is scikit-learn's: one more than that package's.

    A row of an array in memory that has an infinity is labelled -2, and one with a NaN -3.
    `result_` is the `HDBSCANClustering` of the other rows, which selects again without a new fit.
    Metrics are as for `DBSCAN`. `alpha` must be 1, and `algorithm`, `leaf_size`, `n_jobs` and
    `copy` have no effect: X is never changed.
    """

    __module__ = "gpukm"  # pickles name the public path
    _method = "hdbscan"

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool = True,
        *,
        backend: str = "auto",
        memory_limit: int | str | None = None,
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.alpha = alpha
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.store_centers = store_centers
        self.copy = copy
        self.backend = backend
        self.memory_limit = memory_limit

    def fit(self, X: Any, y: Any = None) -> Self:
        with self._checking_parameters():
            self._check_parameters()
            X = self._checked(X, reset=True)
            X, marks = self._finite_rows(X)
            least = checks.whole_number("min_cluster_size", self.min_cluster_size, least=2)
            self._fit_checked(
                X,
                min_cluster_size=least,
                min_samples=least if self.min_samples is None else self.min_samples,
                cluster_selection_method=self.cluster_selection_method,
                cluster_selection_epsilon=self.cluster_selection_epsilon,
                max_cluster_size=self.max_cluster_size,
                allow_single_cluster=self.allow_single_cluster,
                store_centers=self.store_centers,
                max_distance=self._max_distance(),
            )
        result, self._marks = self.result_, marks
        self.labels_ = _among_all(result.labels, marks, _INFINITE, _MISSING)
        self.probabilities_ = _among_all(result.probabilities, marks, 0, np.nan)
        self.outlier_scores_ = _among_all(result.outlier_scores, marks, 1, np.nan)
        for name in "centroids", "medoids":
            self.__dict__.pop(f"{name}_", None)
            if (centers := getattr(result, name)) is not None:
                setattr(self, f"{name}_", centers)
        return self

    def predict_proba(self, X: Any) -> Any:
        """n x k: each row's share in every cluster. `argmax(axis=1)` gives the noise a cluster too.

        The shares of a row with an infinity are 0, and those of one with a NaN are NaN.
        """
        check_is_fitted(self)
        X, marks = self._finite_rows(self._checked(X, reset=False))
        if marks is not None and marks.all():
            return _among_all(np.zeros((0, self.result_.n_clusters)), marks, 0, np.nan)
        return _among_all(self._applied(self.result_.predict_proba, X), marks, 0, np.nan)

    @property
    def cluster_persistence_(self) -> Any:
        """For each cluster, from 0 to 1: over how wide a range of densities it keeps its rows."""
        check_is_fitted(self)
        return self.result_.persistence

    @property
    def exemplars_(self) -> list[Any]:
        """For each cluster, an array of the rows at its peaks of density."""
        check_is_fitted(self)
        rows = self.result_._rows if self._pairwise is None else self._rows
        if rows is None:
            raise AttributeError(
                "precomputed distances have no rows for exemplars_: result_.exemplar_indices has "
                "their numbers"
            )
        rows = rows[:, ::-1] if self.result_._longitude_first else rows
        return [rows[chosen] for chosen in self.result_.exemplar_indices]

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Any:
        """The labels of DBSCAN*, which has no border rows: what edges below this distance join."""
        check_is_fitted(self)
        labels = self.result_.dbscan_clustering(cut_distance, min_cluster_size)
        return _among_all(labels, self._marks, _INFINITE, _MISSING)

    def _predicted(self, X: Any) -> Any:
        X, marks = self._finite_rows(X)
        labels = np.zeros(0, np.int32) if marks is not None and marks.all() else None
        labels = super()._predicted(X) if labels is None else labels
        return _among_all(labels, marks, _INFINITE, _MISSING)

    def _finite_rows(self, X: Any) -> tuple[Any, HostArray | None]:
        return (X, None) if self._takes_infinity else _without_outliers(X)

    def _metric_options(self) -> dict[str, Any]:
        options = super()._metric_options()
        if self.metric == "precomputed":
            options.pop("max_distance", None)  # which is an option of the fit
        return options

    def _max_distance(self) -> Any:
        """In scikit-learn, 0 stands for none."""
        given = super()._metric_options().get("max_distance")
        return (given or None) if self.metric == "precomputed" else None

    def _check_parameters(self) -> None:
        self._check_search_parameters()
        if checks.positive("alpha", self.alpha) != 1:
            raise ValueError(
                f"alpha must be 1, not {self.alpha}: for more cautious clusters, raise min_samples"
            )
        if self.store_centers is not None and self._own_metric() is None:
            raise ValueError(
                f"store_centers is not supported with the metric {self.metric!r}, whose distances "
                "scikit-learn computes"
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = not tags.input_tags.pairwise
        return tags


def _without_outliers(X: Any) -> tuple[Any, HostArray | None]:
    """The finite rows; and, if there are others, their labels among 0s for the finite ones."""
    if not is_in_memory(X) or isinstance(X, np.memmap):
        return X, None
    values = X.data if issparse(X) else X
    if np.isfinite([values.min(initial=0), values.max(initial=0)]).all():
        return X, None
    marks = np.zeros(X.shape[0], np.int32)
    for is_such, label in (np.isinf, _INFINITE), (np.isnan, _MISSING):
        marks[X.tocoo().row[is_such(values)] if issparse(X) else is_such(X).any(axis=1)] = label
    return X[marks == 0], marks


def _among_all(values: Any, marks: HostArray | None, infinite: float, missing: float) -> Any:
    if marks is None:
        return values
    every = np.full((len(marks), *values.shape[1:]), infinite, values.dtype)
    every[marks == _MISSING] = missing
    every[marks == 0] = values
    return every
