"""The steps of Leiden's algorithm. Weights are whole numbers, so their sums are exact."""

from collections import deque

import numpy as np

from gpukm.backends.numpy.device import Cpu
from gpukm.backends.numpy.graphs.graph import Graph, sums_by
from gpukm.backends.protocol import HostArray

_ALONE = -1  # a new community
_MOST_BATCH = 8192
# For each node, on average. From single nodes, borders go on drifting for many times as long, where
# the next level would move whole parts at once.
_MOST_VISITS = 4
_ROUNDING = 2.0**-48  # bounds a gain's error, relative to degree x (1 + resolution)


def gain_of(graph: Graph, resolution: float) -> tuple[float, float]:
    """The penalty and the tolerance.

    A node scores link - penalty x degree x volume in a community, whose volume is the sum of its
    degrees. A move must gain more than tolerance x degree, so that rounding cannot cause one.
    """
    return resolution / max(float(graph.degrees.sum()), 1), _ROUNDING * (1 + resolution)


def schedule(graph: Graph) -> tuple[int, int]:
    """The size of a batch, in which most nodes have no neighbour; and the most visits in all."""
    batch = min(1 + graph.n**2 // (2 * len(graph.neighbors) + 1), graph.n, _MOST_BATCH)
    return batch, _MOST_VISITS * graph.n


def move_nodes(
    cpu: Cpu, graph: Graph, order: HostArray, labels: HostArray, resolution: float
) -> HostArray:
    """The labels after nodes have moved, one at a time, wherever that raises the modularity.

    The nodes wait in a queue, at first in `order`. Those of a batch choose their best other
    community from one state, so threads can share them. They then move in turn, if that still
    gains; one whose neighbour has just moved chooses again. A move puts the neighbours that are in
    other communities back on the queue.
    """
    (penalty, tolerance), (batch_size, visits) = gain_of(graph, resolution), schedule(graph)
    offsets, neighbors, weights, degrees = (array.tolist() for array in graph)
    volumes, current = sums_by(labels, graph.degrees, graph.n).tolist(), labels.tolist()

    def gains(node: int, to: int, link: float, own_link: float) -> bool:
        degree = degrees[node]
        joined = 0 if to == _ALONE else link - penalty * degree * volumes[to]
        left = own_link - penalty * degree * (volumes[current[node]] - degree)
        return bool(joined - left > tolerance * degree)

    def best_move(node: int) -> tuple[int, float, float] | None:
        """The community, and the node's weight into that and into its own; None if it stays."""
        links: dict[int, float] = {}
        for at in range(offsets[node], offsets[node + 1]):
            if (other := neighbors[at]) != node:
                links[current[other]] = links.get(current[other], 0) + weights[at]
        own_link, pull = links.pop(current[node], 0), penalty * degrees[node]
        scores = {_ALONE: 0.0} | {each: links[each] - pull * volumes[each] for each in links}
        best = max(scores, key=scores.__getitem__)  # the first, on a tie
        move = best, links.get(best, 0), own_link
        return move if gains(node, *move) else None

    queue, waiting = deque(order.tolist()), set(range(graph.n))
    while queue and visits > 0:
        cpu.check_cancelled()
        batch = [queue.popleft() for _ in range(min(batch_size, len(queue)))]
        visits -= len(batch)
        proposals = {node: best_move(node) for node in batch}
        for node in batch:
            waiting.remove(node)
            move = proposals[node] if node in proposals else best_move(node)
            if move is None or not gains(node, *move):
                continue
            to, own, degree = move[0], current[node], degrees[node]
            if to == _ALONE:
                to = len(volumes)
                volumes.append(0)
            volumes[own], volumes[to], current[node] = (
                volumes[own] - degree,
                volumes[to] + degree,
                to,
            )
            for other in neighbors[offsets[node] : offsets[node + 1]]:
                proposals.pop(other, None)
                if other not in waiting and current[other] != to:
                    waiting.add(other)
                    queue.append(other)
    return np.array(current, np.int32)


def refine(
    cpu: Cpu, graph: Graph, order: HostArray, labels: HostArray, resolution: float
) -> HostArray:
    """Each node's part of its community, named after the part's first node.

    Every node starts alone. In `order`, each that is still alone joins the neighbouring part of
    its community that scores highest, the first on a tie, if that gains. So parts are connected.
    """
    penalty, tolerance = gain_of(graph, resolution)
    offsets, neighbors, weights, degrees = (array.tolist() for array in graph)
    parts, volumes, communities = list(range(graph.n)), degrees.copy(), labels.tolist()
    for node in order.tolist():
        if volumes[node] != (degree := degrees[node]):
            continue
        links: dict[int, float] = {}
        for at in range(offsets[node], offsets[node + 1]):
            if (other := neighbors[at]) != node and communities[other] == communities[node]:
                links[parts[other]] = links.get(parts[other], 0) + weights[at]
        scores = {node: tolerance * degree}
        scores |= {part: link - penalty * degree * volumes[part] for part, link in links.items()}
        parts[node], volumes[node] = max(scores, key=scores.__getitem__), 0
        volumes[parts[node]] += degree
    return np.array(parts, np.int32)


def aggregate(cpu: Cpu, graph: Graph, groups: HostArray, count: int) -> Graph:
    """The graph whose nodes are these groups. Links within a group remain only in its degree.

    A group's neighbours are in the order in which its nodes' links first reach them.
    """
    sources, targets = groups[graph.sources].astype(np.int64), groups[graph.neighbors]
    between = sources != targets
    pairs, firsts, inverse = np.unique(
        (sources * count + targets)[between], return_index=True, return_inverse=True
    )
    order = np.lexsort((firsts, pairs // count))
    return Graph(
        np.searchsorted(pairs, np.arange(count + 1) * count),
        (pairs % count).astype(np.int32)[order],
        sums_by(inverse, graph.weights[between], len(pairs))[order],
        sums_by(groups, graph.degrees, count),
    )
