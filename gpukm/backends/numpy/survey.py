"""Order-free summaries of many values."""

import math
from fractions import Fraction
from functools import reduce

import numpy as np
from scipy.sparse import issparse

from gpukm.backends.fixed_point import Extent
from gpukm.backends.numpy.device import Cpu
from gpukm.backends.protocol import HostArray, Rows

_LOWEST_EXPONENT = -1073


def extent(cpu: Cpu, rows: Rows) -> Extent:
    values = (rows.data if issparse(rows) else rows).reshape(-1)
    unsigned = np.dtype(f"u{values.itemsize}")
    all_ones = int(np.iinfo(unsigned).max)
    magnitude_bits = all_ones if values.dtype.kind == "u" else all_ones >> 1

    def value_of(bits: int) -> float:
        return float(np.array(bits, unsigned).view(values.dtype))

    def of_span(span: slice) -> Extent:
        # Magnitudes order as their bits do, NaN last; subtracting one sends zero to the end.
        bits = cpu.scratch("wide", values[span].shape, unsigned)
        np.bitwise_and(values[span].view(unsigned), magnitude_bits, out=bits)
        largest = value_of(bits.max())
        bits -= 1
        if largest == 0:
            return Extent()
        return Extent(math.inf if math.isnan(largest) else largest, value_of(bits.min() + 1))

    parts = cpu.map_spans(of_span, len(values), cpu.span_rows(2 * values.itemsize))
    return reduce(Extent.merge, parts, Extent())


def total(cpu: Cpu, values: HostArray, weights: HostArray | None = None) -> Fraction:
    def of_span(span: slice) -> int:
        terms = values[span] if weights is None else values[span] * weights[span]
        fractions, exponents = np.frexp(terms)
        lowest = int(exponents.min())
        # Halves of a significand are so short that their float64 sums are exact.
        low, high = np.modf(fractions * 2.0**27)
        highs = np.bincount(exponents - lowest, high)
        lows = np.bincount(exponents - lowest, low * 2.0**26)
        return sum(
            ((int(highs[i]) << 26) + int(lows[i])) << (i + lowest - _LOWEST_EXPONENT)
            for i in np.flatnonzero(highs).tolist()
        )

    parts = cpu.map_spans(of_span, len(values), cpu.span_rows(16))
    return Fraction(sum(parts), 1 << (53 - _LOWEST_EXPONENT))
