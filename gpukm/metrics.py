"""The metrics that users name, and the distance that the backends compute for each."""

import math
from typing import NamedTuple

from gpukm.backends.protocol import Measure

METRICS = {
    "euclidean": Measure.EUCLIDEAN,
    "cosine": Measure.COSINE,
    "manhattan": Measure.MANHATTAN,
    "chebyshev": Measure.CHEBYSHEV,
    "correlation": Measure.COSINE,  # of the rows less their own means
    # Latitude and longitude become unit vectors, whose chord gives the angle.
    "haversine": Measure.EUCLIDEAN,
    "haversine-km": Measure.EUCLIDEAN,
    # X holds the distances themselves. Only seeding computes any, between the rows of that
    # matrix, which are alike for points that are close.
    "precomputed": Measure.SQUARED,
    # X holds the weights of a graph's links, and no distance is computed.
    "adjacency": Measure.SQUARED,
}

# The metrics that compare only the rows' directions. A row without one is orthogonal to any other.
ANGULAR = "cosine", "correlation"

# The metrics whose X is n x n, with a value for each pair of rows, and what to call those values.
OF_PAIRS = {"precomputed": "precomputed distances", "adjacency": "a graph's weights"}


class Sphere(NamedTuple):
    half_turn: float  # in the unit of the latitudes and longitudes
    radius: float  # the Earth's is its mean one

    @property
    def squared_radius(self) -> float:
        return self.radius * self.radius


SPHERES = {"haversine": Sphere(math.pi, 1), "haversine-km": Sphere(180, 6371.0088)}


def measure_of(metric: str, *, squared: bool) -> Measure:
    """`squared` is for k-means, which minimises the square of the Euclidean distance."""
    if squared and metric in SPHERES:  # half the squared chord, with centres kept on the sphere
        return Measure.COSINE
    return Measure.SQUARED if squared and metric == "euclidean" else METRICS[metric]
