"""Data and plain answers for the tests of the density methods."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree

from tests.data import blobs

METRICS = "euclidean", "manhattan", "cosine", "haversine"


def with_noise(n, d, dtype=np.float64, seed=0):
    """Four blobs, among rows that are scattered."""
    X = blobs(n, d, 4, seed=seed, spread=0.5, dtype=np.float64)
    X[::8] = np.random.default_rng(seed + 1).uniform(X.min(), X.max(), X[::8].shape)
    return X.astype(dtype)


def rows_for(metric, n, d, dtype=np.float64):
    if metric != "haversine":
        return with_noise(n, d, dtype)
    X = with_noise(n, 2)
    return (X / np.abs(X).max(axis=0) * [1.5, 3.1]).astype(dtype)


def mostly_zeros(X):
    return csr_array(np.where(np.abs(X) < 1.5, 0, X))


def typical_eps(distances, min_samples=5):
    """Makes most rows core, and is no pair's distance."""
    return 1.0001 * float(np.quantile(np.sort(distances, axis=1)[:, min_samples - 1], 0.7))


def brute_force_tree(distances, min_samples):
    """The core distances, and the sorted weights of a spanning tree of mutual reachability."""
    cores = np.sort(distances, axis=1)[:, min_samples - 1]
    weights = np.maximum(distances, np.maximum(cores[:, None], cores))
    values, ranks = np.unique(weights, return_inverse=True)  # SciPy takes a 0 for no edge
    tree = minimum_spanning_tree(ranks.reshape(weights.shape) + 1)
    return cores, values[np.sort(tree.data).astype(int) - 1]


def assert_same_clusters(labels, expected):
    """But for their numbers."""
    np.testing.assert_array_equal(np.minimum(labels, 0), np.minimum(expected, 0))
    assert len(set(zip(labels, expected, strict=True))) == len(set(labels)) == len(set(expected))
