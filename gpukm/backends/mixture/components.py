"""A mixture's components, as the operations take them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukm.backends.mixture.elementary import log, sum_in_order
from gpukm.backends.mixture.screen import Screen, Shape, screen_for

FARTHEST = 1e250  # the cap on a squared Mahalanobis distance, so that log-densities are finite
_HALF_LOG_TWO_PI = 0.9189385332046728


@dataclass(frozen=True, eq=False)
class Components:
    """k Gaussians, in C-ordered float64 arrays on the host.

    A factor U is upper triangular, and U @ U.T is the inverse of the covariance, as in
    scikit-learn's `precisions_cholesky_`.
    """

    weights: NDArray[np.float64]  # k, some above 0
    means: NDArray[np.float64]  # k x d
    factors: NDArray[np.float64]  # k x d x d; 1 x d x d if all share one; k x d if diagonal

    @property
    def shape(self) -> Shape:
        if self.factors.ndim == 2:
            return Shape.DIAGONAL
        return Shape.FULL if len(self.factors) == len(self.means) else Shape.TIED

    @property
    def diagonals(self) -> NDArray[np.float64]:
        """The diagonals of the factors."""
        return self.factors if self.factors.ndim == 2 else self.factors.diagonal(0, 1, 2)

    @cached_property
    def log_peaks(self) -> NDArray[np.float64]:
        """The log of each weight times its density at its mean; -inf for a weight of 0."""
        log_weights = np.full(len(self.weights), -np.inf)
        log_weights[self.weights > 0] = log(self.weights[self.weights > 0])
        constant = self.means.shape[1] * _HALF_LOG_TWO_PI
        return (sum_in_order(log(self.diagonals)) - constant) + log_weights

    @cached_property
    def screen(self) -> Screen:
        return screen_for(self.shape, self.means, self.factors, self.log_peaks)

    def screen_by(self, full_panels: Callable[..., Any]) -> Screen:
        """`screen`, which if it is not cached yet is made with this twin of `full_panels`."""
        if "screen" not in vars(self):
            given = self.shape, self.means, self.factors, self.log_peaks
            vars(self)["screen"] = screen_for(*given, full_panels)
        return self.screen
