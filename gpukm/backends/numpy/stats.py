"""Summaries that do not depend on the order of the values. kernels/common/stats.cu is the twin."""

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

    def of_span(span: slice) -> Extent:
        sizes = np.abs(values[span], dtype=np.float64)
        largest, smallest = float(sizes.max()), float(sizes[sizes > 0].min(initial=math.inf))
        return Extent(math.inf if math.isnan(largest) else largest, smallest)

    parts = cpu.map_spans(of_span, len(values), cpu.span_rows(16))
    return reduce(Extent.merge, parts, Extent())


def total(cpu: Cpu, values: HostArray, weights: HostArray | None = None) -> Fraction:
    def of_span(span: slice) -> int:
        terms = values[span] if weights is None else values[span] * weights[span]
        fractions, exponents = np.frexp(terms)
        lowest = int(exponents.min())
        # Split each significand into halves, which are short enough to add up exactly in float64.
        low, high = np.modf(fractions * 2.0**27)
        highs = np.bincount(exponents - lowest, high)
        lows = np.bincount(exponents - lowest, low * 2.0**26)
        return sum(
            ((int(highs[i]) << 26) + int(lows[i])) << (i + lowest - _LOWEST_EXPONENT)
            for i in np.flatnonzero(highs).tolist()
        )

    parts = cpu.map_spans(of_span, len(values), cpu.span_rows(16))
    return Fraction(sum(parts), 1 << (53 - _LOWEST_EXPONENT))
