"""The options of a Gaussian mixture, and its fit from one or more starts."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gpukm.backends.mixture.components import Components
from gpukm.backends.mixture.screen import GROUP, Shape
from gpukm.backends.protocol import HostArray
from gpukm.data.budget import DataShape, MemoryNeeds
from gpukm.data.dataset import Dataset
from gpukm.data.preprocessing.transform import Preprocessing
from gpukm.methods.centroid.method import CentroidMethod
from gpukm.methods.centroid.problem import Problem
from gpukm.methods.method import Method
from gpukm.methods.mixture import starts
from gpukm.methods.mixture.em import Solution, expectation_maximization
from gpukm.methods.mixture.maximization import Maximizer
from gpukm.methods.mixture.regularizer import Regularizer, indicator_floors
from gpukm.methods.mixture.spreads import ColumnSpreads, sample_size
from gpukm.methods.option import option
from gpukm.models.mixture import scoring
from gpukm.models.mixture.gaussians import (
    SHAPES,
    Covariance,
    Gaussians,
    SingularError,
    checked_means,
)
from gpukm.models.mixture.model import Mixture
from gpukm.models.warning import empty_clusters_warning
from gpukm.run import Run
from gpukm.sources.dropped import DroppedRows
from gpukm.sources.source import Source

RANDOM_SHARES = "random-shares"
_SEEDINGS = {"k-means": "k-means++", "k-means++": "k-means++", "random": "random"}
# For each entry of a covariance or a mean: the sums, their floats, and three sets of parameters.
_ENTRY_BYTES = 128


@dataclass(frozen=True, kw_only=True)
class GaussianMixture(Method):
    """A Gaussian mixture: soft clusters of different shapes, and a density."""

    name = "mixture"
    model = Mixture
    takes_sparse = False

    k: int = option("The number of clusters.")
    covariance: Covariance = option(
        "Each component has its own covariance matrix, shares one, or has only a variance for "
        "each column, or one for all.",
        default="full",
    )
    reg_covar: float | None = option(
        "Added to every variance, so that none is 0. By default, a millionth of the square of "
        "each column's spread.",
        default=None,
    )
    init: Any = option(
        "Start from the clusters of k-means, from those of its seeds or of random rows, from "
        "random responsibilities, or from these k x d means.",
        default="k-means",
        choices=(*_SEEDINGS, RANDOM_SHARES),
    )
    n_init: int = option("How many seeded starts to try; the likeliest wins.", default=1)
    max_iter: int = option("The most iterations from one start.", default=100)
    tol: float = option("Stop when the mean log-likelihood changes by less.", default=1e-3)
    improve: bool = option(
        "Also try a start found by breathing k-means, which escapes local optima.", default=False
    )

    # The estimator's other given starts, checked, and for a warm start the last lower bound.
    start_weights: HostArray | None = None
    start_covariances: HostArray | None = None
    bound_before: float | None = None
    # The estimator's default. It is used as `reg_covar`, unless it would swamp a column's variance.
    preferred_reg_covar: float | None = None
    least_reg_covars: HostArray | None = None  # for each feature, where some are categories

    def __post_init__(self) -> None:
        if self.improve and not self.is_seeded:
            raise ValueError(f"improve needs a seeded start: init may be {', '.join(_SEEDINGS)}")

    @property
    def is_seeded(self) -> bool:
        return isinstance(self.init, str) and self.init in _SEEDINGS

    @property
    def kmeans(self) -> CentroidMethod:
        """The options of the k-means that gives the start, and checks given means."""
        init = _SEEDINGS.get(self.init, "random") if isinstance(self.init, str) else self.init
        return CentroidMethod(
            metric=self.metric, k=self.k, init=init, n_init=self.n_init, improve=self.improve
        )

    def preprocessed(self, preprocessing: Preprocessing, dropped: DroppedRows | None) -> Self:
        method = replace(self, least_reg_covars=indicator_floors(preprocessing))
        if isinstance(self.init, str):
            return method
        return replace(method, init=self.kmeans.preprocessed(preprocessing, dropped).init)

    def checked_against(self, source: Source) -> Self:
        self.kmeans.checked_against(source)
        if isinstance(self.init, str):
            return self
        return replace(self, init=checked_means(self.init, "init", (self.k, source.shape[1])))

    def memory(self, shape: DataShape) -> MemoryNeeds:
        k, d = self.k, shape.d
        entries = {Shape.FULL: k * d * d, Shape.TIED: d * d, Shape.DIAGONAL: k * d}
        own = entries[SHAPES[self.covariance]]
        screen = 4 * GROUP * own // k  # a last group of one component is as large as a whole one
        kept = shape.checkpointed * self.n_init * 8 * (own + 4 * k * d)
        fixed = _ENTRY_BYTES * (own + k * d) + screen + kept
        if self.is_seeded or not isinstance(self.init, str):  # random responsibilities: no centres
            fixed += self.kmeans.memory(shape).fixed_bytes
        if self.reg_covar is None:  # the sample for the spreads is freed before the sums exist
            fixed = max(fixed, 3 * sample_size(d) * shape.row_bytes)
        return MemoryNeeds(fixed_bytes=fixed, row_bytes=scoring.ROW_BYTES, k=k)

    def fit(self, data: Dataset, run: Run) -> Mixture:
        try:
            maximizer, best = self._best(data, run)
            components = best.gaussians.components
        except SingularError as error:
            whose = "the" if self.covariance == "tied" else f"component {error}'s"
            raise ValueError(
                f"{whose} covariance is singular, as its rows are too few, equal, or flat in some "
                f"direction: {self._singular_advice}, scale the columns, or use fewer components"
            ) from None
        if empty := int((best.gaussians.weights == 0).sum()):
            warnings.warn(
                f"{empty} of the {self.k} components have no rows, and so a weight of 0: X may "
                "have fewer distinct rows than that, or they started far from every row",
                empty_clusters_warning(),
                stacklevel=3,  # the caller of gpukm.fit
            )
        elif self._is_swamped(best.gaussians):
            warnings.warn(
                f"reg_covar = {self.reg_covar:g} is more than the variance of X, so the components "
                "are all alike: lower it, or leave it to its default",
                RuntimeWarning,
                stacklevel=3,
            )
        labels, likelihood = scoring.labels_and_likelihood(data, components, maximizer.weight)
        return self.result(
            data,
            labels=labels,
            covariance=self.covariance,
            log_likelihood=likelihood.mean,
            n_iter=len(best.lower_bounds),
            converged=best.converged,
            lower_bounds=best.lower_bounds,
            _gaussians=best.gaussians,
        )

    def regularizer(self, spreads: ColumnSpreads) -> Regularizer:
        if self.reg_covar is not None:
            return Regularizer(self.reg_covar)
        found = Regularizer.following(spreads, self.preferred_reg_covar)
        return found if self.least_reg_covars is None else found.at_least(self.least_reg_covars)

    @property
    def _singular_advice(self) -> str:
        given = self.reg_covar
        return "give a reg_covar" if given is None else f"raise reg_covar from {given:g}"

    def _is_swamped(self, gaussians: Gaussians) -> bool:
        """Whether a given `reg_covar` makes up most of every variance, and spans all the means."""
        if self.reg_covar is None:
            return False
        spread = float(np.ptp(gaussians.means, axis=0).max())
        is_small = gaussians.covariances.max() < 2 * self.reg_covar
        return self.k > 1 and bool(is_small) and spread * spread < self.reg_covar

    def _best(self, data: Dataset, run: Run) -> tuple[Maximizer, Solution]:
        """The start with the highest last lower bound; on a tie, the earlier."""
        problem = Problem.of(self.kmeans, data, run) if self.is_seeded else None
        stats = problem.stats if problem else data.stats(fingerprint=run.has_checkpoint)
        run.check_data(stats)
        regularizer, rescaled = self._from_spreads(data, run)
        maximizer, best = Maximizer.of(data, stats, self.covariance, regularizer), None
        for start in self._starts(maximizer, problem, run):
            found = self._solution(maximizer, start, run)
            if best is None or found.lower_bounds[-1:] > best.lower_bounds[-1:]:
                best = found
            if run.stopped:
                break
        assert best is not None, "there is always a first start"
        if rescaled is not None and not run.stopped:
            found = self._solution(maximizer, starts.from_likeliest(maximizer, rescaled), run)
            # Within `tol` they are the same optimum, and rounding must not decide between them.
            if found.lower_bounds[-1] > best.lower_bounds[-1] + self.tol:
                best = found
        return maximizer, best

    def _from_spreads(self, data: Dataset, run: Run) -> tuple[Regularizer, Components | None]:
        """The regulariser, and the clusters of a further start if the columns' units differ."""
        spreads, rescaled = ColumnSpreads(data), None
        by_kmeans = self.is_seeded and self.init == "k-means"
        has_one_unit = self.reg_covar is not None or self.covariance == "spherical"
        if by_kmeans and self.max_iter and not has_one_unit:
            rescaled = starts.rescaled_clusters(spreads, self.k, run.rng("rescaled"))
        return self.regularizer(spreads), rescaled

    def _solution(self, maximizer: Maximizer, start: Gaussians, run: Run) -> Solution:
        if self.start_weights is not None:
            start = replace(start, weights=self.start_weights)
        if self.start_covariances is not None:
            start = replace(start, covariances=self.start_covariances)
        before = -math.inf if self.bound_before is None else self.bound_before
        return expectation_maximization(maximizer, start, self.max_iter, self.tol, run, before)

    def _starts(
        self, maximizer: Maximizer, problem: Problem | None, run: Run
    ) -> Iterable[Gaussians]:
        if problem is not None:
            return starts.from_seeds(maximizer, problem, iterate=self.init == "k-means")
        if isinstance(self.init, str):
            keys = (run.rng("shares", index) for index in range(self.n_init))
            return (starts.from_random_responsibilities(maximizer, self.k, key) for key in keys)
        if self.start_weights is None or self.start_covariances is None:
            return [starts.from_means(maximizer, self.init)]
        return [Gaussians(self.covariance, self.start_weights, self.init, self.start_covariances)]
