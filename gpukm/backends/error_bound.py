"""The constants of the screens' error bound, which docs/cuda.md proves."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from gpukm.backends.protocol import HostArray

CENTERING_ROWS = 64  # how many evenly spaced rows choose the centring
_OUTLIER = 1024


class Centering(NamedTuple):
    """Screens work on (x - origin) * scale. Any choice is correct; a good one is fast."""

    origin: HostArray
    scale: float


def centering_rows(n: int) -> HostArray:
    return np.arange(0, n, -(-n // CENTERING_ROWS))


def typical(sample: HostArray) -> HostArray:
    """The rows as float64, without outliers, which would spoil the centring of the others."""
    sizes = np.abs(sample).max(axis=1).astype(np.float64)
    usual = np.sort(sizes[sizes > 0])[(np.count_nonzero(sizes) - 1) // 2] if sizes.any() else 0
    return np.asarray(sample[sizes <= _OUTLIER * usual], np.float64)


def unit_scale(largest: float, dtype: DTypeLike) -> float:
    """The power of two that brings `largest` near 1, within what `dtype` can multiply by."""
    reach = 400 if np.dtype(dtype) == np.float64 else 110
    return 2.0 ** min(max(-math.frexp(largest)[1], -reach), reach)


def rounding_error(operations: int, dtype: DTypeLike) -> float:
    """A bound on the relative error after this many roundings to nearest, in any order."""
    return math.expm1(operations * (2.0**-53 if np.dtype(dtype) == np.float64 else 2.0**-24))


def float64_error(d: int) -> float:
    """This times |x|² + |c|² bounds the rounding in the reference distance and a float64 norm."""
    return rounding_error(d + d // 4 + 64, np.float64)
