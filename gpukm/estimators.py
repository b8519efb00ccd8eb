"""scikit-learn estimators over `gpukm.fit`. docs/migrating.md lists the differences."""

import os
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from gpukm import checks, incremental
from gpukm.api import fit
from gpukm.inputs import on_host
from gpukm.methods import METHODS
from gpukm.result import Clustering
from gpukm.sources import is_list_of_blocks
from gpukm.sources.arrays import plain_tensor
from gpukm.sources.dask_chunks import is_dask
from gpukm.workspace import device_holding, work_on

_TYPES = [np.float64, np.float32, np.float16, np.uint8]  # any other becomes the first
_RANDOM_STARTS = 10
_SMALL_VALUES = 1 << 18


class _Clusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Fitted attributes: `cluster_centers_`, `labels_`, `inertia_`, `n_iter_`, and `result_`,
    the `Clustering`."""

    _method: ClassVar[str]
    _auto_starts: ClassVar[int] = _RANDOM_STARTS

    def _options(self) -> dict[str, Any]:
        return {"method": self._method}

    def _checked(self, X: Any, *, reset: bool) -> Any:
        """scikit-learn checks what it can take. It would load or refuse the rest."""
        if self._is_plain(X, reset=reset):
            return X
        elsewhere = device_holding(X) is not None or is_dask(X) or is_list_of_blocks(X)
        lazy = isinstance(X, str | os.PathLike | np.memmap) or hasattr(X, "chunks") or callable(X)
        if elsewhere or lazy:
            if reset:
                self.__dict__.pop("feature_names_in_", None)
            return X
        X = plain_tensor(X)
        if hasattr(X, "__dlpack__"):  # or scikit-learn would widen a float32 tensor
            X = np.asanyarray(X)
        return validate_data(
            self,
            X,
            reset=reset,
            accept_sparse="csr" if self.__sklearn_tags__().input_tags.sparse else False,
            dtype=_TYPES,
        )

    def _is_plain(self, X: Any, *, reset: bool) -> bool:
        """Whether scikit-learn would pass X as it is. Its check takes longer than a small call."""
        return (
            type(X) is np.ndarray
            and X.ndim == 2
            and X.dtype in _TYPES
            and 0 < X.size <= _SMALL_VALUES
            and not hasattr(self, "feature_names_in_")
            and (reset or X.shape[1] == self.n_features_in_)
            and bool(np.isfinite(X).all())
        )

    def _fitted(self, X: Any, sample_weight: Any, **overrides: Any) -> Clustering:
        k, init, n_init = checks.whole_number("n_clusters", self.n_clusters), self.init, self.n_init
        if isinstance(X, np.ndarray) or issparse(X):
            if X.shape[0] < k:
                raise ValueError(f"n_samples={X.shape[0]} should be >= n_clusters={k}")
            if np.isscalar(sample_weight):
                sample_weight = np.full(X.shape[0], sample_weight)
        if n_init == "auto":
            by_chance = callable(init) or (isinstance(init, str) and init == "random")
            n_init = self._auto_starts if by_chance else 1
        options = {
            "max_iter": self.max_iter,
            "sample_weight": sample_weight,
            "random_state": check_random_state(None)
            if self.random_state is None
            else self.random_state,
            "backend": self.backend,
            "memory_limit": self.memory_limit,
            "progress": True if getattr(self, "verbose", 0) else None,
            **self._options(),
            **overrides,
        }
        if isinstance(init, str) and init == "scalable-k-means++":  # cuML's name
            init = "k-means||"
        if not callable(init):
            return fit(X, k, init=init, n_init=n_init, **options)
        random = check_random_state(self.random_state)
        starts = (
            init(X, k, random_state=random) for _ in range(checks.whole_number("n_init", n_init))
        )
        return min(
            (fit(X, k, init=start, **options) for start in starts), key=lambda each: each.inertia
        )

    def _keep(self, result: Clustering) -> Self:
        self.result_ = result
        self.cluster_centers_, self.labels_ = result.centers, result.labels
        self.inertia_, self.n_iter_ = result.inertia, result.n_iter
        self._n_features_out, self.n_features_in_ = result.centers.shape
        return self

    def _model(self) -> Clustering:
        """With the centres as they are now: users of scikit-learn do set them."""
        if not hasattr(self, "result_"):
            check_is_fitted(self, "result_")
        if self.cluster_centers_ is self.result_.centers:
            return self.result_
        return replace(self.result_, centers=self.cluster_centers_)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        return self._keep(self._fitted(self._checked(X, reset=True), sample_weight))

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return (
            self.fit(X, sample_weight=sample_weight)
            ._model()
            .transform(self._checked(X, reset=False))
        )

    def predict(self, X: Any) -> Any:
        return self._model().predict(self._checked(X, reset=False))

    def transform(self, X: Any) -> Any:
        return self._model().transform(self._checked(X, reset=False))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The inertia of X, negated."""
        targets, X = self._model()._targets(), self._checked(X, reset=False)
        backend = self.backend if device_holding(X) is None else "auto"
        return -work_on(
            X, backend, self.memory_limit, lambda space: targets.inertia(space, sample_weight)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = (
            getattr(self, "metric", "") == "precomputed"
        )
        tags.input_tags.sparse = METHODS[self._method].takes_sparse and not tags.input_tags.pairwise
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class KMeans(_Clusterer):
    """scikit-learn's `KMeans`. `algorithm` may also be "fekm", "project" or "sparsify", whose
    own options go in `method_options`; "elkan" is "lloyd", which prunes by itself."""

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


class MiniBatchKMeans(_Clusterer):
    """scikit-learn's `MiniBatchKMeans`. `max_no_improvement=None` turns early stopping off; its
    value, `init_size`, `reassignment_ratio` and `compute_labels` have no other effect."""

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
        if first:
            step = self._fitted(X, sample_weight, method="lloyd", batch_size=None, max_iter=1)
            if not (isinstance(self.init, str) or callable(self.init)):
                step = replace(step, centers=on_host(self.init, "init"))
            self._keep(step)._masses = np.zeros(self.n_clusters)
        result, masses = incremental.absorb(self._model(), self._masses, X, sample_weight)
        self._keep(result)._masses = masses
        return self


class KMedians(_Clusterer):
    """Manhattan distances, and medians for centres."""

    _method = "medians"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = None,
        improve: bool = False,
        backend: str = "auto",
        memory_limit: int | str | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.improve = improve
        self.backend = backend
        self.memory_limit = memory_limit

    def _options(self) -> dict[str, Any]:
        return {"method": "medians", "tol": self.tol, "improve": self.improve}


class KMedoids(_Clusterer):
    """Rows for centres; `medoid_indices_` says which."""

    _method = "medoids"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "manhattan",
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        random_state: Any = None,
        backend: str = "auto",
        memory_limit: int | str | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state
        self.backend = backend
        self.memory_limit = memory_limit

    def _options(self) -> dict[str, Any]:
        return {"method": "medoids", "metric": self.metric}

    def _keep(self, result: Clustering) -> Self:
        self.medoid_indices_ = result.medoid_indices
        return super()._keep(result)
