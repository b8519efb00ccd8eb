"""What the estimators with centres share."""

from dataclasses import replace
from typing import Any, ClassVar, Self, cast

import numpy as np
from scipy.sparse import issparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from gpukm import checks
from gpukm.api import fit
from gpukm.data.session import device_holding, open_session
from gpukm.estimators.base import Estimator
from gpukm.models.clustering import Clustering


class CentroidEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    """Fitted attributes: `cluster_centers_`, `labels_`, `inertia_`, `n_iter_`, and `result_`,
    the `Clustering`."""

    _auto_starts: ClassVar[int] = 10  # what n_init="auto" means for random starts

    def _options(self) -> dict[str, Any]:
        """The subclass's own arguments, as `gpukm.fit` names them."""
        return {"method": self._method}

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
        options: dict[str, Any] = {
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
            return cast(Clustering, fit(X, k, init=init, n_init=n_init, **options))
        random = check_random_state(self.random_state)
        starts = (
            init(X, k, random_state=random) for _ in range(checks.whole_number("n_init", n_init))
        )
        fits = (cast(Clustering, fit(X, k, init=start, **options)) for start in starts)
        return min(fits, key=lambda each: each.inertia)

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
        model = self.fit(X, sample_weight=sample_weight)._model()
        return model.transform(self._checked(X, reset=False))

    def predict(self, X: Any) -> Any:
        return self._model().predict(self._checked(X, reset=False))

    def transform(self, X: Any) -> Any:
        return self._model().transform(self._checked(X, reset=False))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The inertia of X, negated."""
        labeller, X = self._model()._labeller(), self._checked(X, reset=False)
        backend = self.backend if device_holding(X) is None else "auto"
        with open_session(X, backend, self.memory_limit) as session:
            return -labeller.inertia(session, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
