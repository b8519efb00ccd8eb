"""The angle between unit vectors, from only the operations that IEEE 754 defines."""

import numpy as np
from numpy.polynomial.polynomial import polyval

from gpukm.backends.protocol import HostArray

_ARCTANGENT = [(-1) ** i / (2 * i + 1) for i in range(9)]


def angles(squared_chords: HostArray) -> HostArray:
    """The angles of squared chords. Halving them first keeps the arctangent's series short."""
    squared_sines = np.minimum(squared_chords / 4, 1)
    tangents = np.sqrt(squared_sines) / (1 + np.sqrt(1 - squared_sines))
    for _ in range(3):
        tangents /= 1 + np.sqrt(1 + tangents * tangents)
    return np.asarray(32 * tangents * polyval(tangents * tangents, _ARCTANGENT))
