"""The parameters that scikit-learn gives every estimator which searches for neighbours."""

import math
from typing import Any

import numpy as np

from gpukm import checks
from gpukm.estimators.pairwise import tree_alias
from gpukm.estimators.rows import MetricEstimator

_ALGORITHMS = "auto", "brute", "kd_tree", "ball_tree"
_MINKOWSKI = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


class SearchEstimator(MetricEstimator):
    """It has `algorithm`, `leaf_size`, `n_jobs`, `metric` and `metric_params`."""

    def _check_search_parameters(self) -> None:
        """They are taken so that a program written for scikit-learn runs, and change nothing."""
        checks.one_of("algorithm", self.algorithm, _ALGORITHMS)
        checks.whole_number("leaf_size", self.leaf_size)
        if self.n_jobs is not None:
            checks.whole_number("n_jobs", self.n_jobs, least=-(2**31))

    @property
    def _takes_infinity(self) -> bool:
        """Among precomputed distances, it stands for no link."""
        return bool(self.metric == "precomputed")

    def _metric_options(self) -> dict[str, Any]:
        if not isinstance(self.metric_params, dict | None):
            raise TypeError(f"metric_params must be a dict or None, not {self.metric_params!r}")
        options = dict(self.metric_params or {})
        if self.metric == "mahalanobis" and "V" in options:  # as scikit-learn's trees take it
            options["VI"] = np.linalg.inv(options.pop("V"))
        return options

    def _own_metric(self) -> str | None:
        metric, options = super()._own_metric(), self._metric_options()
        if tree_alias(self.metric) == "minkowski" and options.keys() <= {"p"}:
            return _MINKOWSKI.get(options.get("p", 2))
        if metric is not None and options:
            raise ValueError(f"metric {self.metric!r} takes no metric_params, but got {options}")
        return metric


def minkowski_options(metric: Any, p: Any) -> dict[str, Any]:
    """The parameter `p`, which only that metric takes."""
    p = p if p is None or p == math.inf else checks.non_negative("p", p)
    return {"p": p} if tree_alias(metric) == "minkowski" and p is not None else {}
