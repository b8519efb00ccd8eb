"""The searches of a `NeighborIndex`, written plainly over blocks of bounds on distances."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array

from gpukm.backends.protocol import HostArray, OnProgress, Queries, Rows
from gpukm.backends.spans import spans

_PAIR_BYTES = 128
_MOST_PAIRS = 1 << 19  # in a block, unless one query has more
_NONE = np.iinfo(np.int32).max


class Bounds(NamedTuple):
    """Bounds on the distances, [query, slot]. An infinite lower bound marks an empty slot."""

    lower: HostArray
    upper: HostArray
    targets: HostArray  # the row in each slot: [query, slot], or [slot] if the same for all


def is_own(queries: Queries) -> bool:
    return isinstance(queries, np.ndarray) and queries.ndim == 1


def is_all(queries: Queries, order: HostArray) -> bool:
    return is_own(queries) and np.array_equal(queries, order)


class BruteForce:
    """A subclass defines `_bounds`, of up to `width` slots, and `_distances` if those are loose."""

    def __init__(self, budget: int, n: int, width: int, on_progress: OnProgress | None) -> None:
        self.order = np.arange(n, dtype=np.int32)
        self._most_pairs = min(budget // (16 * _PAIR_BYTES), _MOST_PAIRS)
        self._width, self._on_progress = width, on_progress

    def _bounds(self, queries: Queries) -> Bounds:
        raise NotImplementedError

    def _distances(
        self, queries: Queries, bounds: Bounds, pairs: tuple[HostArray, ...]
    ) -> HostArray:
        """The exact distances of these (query, slot) `pairs`."""
        return bounds.lower[pairs]

    def _blocks(self, queries: Queries) -> Iterator[tuple[slice, Bounds]]:
        for span in spans(queries.shape[0], self._most_pairs // self._width):
            yield span, self._bounds(queries[span])
            if self._on_progress:
                self._on_progress(span.stop / queries.shape[0])

    def _pairs(
        self, queries: Queries, bounds: Bounds, wanted: HostArray
    ) -> tuple[HostArray, HostArray, HostArray]:
        """The query, the row and the distance of each wanted pair, by query."""
        pairs = np.nonzero(wanted & (bounds.lower < np.inf))
        targets = np.broadcast_to(bounds.targets, wanted.shape)[pairs]
        return pairs[0], targets, self._distances(queries, bounds, pairs)

    def _within(
        self, queries: Queries, limit: float, usable: HostArray
    ) -> Iterator[tuple[slice, HostArray, HostArray]]:
        """For each span of queries, their pairs with the `usable` rows within the limit."""
        for span, bounds in self._blocks(queries):
            wanted = (bounds.lower <= limit) & (bounds.lower < np.inf) & usable[bounds.targets]
            within = wanted & (bounds.upper <= limit)
            doubtful = np.nonzero(wanted & ~within)
            within[doubtful] = self._distances(queries[span], bounds, doubtful) <= limit
            targets = np.broadcast_to(bounds.targets, within.shape)
            yield span, np.nonzero(within)[0], targets[within]

    def weight_within(self, limit: float, weights: HostArray | None, enough: int) -> HostArray:
        totals = np.zeros(len(self.order), np.int64)
        weights = np.ones_like(totals) if weights is None else weights
        for span, query, target in self._within(self.order, limit, weights > 0):
            # This float64 sum of integers is exact until it is far past `enough`.
            sums = np.bincount(query, weights[target], span.stop - span.start)
            totals[span] = np.minimum(sums, enough)
        return totals

    def components(self, limit: float, members: HostArray) -> HostArray:
        from scipy.sparse.csgraph import connected_components

        n, queries, lowest = len(members), self.order[members], self.order
        for span, query, target in self._within(queries, limit, members):
            ends = lowest[queries[span][query]], lowest[target]
            if (ends[0] != ends[1]).any():
                graph = coo_array((np.ones(len(query), bool), ends), (n, n))
                groups = connected_components(graph, directed=False)[1]
                lowest = np.unique(groups, return_index=True)[1][groups[lowest]]
        return np.where(members, lowest, -1).astype(np.int32)

    def least_label(self, queries: Queries, limit: float, labels: HostArray) -> HostArray:
        least = np.full(queries.shape[0], _NONE, np.int32)
        for span, query, target in self._within(queries, limit, labels >= 0):
            np.minimum.at(least[span], query, labels[target])
        least[least == _NONE] = -1
        return least

    def nearest(self, queries: Queries, count: int) -> tuple[HostArray, HostArray]:
        """A rank for which there is no pair has an infinite distance, and the row -1."""
        shape = queries.shape[0], count
        distances, rows = np.full(shape, np.inf), np.full(shape, -1, np.int32)
        for span, bounds in self._blocks(queries):
            last = min(count, bounds.upper.shape[1]) - 1
            limits = np.partition(bounds.upper, last, axis=1)[:, last, None]
            query, target, distance = self._pairs(queries[span], bounds, bounds.lower <= limits)
            ranked = np.lexsort((target, distance, query))
            ranks = np.arange(len(query)) - np.searchsorted(query, query)
            kept, places = ranked[ranks < count], (query[ranks < count], ranks[ranks < count])
            distances[span][places], rows[span][places] = distance[kept], target[kept]
        return distances, rows

    def merge_nearest(
        self, queries: Rows, numbers: HostArray, distances: HostArray, rows: HostArray
    ) -> tuple[HostArray, HostArray]:
        count = rows.shape[1]
        own_distances, own_rows = self.nearest(queries, count)
        distances = np.hstack([distances, own_distances])
        rows = np.hstack([rows, np.where(own_rows < 0, own_rows, numbers[own_rows])])
        ranked = np.lexsort((rows, distances))[:, :count]
        return np.take_along_axis(distances, ranked, 1), np.take_along_axis(rows, ranked, 1)

    def nearest_outside(
        self, queries: HostArray, components: HostArray, floors: HostArray, ceilings: HostArray
    ) -> tuple[HostArray, HostArray]:
        least, targets = np.full(len(queries), np.inf), np.full(len(queries), _NONE, np.int32)
        for span, bounds in self._blocks(queries):
            own = queries[span]
            outside = components[own, None] != components[bounds.targets]
            floor = np.where(outside, np.maximum(floors[own, None], floors[bounds.targets]), np.inf)
            limits = np.maximum(bounds.upper, floor).min(axis=1, keepdims=True)
            wanted = outside & (np.maximum(bounds.lower, floor) <= limits)
            query, target, distance = self._pairs(own, bounds, wanted)
            weights = np.maximum(distance, np.maximum(floors[own[query]], floors[target]))
            np.minimum.at(least[span], query, weights)
            lightest = weights == least[span][query]
            np.minimum.at(targets[span], query[lightest], target[lightest])
        ceilings = ceilings.copy()
        np.minimum.at(ceilings, components[queries], least)
        targets[(least > ceilings[components[queries]]) | (targets == _NONE)] = -1
        return ceilings, targets
