"""A mixture's parameters in scikit-learn's shapes, and what follows from them."""

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
from scipy.linalg import solve_triangular

from gpukm.backends import active_host
from gpukm.backends.mixture.components import Components
from gpukm.backends.mixture.screen import Shape
from gpukm.backends.protocol import HostArray
from gpukm.data.inputs import on_host
from gpukm.data.stats import LARGEST_VALUE
from gpukm.models.room import check_room

Covariance = Literal["full", "tied", "diag", "spherical"]
COVARIANCES = get_args(Covariance)
SHAPES = {"full": Shape.FULL, "tied": Shape.TIED, "diag": Shape.DIAGONAL}
SHAPES["spherical"] = Shape.DIAGONAL

_LEAST_VARIANCE = 1e-260  # so that a whitened difference is finite
_SUM_TOLERANCE = 1e-6  # float32 weights add up to 1 no better


class SingularError(ValueError):
    """A matrix is not positive definite. Its argument is the matrix's number."""


@dataclass(frozen=True, eq=False)
class Gaussians:
    """float64 arrays on the host."""

    covariance: Covariance
    weights: HostArray  # k
    means: HostArray  # k x d
    covariances: HostArray  # of `matrix_shape`

    @cached_property
    def factors(self) -> HostArray:
        """scikit-learn's `precisions_cholesky_`."""
        return factors_of(self.covariance, self.covariances)

    @cached_property
    def components(self) -> Components:
        return components_of(self.covariance, self.weights, self.means, self.factors)

    @property
    def n_parameters(self) -> int:
        return count_parameters(self.covariance, *self.means.shape)

    @property
    def variances(self) -> HostArray:
        """k x d: the covariances' diagonals."""
        if SHAPES[self.covariance] == Shape.DIAGONAL:
            diagonals = self.covariances.reshape(len(self.means), -1)
        else:
            diagonals = self.covariances.diagonal(0, -2, -1)
        return np.broadcast_to(diagonals, self.means.shape)


def matrix_shape(covariance: str, k: int, d: int) -> tuple[int, ...]:
    """The shape of the covariances, of the precisions and of their factors."""
    return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[covariance]


def count_parameters(covariance: str, k: int, d: int) -> int:
    triangle = d * (d + 1) // 2
    spread = {"full": k * triangle, "tied": triangle, "diag": k * d, "spherical": k}[covariance]
    return spread + k * d + k - 1


def components_of(
    covariance: str, weights: HostArray, means: HostArray, factors: HostArray
) -> Components:
    if covariance == "spherical":
        factors = np.broadcast_to(factors[:, None], means.shape)
    elif covariance == "tied":
        factors = factors[None]
    return Components(*map(np.ascontiguousarray, (weights, means, factors)))


def factors_of(covariance: str, matrices: HostArray) -> HostArray:
    """Upper triangular U, for which U @ U.T is the inverse of each matrix."""
    if SHAPES[covariance] == Shape.DIAGONAL:
        usable = (matrices.reshape(len(matrices), -1) >= _LEAST_VARIANCE).all(axis=1)
        factors = 1 / np.sqrt(np.maximum(matrices, _LEAST_VARIANCE))
    else:
        with active_host() as host:
            stacked = matrices.reshape(-1, *matrices.shape[-2:])
            factors = host.precision_factors(stacked, _LEAST_VARIANCE**-0.5)
        usable = ~np.isnan(factors[:, 0, 0])
    if not usable.all():
        raise SingularError(int(usable.argmin()))
    return factors.reshape(matrices.shape)


def squared(covariance: str, factors: HostArray) -> HostArray:
    """U @ U.T for each factor, added up in the order of the columns."""
    if SHAPES[covariance] == Shape.DIAGONAL:
        return factors * factors
    with active_host() as host:
        products = host.times_transpose(factors.reshape(-1, *factors.shape[-2:]))
    return products.reshape(factors.shape)


def checked_array(values: Any, name: str, shape: tuple[int, ...]) -> HostArray:
    """A float64 copy."""
    array = on_host(values, name).astype(np.float64, order="C")
    if array.shape != shape:
        raise ValueError(f"{name} should have the shape {shape}, but has {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but has {array[~np.isfinite(array)][0]}")
    return array


def checked_means(values: Any, name: str, shape: tuple[int, ...]) -> HostArray:
    means = checked_array(values, name, shape)
    if np.abs(means).max() > 2 * LARGEST_VALUE:  # a mean of the largest values may round up
        raise ValueError(f"{name} must be at most {LARGEST_VALUE:g} in size")
    return means


def checked_mixing_weights(values: Any, name: str, k: int) -> HostArray:
    weights = checked_array(values, name, (k,))
    if weights.min() < 0 or abs(weights.sum() - 1) > _SUM_TOLERANCE:
        raise ValueError(
            f"{name} must add up to 1 and not be negative, but the sum is {weights.sum():g} "
            f"and the least {weights.min():g}"
        )
    return weights


def checked_factors(covariance: str, matrices: HostArray, name: str) -> HostArray:
    """`factors_of` for matrices from a user or a file, which may not be valid."""
    if SHAPES[covariance] != Shape.DIAGONAL and (matrices != matrices.swapaxes(-1, -2)).any():
        roots = np.sqrt(np.abs(matrices.diagonal(0, -2, -1)))
        slack = _SUM_TOLERANCE * roots[..., None] * roots[..., None, :]
        if (np.abs(matrices / 2 - matrices.swapaxes(-1, -2) / 2) > slack).any():
            raise ValueError(f"{name} must be symmetric and positive definite")
    try:
        return factors_of(covariance, matrices)
    except SingularError as error:
        raise ValueError(f"{name} must be positive definite, but number {error} is not") from None


def inverse(covariance: str, matrices: HostArray, name: str) -> HostArray:
    """Covariances from precisions, or precisions from covariances."""
    return squared(covariance, checked_factors(covariance, matrices, name))


def draw(
    components: Components, n: int, random: np.random.Generator | np.random.RandomState
) -> tuple[HostArray, HostArray]:
    """n rows, in the order of their components, and those components' numbers."""
    d, dtype = components.means.shape[1], components.means.dtype
    if n * d * dtype.itemsize > sys.maxsize:
        raise ValueError(f"no array can hold a sample of {n:,} rows of {d:,} columns: draw fewer")
    check_room((n, d), dtype, None, "draw fewer rows at a time", "sampled values")
    counts = random.multinomial(n, components.weights / components.weights.sum())
    rows = random.standard_normal((n, d))
    for index, own in enumerate(np.split(rows, np.cumsum(counts)[:-1])):
        factor = components.factors[0 if components.shape == Shape.TIED else index]
        if factor.ndim == 1:
            own /= factor
        elif len(own):
            own[:] = solve_triangular(factor, own.T, trans="T").T
        own += components.means[index]
    return rows, np.repeat(np.arange(len(counts), dtype=np.int32), counts)
