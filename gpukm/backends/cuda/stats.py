"""Reductions whose result does not depend on the order of the values: a range, and an exact sum."""

import math
from fractions import Fraction

import cupy
import numpy as np

from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.launch.rows import described
from gpukm.backends.fixed_point import Extent
from gpukm.backends.protocol import Array, Rows

_TOTAL_DIGITS = 66  # 32-bit digits that span all of float64, from 2**-1074 up
_DIGIT_THREADS = 96


def extent(gpu: Gpu, rows: Rows) -> Extent:
    values = described(rows)["values"]
    found = cupy.zeros(2, np.uint64)
    gpu.module("common/stats.cu", Value=values.dtype, TOTAL_DIGITS=_TOTAL_DIGITS).run(
        "find_extent", gpu.threads_for(values.size), values=values, count=values.size, extent=found
    )
    largest_bits, least_negated = found.get().tolist()
    if not largest_bits:
        return Extent()
    bits = np.array([largest_bits, 2**64 - least_negated], f"u{values.dtype.itemsize}")
    largest, smallest = map(float, bits.view(values.dtype))
    return Extent(math.inf if math.isnan(largest) else largest, smallest)


def total(gpu: Gpu, values: Array, weights: Array | None = None) -> Fraction:
    digits = cupy.zeros(_TOTAL_DIGITS, np.uint64)
    gpu.module("common/stats.cu", Value=values.dtype, TOTAL_DIGITS=_TOTAL_DIGITS).run(
        "add_exactly",
        gpu.threads_for(len(values), _DIGIT_THREADS),
        values=values,
        weights=weights,
        count=len(values),
        digits=digits,
    )
    whole = sum(digit << 32 * place for place, digit in enumerate(digits.get().tolist()))
    return Fraction(whole, 1 << 1074)
