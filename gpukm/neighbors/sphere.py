"""Haversine distances, as chords between unit vectors.

Libraries differ in the last bit of a sine, so these use only operations that IEEE 754 defines.
"""

import math

import numpy as np
from numpy.polynomial.polynomial import polyval

from gpukm.backends.protocol import HostArray
from gpukm.metrics import SPHERES

_HALF_PI_HIGH = math.floor(math.pi / 2 * 2**40) / 2**40  # its small multiples are exact
_HALF_PI_LOW = (math.pi / 2 - _HALF_PI_HIGH) + 6.123233995736766e-17  # the rest of π/2
_SINE = [(-1) ** i / math.factorial(2 * i + 1) for i in range(9)]
_COSINE = [(-1) ** i / math.factorial(2 * i) for i in range(9)]
_LARGEST = np.array([math.pi / 2, 2 * math.pi]) * (1 + 2.0**-10)  # float16 may round them up


def unit_vectors(places: HostArray, metric: str) -> HostArray:
    """n x 3, from latitudes and longitudes."""
    if places.shape[1] != 2:
        raise ValueError(
            f"metric {metric!r} takes two columns, latitude and longitude, not {places.shape[1]}"
        )
    radians = places.astype(np.float64) * (math.pi / SPHERES[metric].half_turn)
    if (beyond := np.abs(radians) > _LARGEST).any():
        row, column = np.argwhere(beyond)[0]
        unit = "degrees" if metric == "haversine-km" else "radians ('haversine-km' takes degrees)"
        raise ValueError(
            f"metric {metric!r} takes latitude and then longitude, in {unit}, but X has the "
            f"{('latitude', 'longitude')[column]} {places[row, column]:g}"
        )
    (up, level), (east, ahead) = map(_sine_and_cosine, radians.T)
    return np.column_stack([level * ahead, level * east, up])


def squared_chord(angle: float) -> float:
    if angle >= math.pi:
        return 5.0  # above the largest squared chord, 4, even after rounding
    chord = 2 * float(_sine_and_cosine(np.array([angle / 2]))[0][0])
    return chord * chord


def _sine_and_cosine(angles: HostArray) -> tuple[HostArray, HostArray]:
    quarters = np.rint(angles * (2 / math.pi))
    rest = (angles - quarters * _HALF_PI_HIGH) - quarters * _HALF_PI_LOW
    sine, cosine = rest * polyval(rest * rest, _SINE), polyval(rest * rest, _COSINE)
    turns, cycle = quarters.astype(np.intp), [sine, cosine, -sine, -cosine]
    return np.choose(turns, cycle, mode="wrap"), np.choose(turns + 1, cycle, mode="wrap")
