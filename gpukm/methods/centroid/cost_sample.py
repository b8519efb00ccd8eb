"""Samples in which a row's chance is in proportion to its weight x its cost at some centres.

They see the few far rows that an even sample misses. A row is drawn if

    uniform(key, position) * unit < weight * cost,

where `unit` is the total of weight x cost over the sample's size. The total is known only at the
end of the pass, so rows are drawn by the total so far, and dropped again as it grows. That total is
exact, so blocks and workers change nothing.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from gpukm.backends.protocol import HostArray, Measure, Rows, TransferOps
from gpukm.backends.randomness import uniform
from gpukm.data.dataset import Dataset
from gpukm.data.local import LocalData

ROW_COPIES = 2.5  # of a sample, at the peak: its pieces, some yet to be dropped, and their join
_LEAST_UNIT = 1e-290  # below this, products underflow, and the costs count as zero
_SURPLUS = 1.25  # times the sample's size: past so many rows, drop those that are out

Select = Callable[[Rows, HostArray], Rows]


class Request(NamedTuple):
    size: int  # on average; less where some rows are certain to be drawn
    key: int


class CostSample(NamedTuple):
    """The rows are on the backend, and the rest on the host, in the order of the positions."""

    rows: Rows
    positions: HostArray
    costs: HostArray
    weights: HostArray
    unit: float

    @property
    def unbiased_weights(self) -> HostArray:
        """Each weight over the row's chance, so that sums estimate those of all the rows."""
        return np.maximum(self.weights, self.unit / self.costs)


def cost_samples(
    data: Dataset, centers: HostArray, measure: Measure, requests: Sequence[Request]
) -> list[CostSample | None]:
    """One pass. A sample is None if no row was drawn, as when every row lies on a centre."""
    found = data.parts.reduce(partial(_draw, centers, measure, requests), _Found.merge)
    return [found.sample(data.backend, index) for index in range(len(requests))]


class _Piece(NamedTuple):
    """What was drawn from one block."""

    rows: Rows
    positions: HostArray
    costs: HostArray
    weights: HostArray

    def thinned(self, select: Select, key: int, unit: float) -> "_Piece":
        kept = np.flatnonzero(uniform(key, self.positions) * unit < self.weights * self.costs)
        if len(kept) == len(self.positions):
            return self
        rows = select(self.rows, kept) if len(kept) else None
        return _Piece(rows, self.positions[kept], self.costs[kept], self.weights[kept])


@dataclass
class _Found:
    requests: Sequence[Request]
    pieces: list[list[_Piece]]  # for each request
    total: Fraction = Fraction(0)

    def unit(self, index: int) -> float:
        return max(float(self.total / self.requests[index].size), _LEAST_UNIT)

    def thin(self, select: Select, index: int) -> None:
        pieces, key, unit = self.pieces[index], self.requests[index].key, self.unit(index)
        for place in range(len(pieces)):  # in place, so that only one piece is held twice
            pieces[place] = pieces[place].thinned(select, key, unit)
        pieces[:] = [piece for piece in pieces if len(piece.positions)]

    def merge(self, other: "_Found") -> "_Found":
        """Of workers' results, which are on the host."""
        pieces = list(map(operator.add, self.pieces, other.pieces))
        both = _Found(self.requests, pieces, self.total + other.total)
        for index in range(len(pieces)):
            both.thin(operator.getitem, index)
        return both

    def sample(self, backend: TransferOps, index: int) -> CostSample | None:
        """Joins the pieces, and lets go of them."""
        pieces = sorted(self.pieces[index], key=lambda piece: piece.positions[0])
        self.pieces[index] = []
        if not pieces or self.unit(index) == _LEAST_UNIT:
            return None
        rows, *arrays = zip(*pieces, strict=True)
        positions, costs, weights = map(np.concatenate, arrays)
        joined = backend.concatenate(list(rows))
        return CostSample(joined, positions, costs, weights, self.unit(index))


def _draw(
    centers: HostArray, measure: Measure, requests: Sequence[Request], local: LocalData
) -> _Found:
    backend, found = local.backend, _Found(requests, [[] for _ in requests])
    targets, held = backend.to_device(centers), [0] * len(requests)
    for block in local.blocks():
        labels = backend.nearest(block.rows, targets, measure) if len(centers) > 1 else None
        costs = backend.costs(block.rows, targets, labels, measure)
        found.total += backend.total(costs, block.weights)
        for index, (size, key) in enumerate(requests):
            drawn = backend.draw_by_cost(block, costs, key, found.unit(index))
            if not len(drawn.indices):
                continue
            if held[index] + len(drawn.indices) > _SURPLUS * size:
                found.thin(backend.select, index)
                held[index] = sum(len(piece.positions) for piece in found.pieces[index])
            rows = backend.select(block.rows, drawn.indices)
            found.pieces[index].append(_Piece(rows, block.start + drawn.indices, *drawn[1:]))
            held[index] += len(drawn.indices)
    for index, pieces in enumerate(found.pieces):
        found.thin(backend.select, index)
        pieces[:] = [piece._replace(rows=local.outgoing(piece.rows)) for piece in pieces]
    return found
