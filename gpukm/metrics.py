"""The metrics that users name, and the distance that the backends compute for each."""

from gpukm.backends.protocol import Measure

METRICS = {
    "euclidean": Measure.EUCLIDEAN,
    "cosine": Measure.COSINE,
    "manhattan": Measure.MANHATTAN,
    # Latitude and longitude become unit vectors, whose chord gives the angle.
    "haversine": Measure.EUCLIDEAN,
    # X holds the distances themselves. Only seeding computes any, between the rows of that
    # matrix, which are alike for points that are close.
    "precomputed": Measure.SQUARED,
}


def measure_of(metric: str, *, squared: bool) -> Measure:
    """`squared` is for k-means, which minimises the square of the Euclidean distance."""
    return Measure.SQUARED if squared and metric == "euclidean" else METRICS[metric]
