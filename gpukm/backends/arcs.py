"""Angles, from only the operations that IEEE 754 defines."""

import numpy as np

from gpukm.backends.protocol import HostArray

_ARCTANGENT = [(-1) ** i / (2 * i + 1) for i in range(9)]
_FLOAT32_TERMS = 4


def angles(squared_chords: HostArray) -> HostArray:
    """The angles between unit vectors, in the type of their squared chords."""
    squared_sines = np.minimum(squared_chords / 4, 1)
    return 4 * arctangents(np.sqrt(squared_sines) / (1 + np.sqrt(1 - squared_sines)))


def arctangents(tangents: HostArray) -> HostArray:
    """Of values from 0 to 1. Halving the angles three times first keeps the series short."""
    for _ in range(3):
        tangents = tangents / (1 + np.sqrt(1 + tangents * tangents))
    *terms, last = _ARCTANGENT[: _FLOAT32_TERMS if tangents.dtype == np.float32 else None]
    squares, series = tangents * tangents, np.full_like(tangents, last)
    for term in reversed(terms):
        series *= squares
        series += term
    return np.asarray(8 * tangents * series)
