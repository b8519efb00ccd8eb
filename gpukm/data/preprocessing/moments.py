"""Each column's range, mean and standard deviation, from sums that are exact in any order."""

import operator
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.data.dataset import Dataset
from gpukm.data.local import LocalData
from gpukm.data.preprocessing.tiles import tiles
from gpukm.data.preprocessing.transform import Preprocessing

_UNIT_BITS = 1073 + 53  # 2**-_UNIT_BITS divides the significand that frexp gives any float64


@dataclass
class ColumnTotals:
    """Of the values that are present. Sums are Python integers, in units of 2**-_UNIT_BITS."""

    least: HostArray
    greatest: HostArray
    sums: HostArray  # of value x weight
    weights: HostArray
    missing_weights: HostArray  # of the rows that lack the value
    dropped: list[HostArray]  # positions

    def merge(self, other: "ColumnTotals") -> "ColumnTotals":
        return ColumnTotals(
            np.minimum(self.least, other.least),
            np.maximum(self.greatest, other.greatest),
            self.sums + other.sums,
            self.weights + other.weights,
            self.missing_weights + other.missing_weights,
            self.dropped + other.dropped,
        )

    def means(self, fills: HostArray | None = None) -> HostArray:
        """With `fills`, those of the columns once they are filled."""
        sums, weights = self.sums, self.weights
        if fills is not None:
            sums = (sums << _UNIT_BITS) + _in_units(fills) * self.missing_weights
            weights = (weights + self.missing_weights) << _UNIT_BITS
        # Weighted values are rounded, which must not move the mean of a constant column.
        return np.clip((sums / weights).astype(np.float64), self.least, self.greatest)


def column_totals(data: Dataset, preprocessing: Preprocessing, sums: bool) -> ColumnTotals:
    """One pass, which also checks the values. The `sums` are 0 unless they are asked for."""
    return data.parts.reduce(partial(_totals, preprocessing, sums), ColumnTotals.merge)


def standard_deviations(
    data: Dataset, preprocessing: Preprocessing, totals: ColumnTotals, means: HostArray
) -> HostArray:
    """One pass. Squares are taken about the means, since those about the origin could cancel."""
    exponents = np.frexp(totals.greatest - totals.least)[1]  # so that no square vanishes
    squares = data.parts.reduce(partial(_squares, preprocessing, means, exponents), operator.add)
    variances = squares / (totals.weights + totals.missing_weights)
    return np.ldexp(np.sqrt(variances.astype(np.float64)), exponents)


def _totals(preprocessing: Preprocessing, sums: bool, local: LocalData) -> ColumnTotals:
    d = local.shape[1]
    least, zeros = np.full(d, np.inf), np.zeros(d, object)
    totals = ColumnTotals(least, -least, zeros.copy(), zeros.copy(), zeros.copy(), [])
    weight = 0
    for values, weights, dropped in tiles(local, preprocessing):
        totals.dropped += [dropped] if len(dropped) else []
        if not values.size:
            continue
        totals.least = np.fmin(totals.least, np.fmin.reduce(values, axis=1) + 0.0)  # never -0.0
        totals.greatest = np.fmax(totals.greatest, np.fmax.reduce(values, axis=1) + 0.0)
        factors = np.ones(values.shape[1]) if weights is None else weights
        weight += exact_sums(factors[None].copy())[0]
        if preprocessing.imputes and (missing := np.isnan(values)).any():
            totals.missing_weights += exact_sums(missing * factors)
            values[missing] = 0
        if sums:
            totals.sums += exact_sums(values if weights is None else values * weights)
    totals.weights = weight - totals.missing_weights
    return totals


def _squares(
    preprocessing: Preprocessing, means: HostArray, exponents: HostArray, local: LocalData
) -> HostArray:
    total = np.zeros(len(means), object)
    for values, weights, _ in tiles(local, preprocessing):
        squares = np.square(np.ldexp(values - means[:, None], -exponents[:, None]))
        total += exact_sums(squares if weights is None else squares * weights)
    return total


def exact_sums(terms: HostArray) -> HostArray:
    """The sum of each row of float64 `terms`, in units of 2**-_UNIT_BITS. It overwrites them.

    Adding and subtracting a large power of two splits off each term's leading bits, which add up
    without rounding. The remainders are treated alike, until none is left.
    """
    sums, headroom = np.zeros(len(terms), object), terms.shape[1].bit_length() + 1
    while (largest := np.abs(terms).max(axis=1, initial=0)).any():
        large = np.ldexp(1.0, np.frexp(largest)[1] + headroom)[:, None]
        leading = terms + large
        leading -= large
        terms -= leading
        sums += _in_units(leading.sum(axis=1))
    return sums


def _in_units(values: HostArray) -> HostArray:
    fractions, exponents = np.frexp(values)
    significands = np.ldexp(fractions, 53).astype(np.int64).astype(object)
    return significands << (exponents + (_UNIT_BITS - 53)).astype(object)


def in_multiples(totals: HostArray, exponent: int) -> HostArray:
    """Exact sums of weights that are multiples of 2**exponent, in units of that."""
    return totals >> (_UNIT_BITS + exponent)
