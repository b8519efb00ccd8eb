"""The mini-batch k-means estimator."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np

from gpukm import checks
from gpukm.data.inputs import on_host
from gpukm.estimators.centroid import (
    CentroidEstimator,
    is_given,
    is_in_memory,
    warn_of_unused_starts,
)
from gpukm.methods.kmeans.minibatch import Tuning, batches_per_round
from gpukm.methods.kmeans.partial_fit import Past, partial_fit
from gpukm.metrics import SPHERES
from gpukm.models.clustering import Clustering
from gpukm.options import PRIVATE
from gpukm.run import Run


class MiniBatchKMeans(CentroidEstimator):
    """scikit-learn's `MiniBatchKMeans`, with the metrics of `KMeans`. `max_iter` and `n_iter_`
    count rounds of at least eight batches, and `n_steps_` the batches."""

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
        metric: str = "euclidean",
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
        self.metric = metric
        self.backend = backend
        self.memory_limit = memory_limit

    def _options(self) -> dict[str, Any]:
        # Any tol above 0 turns the method's own stopping rule on.
        tol = checks.non_negative("tol", self.tol)
        tol = tol or (0.0 if self.max_no_improvement is None else 1e-300)
        own = {"method": "minibatch", "metric": self.metric, "batch_size": self.batch_size}
        return own | {"tol": tol, PRIVATE: {"tuning": self._tuning()}}

    def _tuning(self) -> Tuning:
        with self._checking_parameters():
            tuning = Tuning(
                reassignment_ratio=checks.non_negative(
                    "reassignment_ratio", self.reassignment_ratio
                ),
                compute_labels=checks.flag("compute_labels", self.compute_labels),
            )
            if self.max_no_improvement is not None:
                patience = checks.whole_number("max_no_improvement", self.max_no_improvement, 0)
                tuning = replace(tuning, max_no_improvement=patience)
            if self.init_size is not None:
                k = checks.whole_number("n_clusters", self.n_clusters)
                size = checks.whole_number("init_size", self.init_size)
                tuning = replace(tuning, init_size=size if size >= k else 3 * k)
        return tuning

    def _warn_of_small_sample(self) -> None:
        if (size := self._tuning().init_size) != self.init_size:
            warnings.warn(
                f"init_size={self.init_size} should be larger than n_clusters={self.n_clusters}, "
                f"so it is taken as {size}",
                RuntimeWarning,
                stacklevel=3,
            )

    def _start_from(self, init: Any, X: Any, k: int, random: Any) -> Any:
        size = self._tuning().init_size
        if size is not None and is_in_memory(X) and size < X.shape[0]:
            X = X[np.sort(random.choice(X.shape[0], size, replace=False))]
        return super()._start_from(init, X, k, random)

    def _keep(self, result: Clustering) -> Self:
        super()._keep(result)
        if result.labels is None:
            del self.labels_
        return self

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        warn_of_unused_starts(self)
        self._warn_of_small_sample()
        X = self._checked(X, reset=True)
        weights = self._weights(sample_weight, X)
        result, k = self._fitted(X, weights), self.n_clusters
        weights = None if weights is None else on_host(weights, "sample_weight")
        if result.labels is None:
            n = self._n_rows(X)
            masses = np.full(k, (n if weights is None else weights.sum(dtype=np.float64)) / k)
        else:
            labels = on_host(result.labels, "labels")
            n, masses = len(labels), np.bincount(labels, weights, k).astype(np.float64)
        mean_cosine = 1 - result.inertia / masses.sum() if self.metric == "cosine" else 1
        if sphere := SPHERES.get(self.metric):
            mean_cosine = 1 - result.inertia / (2 * sphere.squared_radius * masses.sum())
        self._past = tuple(Past.of(masses, max(mean_cosine, 0)))  # pickles name no private class
        self.n_steps_ = result.n_iter * batches_per_round(int(k), min(int(self.batch_size), n))
        return self._keep(result)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """One step with X as the batch: each centre becomes the mean of all it has been given."""
        first = not hasattr(self, "cluster_centers_")
        if first:
            warn_of_unused_starts(self)
            self._warn_of_small_sample()
        X = self._checked(X, reset=not hasattr(self, "n_features_in_"))
        weights, tuning = self._weights(sample_weight, X), self._tuning()
        model = self._seeded(X, weights, tuning) if first else self._model()
        k, steps = len(model.centers), 0 if first else getattr(self, "n_steps_", 0)
        past = Past.of(np.zeros(k))  # centres that are new have no weight behind them
        if not first and hasattr(self, "_past") and len(self._past[0]) == k:
            past = Past(*self._past)
        key = Run(self._random_state()).rng("reassignment", steps)
        with self._session_for(model, X) as session:
            result, past = partial_fit(model, past, session, weights, tuning, key)
            result = replace(result, backend=session.backend_name)
        self._past, self.n_steps_ = tuple(past), steps + 1
        return self._keep(result)

    def _seeded(self, X: Any, weights: Any, tuning: Tuning) -> Clustering:
        """The model from which the first batch starts."""
        if tuning.init_size is not None and isinstance(self.init, str):
            seeding = {"tuning": replace(tuning, compute_labels=False), "max_iter": 0}
            return self._fitted(X, weights, **{PRIVATE: seeding})
        # One exact iteration checks the start against X, and ranks the n_init seeded ones.
        options: dict[str, Any] = {"batch_size": None, "max_iter": 1, PRIVATE: {}}
        model = replace(self._fitted(X, weights, method="lloyd", **options), method=self._method)
        return replace(model, centers=on_host(self.init, "init")) if is_given(self.init) else model
