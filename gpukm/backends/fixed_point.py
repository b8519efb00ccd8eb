"""The fixed-point format in which rows are summed, so that a sum does not depend on its order."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

LIMB_BITS = 32
VALUE_LIMBS = 10  # enough for every finite float32
LEAST_EXACT = 1e-100  # values of at least this magnitude are always summed exactly
MAX_LIMBS = 23 + 11  # 23 for values from 1e-100 to 1e100, and 11 for weights that span 1e100
MAX_ROWS = 2**32 - 1  # a row adds at most 2**31 to an int64 limb
LOWEST_EXPONENT = -900  # keeps the scales finite
_DIGITS = {"uint8": None, "float16": 11, "float32": 24, "float64": 53}


class Extent(NamedTuple):
    """The largest magnitude (not finite if any value is not) and the least that is not zero."""

    largest: float = 0.0
    smallest: float = math.inf

    def merge(self, other: "Extent") -> "Extent":
        return Extent(max(self.largest, other.largest), min(self.smallest, other.smallest))


@dataclass(frozen=True)
class FixedPointFormat:
    """value * scale = limb[0] + limb[1] / 2**32 + ..., with each limb at most 2**31 in size."""

    limbs: int
    value_scale: float
    weight_scale: float

    @classmethod
    def covering(
        cls, values: Extent, dtype: DTypeLike, weights: Extent | None
    ) -> "FixedPointFormat":
        """The format of fewest limbs that holds every weighted value exactly.

        Only values below LEAST_EXACT may be rounded, and only if they need more than VALUE_LIMBS.
        Weights add enough limbs that the lightest row is as precise as it would be without them.
        """
        digits = _DIGITS[np.dtype(dtype).name]
        exact = Extent(values.largest, max(values.smallest, LEAST_EXACT))
        most = max(_top_and_bits(exact, digits)[1] // LIMB_BITS + 1, VALUE_LIMBS)
        weight_top, weight_bits = 0, 0
        if weights is not None and weights != (1, 1):
            values = Extent(values.largest * weights.largest, values.smallest * weights.smallest)
            digits = 53
            weight_top, weight_bits = _top_and_bits(weights, digits)
            most += -(-max(weight_bits - digits, 0) // LIMB_BITS)
        value_top, value_bits = _top_and_bits(values, digits)
        limbs = min(max(value_bits, weight_bits) // LIMB_BITS + 1, most)
        return cls(limbs, 2.0 ** (31 - value_top), 2.0 ** (31 - weight_top))

    def shape(self, k: int, d: int) -> tuple[int, int, int]:
        """The shape of k clusters' sums: [limb, cluster, d columns and then the weight]."""
        return self.limbs, k, d + 1


def _top_and_bits(extent: Extent, digits: int | None) -> tuple[int, int]:
    """Magnitudes are at most 2**top and multiples of 2**(top - bits). `digits` is the type's
    precision in bits, or None for integers."""
    if extent.largest == 0:
        return 0, 0
    fraction, top = math.frexp(extent.largest)
    top = max(top - (fraction == 0.5), LOWEST_EXPONENT)
    lowest = 0 if digits is None else math.frexp(max(extent.smallest, 5e-324))[1] - digits
    return top, max(top - lowest, 0)


def weight_limbs(weights: NDArray[np.float64]) -> NDArray[np.uint32]:
    """Positive weights as exact multiples of one power of two: [limb, row], lowest limb first."""
    fractions, exponents = np.frexp(weights)
    significands = np.ldexp(fractions, 53).astype(np.int64)
    lowest = int((exponents + np.frexp(significands & -significands)[1]).min()) - 54
    limbs = np.empty((-(-(int(exponents.max()) - lowest) // LIMB_BITS), len(weights)), np.uint32)
    rest = np.ldexp(weights, -lowest)
    for limb in limbs:
        above = np.floor(rest * 2.0**-LIMB_BITS)
        limb[:], rest = rest - above * 2.0**LIMB_BITS, above
    return limbs
