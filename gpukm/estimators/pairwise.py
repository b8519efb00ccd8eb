"""The estimators' metrics that have no kernel here, and that scikit-learn computes."""

from dataclasses import dataclass
from inspect import signature
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse, vstack
from sklearn.metrics import pairwise_distances

from gpukm import checks
from gpukm.backends.protocol import HostArray, center_dtype
from gpukm.backends.spans import spans
from gpukm.estimators.centroid import is_in_memory
from gpukm.methods.medoids.method import Medoids
from gpukm.models.labelling import TRANSFORM_ADVICE
from gpukm.models.room import check_room

_ALIASES = {"l1": "manhattan", "cityblock": "manhattan", "l2": "euclidean"}
_TREE_ALIASES = {"infinity": "chebyshev", "p": "minkowski"}
_TABLE_ADVICE = "fit fewer rows, or use 'manhattan', 'euclidean' or 'cosine', which need no table"
_FLOAT64 = np.dtype(np.float64)
_LEAST_NEW_ROWS = 256  # that a function of all the rows is given at a time


def own_metric(metric: Any) -> str | None:
    """gpukm's name for the metric, if it has one."""
    if metric is None:  # as in `gpukm.fit`, the default
        return "manhattan"
    if not isinstance(metric, str):
        return None
    return metric if metric in Medoids.metrics else _ALIASES.get(metric)


def tree_alias(metric: Any) -> Any:
    """The usual name of a metric that only scikit-learn's trees call so; or else the metric."""
    return _TREE_ALIASES.get(metric, metric) if isinstance(metric, str) else metric


def takes_all_rows(metric: Any) -> bool:
    """Whether a function can be called with X alone, as `AgglomerativeClustering` calls one."""
    try:
        signature(metric).bind(None)
    except (TypeError, ValueError):
        return False
    return True


@dataclass(frozen=True)
class PairwiseMetric:
    metric: Any  # a name that `pairwise_distances` knows, or a function of two rows
    options: dict[str, HostArray]
    of_all_rows: bool = False  # the function takes n rows instead, and returns their n x n table
    longitude_first: bool = False  # "haversine" then gets the two columns swapped

    @classmethod
    def fitted(cls, metric: Any, X: Any, longitude_first: bool) -> Self:
        """Two metrics depend on the spread of the rows. New rows are measured by that of X."""
        _check_in_memory(metric, X)
        options = {}
        if metric == "seuclidean" and not issparse(X):
            options["V"] = np.var(X, axis=0, ddof=1, dtype=np.float64)
        elif metric == "mahalanobis" and not issparse(X):
            options["VI"] = np.linalg.inv(np.atleast_2d(np.cov(X, rowvar=False)))
        return cls(metric, options, longitude_first=longitude_first)

    def table(self, X: Any, memory_limit: int | str | None, fit_bytes: int = 0) -> HostArray:
        """n x n. A refusal names a limit that also holds the `fit_bytes` of a fit of the table."""
        n, limit = X.shape[0], checks.byte_count("memory_limit", memory_limit)
        if limit is not None and (size := 12 * n * n) > limit:  # SciPy first makes a triangle
            raise MemoryError(
                f"metric {self.metric!r} needs {max(size, fit_bytes):,} bytes for its table of "
                f"distances and the fit, and the memory limit is {limit:,}: raise it, "
                f"{_TABLE_ADVICE}"
            )
        check_room((n, n), _FLOAT64, None, _TABLE_ADVICE)
        return self._table(self._as_compared(X))

    def of_pairs(self, X: HostArray, pairs: HostArray) -> HostArray:
        """The distances of some [pair, row] of dense rows, by a function of two rows."""
        rows = self._as_compared(X)
        distances = (self.metric(rows[one], rows[other]) for one, other in pairs)
        return np.fromiter(distances, np.float64, len(pairs))

    def _as_compared(self, X: Any) -> Any:
        return _as_floats(X[:, ::-1] if self.longitude_first else X)

    def _table(self, X: Any) -> HostArray:
        if not self.of_all_rows:
            return pairwise_distances(X, metric=self.metric, **self.options)
        table, n = np.asarray(self.metric(X)), X.shape[0]
        if table.shape != (n, n):
            raise ValueError(
                f"metric takes the {n} rows at once, so it must return their {n} x {n} distances, "
                f"and not an array of shape {table.shape}"
            )
        return table

    def between(self, X: Any, centers: HostArray) -> HostArray:
        """n x k."""
        _check_in_memory(self.metric, X)
        check_room((X.shape[0], len(centers)), _FLOAT64, None, TRANSFORM_ADVICE)
        targets = type(X)(centers) if issparse(X) else centers
        return self._between(self._as_compared(X), self._as_compared(targets))

    def _between(self, X: Any, targets: Any) -> HostArray:
        if not self.of_all_rows:
            return pairwise_distances(X, targets, metric=self.metric, **self.options)
        m, stack = targets.shape[0], vstack if issparse(X) or issparse(targets) else np.vstack
        distances = np.empty((X.shape[0], m))
        for span in spans(X.shape[0], max(m // 2, _LEAST_NEW_ROWS)):
            distances[span] = self._table(stack([targets, X[span]]))[m:, :m]
        return distances

    def rows_nearest(self, X: Any, centers: HostArray) -> HostArray:
        """For each centre in turn, the nearest row that no earlier one has."""
        distances, rows = self.between(X, centers), np.zeros(len(centers), np.int64)
        for index in range(len(rows)):
            rows[index] = distances[:, index].argmin()
            distances[rows[index]] = np.inf
        return rows

    @staticmethod
    def rows(X: Any, chosen: HostArray) -> HostArray:
        """As centres: dense, and float32 or float64."""
        return np.array(X[chosen].toarray() if issparse(X) else X[chosen], center_dtype(X.dtype))


def _as_floats(X: Any) -> Any:
    """In a user's function, differences of bytes would wrap, and squares of float16 overflow."""
    return X if X.dtype in (np.float32, np.float64) else X.astype(np.float64)


def _check_in_memory(metric: Any, X: Any) -> None:
    if not is_in_memory(X):
        raise ValueError(
            f"metric {metric!r} needs X in the host's memory; for files and GPUs, "
            f"metric must be one of {', '.join(map(repr, Medoids.metrics))}"
        )
