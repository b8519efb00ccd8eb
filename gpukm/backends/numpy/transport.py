"""The cheapest assignment of rows to clusters of limited size, by successive shortest paths.

It is sequential, so it runs on the host beside every backend. The compiled solver takes the
same steps, ties included.
"""

from typing import NamedTuple

import numpy as np

from gpukm.backends.numpy.device import Cpu
from gpukm.backends.protocol import HostArray

TIE = 2.0**-44  # relative to cost + |price|: a smaller gain may be only rounding error


class Arcs(NamedTuple):
    """Pairs of a row and a centre, with their costs."""

    rows: HostArray  # int32
    centers: HostArray  # int32
    costs: HostArray  # float64

    @classmethod
    def joined(cls, cpu: Cpu, *parts: "Arcs") -> "Arcs":
        firsts = np.cumsum([0, *(len(part.rows) for part in parts)]).tolist()
        whole = cls(*(np.empty(firsts[-1], array.dtype) for array in parts[0]))

        def copy(span: slice) -> None:
            for first, part in zip(firsts[:-1], parts, strict=True):
                own = slice(max(span.start - first, 0), max(span.stop - first, 0))
                for to, array in zip(whole, part, strict=True):
                    to[first : first + len(array)][own] = array[own]

        cpu.map_spans(copy, firsts[-1], cpu.span_rows(16))
        return whole

    def at(self, places: HostArray) -> "Arcs":
        return Arcs(*(array[places] for array in self))


def to_beat(costs: HostArray, prices: HostArray) -> HostArray:
    """The threshold: a row changes centre only if the new cost + price is below it."""
    return np.asarray(costs + prices - TIE * (costs + np.abs(prices)))


def quotas_at(prices: HostArray, sizes: HostArray, size_min: int, size_max: int) -> HostArray:
    """The sizes that the prices imply: `size_max` if positive, `size_min` if negative.

    At a price of 0, it is the given size, clipped to the limits.
    """
    inside = np.clip(sizes, size_min, size_max)
    return np.select([prices > 0, prices < 0], [size_max, size_min], inside)


def transport(
    _: Cpu, arcs: Arcs, n: int, prices: HostArray, size_min: int, size_max: int
) -> tuple[HostArray, HostArray]:
    """Returns each row's arc, and prices at which no row has a cheaper one.

    Any `prices` will do as a start. Arc i < n is row i's current one; together those must satisfy
    the size limits.
    """
    network = _Network(arcs, n, prices, size_min, size_max)
    for node in range(len(prices) + 1):
        while network.excess[node] > 0:
            network.augment(node)
    prices = network.prices[:-1] - network.prices[-1]
    prices[(size_min < network.quotas) & (network.quotas < size_max)] = 0
    return network.chosen.astype(np.uint32), prices


class _Network:
    """A node for each cluster, and a last one, the sink, to which each sends its quota of rows.

    The edge a -> b is the cheapest move of one of a's rows to b. The edges a -> sink and
    sink -> a cost nothing, and raise or lower a's quota within the limits.
    """

    def __init__(self, arcs: Arcs, n: int, prices: HostArray, size_min: int, size_max: int) -> None:
        self._arcs, self._limits, self._sink = arcs, (size_min, size_max), len(prices)
        values = arcs.costs + prices[arcs.centers]
        values[:n] = to_beat(arcs.costs[:n], prices[arcs.centers[:n]])
        order = np.lexsort((values, arcs.rows))
        self.chosen = order[np.searchsorted(arcs.rows[order], np.arange(n))]
        self._labels = arcs.centers[self.chosen]
        sizes = np.bincount(self._labels, minlength=len(prices))
        self.quotas = quotas_at(prices, sizes, size_min, size_max)
        self.excess = np.append(sizes - self.quotas, self.quotas.sum() - n)
        self.prices = np.append(prices, 0.0)
        self._moves: dict[int, tuple[HostArray, HostArray, HostArray]] = {}

    def _edges(self, node: int) -> tuple[HostArray, HostArray, HostArray]:
        """A node's edges: their targets, their costs, and their arcs (-1 to or from the sink)."""
        if node == self._sink:
            targets = np.flatnonzero(self.quotas > self._limits[0])
            return targets, np.zeros(len(targets)), np.full(len(targets), -1)
        if node not in self._moves:
            rows, centers, costs = self._arcs
            own = np.flatnonzero((self._labels[rows] == node) & (centers != node))
            extra = costs[own] - costs[self.chosen[rows[own]]]
            order = np.argsort(extra, kind="stable")
            targets, firsts = np.unique(centers[own[order]], return_index=True)
            self._moves[node] = targets, extra[order[firsts]], own[order[firsts]]
        targets, extra, arcs = self._moves[node]
        if self.quotas[node] == self._limits[1]:
            return targets, extra, arcs
        return np.append(targets, [self._sink]), np.append(extra, [0]), np.append(arcs, [-1])

    def augment(self, source: int) -> None:
        """Finds by Dijkstra's algorithm the nearest node that lacks a row, and moves one to it."""
        distances, settled = np.full(self._sink + 1, np.inf), np.zeros(self._sink + 1, bool)
        before, via = np.zeros((2, self._sink + 1), np.int64)
        distances[node := source] = 0
        while self.excess[node] >= 0:
            settled[node] = True
            targets, costs, arcs = self._edges(node)
            reduced = np.maximum(costs + (self.prices[targets] - self.prices[node]), 0)
            nearer = distances[node] + reduced < distances[targets]
            targets = targets[nearer]
            distances[targets] = distances[node] + reduced[nearer]
            before[targets], via[targets] = node, arcs[nearer]
            node = int(np.lexsort((self.excess >= 0, distances, settled))[0])
            if settled[node] or distances[node] == np.inf:
                raise ValueError("no assignment within the limits has a finite cost")
        self.prices[settled] += distances[node] - distances[settled]
        self.excess[source] -= 1
        self.excess[node] += 1
        while node != source:
            self._follow(int(before[node]), node, via[node])
            node = int(before[node])

    def _follow(self, start: int, end: int, arc: int) -> None:
        if end == self._sink:
            self.quotas[start] += 1
        elif start == self._sink:
            self.quotas[end] -= 1
        else:
            row = self._arcs.rows[arc]
            self.chosen[row], self._labels[row] = arc, end
            self._moves.pop(start, None)
            self._moves.pop(end, None)
