"""The steps of Leiden's algorithm. Weights are whole numbers, so their sums are exact."""

from collections import deque
from typing import NamedTuple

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


class MoveSettings(NamedTuple):
    penalty: float  # the resolution, over the total of the degrees
    tolerance: float  # a move must gain more than this times the node's degree, so none is undone
    batch: int
    visits: int  # no batch begins after so many

    @classmethod
    def of(cls, graph: Graph, resolution: float) -> "MoveSettings":
        # A batch is so small that most of its nodes have no neighbour in it.
        batch = min(1 + graph.n**2 // (2 * len(graph.neighbors) + 1), graph.n, _MOST_BATCH)
        total = max(float(graph.degrees.sum()), 1)
        return cls(resolution / total, _ROUNDING * (1 + resolution), batch, _MOST_VISITS * graph.n)


def move_nodes(
    cpu: Cpu,
    graph: Graph,
    order: HostArray,
    labels: HostArray,
    resolution: float,
    within: HostArray | None = None,
) -> HostArray:
    """The labels after nodes have moved, one at a time, wherever that raises the modularity.

    The nodes wait in a queue, at first in `order`. Those of a batch choose their best other
    community from one state, so threads can share them. They then move in turn, if that still
    gains; one whose neighbour has just moved chooses again. A move puts the neighbours that are in
    other communities back on the queue.

    With `within` it is the refinement, and `labels` must be 0 to n - 1. Each node is then visited
    once, moves only while it is alone, and joins only a neighbour that has its label in `within`.
    """
    penalty, tolerance, batch_size, visits = MoveSettings.of(graph, resolution)
    offsets, neighbors, weights, degrees = (array.tolist() for array in graph)
    volumes, current = sums_by(labels, graph.degrees, graph.n).tolist(), labels.tolist()
    bounds = [0] * graph.n if within is None else within.tolist()

    def may_move(node: int) -> bool:
        return within is None or volumes[node] == degrees[node]

    def gains(node: int, to: int, link: float, own_link: float) -> bool:
        degree = degrees[node]
        joined = 0 if to == _ALONE else link - penalty * degree * volumes[to]
        left = own_link - penalty * degree * (volumes[current[node]] - degree)
        return bool(joined - left > tolerance * degree)

    def best_move(node: int) -> tuple[int, float, float] | None:
        """The community, and the node's weight into that and into its own; None if it stays."""
        links: dict[int, float] = {}
        for at in range(offsets[node], offsets[node + 1]):
            if (other := neighbors[at]) != node and bounds[other] == bounds[node]:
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
        proposals = {node: best_move(node) for node in batch if may_move(node)}
        for node in batch:
            waiting.remove(node)
            if not may_move(node):
                continue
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
                if within is None and other not in waiting and current[other] != to:
                    waiting.add(other)
                    queue.append(other)
    return np.array(current, np.int32)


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
