"""The k-medoids estimator."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, Self, TypeVar, cast

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpukm import checks
from gpukm.data.budget import DataShape
from gpukm.estimators.centroid import CentroidEstimator, is_given
from gpukm.estimators.pairwise import PairwiseMetric, own_metric
from gpukm.methods.medoids.method import Medoids
from gpukm.methods.medoids.search import ALGORITHMS
from gpukm.models.centers import checked_centers
from gpukm.models.clustering import Clustering
from gpukm.options import PRIVATE
from gpukm.sources.arrays import check_array_like

Init = TypeVar("Init", bound=Callable[..., None])


def _also_by_position(init: Init) -> Init:
    """scikit-learn-extra takes these arguments by position too, after `n_clusters`."""
    names = "metric", "method", "init", "max_iter", "random_state"

    @wraps(init)
    def with_positions(self: Any, *values: Any, **named: Any) -> None:
        further = dict(zip(names, values[1:], strict=False))
        init(self, *values[:1], *values[1 + len(names) :], **further, **named)

    return cast(Init, with_positions)


class KMedoids(CentroidEstimator):
    """Rows for centres; `medoid_indices_` says which. It takes scikit-learn-extra's arguments.

    `method` is "fasterpam", "pam" or "alternate". `init` is a seeding's name, "k-medoids++",
    "heuristic", "build", k x d centres or k row numbers. `metric` is "manhattan", "euclidean",
    "cosine", "haversine", "haversine-km" or "precomputed"; or, for an n x n table, any other of
    `pairwise_distances`.
    """

    __module__ = "gpukm"  # pickles name the public path
    _method = "medoids"

    @_also_by_position
    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: Any = "manhattan",
        method: str = "fasterpam",
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        random_state: Any = None,
        backend: str = "auto",
        memory_limit: int | str | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.method = method
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state
        self.backend = backend
        self.memory_limit = memory_limit

    def _options(self) -> dict[str, Any]:
        checks.one_of("method", self.method, ALGORITHMS)
        private: dict[str, Any] = {"algorithm": self.method}
        if not (max_iter := checks.whole_number("max_iter", self.max_iter, least=0)):
            max_iter, private["max_iter"] = 1, 0  # `gpukm.fit` has no fit that keeps its start
        metric = own_metric(self.metric) or "precomputed"
        return {"method": "medoids", "metric": metric, "max_iter": max_iter, PRIVATE: private}

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        X, overrides = self._checked(X, reset=True), {}
        check_array_like(self.init, "init")
        has_centers = is_given(self.init) and np.ndim(self.init) == 2
        if has_centers and (k := np.shape(self.init)[0]) != self.n_clusters:
            message = f"init has {k} centres, so there are {k} clusters, and not {self.n_clusters}"
            warnings.warn(message, UserWarning, stacklevel=2)
            overrides["k"] = k
        if own_metric(self.metric):
            self._keep(self._fitted(X, sample_weight, **overrides))
        else:
            self._fit_table(X, sample_weight, has_centers, overrides)
        if self.max_iter and not self.result_.converged:
            warnings.warn(
                f"the medoids were still changing after max_iter={self.max_iter}: raise it",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _fit_table(
        self, X: Any, sample_weight: Any, has_centers: bool, overrides: dict[str, Any]
    ) -> None:
        """For a metric without a kernel. `result_` is then that of the precomputed distances."""
        metric = PairwiseMetric.fitted(self.metric, X, longitude_first=False)
        if has_centers:
            overrides["init"] = metric.rows_nearest(X, checked_centers(self.init, "init"))
        elif callable(init := self.init):
            overrides["init"] = lambda _, k, random_state: metric.rows_nearest(
                X, self._start_from(init, X, k, random_state)
            )
        n, k = X.shape[0], checks.whole_number("n_clusters", overrides.get("k", self.n_clusters))
        shape = DataShape(n, n, np.dtype(np.float64), 8 * n, sample_weight is not None)
        fit_bytes = Medoids(metric="precomputed", k=k).ample_budget(shape)
        table = metric.table(X, self.memory_limit, fit_bytes)
        result = self._fitted(table, sample_weight, **overrides)
        self._keep(result)
        self.result_, self._metric_options = result, metric.options
        self.cluster_centers_ = metric.rows(X, result.medoid_indices)
        self.n_features_in_ = X.shape[1]

    def _keep(self, result: Clustering) -> Self:
        self.medoid_indices_ = result.medoid_indices
        return super()._keep(result)

    def _model(self) -> Clustering:
        model = super()._model()
        each = np.arange(len(model.centers))
        if not own_metric(self.metric):  # `_new_rows` gives the distances to the centres
            return replace(self._unfitted(np.eye(len(each), dtype=np.float32)), medoid_indices=each)
        medoids = getattr(self, "medoid_indices_", each)
        return model if medoids is model.medoid_indices else replace(model, medoid_indices=medoids)

    def _new_rows(self, X: Any) -> Any:
        X = super()._new_rows(X)
        if own_metric(self.metric):
            return X
        metric = PairwiseMetric(self.metric, getattr(self, "_metric_options", {}))
        return metric.between(X, checked_centers(self.cluster_centers_, "the centres"))
