"""The M-step: a pass that sums the components' moments, and the parameters that they give."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from gpukm.backends import active_host
from gpukm.backends.mixture.elementary import sum_in_order
from gpukm.backends.mixture.moments import (
    MOST_BITS,
    MOST_LIMB_BITS,
    ONE,
    MomentFormat,
    Moments,
)
from gpukm.backends.mixture.screen import Shape
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.protocol import Backend, Block, HostArray
from gpukm.data.dataset import Dataset
from gpukm.data.local import LocalData
from gpukm.data.stats import DataStats
from gpukm.methods.mixture.regularizer import Regularizer
from gpukm.models.mixture.gaussians import SHAPES, Covariance, Gaussians

# Adds a block's rows to the moments, and returns their part of some total.
AddRows = Callable[[Backend, Block, Moments], Fraction]

_PLANNED_BITS, _LEAST_BITS = 44, 26  # bits for the smallest variance: planned, and accepted
_LEAST_VARIANCE = 2.0**-900  # the smallest that the format is planned for
_CANCELLED = 2.0**-24  # a variance below this x (its mean's shift)² has lost most of its digits
_ROUNDING = 2.0**-48  # and below this, all of them
_MOST_PASSES = 4
_MOST_REPEATS = 2**31  # integer weights with a larger total are treated like fractional ones


class _Estimate(NamedTuple):
    counts: HostArray  # k, in units of the lightest row
    shifts: HostArray  # k x d: the means minus the centres
    covariances: HostArray  # k x d x d, 1 x d x d or k x d; regularised
    variances: HostArray  # their diagonals


@dataclass(frozen=True)
class Maximizer:
    """Runs the M-step. Its fields decide the fixed-point format of the sums."""

    data: Dataset
    covariance: Covariance
    regularizer: Regularizer
    largest: float  # the largest magnitude in X
    weight: Fraction  # the total of all the rows
    weight_scale: float  # as in MomentFormat
    heaviest: float  # the largest factor by which a weight multiplies a responsibility

    @classmethod
    def of(
        cls, data: Dataset, stats: DataStats, covariance: Covariance, regularizer: Regularizer
    ) -> Self:
        weights, scale, heaviest = data.weights, 0.0, 1.0
        if weights is not None and (stats.weight > _MOST_REPEATS or (weights % 1).any()):
            scale = 2.0 ** (1 - math.frexp(weights.min(where=weights > 0, initial=math.inf))[1])
            heaviest = float(weights.max()) * scale
        return cls(
            data, covariance, regularizer, stats.extent.largest, stats.weight, scale, heaviest
        )

    def maximize(
        self, add_rows: AddRows, centers: HostArray, before: Gaussians | None = None
    ) -> tuple[Gaussians, Fraction]:
        """The likeliest parameters for the responsibilities that `add_rows` gives, and its total.

        Moments are taken about `centers`. If the means turn out far from those, or a variance far
        below what the format was planned for, the pass is repeated with its own results as the
        plan. A component with no rows keeps its centre, and its covariance from `before`.
        """
        finest = self._expected_variance(before)
        for _ in range(_MOST_PASSES):
            format = self._format(centers, finest)
            task = partial(_moments_of, add_rows, SHAPES[self.covariance], format, centers)
            moments, total = self.data.parts.reduce(task, _merged)
            with active_host() as host:
                found = _estimate(host, moments, self.regularizer)
            centers, filled = centers + found.shifts, found.counts > 0
            variances = np.broadcast_to(found.variances, centers.shape)[filled]
            finest = _finest(variances, found.counts[filled]) or finest * 2.0**-128
            is_coarse = finest * format.scale * format.scale < 2.0**_LEAST_BITS
            if not is_coarse and (_CANCELLED * found.shifts[filled] ** 2 <= variances).all():
                break
        covariances = found.covariances
        if self.covariance == "tied":
            covariances = covariances[0]
        elif self.covariance == "spherical":
            covariances = sum_in_order(covariances) / centers.shape[1]
        if before is not None and self.covariance != "tied":
            covariances[~filled] = before.covariances[~filled]
        weights = found.counts / sum_in_order(found.counts)
        return Gaussians(self.covariance, weights, centers, covariances), total

    def _expected_variance(self, before: Gaussians | None) -> float:
        """The smallest variance that the pass is likely to find, in any direction."""
        most = self.largest * self.largest or 1.0  # so that the means of tiny values have digits
        if before is None:
            return min(self.regularizer.least or 1e-6 * min(most, 1), most)
        counts = before.weights * float(self.weight) * (self.weight_scale or 1)
        diagonals = np.broadcast_to(before.components.diagonals, before.means.shape)
        return min(_finest(1 / np.square(diagonals[counts > 0]), counts[counts > 0]), most)

    def _format(self, centers: HostArray, finest: float) -> MomentFormat:
        """A format fine enough for the variance `finest`, with limbs for the largest term."""
        terms = self.data.shape[0] if self.weight_scale else int(self.weight)
        terms *= len(centers) if self.covariance == "tied" else 1
        limb_bits = min(62 - terms.bit_length(), MOST_LIMB_BITS)
        # Each is an exponent of 2. Two spare bits are for the sign and for rounding.
        reach = _exponent(self.largest + float(np.abs(centers).max()))
        heaviest = _exponent(self.heaviest) + 2
        scale = (_PLANNED_BITS + 2 - _exponent(max(finest, _LEAST_VARIANCE))) // 2
        scale = min(scale, (MOST_BITS - MOST_LIMB_BITS - heaviest) // 2 - reach)
        bits = 2 * max(reach + scale, _exponent(ONE)) + heaviest
        return MomentFormat(2.0**scale, self.weight_scale, -(-bits // limb_bits), limb_bits)


def _exponent(value: float) -> int:
    """The exponent of the smallest power of 2 above `value`."""
    return math.frexp(value)[1]


def _finest(variances: HostArray, counts: HostArray) -> float:
    """The smallest variance, reduced for a component whose weight is less than one row's."""
    return float((variances.min(axis=1) * np.minimum(counts, 1)).min())


