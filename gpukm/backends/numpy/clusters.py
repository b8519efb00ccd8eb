"""Centres from integer sums, and the decision to stop. kernels/recenter.cu is the twin."""

from typing import Any

import numpy as np

from gpukm.backends.fixed_point import LIMB_BITS, FixedPointFormat
from gpukm.backends.numpy.device import Cpu
from gpukm.backends.numpy.reference import ordered_sum
from gpukm.backends.protocol import ZERO_ROW, HostArray, Status, Stopping, Sums

Pair = tuple[HostArray, HostArray]  # double-double: a float64 and its rounding error


class HostClusters:
    """The part of `Clusters` that any kind of centre needs. A subclass adds `recenter`."""

    def __init__(self, centers: HostArray, stopping: Stopping) -> None:
        self.centers = centers.copy()
        self._stopping = stopping
        self._center_shifts = np.zeros(len(centers))
        self._empty: HostArray = np.zeros(0, np.intp)
        self._iteration = 0
        self._unreported: list[float] = []
        self._converged = self._stopped = False

    def move(self, clusters: HostArray | slice, targets: HostArray) -> None:
        step = self.centers[clusters].astype(np.float64)
        self.centers[clusters] = targets
        step -= self.centers[clusters]
        self._center_shifts[clusters] = ordered_sum(np.square(step, out=step))

    def end_iteration(self, empty: HostArray) -> None:
        """Ends the iteration; but if there are `empty` clusters, that waits until `refill`."""
        self._empty = empty
        if len(empty):
            return
        shift = self._total_shift()
        self._center_shifts[:] = 0
        self._unreported.append(shift)
        self._iteration += 1
        self._converged = shift <= self._stopping.shift
        self._stopped = self._converged or self._iteration >= self._stopping.max_iter

    def _total_shift(self) -> float:
        return float(ordered_sum(self._center_shifts[None])[0])

    def empty(self) -> HostArray:
        return self._empty

    def refill(self, clusters: HostArray, rows: HostArray) -> None:
        self.move(clusters, rows)
        self.end_iteration(self._empty[:0])

    def status(self) -> Status:
        shifts, self._unreported = self._unreported, []
        return Status(shifts, self._converged, self._stopped, bool(len(self._empty)))


class NumpyClusters(HostClusters):
    def __init__(
        self,
        cpu: Cpu,
        centers: HostArray,
        sum_format: FixedPointFormat,
        stopping: Stopping,
        spherical: bool,
    ) -> None:
        super().__init__(centers, stopping)
        self.sums = Sums(np.zeros(sum_format.shape(*centers.shape), np.int64), sum_format)
        self._cpu = cpu
        self._spherical = spherical

    def recenter(self) -> None:
        limbs, k, width = self.sums.limbs.shape
        filled = self.sums.limbs[:, :, -1].any(axis=0)

        def of_span(span: slice) -> None:
            chosen = span if filled[span].all() else span.start + np.flatnonzero(filled[span])
            means = _means(self.sums.limbs[:, chosen], self.sums.sum_format, self.centers.dtype)
            if self._spherical:
                squares = ordered_sum(np.square(means, dtype=np.float64))[:, None]
                # Rows that cancel give no direction, so their centre stays.
                lengths = np.sqrt(np.maximum(squares, ZERO_ROW))
                means = np.where(squares < ZERO_ROW, self.centers[chosen], means / lengths)
            self.move(chosen, means)

        self._cpu.map_spans(of_span, k, self._cpu.span_rows(16 * limbs * width))
        self.end_iteration(np.flatnonzero(~filled))


def _means(limbs: HostArray, sum_format: FixedPointFormat, dtype: np.dtype[Any]) -> HostArray:
    precise = dtype == np.float64
    high, low = _to_float(limbs, precise)
    weight, weight_low = high[:, -1:], low[:, -1:]
    mean = high[:, :-1] / weight
    if precise:  # one Newton step, as float64 has no digits to spare
        product, error = _exact_product(mean, weight)
        mean += ((high[:, :-1] - product - error) + (low[:, :-1] - mean * weight_low)) / weight
    return np.asarray(mean * (sum_format.weight_scale / sum_format.value_scale), dtype)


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
