"""Rows chosen by position, so that the choice ignores blocks, shards and the memory budget."""

import math
import operator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpukm.backends.protocol import Backend, Block, HostArray, Rows, center_dtype
from gpukm.backends.randomness import uniform
from gpukm.sources.dataset import Dataset
from gpukm.sources.holding import Holding

_SAMPLE_VALUES = 1 << 22
_USUAL_ROWS = 1 << 10, 1 << 16

Found = list[tuple[int, Rows]]  # runs of chosen rows, each with its place among them all


def sample_rows(n: int, d: int, k: int) -> int:
    """The size of the sample that seeding and the sketches' statistics are taken from."""
    least, most = _USUAL_ROWS
    return min(n, max(least, min(max(_SAMPLE_VALUES // d, 16 * k), most), 4 * k))


class Picks(NamedTuple):
    """Ascending positions, with weights by which they stand for all the rows."""

    positions: HostArray
    weights: HostArray | None

    @classmethod
    def draw(cls, n: int, size: int, weights: HostArray | None, key: int) -> "Picks":
        """At most `size` rows, none weightless."""
        if weights is None or weights.min() == weights.max():
            if size == n:
                return cls(np.arange(n), None)
            # One row from each of `size` equal runs: no shard or sorted cluster is passed over.
            edges = (np.arange(size + 1, dtype=np.uint64) * n // size).astype(np.int64)
            return cls(
                edges[:-1] + (uniform(key, np.arange(size)) * np.diff(edges)).astype(np.int64), None
            )
        # Priority sampling: heavy rows are certainly in, and light ones weigh in for the rest.
        priorities = weights / uniform(key, np.arange(n))
        ranked = highest(priorities, size + 1)
        threshold = priorities[ranked[size]] if len(ranked) > size else 0.0
        positions = np.sort(ranked[:size])
        return cls(positions, np.maximum(weights[positions], threshold))

    def found_in(self, holding: Holding, block: Block) -> Found:
        first, end = np.searchsorted(self.positions, [block.start, block.span.stop]).tolist()
        if first == end:
            return []
        rows = holding.backend.select(block.rows, self.positions[first:end] - block.start)
        return [(first, holding.outgoing(rows))]

    def block(self, backend: Backend, found: Found) -> Block:
        rows = backend.concatenate([rows for _, rows in sorted(found, key=operator.itemgetter(0))])
        return Block(rows, None if self.weights is None else backend.to_device(self.weights))

    def gather(self, dataset: Dataset) -> Block:
        """In a pass of its own, unless the rows can be picked where they lie."""

        def find(holding: Holding) -> Found:
            blocks = holding.kept or holding.blocks()
            return [run for block in blocks for run in self.found_in(holding, block)]

        return self.block(dataset.backend, dataset.parts.reduce(find, operator.add))


def subset(backend: Backend, block: Block, chosen: HostArray) -> Block:
    weights = block.weights
    if weights is not None:
        weights = backend.to_device(backend.to_host(weights)[chosen])
    return Block(backend.select(block.rows, chosen), weights)


def host_weights(backend: Backend, block: Block) -> HostArray:
    return np.ones(len(block)) if block.weights is None else backend.to_host(block.weights)


def dense_rows(backend: Backend, rows: Rows, chosen: HostArray) -> HostArray:
    """On the host, and of the centres' type."""
    return backend.to_host(backend.take(rows, chosen)).astype(center_dtype(rows.dtype), copy=False)


def integer_masses(weights: HostArray, heaviest: float, n: int) -> HostArray:
    """Weights as integers, n of which can be added, in any order, and doubled within int64."""
    scale = 2.0 ** (61 - n.bit_length() - math.frexp(heaviest)[1])
    return np.ceil(weights * scale).astype(np.int64)


def highest(keys: HostArray, count: int) -> HostArray:
    """Where the `count` highest positive keys are, highest first, ties to the lowest position."""
    least = np.partition(keys, -count)[-count] if count < len(keys) else 0
    chosen = np.flatnonzero((keys >= least) & (keys > 0))
    return np.asarray(chosen[np.argsort(-keys[chosen], kind="stable")[:count]])


@dataclass(frozen=True)
class TopRows:
    """The rows with the highest positive keys, ties to the lowest row."""

    count: int
    keys: HostArray
    positions: HostArray
    rows: HostArray

    @classmethod
    def none(cls, holding: Holding, count: int) -> "TopRows":
        rows = np.zeros((0, holding.shape[1]), center_dtype(holding.dtype))
        return cls(count, np.zeros(0), np.zeros(0, np.int64), rows)

    def with_block(self, backend: Backend, block: Block, keys: HostArray) -> "TopRows":
        chosen = highest(keys, self.count)
        if len(self.keys) == self.count:
            chosen = chosen[keys[chosen] >= self.keys[-1]]
        if not len(chosen):
            return self
        rows = dense_rows(backend, block.rows, chosen)
        return self.merge(TopRows(self.count, keys[chosen], block.start + chosen, rows))

    def merge(self, other: "TopRows") -> "TopRows":
        keys, positions = (
            np.append(self.keys, other.keys),
            np.append(self.positions, other.positions),
        )
        best = np.lexsort((positions, -keys))[: self.count]
        return TopRows(
            self.count, keys[best], positions[best], np.concatenate([self.rows, other.rows])[best]
        )
