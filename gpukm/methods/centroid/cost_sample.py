"""Importance samples: a row's probability is proportional to weight x cost at some centres.

They catch the few far rows that a uniform sample misses. A row is drawn if

    uniform(key, position) * unit < weight * cost,

where unit = (total of weight x cost) / (sample size). The total is known only at the end of the
pass, so rows are drawn by the total so far, and dropped again as it grows. That total is exact, so
the sample does not depend on blocks or workers.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from gpukm.backends.protocol import Array, Backend, Block, HostArray, Measure, Rows, TransferOps
from gpukm.backends.randomness import uniform
from gpukm.data.dataset import Dataset
from gpukm.data.local import LocalData

SURPLUS = 1.25  # once this many times the sample's size is held, the rows are thinned
_LEAST_UNIT = 1e-290  # below this, products underflow, and the costs count as zero

Costs = Callable[[Backend, Rows, Array], Array]  # (backend, rows, centres) -> the rows' costs
Select = Callable[[Rows, HostArray], Rows]


class CostSample(NamedTuple):
    """The rows are on the backend and the other arrays on the host, all in order of position."""

    rows: Rows
    positions: HostArray
    costs: HostArray
    weights: HostArray
    unit: float
    key: int

    @property
    def unbiased_weights(self) -> HostArray:
        """weight / probability of being drawn, so that sums estimate those over all the rows."""
        return np.maximum(self.weights, self.unit / self.costs)

    def reduced(self, backend: TransferOps, factor: float, key: int) -> "CostSample":
        """A subsample that is `factor` times smaller."""
        masses = self.weights * self.costs
        draws = uniform(key, self.positions) * np.minimum(masses / self.unit, 1)
        kept = np.flatnonzero(draws * (factor * self.unit) < masses)
        if len(kept) in (0, len(masses)):
            return self
        arrays = self.positions[kept], self.costs[kept], self.weights[kept]
        return CostSample(backend.select(self.rows, kept), *arrays, factor * self.unit, key)


def nearest_costs(measure: Measure, backend: Backend, rows: Rows, centers: Array) -> Array:
    labels = backend.nearest(rows, centers, measure) if len(centers) > 1 else None
    return backend.costs(rows, centers, labels, measure)


def cost_sample(
    data: Dataset, costs: Costs, centers: HostArray, size: int, key: int
) -> CostSample | None:
    """One pass, which draws `size` rows on average; fewer if some have probability 1.

    None if no row was drawn, as when every row lies on a centre.
    """
    task = partial(_collect, costs, centers, size, key)
    return data.parts.reduce(task, Collector.merge).sample(data.backend)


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
class Collector:
    """A sample during its pass: `add` each block, and then `thin` it once more."""

    size: int
    key: int
    pieces: list[_Piece] = field(default_factory=list)
    total: Fraction = Fraction(0)
    held: int = 0  # rows in the pieces

    @property
    def unit(self) -> float:
        return max(float(self.total / self.size), _LEAST_UNIT)

    def add(self, backend: Backend, block: Block, costs: Array) -> None:
        self.total += backend.total(costs, block.weights)
        indices, *facts = backend.draw_by_cost(block, costs, self.key, self.unit)
        if not len(indices):
            return
        if self.held + len(indices) > SURPLUS * self.size:
            self.thin(backend.select)
        self.pieces.append(
            _Piece(backend.select(block.rows, indices), block.start + indices, *facts)
        )
        self.held += len(indices)

    def thin(self, select: Select) -> None:
        """Drops the rows that the total so far rules out."""
        pieces, unit = self.pieces, self.unit
        for place in range(len(pieces)):  # in place, so that only one piece is held twice
            pieces[place] = pieces[place].thinned(select, self.key, unit)
        pieces[:] = [piece for piece in pieces if len(piece.positions)]
        self.held = sum(len(piece.positions) for piece in pieces)

    def merge(self, other: "Collector") -> "Collector":
        """Joins two workers' results, which are on the host."""
        both = Collector(self.size, self.key, self.pieces + other.pieces, self.total + other.total)
        both.thin(operator.getitem)
        return both

    def sample(self, backend: TransferOps) -> CostSample | None:
        """Joins the pieces into a sample, and frees them."""
        pieces, self.pieces = sorted(self.pieces, key=lambda piece: piece.positions[0]), []
        if not pieces or self.unit == _LEAST_UNIT:
            return None
        rows, *arrays = zip(*pieces, strict=True)
        positions, costs, weights = map(np.concatenate, arrays)
        joined = backend.concatenate(list(rows))
        return CostSample(joined, positions, costs, weights, self.unit, self.key)


def _collect(costs: Costs, centers: HostArray, size: int, key: int, local: LocalData) -> Collector:
    backend, collector = local.backend, Collector(size, key)
    targets = backend.to_device(centers)
    for block in local.blocks():
        collector.add(backend, block, costs(backend, block.rows, targets))
    collector.thin(backend.select)
    collector.pieces = [each._replace(rows=local.outgoing(each.rows)) for each in collector.pieces]
    return collector
