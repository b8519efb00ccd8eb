"""The estimators of Leiden's method and of spectral clustering."""

from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.sparse import eye_array
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpukm import checks
from gpukm.api import fit
from gpukm.backends import host_backend
from gpukm.estimators.base import Estimator
from gpukm.estimators.centroid import is_in_memory
from gpukm.estimators.kernels import KERNELS, kernel_between
from gpukm.estimators.rows import RowsEstimator
from gpukm.metrics import OF_PAIRS
from gpukm.neighbors.distinct import distinct_rows

# scikit-learn's affinities that are not kernels, each with the metric that means the same.
_METRICS = {
    "nearest_neighbors": "euclidean",
    "precomputed_nearest_neighbors": "precomputed",
    "precomputed": "adjacency",
}


class Leiden(RowsEstimator):
    """Communities of the nearest-neighbour graph. It serves as BERTopic's cluster model too.

    Its fitted attributes are `labels_`, `n_clusters_`, `modularity_`, `resolution_` and `result_`.

    `result_` is the `Communities`, which finds others without a new search. With `n_clusters`,
    `resolution` is only the first that is tried. `metric` is "euclidean", "manhattan", "cosine",
    "chebyshev", "correlation", "haversine", "haversine-km", "precomputed", or "adjacency" for a
    graph's weights; or, for an n x n table, any other of `pairwise_distances`. The other arguments
    are those of `gpukm.fit`.
    """

    __module__ = "gpukm"  # pickles name the public path
    _method = "leiden"

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        resolution: float = 1.0,
        n_neighbors: int | None = None,
        metric: Any = "euclidean",
        probes: int | None = None,
        n_iterations: int = 3,
        random_state: Any = None,
        verbose: bool = False,
        backend: str = "auto",
        memory_limit: int | str | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.resolution = resolution
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.probes = probes
        self.n_iterations = n_iterations
        self.random_state = random_state
        self.verbose = verbose
        self.backend = backend
        self.memory_limit = memory_limit

    def fit(self, X: Any, y: Any = None) -> Self:
        with self._checking_parameters():
            if self.n_clusters is not None:
                checks.whole_number("n_clusters", self.n_clusters)
            self._fit_checked(
                self._checked(X, reset=True),
                k=self.n_clusters,
                resolution=self.resolution,
                n_neighbors=self.n_neighbors,
                probes=self.probes,
                n_iterations=self.n_iterations,
                random_state=self._random_state(),
                progress=True if self.verbose else None,
            )
        self.n_clusters_, self.modularity_ = self.result_.n_clusters, self.result_.modularity
        self.resolution_ = self.result_.resolution
        return self

    @property
    def _takes_infinity(self) -> bool:
        """Among precomputed distances, it stands for no link."""
        return bool(self.metric == "precomputed")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        is_square = isinstance(self.metric, str) and self.metric in OF_PAIRS
        tags.input_tags.pairwise = tags.input_tags.positive_only = is_square
        return tags


