"""A lower bound on a merge's cost, from rounded means. docs/algorithms.md derives it.

A screen sees each mean minus an origin, rounded to the screened type. If two of those are D apart,
and the query's has length L, then the exact means are at least D − (share × L + tiny) apart. The
cost at that distance, times `SHRINK`, is a lower bound.
"""

from typing import Any, NamedTuple

import numpy as np

from gpukm.backends.protocol import HostArray

SHRINK = 1 - 2.0**-16
_LARGEST_ORIGIN = 1e30  # subtracting a smaller origin cannot overflow a float32


class MeanError(NamedTuple):
    share: float
    tiny: float  # for values that underflow

    @classmethod
    def of(cls, screened: np.dtype[Any]) -> "MeanError":
        return cls(2.0**-50, 1e-150) if screened == np.float64 else cls(2.0**-21, 2.0**-110)


def origin_among(sample: HostArray) -> HostArray:
    """A float64 point among these rows. Any is correct; a central one keeps the error small."""
    origin = np.median(sample.astype(np.float64), axis=0)
    return np.where(np.abs(origin) < _LARGEST_ORIGIN, origin, 0)
