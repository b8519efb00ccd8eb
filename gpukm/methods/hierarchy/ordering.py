"""Flipping a tree's branches so that neighbouring leaves are near each other."""

import math

import numpy as np

from gpukm.backends.protocol import HostArray, OnProgress
from gpukm.methods.hierarchy.distances import condensed_distances
from gpukm.neighbors.space import Space


def with_ordered_leaves(merges: HostArray, space: Space, on_progress: OnProgress) -> HostArray:
    """SciPy's `optimal_leaf_ordering`, so that a dendrogram looks as it does there."""
    from scipy.cluster.hierarchy import optimal_leaf_ordering  # slow to import

    if len(space) < 2:
        return merges
    # SciPy adds the distances in float32, and takes 2^30 for infinite. A power of two brings them
    # into range, and changes no comparison.
    distances = condensed_distances(space, on_progress)
    np.ldexp(distances, -math.frexp(distances.max())[1], out=distances)
    return np.column_stack([optimal_leaf_ordering(merges, distances)[:, :2], merges[:, 2:]])
