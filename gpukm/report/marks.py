"""Where to write a cluster's number among its points, and which colour to give it."""

import numpy as np

from gpukm.backends.protocol import HostArray


def colour_numbers(marks: HostArray, marked: HostArray, count: int) -> HostArray:
    """One of `count` for each cluster. A marked one takes that whose other users are farthest."""
    chosen = np.arange(len(marks)) % count
    for done, index in enumerate(marked):
        nearest, before = np.full(count, np.inf), marked[:done]
        np.minimum.at(nearest, chosen[before], np.hypot(*(marks[before] - marks[index]).T))
        chosen[index] = nearest.argmax()
    return chosen


def middle_of(points: HostArray) -> HostArray:
    """A point well inside the cluster, near its middle. The mean of a ring would lie off it."""
    # The point nearest the median may be at the cluster's edge, so its neighbours decide.
    first = _nearest_points(points, np.median(points, axis=0))[0]
    around = _nearest_points(points, first)[: len(points) // 8 + 1]
    return _nearest_points(points, np.median(around, axis=0))[0]


def _nearest_points(points: HostArray, place: HostArray) -> HostArray:
    """All of them, the nearest first. Each axis counts by the points' range along it."""
    offsets = (points - place) / np.maximum(np.ptp(points, axis=0), 1e-300)
    return np.asarray(points[np.square(offsets).sum(axis=1).argsort(kind="stable")])
