"""Centres from integer sums. kernels/recenter.cu is the twin."""

from typing import Any

import numpy as np

from gpukm.backends.fixed_point import LIMB_BITS, FixedPointFormat
from gpukm.backends.numpy.device import Cpu
from gpukm.backends.numpy.progress import HostClusters
from gpukm.backends.numpy.reference import ordered_sum
from gpukm.backends.protocol import ZERO_ROW, HostArray, Stopping, Sums

Pair = tuple[HostArray, HostArray]  # a float64 and what rounding to it left over


class NumpyClusters(HostClusters):
    def __init__(
        self,
        cpu: Cpu,
        centers: HostArray,
        grid: FixedPointFormat,
        stopping: Stopping,
        spherical: bool,
    ) -> None:
        super().__init__(centers, stopping)
        self.sums = Sums(np.zeros(grid.shape(*centers.shape), np.int64), grid)
        self._cpu = cpu
        self._spherical = spherical

    def recenter(self) -> None:
        limbs, k, width = self.sums.limbs.shape
        filled = self.sums.limbs[:, :, -1].any(axis=0)

        def of_span(span: slice) -> None:
            chosen = span if filled[span].all() else span.start + np.flatnonzero(filled[span])
            means = _means(self.sums.limbs[:, chosen], self.sums.grid, self.centers.dtype)
            if self._spherical:
                squares = ordered_sum(np.square(means, dtype=np.float64))[:, None]
                # Rows that cancel give no direction, so their centre stays.
                lengths = np.sqrt(np.maximum(squares, ZERO_ROW))
                means = np.where(squares < ZERO_ROW, self.centers[chosen], means / lengths)
            self.move(chosen, means)

        self._cpu.map_spans(of_span, k, self._cpu.span_rows(16 * limbs * width))
        self.end_iteration(np.flatnonzero(~filled))


def _means(limbs: HostArray, grid: FixedPointFormat, dtype: np.dtype[Any]) -> HostArray:
    precise = dtype == np.float64
    high, low = _to_float(limbs, precise)
    weight, weight_low = high[:, -1:], low[:, -1:]
    mean = high[:, :-1] / weight
    if precise:  # one Newton step, as float64 has no digits to spare
        product, error = _exact_product(mean, weight)
        mean += ((high[:, :-1] - product - error) + (low[:, :-1] - mean * weight_low)) / weight
    return np.asarray(mean * (grid.weight_scale / grid.value_scale), dtype)


def _to_float(limbs: HostArray, precise: bool) -> Pair:
    """The value of each column of limbs, in units of the first. Carries prevent cancellation."""
    high, low = np.zeros(limbs.shape[1:]), np.zeros(limbs.shape[1:])
    carry: HostArray | int = 0
    for limb in limbs[::-1]:
        digit = limb + carry
        carry = (digit + (1 << (LIMB_BITS - 1))) >> LIMB_BITS
        high, low = _add_above(digit - (carry << LIMB_BITS), high, low, precise)
    high, low = _add_above(np.asarray(carry), high, low, precise)
    return high * 2.0**LIMB_BITS, low * 2.0**LIMB_BITS


def _add_above(digit: HostArray, high: HostArray, low: HostArray, precise: bool) -> Pair:
    below = high * 2.0**-LIMB_BITS
    total = digit + below
    if precise:  # the digit is zero or the larger, so this recovers the rounding exactly
        low = low * 2.0**-LIMB_BITS + (below - (total - digit))
    return total, low


def _exact_product(a: HostArray, b: HostArray) -> Pair:
    """Dekker's product: what a fused multiply-add would give as the error."""
    (a_high, a_low), (b_high, b_low) = _split(a), _split(b)
    product = a * b
    return product, (a_high * b_high - product + a_high * b_low + a_low * b_high) + a_low * b_low


def _split(values: HostArray) -> Pair:
    scaled = values * (2.0**27 + 1)
    high = scaled - (scaled - values)
    return high, values - high
