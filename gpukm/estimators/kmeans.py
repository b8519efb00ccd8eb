"""The k-means estimator."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpukm import checks
from gpukm.data.dask_chunks import is_dask
from gpukm.data.inputs import on_host
from gpukm.estimators.centroid import CentroidEstimator, warn_of_unused_starts
from gpukm.methods.multilevel.method import SPLITTING


class KMeans(CentroidEstimator):
    """scikit-learn's `KMeans`. `algorithm` may also be "fekm", "multilevel", "project",
    "sparsify" or "balanced", whose own options go in `method_options`; "elkan" is "lloyd", which
    prunes. For "multilevel", the default `init` stands for that method's own start. `metric` is
    "euclidean" or "cosine"; or for a latitude and a longitude, "haversine" or "haversine-km"."""

    __module__ = "gpukm"  # pickles name the public path
    _method = "lloyd"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        metric: str = "euclidean",
        improve: bool = False,
        method_options: dict[str, Any] | None = None,
        backend: str = "auto",
        memory_limit: int | str | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric
        self.improve = improve
        self.method_options = method_options
        self.backend = backend
        self.memory_limit = memory_limit

    def _options(self) -> dict[str, Any]:
        checks.one_of(
            "algorithm",
            self.algorithm,
            ("lloyd", "elkan", "fekm", "multilevel", "project", "sparsify", "balanced"),
        )
        method = "lloyd" if self.algorithm == "elkan" else self.algorithm
        own = {"method": method, "metric": self.metric, "tol": self.tol, "improve": self.improve}
        is_default = isinstance(self.init, str) and self.init == "k-means++" and not self.improve
        if method == "multilevel" and is_default:
            own["init"] = SPLITTING
        if {"scale", "missing"} & set(self.method_options or ()):
            raise ValueError(
                "scale and missing are options of gpukm.fit, and not of a method: before an "
                "estimator, put a scaler or an imputer in a Pipeline"
            )
        return own | (self.method_options or {})

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        warn_of_unused_starts(self)
        super().fit(X, sample_weight=sample_weight)
        # A fit that runs to its end gives every centre rows, or itself warns that it cannot.
        if not self.result_.converged and not is_dask(self.labels_):
            used = np.count_nonzero(np.bincount(on_host(self.labels_, "labels")))
            if used < self.n_clusters:
                warnings.warn(
                    f"only {used} of the {self.n_clusters} clusters have rows after "
                    f"max_iter={self.max_iter}: raise it, or see whether X repeats its rows",
                    ConvergenceWarning,
                    stacklevel=2,
                )
        return self
