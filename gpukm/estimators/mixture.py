"""The Gaussian mixture estimator."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gpukm import checks
from gpukm.api import fit
from gpukm.backends.mixture.components import Components
from gpukm.backends.protocol import HostArray
from gpukm.data.inputs import on_host
from gpukm.estimators.base import CheckedEstimator
from gpukm.estimators.centroid import is_in_memory
from gpukm.methods.mixture.method import RANDOM_SHARES
from gpukm.models.mixture import gaussians
from gpukm.models.mixture.model import Mixture
from gpukm.models.mixture.scoring import Likelihood, Scorer
from gpukm.options import PRIVATE
from gpukm.run.state import Iteration

_INITS = {
    "kmeans": "k-means",
    "k-means++": "k-means++",
    "random": RANDOM_SHARES,
    "random_from_data": "random",
}
# scikit-learn's default. Its type tells it from a 1e-6 that is given, even in a clone.
_USUAL_REG_COVAR = np.float64(1e-6)


class GaussianMixture(DensityMixin, CheckedEstimator):  # type: ignore[misc]
    """scikit-learn's `GaussianMixture`, which also takes weights, files and GPU arrays.

    Its fitted attributes are scikit-learn's, and `result_`, the `Mixture`. Predictions follow
    `weights_`, `means_` and `precisions_cholesky_`, which may be edited, or set without a fit.

    The default `reg_covar` gives way to that of `gpukm.fit` where it would swamp a column of small
    values. `None` always asks for that one, and any number that is given is used as it is.
    """

    __module__ = "gpukm"  # pickles name the public path
    _method = "mixture"

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float | None = _USUAL_REG_COVAR,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        backend: str = "auto",
        memory_limit: int | str | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.backend = backend
        self.memory_limit = memory_limit

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        with self._checking_parameters():
            k = checks.whole_number("n_components", self.n_components)
            checks.one_of("covariance_type", self.covariance_type, gaussians.COVARIANCES)
            checks.one_of("init_params", self.init_params, _INITS)
            max_iter = checks.whole_number("max_iter", self.max_iter, least=0)
            is_warm = checks.flag("warm_start", self.warm_start) and hasattr(self, "converged_")
            X = self._checked(X, reset=not is_warm)
            if is_in_memory(X) and X.shape[0] < max(k, 2):
                raise ValueError(
                    f"n_samples={X.shape[0]} should be >= n_components={k}, and at least 2"
                )
            init, fields = self._warm_start() if is_warm else self._given_start(X)
            reg_covar = self.reg_covar
            if isinstance(reg_covar, np.float64) and reg_covar == _USUAL_REG_COVAR:
                reg_covar, fields["preferred_reg_covar"] = None, float(_USUAL_REG_COVAR)
            result = fit(
                X,
                k,
                method=self._method,
                covariance=self.covariance_type,
                reg_covar=reg_covar,
                init=init,
                n_init=self.n_init,
                tol=self.tol,
                sample_weight=self._weights(sample_weight, X),
                random_state=self._random_state(),
                backend=self.backend,
                memory_limit=self.memory_limit,
                callback=self._printer(),
                **cast(dict[str, Any], {PRIVATE: fields | {"max_iter": max_iter}}),
            )
        self._keep(cast(Mixture, result))
        if max_iter and not self.converged_:
            warnings.warn(
                f"the best start did not converge in max_iter={max_iter} iterations: raise that "
                "or tol, or try another start",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _given_start(self, X: Any) -> tuple[Any, dict[str, Any]]:
        """The method's `init`, and its fields for the rest of the start."""
        k, covariance, fields = self.n_components, self.covariance_type, {}
        init: Any = _INITS[self.init_params]
        if self.weights_init is not None:
            weights = gaussians.checked_mixing_weights(self.weights_init, "weights_init", k)
            fields["start_weights"] = weights
        if self.means_init is None and self.precisions_init is None:
            return init, fields
        d = self._n_columns(X)
        if self.means_init is not None:
            init = gaussians.checked_means(self.means_init, "means_init", (k, d))
        if self.precisions_init is not None:
            shape = gaussians.matrix_shape(covariance, k, d)
            given = gaussians.checked_array(self.precisions_init, "precisions_init", shape)
            fields["start_covariances"] = gaussians.inverse(covariance, given, "precisions_init")
        return init, fields

    def _warm_start(self) -> tuple[Any, dict[str, Any]]:
        k, covariance, last = (
            self.n_components,
            self.covariance_type,
            getattr(self, "result_", None),
        )
        if last is not None and (k, covariance) != (len(self.means_), last.covariance):
            raise ValueError(
                "warm_start continues the last fit, so n_components and covariance_type cannot "
                "change: set it to False"
            )
        means = gaussians.checked_means(self.means_, "means_", (k, self.n_features_in_))
        shape = gaussians.matrix_shape(covariance, *means.shape)
        return means, {
            "start_weights": gaussians.checked_mixing_weights(self.weights_, "weights_", k),
            "start_covariances": gaussians.checked_array(self.covariances_, "covariances_", shape),
            "bound_before": self.lower_bound_,
        }

    def _n_columns(self, X: Any) -> int:
        if is_in_memory(X):
            return X.shape[1]
        with self._session(X) as session:
            return session.source.shape[1]

    def _printer(self) -> Callable[[Iteration], None] | None:
        interval = checks.whole_number("verbose_interval", self.verbose_interval)
        if not isinstance(self.verbose, bool | np.bool_):
            checks.whole_number("verbose", self.verbose, least=0)

        def show(step: Iteration) -> None:
            if step.number % interval == 0:
                print(f"Iteration {step.number}: the means' squared movement is {step.shift:.3g}")

        return show if self.verbose else None

    def _keep(self, result: Mixture) -> None:
        if hasattr(self, "feature_names_in_"):
            result = replace(result, columns=tuple(self.feature_names_in_))
        self.result_ = result
        self.weights_, self.means_ = result.weights.copy(), result.means.copy()
        self.covariances_ = result.covariances.copy()
        self.precisions_cholesky_ = result._gaussians.factors.copy()
        self.precisions_ = gaussians.squared(result.covariance, self.precisions_cholesky_)
        self.converged_, self.n_iter_ = result.converged, result.n_iter
        self.lower_bounds_ = list(result.lower_bounds)
        self.lower_bound_ = (-math.inf, *result.lower_bounds)[-1]
        self.n_features_in_ = result.means.shape[1]

    def _components(self) -> Components:
        """As the attributes are now: users of scikit-learn do set them."""
        check_is_fitted(self, ["weights_", "means_", "precisions_cholesky_"])
        covariance, means = self.covariance_type, on_host(self.means_, "means_")
        checks.one_of("covariance_type", covariance, gaussians.COVARIANCES)
        if means.ndim != 2 or not means.size:
            raise ValueError(f"means_ should be k x d, but has the shape {means.shape}")
        k, d = means.shape
        return gaussians.components_of(
            covariance,
            gaussians.checked_mixing_weights(self.weights_, "weights_", k),
            gaussians.checked_means(means, "means_", (k, d)),
            _upper_factors(covariance, self.precisions_cholesky_, k, d),
        )

    def _scored(self, task: Callable[..., Any], X: Any, *more: Any) -> Any:
        scorer = Scorer(self._components())
        with self._session(self._checked(X, reset=False)) as session:
            return task(scorer, session, *more)

    def _likelihood(self, X: Any, sample_weight: Any) -> Likelihood:
        return self._scored(Scorer.likelihood, X, self._weights(sample_weight, X))

    def _n_parameters(self) -> int:
        return gaussians.count_parameters(self.covariance_type, *np.shape(self.means_))

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return self.fit(X, sample_weight=sample_weight).result_.labels

    def predict(self, X: Any) -> Any:
        return self._scored(Scorer.labels, X)

    def predict_proba(self, X: Any) -> Any:
        return self._scored(Scorer.responsibilities, X)

    def score_samples(self, X: Any) -> Any:
        """The log of the density at each row."""
        return self._scored(Scorer.log_densities, X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The weighted mean of `score_samples`."""
        return self._likelihood(X, sample_weight).mean

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        return self._likelihood(X, sample_weight).bic(self._n_parameters())

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        return self._likelihood(X, sample_weight).aic(self._n_parameters())

    def sample(self, n_samples: int = 1) -> tuple[HostArray, HostArray]:
        """Random rows, in the order of their components, and those components' numbers."""
        components, random = self._components(), self.random_state
        if not isinstance(random, np.random.Generator):
            random = check_random_state(random)
        return gaussians.draw(components, checks.whole_number("n_samples", n_samples), random)


def _upper_factors(covariance: str, given: Any, k: int, d: int) -> HostArray:
    """Any F whose F @ F.T is a precision will do, such as `numpy.linalg.cholesky`'s lower one."""
    name = "precisions_cholesky_"
    factors = gaussians.checked_array(given, name, gaussians.matrix_shape(covariance, k, d))
    if covariance in ("diag", "spherical"):
        is_usual = bool((factors > 0).all())
    else:
        is_usual = factors.diagonal(0, -2, -1).min() > 0 and not np.tril(factors, -1).any()
    if is_usual:
        return factors
    covariances = gaussians.inverse(covariance, gaussians.squared(covariance, factors), name)
    return gaussians.checked_factors(covariance, covariances, name)
