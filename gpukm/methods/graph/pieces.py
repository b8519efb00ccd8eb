"""Grouping a graph's pieces into k clusters. Any grouping cuts no link, so the graph cannot say."""

import heapq

import numpy as np

from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.protocol import HostArray, Rows
from gpukm.neighbors.space import Space
from gpukm.neighbors.spanning_tree import spanning_tree

_SAMPLE_ROWS = 4096


def by_size(pieces: HostArray, k: int) -> HostArray:
    """Each row's cluster: from the largest down, each piece joins the smallest cluster so far."""
    sizes, clusters = np.bincount(pieces), [(0, cluster) for cluster in range(k)]
    labels = np.empty(len(sizes), np.int32)
    for piece in np.argsort(-sizes, kind="stable").tolist():
        size, cluster = clusters[0]
        labels[piece] = cluster
        heapq.heapreplace(clusters, (size + int(sizes[piece]), cluster))
    return labels[pieces]


def by_gaps(host: NumpyBackend, rows: Rows, metric: str, pieces: HostArray, k: int) -> HostArray:
    """Each row's cluster: the pair with the least gap² x ab / (a + b) merges, until k are left.

    a and b are their sizes, so a stray handful of rows joins its neighbour before two shapes do.
    The gaps are the edges between pieces in the spanning tree of a sample that has every piece.
    """
    _, firsts, counts = np.unique(pieces, return_index=True, return_counts=True)
    sample = np.union1d(firsts, np.arange(0, len(pieces), 1 + len(pieces) // _SAMPLE_ROWS))
    tree = spanning_tree(Space.of(host, host.select(rows, sample), metric))
    parents, sizes, left = list(range(len(counts))), counts.tolist(), len(counts)

    def root(piece: int) -> int:
        while parents[piece] != piece:
            parents[piece] = parents[parents[piece]]
            piece = parents[piece]
        return piece

    ends = pieces[sample[tree.edges]].tolist()
    gaps = sorted((0.0, w, a, b) for w, (a, b) in zip(tree.weights.tolist(), ends, strict=True))
    while left > k:
        known, gap, a, b = heapq.heappop(gaps)
        if (a := root(a)) == (b := root(b)):
            continue
        # A cost only rises as pieces grow, so it is brought up to date when it comes first.
        if (cost := gap * gap * sizes[a] * sizes[b] / (sizes[a] + sizes[b])) > known:
            heapq.heappush(gaps, (cost, gap, a, b))
        else:
            parents[b], sizes[a], left = a, sizes[a] + sizes[b], left - 1
    return np.array([root(piece) for piece in range(len(parents))], np.int32)[pieces]
