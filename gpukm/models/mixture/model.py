"""What a mixture's fit returns."""

from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

import numpy as np

from gpukm import checks
from gpukm.backends.protocol import HostArray
from gpukm.data.preprocessing.transform import Preprocessing
from gpukm.data.session import Session
from gpukm.models.mixture import gaussians
from gpukm.models.mixture.gaussians import COVARIANCES, Covariance, Gaussians
from gpukm.models.mixture.scoring import Likelihood, Scorer, log_volume
from gpukm.models.model import Model, stored_value


@dataclass(frozen=True, kw_only=True, eq=False)
class Mixture(Model):
    """A fitted Gaussian mixture. Its parameters are read-only float64 NumPy arrays.

    Parameters and densities are in X's own units, even with `scale`. A result for each row is a
    CuPy array if X is on a GPU, and a Dask array for Dask data.

    Attributes:
        labels: Each row's likeliest component, ties to the lowest index, as int32; equal to
            `predict(X)`. A row that `missing="drop"` left out has -1.
        covariance: As given to `fit`.
        log_likelihood: The weighted mean of the rows' log-densities; equal to `score(X)`.
        lower_bounds: The same before each iteration from the winning start.
        n_iter: How many iterations that start ran.
        converged: Whether the likelihood settled, rather than the iteration limit being reached.
    """

    __module__ = "gpukm"  # pickles name the public path
    _kind = "mixture"

    covariance: str
    log_likelihood: float
    n_iter: int
    converged: bool
    lower_bounds: tuple[float, ...] = field(repr=False)
    _gaussians: Gaussians = field(default=cast(Gaussians, None), repr=False)  # of scaled rows

    @property
    def weights(self) -> HostArray:
        """k, which add up to 1."""
        return _read_only(self._gaussians.weights)

    @property
    def means(self) -> HostArray:
        """k x d."""
        means = self._gaussians.means
        return _read_only(self._preprocessing.unscaled(means) if self._preprocessing else means)

    @property
    def covariances(self) -> HostArray:
        """k x d x d if full, d x d if tied, k x d if diagonal, and k if spherical.

        A sphere among scaled rows is none in X's units, so with `scale` those are k x d too.
        """
        matrices, divisors = self._gaussians.covariances, self._divisors
        if divisors is not None and self.covariance in ("full", "tied"):
            matrices = matrices * np.outer(divisors, divisors)
        elif divisors is not None:
            matrices = self._gaussians.variances * (divisors * divisors)
        return _read_only(matrices)

    @property
    def n_clusters(self) -> int:
        """k, the number of components."""
        return len(self._gaussians.weights)

    @property
    def n_parameters(self) -> int:
        """How many numbers the fit was free to choose."""
        return self._gaussians.n_parameters

    def predict_proba(
        self, X: Any, *, backend: str | None = None, memory_limit: int | str | None = None
    ) -> Any:
        """n x k: each component's probability. One below 2**-41 of a row's highest is 0."""
        with self._session(X, backend, memory_limit) as session:
            return self._scorer().responsibilities(session)

    def probability(
        self, X: Any, *, backend: str | None = None, memory_limit: int | str | None = None
    ) -> Any:
        """The probability of each row's likeliest component, computed without an n x k array."""
        with self._session(X, backend, memory_limit) as session:
            return self._scorer().probabilities(session)

    def score_samples(
        self, X: Any, *, backend: str | None = None, memory_limit: int | str | None = None
    ) -> Any:
        """The log of the density at each row, which is always finite. Outliers have the least."""
        with self._session(X, backend, memory_limit) as session:
            return self._scorer().log_densities(session)

    def score(
        self,
        X: Any,
        sample_weight: Any = None,
        *,
        backend: str | None = None,
        memory_limit: int | str | None = None,
    ) -> float:
        """The weighted mean of `score_samples`."""
        return self._likelihood(X, sample_weight, backend, memory_limit).mean

    def bic(
        self,
        X: Any,
        sample_weight: Any = None,
        *,
        backend: str | None = None,
        memory_limit: int | str | None = None,
    ) -> float:
        """The Bayesian information criterion; less is better. Weight w counts as w rows."""
        return self._likelihood(X, sample_weight, backend, memory_limit).bic(self.n_parameters)

    def aic(
        self,
        X: Any,
        sample_weight: Any = None,
        *,
        backend: str | None = None,
        memory_limit: int | str | None = None,
    ) -> float:
        """Akaike's information criterion; less is better."""
        return self._likelihood(X, sample_weight, backend, memory_limit).aic(self.n_parameters)

    def sample(self, n: int = 1, *, random_state: Any = None) -> tuple[HostArray, HostArray]:
        """n random rows, in the order of their components, and those components' numbers."""
        if not isinstance(random_state, np.random.RandomState):
            random_state = np.random.default_rng(random_state)
        n = checks.whole_number("n", n)
        rows, labels = gaussians.draw(self._gaussians.components, n, random_state)
        if (scaling := self._preprocessing) is not None and scaling.offsets is not None:
            rows = rows * scaling.divisors + scaling.offsets
        return rows, labels

    def _likelihood(
        self, X: Any, sample_weight: Any, backend: str | None, memory_limit: int | str | None
    ) -> Likelihood:
        with self._session(X, backend, memory_limit) as session:
            return self._scorer().likelihood(session, sample_weight)

    def _predict(self, session: Session) -> Any:
        return self._scorer().labels(session)

    def _scorer(self) -> Scorer:
        return Scorer(self._gaussians.components, self.columns, self._log_volume)

    @property
    def _divisors(self) -> HostArray | None:
        return None if self._preprocessing is None else self._preprocessing.divisors

    @property
    def _log_volume(self) -> float:
        return log_volume(self._preprocessing)

    @property
    def _own_centers(self) -> HostArray:
        return self.means

    def _output_columns(self, X: Any, labels: HostArray, **running: Any) -> dict[str, Any]:
        return {
            "probability": self.probability(X, **running),
            "log_density": self.score_samples(X, **running),
        }

    def _of_given_rows(self, preprocessing: Preprocessing, session: Session) -> Self:
        model = super()._of_given_rows(preprocessing, session)
        return replace(
            model,
            log_likelihood=self.log_likelihood - model._log_volume,
            lower_bounds=tuple(bound - model._log_volume for bound in self.lower_bounds),
        )

    @property
    def _follows_units(self) -> bool:
        return self.covariance == "spherical"

    def _summary(self) -> dict[str, Any]:
        k, d = self._gaussians.means.shape
        return {"columns": d, "k": k, **super()._summary()}

    def _stored_arrays(self, labels: bool) -> dict[str, HostArray]:
        own = {name: getattr(self._gaussians, name) for name in ("weights", "means", "covariances")}
        return super()._stored_arrays(labels) | own

    @classmethod
    def _from_file(cls, header: dict[str, Any], arrays: dict[str, HostArray]) -> Self:
        model = super()._from_file(header, arrays)
        bounds = stored_value("lower_bounds", model.lower_bounds, list)
        return replace(
            model,
            lower_bounds=tuple(stored_value("lower bound", each, float) for each in bounds),
            _gaussians=_stored_gaussians(model.covariance, arrays),
        )

    def _check_stored(self) -> None:
        super()._check_stored()
        k, d = self._gaussians.means.shape
        if self.columns is not None and len(self.columns) != d:
            raise ValueError(f"it names {len(self.columns)} columns, but its means have {d}")
        if self._preprocessing and any(len(a) != d for a in self._preprocessing.arrays.values()):
            raise ValueError(f"its columns' statistics are not for its {d} columns")
        if self.n_iter != len(self.lower_bounds):
            raise ValueError(f"its n_iter is {self.n_iter}, with {len(self.lower_bounds)} bounds")
        labels, least = self.labels, -1 if self.missing == "drop" else 0
        if labels is not None and not (len(labels) and least <= labels.min() <= labels.max() < k):
            raise ValueError(f"its labels are not all between {least} and {k - 1}")
        if self._saved_sizes is not None and len(self._saved_sizes) != k:
            raise ValueError(f"its sizes are not {k} counts")


def _stored_gaussians(covariance: str, arrays: dict[str, HostArray]) -> Gaussians:
    checks.one_of("its covariance", covariance, COVARIANCES)
    for name in ("weights", "means", "covariances"):
        if name not in arrays or arrays[name].dtype != np.float64 or not arrays[name].size:
            raise ValueError(f"it has no float64 {name}")
    if arrays["means"].ndim != 2:
        raise ValueError("its means are not a table")
    k, d = arrays["means"].shape
    shape = gaussians.matrix_shape(covariance, k, d)
    stored = Gaussians(
        cast(Covariance, covariance),
        gaussians.checked_mixing_weights(arrays["weights"], "its weights", k),
        gaussians.checked_means(arrays["means"], "its means", (k, d)),
        gaussians.checked_array(arrays["covariances"], "its covariances", shape),
    )
    gaussians.checked_factors(covariance, stored.covariances, "its covariances")
    return stored


def _read_only(array: HostArray) -> HostArray:
    view = array.view()
    view.flags.writeable = False
    return view
