"""A tree's edges: sorting them, and making SciPy's table of merges from them."""

import numpy as np

from gpukm.backends.numpy.device import Cpu
from gpukm.backends.protocol import HostArray


def merge_table(_: Cpu, edges: HostArray) -> HostArray:
    """Merges the clusters at the ends of each of the n - 1 int32 `edges` in turn.

    Row i of the int32 result has the two clusters, the lower first, and the size of the cluster
    n + i that they make. Clusters below n are the single rows.
    """
    n = len(edges) + 1
    parents, sizes, table = list(range(2 * n - 1)), [1] * n, []

    def root(cluster: int) -> int:
        while (parent := parents[cluster]) != cluster:
            parents[cluster] = parents[parent]
            cluster = parents[parent]
        return cluster

    for merged, ends in enumerate(edges.tolist(), n):
        lower, higher = sorted(map(root, ends))
        parents[lower] = parents[higher] = merged
        sizes.append(sizes[lower] + sizes[higher])
        table.append((lower, higher, sizes[-1]))
    return np.array(table, np.int32).reshape(n - 1, 3)


def sort_edges(_: Cpu, edges: HostArray, weights: HostArray) -> None:
    """Sorts int32 [edge, end] and its weights in place, by (weight, first end, second end).

    Only the first ends may be negative.
    """
    order = np.lexsort((edges[:, 1], edges[:, 0], weights))
    edges[:], weights[:] = edges[order], weights[order]


def roots_of(parents: HostArray) -> HostArray:
    """Each node's root, in a forest whose roots are their own parents."""
    while not np.array_equal(higher := parents[parents], parents):
        parents = higher
    return parents
