"""HDBSCAN's condensed tree: the clusters that a spanning tree falls into as its edges are cut.

Edges go from the longest down. A part of fewer than `min_cluster_size` rows *falls out* of its
cluster; a cluster ends when it splits into two larger parts, which are *born* at that distance.
"""

from typing import NamedTuple

import numpy as np

from gpukm.backends import host_backend
from gpukm.backends.protocol import HostArray
from gpukm.neighbors.spanning_tree import roots_of


class CondensedTree(NamedTuple):
    """Cluster 0 is the root, and its own parent. Siblings are adjacent, and follow their parent."""

    parents: HostArray
    births: HostArray  # as distances; the root's is infinite
    sizes: HostArray  # at birth
    row_clusters: HostArray  # the cluster that each row falls out of
    row_exits: HostArray  # and the distance at which it does

    def stabilities(self) -> HostArray:
        """Each cluster's stability: the sum over its rows of (λ at their exit - λ at its birth)."""
        born, count = density_at(self.births), len(self.parents)
        of_rows = density_at(self.row_exits) - born[self.row_clusters]
        of_children = (born - born[self.parents]) * self.sizes
        return np.bincount(self.row_clusters, of_rows, count) + np.bincount(
            self.parents, of_children, count
        )

    def deaths(self) -> HostArray:
        """The distance at which each cluster splits, or loses its last rows."""
        deaths = np.full(len(self.parents), np.inf)
        np.minimum.at(deaths, self.row_clusters, self.row_exits)
        np.minimum.at(deaths, self.parents, self.births)
        return deaths

    def outlier_scores(self) -> HostArray:
        """GLOSH: 1 - a row's density over the greatest finite one in or below its cluster."""
        exits = np.where(self.row_exits > 0, self.row_exits, np.inf)
        of_own_rows = np.full(len(self.parents), np.inf)
        np.minimum.at(of_own_rows, self.row_clusters, exits)
        least, parents = of_own_rows.tolist(), self.parents.tolist()
        for cluster in range(len(parents) - 1, 0, -1):
            least[parents[cluster]] = min(least[parents[cluster]], least[cluster])
        ratios = np.where(self.row_exits < np.inf, 1.0, 0)
        np.divide(np.array(least)[self.row_clusters], exits, out=ratios, where=exits < np.inf)
        return 1 - ratios


def density_at(distances: HostArray) -> HostArray:
    """λ = 1 / distance, as in the HDBSCAN papers."""
    with np.errstate(divide="ignore", over="ignore"):
        return 1 / distances


def condense(edges: HostArray, weights: HostArray, min_cluster_size: int) -> CondensedTree:
    """From a spanning tree's edges, the lightest first. Equal rows are never split apart."""
    n, merges = len(edges) + 1, host_backend().merge_table(edges)
    root, children = 2 * n - 2, merges[:, :2]
    sizes, heights = np.append(np.ones(n, np.int32), merges[:, 2]), np.append(np.zeros(n), weights)
    nodes, above = np.arange(root + 1, dtype=np.int32), np.full(root + 1, root, np.int32)
    above[children] = nodes[n:, None]
    is_large = sizes >= min_cluster_size
    is_large[root] = True
    exit_nodes = roots_of(np.where(is_large, nodes, above))[:n]

    is_split = is_large[children].all(axis=1) & (density_at(weights) < np.inf)
    firsts = np.append(root, children[is_split][::-1])  # each cluster's node at its birth
    numbers, upward = np.zeros(root + 1, np.int32), np.where(is_large, above, nodes)
    numbers[firsts], upward[firsts] = np.arange(len(firsts)), firsts
    clusters = numbers[roots_of(upward)]
    births = np.append(np.inf, heights[above[firsts[1:]]])
    return CondensedTree(
        clusters[above[firsts]], births, sizes[firsts], clusters[exit_nodes], heights[exit_nodes]
    )
