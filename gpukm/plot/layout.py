"""Places in a plane for a graph's nodes, such that linked ones are near and clusters are apart.

It is t-SNE with the graph's weights as affinities. That compares all pairs, so it places small
connected parts of the clusters, and each part's nodes then spread towards their neighbours.
"""

import numpy as np
from scipy.sparse import csr_array

from gpukm.backends import host_backend
from gpukm.backends.numpy.graphs.graph import Graph
from gpukm.backends.protocol import HostArray
from gpukm.methods.graph.modularity import whole_weights

_MOST_PARTS = 1200
_BETWEEN = 0.5  # the share of its weight that a link between two clusters keeps
_STEPS = 200
_SPREADING_STEPS = 3


def graph_layout(links: csr_array, labels: HostArray) -> HostArray:
    """n x 2. If the clusters have too many parts, the nodes of the smallest get NaN."""
    random, entries = np.random.default_rng(0), links.tocoo()
    parts, graph = _parts(whole_weights(links), labels, random)
    clusters, sizes = np.empty(graph.n, np.int32), np.bincount(parts)
    clusters[parts] = labels
    shown = np.argsort(-sizes, kind="stable")[:_MOST_PARTS]
    weights = csr_array((graph.weights, graph.neighbors, graph.offsets), (graph.n, graph.n))
    weights, clusters = weights[shown][:, shown].toarray(), clusters[shown]
    weights *= np.where(clusters[:, None] == clusters, 1, _BETWEEN)

    # The clusters are placed first, so that none is torn in two.
    inverse = np.unique(clusters, return_inverse=True)[1]
    members = np.eye(inverse.max() + 1)[inverse]
    start = random.normal(size=(members.shape[1], 2))
    middles = _tsne(members.T @ weights @ members, sizes[shown] @ members, start)
    middles *= np.sqrt(len(shown)) / 5 / (middles.std() or 1)
    of_parts = np.full((graph.n, 2), np.nan)
    of_parts[shown] = _tsne(weights, sizes[shown], random.normal(middles[inverse], 0.3))

    places = of_parts[parts]
    is_placed = ~np.isnan(places[:, 0])
    kept = (labels[entries.row] == labels[entries.col]) & is_placed[entries.col]
    within = csr_array((entries.data[kept], (entries.row[kept], entries.col[kept])), links.shape)
    totals = within.sum(axis=1)[:, None]
    for _ in range(_SPREADING_STEPS):
        places = (places + np.divide(within @ places, totals, places.copy(), where=totals > 0)) / 2
    return random.normal(places, 0.35)


def _parts(graph: Graph, labels: HostArray, random: np.random.Generator) -> tuple[HostArray, Graph]:
    """Each node's part, and the graph of the parts, by Leiden's refinement again and again."""
    parts = np.arange(graph.n)
    with (host := host_backend()).activate():
        while graph.n > _MOST_PARTS:
            joined = host.refine(graph, random.permutation(graph.n).astype(np.int32), labels, 0)
            firsts, groups = np.unique(joined, return_index=True, return_inverse=True)[1:]
            if len(firsts) == graph.n:
                break
            graph = host.aggregate(graph, groups.astype(np.int32), len(firsts))
            parts, labels = groups[parts], labels[firsts]
    return parts, graph


def _tsne(weights: HostArray, sizes: HostArray, start: HostArray) -> HostArray:
    """Gradient descent with momentum, where a point stands for `sizes` nodes."""
    np.fill_diagonal(weights, 0)
    shares = (sizes / sizes.sum()).astype(np.float32)
    # Each point's links pull with the same force in all.
    pulls = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300) * shares[:, None]
    pulls = ((pulls + pulls.T) / 2 / shares[:, None]).astype(np.float32)
    places, velocity = start.astype(np.float32), np.zeros(start.shape, np.float32)
    for _ in range(_STEPS if len(places) > 1 else 0):
        x, y = places.T
        closeness = 1 / (1 + np.square(x[:, None] - x) + np.square(y[:, None] - y))
        np.fill_diagonal(closeness, 0)
        forces = (pulls - closeness * (shares / (shares @ closeness @ shares))) * closeness
        step = forces @ places - forces.sum(axis=1, keepdims=True) * places
        velocity = 0.8 * velocity + step.clip(-1, 1)
        places += velocity
    return places.astype(np.float64)
