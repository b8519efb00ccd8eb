"""What the answers should be, from plain code that shares nothing with gpukm."""

import math
import tracemalloc
from contextlib import contextmanager
from fractions import Fraction

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist


def reference_distance(row, center, power=2):
    """The order of additions that docs/design.md writes down, in Python floats."""
    lanes = [0.0] * 32
    for column, (x, c) in enumerate(zip(row.tolist(), center.tolist(), strict=True)):
        lanes[column % 32] += (x - c) * (x - c) if power == 2 else abs(x - c)
    for half in (16, 8, 4, 2, 1):
        lanes = [lanes[i] + lanes[i + half] for i in range(half)]
    return lanes[0]


def nearest(X, centers, power=2):
    """Labels by the reference distance, which is worked out wherever the order could matter."""
    metric = "sqeuclidean" if power == 2 else "cityblock"
    distances = cdist(X.astype(np.float64), centers.astype(np.float64), metric)
    contends = distances <= distances.min(axis=1, keepdims=True) * (1 + 1e-11)
    labels = distances.argmin(axis=1)
    for row in np.flatnonzero(contends.sum(axis=1) > 1):
        labels[row] = min(
            np.flatnonzero(contends[row]),
            key=lambda center: reference_distance(X[row], centers[center], power),
        )
    return labels


def nearest_by_product(X64, centers):
    """Fast enough for MNIST, whose rows float64 ranks rightly."""
    centers = centers.astype(np.float64)
    return (np.square(centers).sum(axis=1) - X64 @ (2 * centers.T)).argmin(axis=1)


def lloyd(X, start, max_iter=300, weights=None, label=nearest):
    """Float64 Lloyd with centres rounded to their type: (centres, labels, iterations)."""
    X64, centers = X.astype(np.float64), start.copy()
    weights = np.ones(len(X)) if weights is None else weights
    for iteration in range(1, max_iter + 1):
        labels, before = label(X64, centers), centers.copy()
        members = csr_array((weights, (labels, np.arange(len(X)))), (len(centers), len(X)))
        centers[:] = members @ X64 / members.sum(axis=1)[:, None]
        if np.array_equal(centers, before):
            return centers, labels, iteration
    return centers, label(X64, centers), max_iter


def exact_mean(column, weights):
    weighted = [
        Fraction(x) * Fraction(w) for x, w in zip(column.tolist(), weights.tolist(), strict=True)
    ]
    return float(sum(weighted) / sum(map(Fraction, weights.tolist())))


def cost(X, centers, labels, weights=None):
    squares = np.square(X.astype(np.float64) - centers[labels]).sum(axis=1)
    return math.fsum(squares if weights is None else squares * weights)


def partition_cost(X, labels):
    X = X.astype(np.float64)
    return sum(X[labels == c].var(axis=0).sum() * np.sum(labels == c) for c in np.unique(labels))


def assert_same_bits(result, expected):
    assert result.centers.dtype == expected.centers.dtype
    np.testing.assert_array_equal(result.labels, expected.labels)
    np.testing.assert_array_equal(result.centers, expected.centers)
    assert result.centers.tobytes() == expected.centers.tobytes()
    assert (result.n_iter, result.converged) == (expected.n_iter, expected.converged)
    assert result.inertia == expected.inertia


def missed_centers(found, true):
    """The centroid index: how many of either set are the nearest to none of the other."""
    distances = cdist(found, true)
    return max(
        len(true) - len(set(distances.argmin(1))), len(found) - len(set(distances.argmin(0)))
    )


@contextmanager
def within(limit):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] <= limit
    finally:
        tracemalloc.stop()
