"""The transformer of rows into a graph of their nearest neighbours."""

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gpukm import checks
from gpukm.backends import host
from gpukm.backends.spans import spans
from gpukm.data.inputs import on_host
from gpukm.data.session import checked_limit
from gpukm.estimators.centroid import is_in_memory
from gpukm.estimators.pairwise import PairwiseMetric
from gpukm.estimators.search import SearchEstimator, minkowski_options
from gpukm.methods.centroid.probes import check_probes
from gpukm.neighbor_graph import as_graph, check_ranks, knn
from gpukm.neighbors.knn import Neighbors
from gpukm.neighbors.precomputed import PrecomputedIndex, check_distances

_MODES = "distance", "connectivity"
_MOST_TABLE_BYTES = 1 << 27  # of the distances that scikit-learn computes at a time


class KNeighborsTransformer(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    SearchEstimator,
):
    """scikit-learn's class over `gpukm.knn`, whose ties go to the lowest row.

    As there, a row of the fit is its own neighbour, and `mode="distance"` stores one neighbour
    more to make up for that. `probes` is as for `knn`. A metric that `knn` lacks is computed by
    scikit-learn, a block of rows at a time. `algorithm`, `leaf_size` and `n_jobs` have no effect.
    `fit` only checks X and keeps it as `X_fit_`, without a copy; the search is in `transform`.
    """

    __module__ = "gpukm"  # pickles name the public path
    _method = "dbscan"  # which takes the same metrics and kinds of X

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        probes: int | None = None,
        backend: str = "auto",
        memory_limit: int | str | None = None,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.probes = probes
        self.backend = backend
        self.memory_limit = memory_limit

    def fit(self, X: Any, y: Any = None) -> Self:
        with self._checking_parameters():
            self._check_search_parameters()
            checks.one_of("mode", self.mode, _MODES)
            checks.whole_number("n_neighbors", self.n_neighbors)
            metric = self._own_metric()
            if self.probes is not None:
                if metric is None:
                    raise ValueError(
                        f"probes needs one of gpukm's own metrics, not {self.metric!r}"
                    )
                check_probes(checks.whole_number("probes", self.probes), metric)
        X = self._checked(X, reset=True)
        self._pairwise = None if metric else self._pairwise_metric(X)
        with self._session(X) as session:
            self.n_samples_fit_, self.n_features_in_ = session.source.shape
        if metric == "precomputed" and is_in_memory(X):
            check_distances(X, self.n_samples_fit_)
        self.X_fit_, self._n_features_out = X, self.n_samples_fit_
        self.effective_metric_ = metric or self.metric
        return self

    def transform(self, X: Any) -> csr_matrix:
        """Row i stores the fit's rows that are nearest to X[i], the nearest first."""
        check_is_fitted(self)
        return self._graph(self._checked(X, reset=False), self._stored, self.mode)

    def fit_transform(self, X: Any, y: Any = None) -> csr_matrix:
        """The same as `fit(X).transform(X)`, in about half the time."""
        return self._graph(self.fit(X).X_fit_, self._stored, self.mode)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Distances and row numbers. Without X, of the fit's rows, each without itself."""
        found = self._nearest(*self._asked(X, n_neighbors))
        return found if return_distance else found[1]

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> csr_matrix:
        """`kneighbors` as a sparse matrix."""
        checks.one_of("mode", mode, _MODES)
        return self._graph(*self._asked(X, n_neighbors), mode)

    @property
    def _stored(self) -> int:
        return self.n_neighbors + (self.mode == "distance")

    def _asked(self, X: Any, n_neighbors: int | None) -> tuple[Any, int]:
        check_is_fitted(self)
        count = self.n_neighbors if n_neighbors is None else n_neighbors
        queries = None if X is None else self._checked(X, reset=False)
        return queries, checks.whole_number("n_neighbors", count)

    def _graph(self, queries: Any, count: int, mode: str) -> csr_matrix:
        distances, rows = (on_host(each, "graph") for each in self._nearest(queries, count))
        values = distances if mode == "distance" else np.ones_like(distances)
        return csr_matrix(as_graph(values, rows, self.n_samples_fit_))

    def _nearest(self, queries: Any, count: int) -> Neighbors:
        with_itself = count + (queries is None)
        name = "n_neighbors" + " + 1" * (with_itself == self.n_neighbors + 1)
        check_ranks(name, with_itself, self.n_samples_fit_)
        if self._pairwise is not None:
            return self._nearest_in_tables(self._pairwise, queries, count)
        X = self._for_fit(self.X_fit_)
        queries = X if queries is self.X_fit_ else queries
        return knn(
            X,
            count,
            queries,
            metric=self.effective_metric_,
            probes=self.probes,
            backend=self.backend,
            memory_limit=self.memory_limit,
        )

    def _nearest_in_tables(self, pairwise: PairwiseMetric, queries: Any, count: int) -> Neighbors:
        n, budget = self.n_samples_fit_, checked_limit(self.memory_limit) or host.default_budget()
        index, asking = (
            PrecomputedIndex(None, n, budget),
            self.X_fit_ if queries is None else queries,
        )
        found = []
        for span in spans(asking.shape[0], max(min(budget // 4, _MOST_TABLE_BYTES) // (8 * n), 1)):
            table = pairwise.between(asking[span], self.X_fit_)
            if queries is None:
                table[np.arange(len(table)), np.arange(span.start, span.stop)] = np.inf
            found.append(index.nearest(table, count))
        distances, rows = zip(*found, strict=True)
        return np.concatenate(distances), np.concatenate(rows)

    def _metric_options(self) -> dict[str, Any]:
        return minkowski_options(self.metric, self.p) | super()._metric_options()
