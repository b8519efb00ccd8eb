"""How rounded means bound the costs of `cluster_means`. docs/algorithms.md has the argument.

A screen sees each mean less an origin, rounded to the screened type. If two of those are D apart,
and the query's has length L, the means that the cost is made of are at least D − `shift` apart,
with shift = share × L + tiny. The cost at that distance, times `SHRINK`, is a lower bound.
"""

from typing import Any, NamedTuple

import numpy as np

from gpukm.backends.protocol import HostArray

SHRINK = 1 - 2.0**-16
_LARGEST_ORIGIN = 1e30  # subtracting less takes no float32 out of its range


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
