"""What the estimators of models without centres share: any metric, and `predict`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpukm.api import fit
from gpukm.estimators.base import CheckedEstimator, Estimator
from gpukm.estimators.pairwise import PairwiseMetric, own_metric, tree_alias
from gpukm.methods import METHODS


class MetricEstimator(CheckedEstimator):
    """A metric that has no kernel here is computed by scikit-learn."""

    _pairwise: PairwiseMetric | None

    def __getstate__(self) -> dict[str, Any]:
        """A pickle names no private class."""
        state = super().__getstate__()
        return state | {"_pairwise": vars(self._pairwise)} if state.get("_pairwise") else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if values := vars(self).get("_pairwise"):
            self._pairwise = PairwiseMetric(**values)

    def _own_metric(self) -> str | None:
        """None for one that scikit-learn has to compute."""
        if not (isinstance(self.metric, str) or callable(self.metric)):
            raise TypeError(f"metric must be a name or a function, not {self.metric!r}")
        metric = tree_alias(self.metric)
        return metric if metric in METHODS[self._method].metrics else own_metric(metric)

    def _metric_options(self) -> dict[str, Any]:
        return {}

    def _pairwise_metric(self, X: Any) -> PairwiseMetric:
        pairwise = PairwiseMetric.fitted(tree_alias(self.metric), X, self._is_longitude_first())
        return replace(pairwise, options=pairwise.options | self._metric_options())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class RowsEstimator(MetricEstimator, Estimator):
    """A clusterer, for which scikit-learn computes such a metric as an n x n table."""

    _rows: Any  # the fit's, which only such a metric needs

    def predict(self, X: Any) -> Any:
        """The cluster of each new row, by the rule that `result_` documents."""
        check_is_fitted(self)
        return self._predicted(self._checked(X, reset=False))

    def _predicted(self, X: Any) -> Any:
        return self._applied(self.result_.predict, X)

    def _applied(self, method: Callable[..., Any], X: Any) -> Any:
        """What a method of `result_` gives for checked rows."""
        return method(
            X if self._pairwise is None else self._pairwise.between(X, self._rows),
            backend=self.backend,
            memory_limit=self.memory_limit,
        )

    def _distances(self, pairwise: PairwiseMetric, X: Any, options: dict[str, Any]) -> Any:
        """Those that a fit with these options needs."""
        return pairwise.table(X, self.memory_limit)

    def _fit_checked(self, X: Any, **options: Any) -> None:
        """Sets `result_`, `labels_` and what scikit-learn expects to know of X."""
        metric = self._own_metric()
        pairwise = self._pairwise_metric(X) if metric is None else None
        result: Any = fit(
            self._for_fit(X) if pairwise is None else self._distances(pairwise, X, options),
            method=self._method,
            metric=metric or "precomputed",
            backend=self.backend,
            memory_limit=self.memory_limit,
            **options,
        )
        if hasattr(self, "feature_names_in_") and pairwise is None:
            result = replace(result, columns=tuple(self.feature_names_in_))
        self._pairwise, self._rows = pairwise, None if pairwise is None else X.copy()
        self.result_, self.labels_ = result, result.labels
        self.n_features_in_ = result._n_columns if pairwise is None else X.shape[1]