def _moments_of(
    add_rows: AddRows, shape: Shape, format: MomentFormat, centers: HostArray, local: LocalData
) -> tuple[Moments, Fraction]:
    moments = Moments.zeros(local.backend, shape, format, centers)
    total = sum((add_rows(local.backend, block, moments) for block in local.blocks()), Fraction(0))
    return moments.on_host(local.backend), total


def _merged(
    one: tuple[Moments, Fraction], other: tuple[Moments, Fraction]
) -> tuple[Moments, Fraction]:
    return one[0].merge(other[0]), one[1] + other[1]


def _estimate(host: NumpyBackend, moments: Moments, regularizer: Regularizer) -> _Estimate:
    format, d = moments.format, moments.centers.shape[1]
    firsts = host.as_floats(moments.firsts, format.limb_bits)
    counts = firsts[:, d] / (ONE * ONE)
    divisors = np.where(counts > 0, counts, 1)
    shifts = firsts[:, :d] / ONE / divisors[:, None] / format.scale
    if moments.shape == Shape.DIAGONAL:
        seconds, squares = host.as_floats(moments.seconds, format.limb_bits), shifts * shifts
        variances = seconds / divisors[:, None] / format.scale / format.scale - squares
        variances = _regularized(variances, squares, regularizer)
        return _Estimate(counts, shifts, variances, variances)
    if moments.shape == Shape.TIED:
        total, products = sum_in_order(counts[None]), np.zeros((d, d))
        for weight, shift in zip(counts / total, shifts, strict=True):
            products += weight * np.outer(shift, shift)
        covariances = host.covariance_matrices(moments, total, np.zeros((1, d))) - products
        squares = products.diagonal()
    else:
        covariances, squares = host.covariance_matrices(moments, divisors, shifts), shifts * shifts
    variances = _regularized(covariances.diagonal(0, 1, 2), squares, regularizer)
    covariances[:, np.arange(d), np.arange(d)] = variances
    return _Estimate(counts, shifts, covariances, variances)


def _regularized(variances: HostArray, squares: HostArray, regularizer: Regularizer) -> HostArray:
    """A variance far below `squares`, which were subtracted to get it, is only rounding error."""
    return regularizer.added_to(np.where(variances > _ROUNDING * squares, variances, 0))
