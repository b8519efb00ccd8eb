"""The passes over the rows that find arcs: pairs of a row and a centre, with their costs."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpukm.backends.numpy.transport import Arcs
from gpukm.backends.protocol import Array, Backend, Block, HostArray
from gpukm.backends.spans import spans
from gpukm.data.dataset import Dataset
from gpukm.data.local import STREAM_BYTES, LocalData

# (backend, rows, their indices in the request, centres) -> costs and centres, each [row, count]
_Query = Callable[[Backend, Block, slice, HostArray], tuple[HostArray, HostArray]]
_Found = list[tuple[slice, HostArray, HostArray]]


@dataclass(frozen=True)
class ArcSearch:
    """Finds arcs for the rows at the ascending `positions`. An arc's row is an index into those.

    cost = max(the row's weight, `least_weight`) * squared distance.
    """

    data: Dataset
    centers: HostArray
    positions: HostArray
    least_weight: float

    def arcs(self, rows: HostArray, centers: HostArray) -> Arcs:
        """The arc from each of these ascending rows to the matching one of `centers`."""
        return Arcs(rows, centers, self._pass(rows, 1, partial(_given, centers))[0].ravel())

    def cheapest(
        self, rows: HostArray, prices: HostArray, count: int, groups: int = 1
    ) -> tuple[HostArray, HostArray]:
        """Each row's `count` centres of least cost + price, in order: their costs and indices.

        With `groups` > 1, the i-th of the rows sees only the centres j with j % groups == i %
        groups.
        """
        return self._pass(rows, count, partial(_cheapest, prices, count, groups), groups)

    def _pass(
        self, rows: HostArray, count: int, query: _Query, groups: int = 1
    ) -> tuple[HostArray, HostArray]:
        pieces: _Found = []
        if len(rows):
            most = max(min(STREAM_BYTES, self.data.spare_bytes // 4) // self.data.row_bytes, 256)
            positions = self.positions if len(rows) == len(self.positions) else self.positions[rows]
            work = partial(_in_block, query, positions, groups, most, self.least_weight)
            pieces = self.data.reduce_blocks(work, operator.iadd, self.centers)
        if len(pieces) == 1:
            return pieces[0][1:]
        costs, indices = np.empty((len(rows), count)), np.empty((len(rows), count), np.int32)
        for places, *found in pieces:
            costs[places], indices[places] = found
        return costs, indices


def _in_block(
    query: _Query,
    positions: HostArray,
    groups: int,
    most_copied: int,
    least_weight: float,
    local: LocalData,
    block: Block,
    centers: Array,
) -> _Found:
    backend, found = local.backend, []
    weights = None if block.weights is None else backend.to_host(block.weights)
    for places in _runs(positions, block, groups, most_copied):
        rows, own = block.rows, weights
        if len(chosen := positions[places]) < len(block):
            chosen = chosen - block.start
            rows, own = backend.select(rows, chosen), None if own is None else own[chosen]
        own = None if own is None else np.maximum(own, least_weight)
        costs, indices = query(backend, Block(rows, own), places, centers)
        found.append((places, costs if own is None else own[:, None] * costs, indices))
    return found


def _runs(positions: HostArray, block: Block, groups: int, most: int) -> Iterator[slice]:
    """The indices in `positions` of the block's rows, in batches of equal index % `groups`."""
    first, end = np.searchsorted(positions, (block.span.start, block.span.stop)).tolist()
    for start in range(first, min(first + groups, end)):
        places = range(start, end, groups)
        for span in spans(len(places), len(block) if len(places) == len(block) else most):
            yield slice(places[span].start, min(places[span].stop, end), groups)


def _given(
    labels: HostArray, backend: Backend, block: Block, places: slice, centers: Array
) -> tuple[HostArray, HostArray]:
    costs = backend.costs(block.rows, centers, backend.to_device(labels[places]))
    return backend.to_host(costs)[:, None], labels[places, None]


def _cheapest(
    prices: HostArray,
    count: int,
    groups: int,
    backend: Backend,
    block: Block,
    places: slice,
    centers: Array,
) -> tuple[HostArray, HostArray]:
    group = places.start % groups
    if groups > 1:
        centers = backend.take(centers, np.arange(group, len(prices), groups))
    costs, indices = backend.k_nearest(
        block.rows,
        centers,
        count,
        prices=backend.to_device(prices[group::groups]),
        weights=None if block.weights is None else backend.to_device(block.weights),
    )
    indices = backend.to_host(indices)
    return backend.to_host(costs), indices * groups + group if groups > 1 else indices
