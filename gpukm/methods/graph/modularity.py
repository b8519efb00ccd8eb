"""Leiden's algorithm (Traag, Waltman and van Eck, 2019), and a search for exactly k communities.

With W the total of the degrees, a partition's modularity is

    (weight within communities) / W - resolution x sum of (a community's degree / W)².
"""

import math
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.numpy.graphs.graph import Graph
from gpukm.backends.protocol import HostArray
from gpukm.backends.randomness import key_for, random_bits
from gpukm.neighbors.adjacency import pieces_of

_EXACT_BITS = 52  # the total of the whole weights is at most 2 to this power
_CLOSE = 1.02  # the search ends when two resolutions are within this ratio
_LEAST_RESOLUTION = 2.0**-_EXACT_BITS  # at which even the lightest link outweighs the penalty
_LEAST_STEP, _MOST_STEP = 1.2, 256.0  # of the resolution, until k is bracketed
_FINER = 1.5  # times the resolution that gives k
_MOST_CUT = 1.25  # the finer result's normalised cut, over the other's
_MERGED_SHARE = 8  # a round of merges removes one in so many of the communities that are too many


class Partition(NamedTuple):
    labels: HostArray  # of each node, from 0
    communities: Graph  # with a node for each label
    resolution: float

    @property
    def modularity(self) -> float:
        degrees = self.communities.degrees
        if not (total := float(degrees.sum())):
            return 0.0
        within = 1 - float(self.communities.weights.sum()) / total
        return within - self.resolution * math.fsum(np.square(degrees / total))

    @property
    def normalized_cut(self) -> float:
        """The sum of the shares of the communities' degrees that lead to others."""
        graph = self.communities
        return math.fsum(graph.weights / graph.degrees[graph.sources])


def whole_weights(links: csr_array) -> Graph:
    """The weights times a power of two, rounded up so that no link is lost."""
    bits = math.frexp(links.data.max(initial=0))[1] + links.nnz.bit_length()
    weights = np.ldexp(links.data, _EXACT_BITS - bits)
    np.maximum(np.ceil(weights, out=weights), 1, out=weights)
    whole = csr_array((weights, links.indices, links.indptr), links.shape)
    return Graph.of(whole, degrees=whole.sum(axis=1))


def leiden(
    host: NumpyBackend,
    graph: Graph,
    resolution: float,
    n_iterations: int,
    key: int,
    on_progress: Callable[[float], None],
) -> Partition:
    """Each iteration starts from the communities of the last. It stops after one without gain."""
    best = Partition(np.arange(graph.n, dtype=np.int32), graph, resolution)
    for iteration in range(n_iterations):
        on_progress(iteration / n_iterations)
        found = _iteration(host, graph, best, key_for(key, "iteration", iteration))
        if iteration and found.modularity <= best.modularity:
            break
        best = found
    return best


def _iteration(host: NumpyBackend, graph: Graph, start: Partition, key: int) -> Partition:
    """Moves nodes, refines the communities into connected parts, and makes the parts the nodes.

    The result is the nodes of the last level, each of which is a part, and so connected.
    """
    labels, resolution, tops = start.labels, start.resolution, np.arange(graph.n, dtype=np.int32)
    for level in count():
        order = _shuffled(graph.n, key, level)
        labels = _renumbered(host.move_nodes(graph, order, labels, resolution))
        parts = _renumbered(host.refine(graph, order, labels, resolution))
        if (n_parts := int(parts.max()) + 1) == graph.n:
            break
        of_parts = np.empty(n_parts, np.int32)
        of_parts[parts] = labels
        graph, labels, tops = host.aggregate(graph, parts, n_parts), of_parts, parts[tops]
    return Partition(tops, graph if level else host.aggregate(graph, tops, graph.n), resolution)


def _shuffled(n: int, key: int, level: int) -> HostArray:
    """0 to n - 1. Each is the low half of its own random number, so that none ties."""
    nodes = np.arange(n, dtype=np.uint64)
    return np.sort(random_bits(key, [level], nodes) << np.uint64(32) | nodes).astype(np.int32)


def _renumbered(labels: HostArray) -> HostArray:
    is_used = np.zeros(labels.max() + 1, bool)
    is_used[labels] = True
    return (np.cumsum(is_used, dtype=np.int32) - 1)[labels]


def with_k_communities(
    host: NumpyBackend, at_resolution: Callable[[float], Partition], k: int, resolution: float
) -> Partition:
    """Searches from `resolution`. The graph must have fewer than k pieces, and k nodes or more.

    At the resolution that gives k, some large communities are still two groups, and some small ones
    are only fringes. Merging finer ones mends both, but would also halve a group that really is
    large. So that result is taken only if it cuts little more.
    """
    if (first := at_resolution(resolution)).communities.n == k:
        return first
    found = _merged(host, _fewest_from_k(at_resolution, k, first), k)
    finer = _merged(host, at_resolution(_FINER * found.resolution), k)
    is_sound = finer.normalized_cut <= _MOST_CUT * found.normalized_cut
    return finer if is_sound and finer.communities.n == k else found


def _fewest_from_k(
    at_resolution: Callable[[float], Partition], k: int, found: Partition
) -> Partition:
    """By bracketing and bisection. The count need not rise steadily, and may skip k."""
    low, high, least_step, fewest = 0.0, math.inf, _LEAST_STEP, None
    while (n := found.communities.n) != k:
        resolution = found.resolution
        if n > k and (fewest is None or n <= fewest.communities.n):
            fewest = found
        low, high = (low, resolution) if n > k else (resolution, high)
        if fewest is not None and high <= max(_CLOSE * low, _LEAST_RESOLUTION):
            return fewest
        if low and fewest is not None:
            found = at_resolution(math.sqrt(low * high))
        else:  # on a neighbour graph, the count grows about as the resolution's square root
            ratio = max(k / n, n / k)
            step = min(max(ratio * ratio, least_step), _MOST_STEP)
            found = at_resolution(resolution / step if n > k else resolution * step)
            least_step = _LEAST_STEP * step
    return found


def _merged(host: NumpyBackend, partition: Partition, k: int) -> Partition:
    """Merges the linked communities that lose the least modularity, until k are left."""
    labels, graph, resolution = partition
    while graph.n > k:
        sources, targets, degrees = graph.sources, graph.neighbors, graph.degrees
        expected = resolution / degrees.sum() * (degrees[sources] * degrees[targets])
        cheapest = np.argsort(expected - graph.weights, kind="stable")
        # Only each community's own cheapest link counts, so that few of them close a cycle.
        own = np.sort(np.unique(sources[cheapest], return_index=True)[1])
        chosen = cheapest[own[: 1 + (graph.n - k) // _MERGED_SHARE]]
        pairs = csr_array(
            (np.ones(len(chosen)), (sources[chosen], targets[chosen])), (graph.n,) * 2
        )
        groups, n_groups = pieces_of(pairs + pairs.T)
        labels, graph = groups[labels], host.aggregate(graph, groups, n_groups)
    return Partition(labels, graph, resolution)
