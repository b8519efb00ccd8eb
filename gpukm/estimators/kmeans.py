"""The k-means estimators."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from gpukm import checks
from gpukm.data.inputs import on_host
from gpukm.estimators.centroid import CentroidEstimator
from gpukm.methods.kmeans.partial_fit import partial_fit


class KMeans(CentroidEstimator):
    """scikit-learn's `KMeans`. `algorithm` may also be "fekm", "project" or "sparsify", whose
    own options go in `method_options`; "elkan" is "lloyd", which prunes by itself."""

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
            "algorithm", self.algorithm, ("lloyd", "elkan", "fekm", "project", "sparsify")
        )
        method = "lloyd" if self.algorithm == "elkan" else self.algorithm
        own = {"method": method, "metric": self.metric, "tol": self.tol, "improve": self.improve}
        return own | (self.method_options or {})


class MiniBatchKMeans(CentroidEstimator):
    """scikit-learn's `MiniBatchKMeans`. `max_no_improvement=None` turns early stopping off; its
    value, `init_size`, `reassignment_ratio` and `compute_labels` have no other effect."""

    __module__ = "gpukm"  # pickles name the public path
    _method = "minibatch"
    _auto_starts = 3

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Any = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
        backend: str = "auto",
        memory_limit: int | str | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio
        self.backend = backend
        self.memory_limit = memory_limit

    def _options(self) -> dict[str, Any]:
        # Any tol above 0 turns the method's own stopping rule on.
        tol = self.tol or (0.0 if self.max_no_improvement is None else 1e-300)
        return {"method": "minibatch", "batch_size": self.batch_size, "tol": tol}

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        super().fit(X, sample_weight=sample_weight)
        weights = None if sample_weight is None else on_host(sample_weight, "sample_weight")
        labels = on_host(self.labels_, "labels")
        weights = None if weights is None else np.broadcast_to(weights, labels.shape)
        self._masses = np.bincount(labels, weights, self.n_clusters).astype(np.float64)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """One step with X as the batch: each centre becomes the mean of all it has been given."""
        first = not hasattr(self, "result_")
        X = self._checked(X, reset=first)
        if first:  # seed the centres, which have no weight behind them yet
            step = self._fitted(X, sample_weight, method="lloyd", batch_size=None, max_iter=1)
            if not (isinstance(self.init, str) or callable(self.init)):
                step = replace(step, centers=on_host(self.init, "init"))
            self._keep(step)._masses = np.zeros(self.n_clusters)
        model = self._model()
        with model._session(X) as session:
            result, masses = partial_fit(model, self._masses, session, sample_weight)
        self._keep(result)._masses = masses
        return self
