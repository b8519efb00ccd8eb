"""What the estimators with centres share."""

import warnings
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, ClassVar, Self, cast

import numpy as np
from scipy.sparse import issparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from gpukm import checks
from gpukm.api import fit
from gpukm.backends.protocol import center_dtype
from gpukm.data.preprocessing.transform import Preprocessing
from gpukm.data.session import Session, device_holding
from gpukm.estimators.base import Estimator
from gpukm.metrics import SPHERES
from gpukm.models import nearest
from gpukm.models.clustering import Clustering
from gpukm.models.labelling import TRANSFORM_ADVICE
from gpukm.models.room import check_room
from gpukm.options import checked_metric


class CentroidEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    """Their fitted attributes are `cluster_centers_`, `labels_`, `inertia_`, `n_iter_`, and
    `result_`, the `Clustering`.

    `cluster_centers_` may be edited, or set without a fit: `predict`, `transform`, `score` and
    `partial_fit` use it. The warning of too few distinct rows is both a `RuntimeWarning` and
    scikit-learn's `ConvergenceWarning`.
    """

    _auto_starts: ClassVar[int] = 10  # what n_init="auto" means for random starts

    def _options(self) -> dict[str, Any]:
        """The subclass's own arguments, as `gpukm.fit` names them."""
        return {"method": self._method}

    def _fitted(self, X: Any, sample_weight: Any, **overrides: Any) -> Clustering:
        with self._checking_parameters():
            options: dict[str, Any] = {
                "k": checks.whole_number("n_clusters", self.n_clusters),
                "init": self.init,
                "n_init": self._n_starts(),
                "max_iter": self.max_iter,
                "sample_weight": self._weights(sample_weight, X),
                "random_state": self._random_state(),
                "backend": self.backend,
                "memory_limit": self.memory_limit,
                "progress": True if getattr(self, "verbose", 0) else None,
                **self._options(),
                **overrides,
            }
            k, init = options["k"], options["init"]
            if is_in_memory(X) and X.shape[0] < k:
                raise ValueError(f"n_samples={X.shape[0]} should be >= n_clusters={k}")
            if isinstance(init, str) and init == "scalable-k-means++":  # cuML's name
                options["init"] = "k-means||"
            rows = self._for_fit(X)
            if not callable(init):
                return cast(Clustering, fit(rows, **options))
            random = self.random_state
            if not isinstance(random, np.random.Generator):
                random = check_random_state(random)
            starts = (self._start_from(init, X, k, random) for _ in range(options.pop("n_init")))
            fits = (cast(Clustering, fit(rows, **options | {"init": start})) for start in starts)
            return min(fits, key=lambda each: each.inertia)

    def _start_from(self, init: Any, X: Any, k: int, random: Any) -> Any:
        start = init(X.tocsr() if issparse(X) else X, k, random_state=random)
        return start.toarray() if issparse(start) else start

    def _n_starts(self) -> int:
        if not (isinstance(self.n_init, str) and self.n_init == "auto"):
            return checks.whole_number("n_init", self.n_init)
        by_chance = callable(self.init) or (isinstance(self.init, str) and self.init == "random")
        return self._auto_starts if by_chance else 1

    def _keep(self, result: Clustering) -> Self:
        if hasattr(self, "feature_names_in_"):
            result = replace(result, columns=tuple(self.feature_names_in_))
        self.result_ = result
        self.cluster_centers_, self.labels_ = result.centers, result.labels
        self.inertia_, self.n_iter_ = result.inertia, result.n_iter
        self.n_features_in_ = result.centers.shape[1]
        return self

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _model(self) -> Clustering:
        """With the centres as they are now: users of scikit-learn do set them."""
        if not hasattr(self, "cluster_centers_"):
            check_is_fitted(self, "cluster_centers_")
        if not hasattr(self, "result_"):
            return self._unfitted(self.cluster_centers_)
        if self.cluster_centers_ is self.result_.centers:
            return self.result_
        return replace(self.result_, centers=self.cluster_centers_)

    def _unfitted(self, centers: Any) -> Clustering:
        """A model of centres that have seen no rows."""
        swap = Preprocessing(longitude_first=True)
        return Clustering(
            centers=centers,
            labels=None,
            inertia=0.0,
            n_iter=0,
            converged=False,
            history=(),
            method=self._method,
            metric=checked_metric(self._method, self._options().get("metric")),
            backend=self.backend,
            n_passes=0,
            _requested_backend=self.backend,
            _memory_limit=self.memory_limit,
            _preprocessing=swap if self._is_longitude_first() else None,
        )

    def _new_rows(self, X: Any) -> Any:
        """X as `_model()` takes it."""
        return self._checked(X, reset=False)

    def _session_for(self, model: Clustering, X: Any) -> AbstractContextManager[Session]:
        """Of checked rows. Only the model knows which of a place's columns is the latitude."""
        if model.metric not in SPHERES:
            return self._session(X)
        backend = self.backend if device_holding(X) is None else "auto"
        return model._session(X, backend, self.memory_limit)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        return self._keep(self._fitted(self._checked(X, reset=True), sample_weight))

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if hasattr(self, "labels_") else self.predict(X)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        if is_in_memory(X) and X.ndim == 2 and isinstance(self.n_clusters, int):
            shape = X.shape[0], min(max(self.n_clusters, 0), X.shape[0])  # a fit refuses the rest
            check_room(shape, center_dtype(X.dtype), None, TRANSFORM_ADVICE)
        return self.fit(X, sample_weight=sample_weight)._distances(X)

    def predict(self, X: Any) -> Any:
        model, X = self._model(), self._new_rows(X)
        with self._session_for(model, X) as session:
            return model._labeller().labels(session)

    def nearest(self, X: Any, count: int = 1) -> tuple[Any, Any]:
        """Each row's `count` nearest centres, in order: n x count distances and indices."""
        model, X = self._model(), self._new_rows(X)
        with self._session_for(model, X) as session:
            return nearest.centers(model._labeller(), session, count)

    def transform(self, X: Any) -> Any:
        return self._distances(X)

    def _distances(self, X: Any) -> Any:
        """`transform`, before `set_output` wraps it."""
        model, X = self._model(), self._new_rows(X)
        with self._session_for(model, X) as session:
            return model._labeller().distances(session)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The inertia of X, negated."""
        model, X = self._model(), self._new_rows(X)
        weights = self._weights(sample_weight, X)
        with self._session_for(model, X) as session:
            return -model._labeller().inertia(session, weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def is_in_memory(X: Any) -> bool:
    """Whether checked rows are a NumPy array or a SciPy matrix, and not a file or on a GPU."""
    return isinstance(X, np.ndarray) or issparse(X)


def is_given(init: Any) -> bool:
    """Whether `init` is the start itself."""
    return not (isinstance(init, str) or callable(init))


def warn_of_unused_starts(estimator: CentroidEstimator) -> None:
    with estimator._checking_parameters():
        n_init = estimator._n_starts()
    if n_init > 1 and is_given(estimator.init):
        warnings.warn(
            f"init gives the centres, so there is one start, and not n_init={n_init}",
            RuntimeWarning,
            stacklevel=3,
        )
