"""The components of Borůvka's algorithm, between its searches."""

from typing import NamedTuple

import numpy as np

from gpukm.backends.numpy.device import Cpu
from gpukm.backends.numpy.graphs.edges import roots_of
from gpukm.backends.protocol import HostArray

_NO_EDGE = np.iinfo(np.int64).max  # otherwise an edge's key is lower row << 32 | higher row


class Neighborhoods(NamedTuple):
    """Core distances and nearest rows, in reference distances."""

    cores: HostArray
    distances: HostArray  # [query, rank]
    rows: HostArray  # int32 [query, rank]; -1 where there is none


class Forest:
    """Arrays with a value for each row follow `order`, the index's. A *position* is a place in it.

    Each row's edges to its few nearest rows are *listed*. A round is `unsettled`, a search from the
    positions that it returns, and `join`.
    """

    def __init__(self, order: HostArray, near: Neighborhoods) -> None:
        """It overwrites `near.distances` and `near.rows`."""
        n = self.count = len(order)
        self.components = np.arange(n, dtype=np.int32)
        self.edges, self.weights = np.empty((n - 1, 2), np.int32), np.empty(n - 1)  # n - count
        self._order, self._positions = order, np.argsort(order).astype(np.int32)
        # A lower bound on the weight of each row's edges that are not listed.
        self._unlisted = np.maximum(near.cores, near.distances[:, -1])
        self._listed, self._targets = near.distances, self._positions[near.rows]
        np.maximum(self._listed, near.cores[:, None], out=self._listed)
        np.maximum(self._listed, near.cores[self._targets], out=self._listed)
        self._listed[near.rows < 0] = np.inf

    def unsettled(self) -> tuple[HostArray, HostArray]:
        """Returns the positions that must search, and each component's lightest listed weight.

        The largest component does not search: it would take longest, and the others reach it.
        """
        components, ceilings = self.components, np.full(self.count, np.inf)
        self._listed[components[self._targets] == components[:, None]] = np.inf
        np.minimum.at(ceilings, components, self._listed.min(axis=1))
        is_open, largest = self._unlisted <= ceilings[components], np.bincount(components).argmax()
        self._waiting = [largest] if is_open[components == largest].any() else []
        return np.flatnonzero(is_open & (components != largest)).astype(np.int32), ceilings

    def join(self, queries: HostArray, ceilings: HostArray, reached: HostArray) -> None:
        """Takes the result of `nearest_outside`, and adds each component's lightest finite edge."""
        components, order = self.components, self._order
        self._unlisted[queries] = np.maximum(self._unlisted[queries], ceilings[components[queries]])
        is_lightest, n = self._listed == ceilings[components, None], len(order)
        ends = order[self._targets].min(axis=1, where=is_lightest, initial=n)
        ends[queries] = np.minimum(ends[queries], np.where(reached >= 0, reached, n))
        offers = np.minimum(order, ends).astype(np.int64) << 32 | np.maximum(order, ends)
        keys = np.full(self.count, _NO_EDGE)
        np.minimum.at(keys, components[ends < n], offers[ends < n])
        keys[self._waiting] = keys[ceilings == np.inf] = _NO_EDGE
        self._merge(keys, ceilings)

    def _merge(self, keys: HostArray, weights: HostArray) -> None:
        """Merges each component with the one that its edge leads to."""
        every, ends = np.arange(self.count), np.column_stack(np.divmod(keys, 1 << 32))
        own, parents = np.flatnonzero(keys != _NO_EDGE), every.copy()
        parents[own] = self.components[self._positions[ends[own]]].sum(axis=1) - own
        # Two components that chose each other chose the same edge. The lower becomes the root.
        is_root = (parents[parents] == every) & (every <= parents)
        parents[is_root] = every[is_root]
        numbers = np.cumsum(is_root, dtype=np.int32) - 1
        self.components = numbers[roots_of(parents)][self.components]
        n, left = len(self.components), int(numbers[-1]) + 1
        added, self.count = slice(n - self.count, n - left), left
        self.edges[added], self.weights[added] = ends[~is_root], weights[~is_root]


def forest(_: Cpu, order: HostArray, near: Neighborhoods) -> Forest:
    return Forest(order, near)
