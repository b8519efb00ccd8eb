"""exp and log from + - * / alone, since libraries' differ in the last bit.

kernels/mixture/elementary.cuh and kernels/cpu/mixture/elementary.h are the twins.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

EXP_BITS = 40  # `fixed_point_exp` has this many bits after the point
CUTOFF = 29.0  # it is 0 from -CUTOFF down

_LOG2_E = 1.4426950408889634
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first has 32 bits
_SQRT_HALF = 0.7071067811865476
_EXP_DEGREE, _LOG_DEGREE = 11, 21


def fixed_point_exp(gaps: NDArray[np.float64]) -> NDArray[np.int64]:
    """exp(gap) * 2**EXP_BITS as a whole number, for gaps of at most 0."""
    return np.rint(exp(np.maximum(gaps, -CUTOFF)) * 2.0**EXP_BITS).astype(np.int64)


def exp(gaps: NDArray[np.float64]) -> NDArray[np.float64]:
    """For gaps from -700 to 0."""
    twos = np.rint(gaps * _LOG2_E)
    rest = (gaps - twos * _LN2_HIGH) - twos * _LN2_LOW
    series: Any = 1 / math.factorial(_EXP_DEGREE)
    for power in range(_EXP_DEGREE - 1, -1, -1):
        series = series * rest + 1 / math.factorial(power)
    return np.ldexp(series, twos.astype(np.int32))


def log(values: ArrayLike) -> NDArray[np.float64]:
    """For positive, finite values. It uses log(m) = 2 artanh((m - 1) / (m + 1)), with m near 1."""
    fractions, twos = np.frexp(np.asarray(values, np.float64))
    low = fractions < _SQRT_HALF
    fractions, twos = fractions + fractions * low, (twos - low).astype(np.float64)
    ratio = (fractions - 1) / (fractions + 1)
    square = ratio * ratio
    series = np.full_like(square, 2 / _LOG_DEGREE)
    for power in range(_LOG_DEGREE - 2, 0, -2):
        series *= square
        series += 2 / power
    return twos * _LN2_HIGH + (twos * _LN2_LOW + ratio * series)


def sum_in_order(terms: NDArray[np.float64]) -> NDArray[np.float64]:
    """Along the last axis, from first to last. `np.sum` promises no order."""
    return np.add.accumulate(terms, axis=-1)[..., -1]
