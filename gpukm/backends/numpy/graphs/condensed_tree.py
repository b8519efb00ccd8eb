"""HDBSCAN's condensed tree: the clusters that a spanning tree falls into as its edges are cut.

Edges go from the longest down. A part of fewer than `min_cluster_size` rows *falls out* of its
cluster; a cluster ends when it splits into two larger parts, which are *born* at that distance.
"""

from typing import NamedTuple

import numpy as np

from gpukm.backends.numpy.device import Cpu
from gpukm.backends.numpy.graphs.edges import merge_table, roots_of
from gpukm.backends.protocol import HostArray


class CondensedTree(NamedTuple):
    """Cluster 0 is the root, and its own parent. Siblings are adjacent, and follow their parent."""

    parents: HostArray
    births: HostArray  # as distances; the root's is infinite
    sizes: HostArray  # at birth
    deaths: HostArray  # the distance at which it splits, or loses its last rows
    stabilities: HostArray  # the sum over its rows of (λ at their exit - λ at its birth)
    peaks: HostArray  # the least distance above 0 at which a row falls out of it or a descendant
    row_clusters: HostArray  # the cluster that each row falls out of
    row_exits: HostArray  # and the distance at which it does


def condensed_tree(
    cpu: Cpu, edges: HostArray, weights: HostArray, min_cluster_size: int
) -> CondensedTree:
    """From a spanning tree's edges, the lightest first. Equal rows are never split apart."""
    n, merges = len(edges) + 1, merge_table(cpu, edges)
    root, children = 2 * n - 2, merges[:, :2]
    sizes = np.concatenate([np.ones(n, np.int32), merges[:, 2]])
    heights = np.append(np.zeros(n), weights)
    nodes, above = np.arange(root + 1, dtype=np.int32), np.full(root + 1, root, np.int32)
    above[children] = nodes[n:, None]
    is_large = sizes >= min_cluster_size
    is_large[root] = True
    exit_nodes = roots_of(np.where(is_large, nodes, above))[:n]

    is_split = is_large[children].all(axis=1) & (_density_at(weights) < np.inf)
    firsts = np.append([root], children[is_split][::-1])  # each cluster's node at its birth
    numbers, upward = np.zeros(root + 1, np.int32), np.where(is_large, above, nodes)
    numbers[firsts], upward[firsts] = np.arange(len(firsts)), firsts
    clusters = numbers[roots_of(upward)]
    born = clusters[above[firsts]], np.append([np.inf], heights[above[firsts[1:]]]), sizes[firsts]
    rows = clusters[exit_nodes], heights[exit_nodes]
    return CondensedTree(*born, *_totals(*born, *rows), *rows)


def _totals(
    parents: HostArray, births: HostArray, sizes: HostArray, clusters: HostArray, exits: HostArray
) -> tuple[HostArray, HostArray, HostArray]:
    """The deaths, the stabilities and the peaks."""
    count, born = len(parents), _density_at(births)
    stabilities = np.bincount(clusters, _density_at(exits) - born[clusters], count)
    stabilities += np.bincount(parents, (born - born[parents]) * sizes, count)
    deaths, peaks = np.full((2, count), np.inf)
    np.minimum.at(deaths, clusters, exits)
    np.minimum.at(deaths, parents, births)
    np.minimum.at(peaks, clusters, np.where(exits > 0, exits, np.inf))
    for cluster in reversed(range(count)):
        peaks[parents[cluster]] = min(peaks[parents[cluster]], peaks[cluster])
    return deaths, stabilities, peaks


def _density_at(distances: HostArray) -> HostArray:
    """λ = 1 / distance, as in the HDBSCAN papers."""
    with np.errstate(divide="ignore", over="ignore"):
        return 1 / distances


def excess_of_mass(_: Cpu, tree: CondensedTree, allowed: HostArray) -> HostArray:
    """Which of the `allowed` clusters are as stable as the best choice below them."""
    parents, own, below = tree.parents.tolist(), tree.stabilities.tolist(), [0.0] * len(allowed)
    chosen = allowed.tolist()
    for cluster in reversed(range(len(parents))):
        chosen[cluster] &= own[cluster] >= below[cluster]
        below[parents[cluster]] += own[cluster] if chosen[cluster] else below[cluster]
    return np.array(chosen)
