"""Small graphs, and plain formulas to judge their clusters by."""

import numpy as np
from scipy.sparse import block_diag, csr_array, diags_array
from scipy.sparse.csgraph import connected_components


def planted(n, k, inside=0.3, outside=0.02, seed=0, weighted=False):
    """Random links, more of them within k groups; and each node's group."""
    random, groups = np.random.default_rng(seed), np.arange(n) % k
    chances = np.where(groups[:, None] == groups, inside, outside)
    upper = np.triu(random.random((n, n)) < chances, 1) * random.random((n, n)) ** weighted
    return csr_array(upper + upper.T), groups


def chain(n):
    return diags_array([np.ones(n - 1)] * 2, offsets=[-1, 1], format="csr")


def cycle(n):
    return diags_array([1.0] * 4, offsets=[1 - n, -1, 1, n - 1], shape=(n, n), format="csr")


def star(n):
    weights = np.zeros((n, n))
    weights[0, 1:] = weights[1:, 0] = 1
    return csr_array(weights)


def cliques(*sizes):
    return csr_array(block_diag([csr_array(1 - np.eye(size)) for size in sizes]).toarray())


def modularity(graph, labels, resolution=1):
    weights = graph.toarray()
    degrees = weights.sum(axis=1)
    expected = np.outer(degrees, degrees) / degrees.sum()
    return (weights - resolution * expected)[labels[:, None] == labels].sum() / degrees.sum()


def are_connected(graph, labels):
    within = graph.multiply(labels[:, None] == labels).toarray()
    return connected_components(within > 0)[0] == len(np.unique(labels))
