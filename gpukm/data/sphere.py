"""Places, which are latitudes and longitudes, as unit vectors; and those vectors as places.

Libraries differ in the last bit of a sine, so these use only operations that IEEE 754 defines.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial.polynomial import polyval

from gpukm.backends.arcs import angles, arctangents
from gpukm.backends.protocol import HostArray
from gpukm.backends.spans import spans
from gpukm.metrics import SPHERES

_HALF_PI_HIGH = math.floor(math.pi / 2 * 2**40) / 2**40  # its small multiples are exact
_HALF_PI_LOW = (math.pi / 2 - _HALF_PI_HIGH) + 6.123233995736766e-17  # the rest of π/2
_SINE = [(-1) ** i / math.factorial(2 * i + 1) for i in range(9)]
_COSINE = [(-1) ** i / math.factorial(2 * i) for i in range(9)]
_LARGEST = np.array([math.pi / 2, 2 * math.pi]) * (1 + 2.0**-10)  # float16 may round them up
_SPAN_VALUES = 1 << 13  # worked on at a time, so that the temporary arrays stay in the cache
_ROUND_TRIP_ERROR = 2.0**-49  # of a coordinate, relative to it: 30 nm at most on the Earth
_USUAL_DECIMALS = 9
_DROPPED_BITS = 6


def check_columns(count: int, metric: str) -> None:
    if count != 2:
        raise ValueError(
            f"metric {metric!r} takes two columns, latitude and longitude, not {count}: pass only "
            "those (on the command line, with --columns)"
        )


def unit_vectors(
    places: HostArray, metric: str, locate: Callable[[int], str] = lambda _: "X"
) -> HostArray:
    """n x 3 float64, from places that are not NaN. `locate` names a row in an error."""
    check_columns(places.shape[1], metric)
    vectors = np.empty((len(places), 3))
    for span in spans(len(places), _SPAN_VALUES):
        radians = places[span].astype(np.float64) * (math.pi / SPHERES[metric].half_turn)
        if (beyond := np.abs(radians) > _LARGEST).any():
            row, column = (np.argwhere(beyond)[0] + (span.start, 0)).tolist()
            raise _no_place(locate(row), column, places[row, column], metric)
        (up, level), (east, ahead) = map(_sine_and_cosine, radians.T)
        vectors[span] = np.column_stack([level * ahead, level * east, up])
    return vectors


def _no_place(where: str, column: int, value: float, metric: str) -> ValueError:
    unit = "degrees" if metric == "haversine-km" else "radians ('haversine-km' takes degrees)"
    return ValueError(
        f"metric {metric!r} takes latitude and then longitude, in {unit}, but {where} has the "
        f"{('latitude', 'longitude')[column]} {value:g}"
    )


def places_of(vectors: HostArray, metric: str) -> HostArray:
    """k x 2: where vectors of any length point. Longitudes are within half a turn of 0.

    A short decimal or a float32 that is within the rounding error is taken, so that a place which
    became a vector usually comes back as it was.
    """
    ahead, east, up = vectors.T
    level = np.sqrt(ahead * ahead + east * east)
    half_turns = np.column_stack([_direction(up, level), _direction(east, ahead)]) / math.pi
    places = half_turns * SPHERES[metric].half_turn
    exact = places.copy()
    for short in exact.astype(np.float32), exact.round(_USUAL_DECIMALS):
        np.copyto(places, short, where=np.abs(short - exact) <= _ROUND_TRIP_ERROR * np.abs(exact))
    return places + 0.0  # never -0.0


def _direction(y: HostArray, x: HostArray) -> HostArray:
    """arctan2(y, x)."""
    shorter, longer = np.sort(np.abs([y, x]), axis=0)
    angle = arctangents(shorter / np.where(longer == 0, 1, longer))
    angle = np.where(np.abs(y) > np.abs(x), math.pi / 2 - angle, angle)
    return np.copysign(np.where(x < 0, math.pi - angle, angle), y)


def to_arcs(squared_chords: HostArray, metric: str) -> HostArray:
    """Turns a C-ordered float array of them into great-circle distances, in place.

    A float64 first loses its last few bits. What is left differs by more than `angles` errs, so a
    longer chord never gives a shorter distance.
    """
    assert squared_chords.flags.c_contiguous
    flat = squared_chords.reshape(-1)
    for span in spans(len(flat), _SPAN_VALUES * 8 // flat.itemsize):
        if flat.dtype == np.float64:
            bits = flat[span].view(np.int64)
            bits[:] = (bits + (1 << _DROPPED_BITS - 1)) & (-1 << _DROPPED_BITS)
        flat[span] = angles(flat[span]) * SPHERES[metric].radius
    return squared_chords


def squared_chord(angle: float) -> float:
    if angle >= math.pi:
        return 5.0  # above the largest squared chord, 4, even after rounding
    chord = 2 * float(_sine_and_cosine(np.array([angle / 2]))[0][0])
    return chord * chord


def _sine_and_cosine(radians: HostArray) -> tuple[HostArray, HostArray]:
    quarters = np.rint(radians * (2 / math.pi))
    rest = (radians - quarters * _HALF_PI_HIGH) - quarters * _HALF_PI_LOW
    sine, cosine = rest * polyval(rest * rest, _SINE), polyval(rest * rest, _COSINE)
    turns, cycle = quarters.astype(np.intp), [sine, cosine, -sine, -cosine]
    return np.choose(turns, cycle, mode="wrap"), np.choose(turns + 1, cycle, mode="wrap")