class SpectralClustering(Estimator):
    """scikit-learn's class, with `predict`. `result_` is the `SpectralPartition`.

    The default `affinity`, like any kernel, makes an n x n table; "nearest_neighbors" takes memory
    linear in n. `eigen_solver`, `eigen_tol` and `n_jobs` have no effect.
    """

    __module__ = "gpukm"  # pickles name the public path
    _method = "spectral"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        eigen_solver: str | None = None,
        n_components: int | None = None,
        random_state: Any = None,
        n_init: int = 10,
        gamma: float = 1.0,
        affinity: Any = "rbf",
        n_neighbors: int = 10,
        eigen_tol: float | str = "auto",
        assign_labels: str = "kmeans",
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        backend: str = "auto",
        memory_limit: int | str | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.eigen_solver = eigen_solver
        self.n_components = n_components
        self.random_state = random_state
        self.n_init = n_init
        self.gamma = gamma
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.eigen_tol = eigen_tol
        self.assign_labels = assign_labels
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.backend = backend
        self.memory_limit = memory_limit

    def fit(self, X: Any, y: Any = None) -> Self:
        with self._checking_parameters():
            self._check_parameters()
            X, metric = self._checked(X, reset=True), _METRICS.get(self.affinity)
            options: dict[str, Any] = {
                "metric": metric or "adjacency",
                "n_eigenvectors": self.n_components,
                "assign_labels": self.assign_labels,
                "n_init": self.n_init,
            }
            if options["metric"] != "adjacency":  # scikit-learn counts the row itself
                options["n_neighbors"] = checks.whole_number("n_neighbors", self.n_neighbors, 2) - 1
            if not metric:
                self._check_distinct(X)
            result = fit(
                X if metric else self._kernel(X, None),
                self.n_clusters,
                method=self._method,
                random_state=self._random_state(),
                progress=True if self.verbose else None,
                backend=self.backend,
                memory_limit=self.memory_limit,
                **options,
            )
        if metric and hasattr(self, "feature_names_in_"):
            result = replace(result, columns=tuple(self.feature_names_in_))
        self._rows = None if metric else X.copy()
        self.result_: Any = result
        self.labels_ = result.labels
        self.n_features_in_ = result._n_columns if metric else X.shape[1]
        return self

    def _check_distinct(self, X: Any) -> None:
        """A kernel's graph does not say which rows are equal, and would part them at random."""
        k = checks.whole_number("n_clusters", self.n_clusters)
        if is_in_memory(X) and 1 < k <= X.shape[0]:
            with (host := host_backend()).activate():
                count = len(distinct_rows(host, host.to_device(X)).rows)
            if count < k:
                raise ValueError(f"n_clusters is {k}, but X has only {count} distinct row(s)")

    def predict(self, X: Any) -> Any:
        """The cluster of each new row, by the rule that `result_` documents."""
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        links = X if self._rows is None else self._kernel(X, self._rows)
        return self.result_.predict(links, backend=self.backend, memory_limit=self.memory_limit)

    @property
    def affinity_matrix_(self) -> Any:
        """Dense for a kernel, and otherwise CSR."""
        check_is_fitted(self)
        graph = self.result_.graph
        if self._rows is not None:
            return graph.toarray()
        return graph if self.result_.n_neighbors is None else graph / 2 + eye_array(graph.shape[0])

    def _kernel(self, X: Any, fitted: Any) -> np.ndarray[Any, Any]:
        options = dict(self.kernel_params or {})
        if not callable(self.affinity):
            options |= {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
        return kernel_between(X, fitted, self.affinity, options, self.backend, self.memory_limit)

    def _check_parameters(self) -> None:
        checks.whole_number("n_clusters", self.n_clusters)
        checks.non_negative("gamma", self.gamma)
        checks.non_negative("degree", self.degree)
        if not isinstance(self.coef0, Real):
            raise TypeError(f"coef0 must be a number, not {self.coef0!r}")
        if not callable(self.affinity):
            checks.one_of("affinity", self.affinity, [*_METRICS, *KERNELS])
        if not isinstance(self.kernel_params, dict | None):
            raise TypeError(f"kernel_params must be a dict or None, not {self.kernel_params!r}")
        if self.n_components is not None:
            checks.whole_number("n_components", self.n_components)
        if self.eigen_solver is not None:
            checks.one_of("eigen_solver", self.eigen_solver, ("arpack", "lobpcg", "amg"))
        if not (isinstance(self.eigen_tol, str) and self.eigen_tol == "auto"):
            checks.non_negative("eigen_tol", self.eigen_tol)
        if self.n_jobs is not None:
            checks.whole_number("n_jobs", self.n_jobs, least=-(2**31))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        is_square = self.affinity in ("precomputed", "precomputed_nearest_neighbors")
        tags.input_tags.pairwise = tags.input_tags.positive_only = is_square
        return tags
