"""The components' moments as integers, so that they do not depend on the order of the rows."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gpukm.backends.mixture.screen import Shape

ONE = 2.0**32  # a constant column added to each row, which gives the count and the first moments
MOST_LIMB_BITS = 50  # kernels round a limb's digit within a float64's significand
MOST_BITS = 960  # the most bits in one term, and in all the limbs together


@dataclass(frozen=True)
class MomentFormat:
    """The fixed-point format of the moments.

    A row x with responsibility r in a component adds rint((r * v[a]) * v[b]) to that component's
    sum (a, b), where v = (x - centre) * scale, and v[d] = ONE.

    If the weights are whole numbers, the row adds that term `weight` times, and `weight_scale` is
    0. Otherwise r is first multiplied by weight * weight_scale. A sum is limb 0, plus limb 1 times
    2**limb_bits, and so on. Each term is split into such digits by rounding, the highest first.
    """

    scale: float
    weight_scale: float
    limbs: int
    limb_bits: int


@dataclass(frozen=True)
class Moments:
    """The arrays are on the backend."""

    shape: Shape
    format: MomentFormat
    centers: Any  # k x d float64
    firsts: Any  # int64 [limb, component, b]: the sums (d, b), of which the last is the count
    seconds: Any  # int64 [limb, component, entry of `second_entries`]; one component if tied

    @classmethod
    def zeros(cls, backend: Any, shape: Shape, format: MomentFormat, centers: Any) -> Self:
        k, d = centers.shape
        owners = 1 if shape == Shape.TIED else k
        entries = d if shape == Shape.DIAGONAL else d * (d + 1) // 2
        firsts = backend.zeros((format.limbs, k, d + 1), np.int64)
        seconds = backend.zeros((format.limbs, owners, entries), np.int64)
        return cls(shape, format, backend.to_device(centers), firsts, seconds)

    def on_host(self, backend: Any) -> Self:
        names = "centers", "firsts", "seconds"
        return replace(self, **{name: backend.to_host(getattr(self, name)) for name in names})

    def merge(self, other: Self) -> Self:
        return replace(
            self, firsts=self.firsts + other.firsts, seconds=self.seconds + other.seconds
        )


def second_entries(shape: Shape, d: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The columns (a, b) of each second moment: the diagonal, or the lower triangle by rows."""
    rows, columns = np.diag_indices(d) if shape == Shape.DIAGONAL else np.tril_indices(d)
    return rows, columns
