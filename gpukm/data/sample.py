"""Samples of rows. They are chosen by position, so blocks, shards and budgets change nothing."""

import math
import operator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpukm.backends.protocol import Block, HostArray, Rows, TransferOps, center_dtype
from gpukm.backends.randomness import uniform
from gpukm.data.local import LocalData

_SAMPLE_VALUES = 1 << 22
_USUAL_ROWS = 1 << 10, 1 << 16

FoundRows = list[tuple[int, Rows]]  # (place in the sample, rows) for each block that has some


def sample_rows(n: int, d: int, k: int) -> int:
    """The size of the sample that seeding and the sketches' statistics are taken from."""
    least, most = _USUAL_ROWS
    return min(n, max(least, min(max(_SAMPLE_VALUES // d, 16 * k), most), 4 * k))


class SampleIndices(NamedTuple):
    """Ascending row numbers, and the weights that make them an unbiased sample of all the rows."""

    positions: HostArray
    weights: HostArray | None

    @classmethod
    def draw(cls, n: int, size: int, weights: HostArray | None, key: int) -> "SampleIndices":
        """At most `size` of n rows, none of weight 0."""
        if weights is None or weights.min() == weights.max():
            if size == n:
                return cls(np.arange(n), None)
            # Stratified: a row from each of `size` equal ranges, so that no shard is missed.
            edges = (np.arange(size + 1, dtype=np.uint64) * n // size).astype(np.int64)
            return cls(
                edges[:-1] + (uniform(key, np.arange(size)) * np.diff(edges)).astype(np.int64), None
            )
        # Priority sampling: heavy rows are always in, and light ones stand for those left out.
        priorities = weights / uniform(key, np.arange(n))
        ranked = highest(priorities, size + 1)
        threshold = priorities[ranked[size]] if len(ranked) > size else 0.0
        positions = np.sort(ranked[:size])
        return cls(positions, np.maximum(weights[positions], threshold))

    def found_in(self, local: LocalData, block: Block) -> FoundRows:
        first, end = np.searchsorted(self.positions, [block.start, block.span.stop]).tolist()
        if first == end:
            return []
        rows = local.backend.select(block.rows, self.positions[first:end] - block.start)
        return [(first, local.outgoing(rows))]

    def block(self, backend: TransferOps, found: FoundRows) -> Block:
        rows = backend.concatenate([rows for _, rows in sorted(found, key=operator.itemgetter(0))])
        return Block(rows, None if self.weights is None else backend.to_device(self.weights))


def subset(backend: TransferOps, block: Block, chosen: HostArray) -> Block:
    weights = block.weights
    if weights is not None:
        weights = backend.to_device(backend.to_host(weights)[chosen])
    return Block(backend.select(block.rows, chosen), weights)


def host_weights(backend: TransferOps, block: Block) -> HostArray:
    return np.ones(len(block)) if block.weights is None else backend.to_host(block.weights)


def dense_rows(backend: TransferOps, rows: Rows, chosen: HostArray) -> HostArray:
    """The chosen rows as centres: dense, on the host, and of the centres' type."""
    return backend.to_host(backend.take(rows, chosen)).astype(center_dtype(rows.dtype), copy=False)


def integer_masses(weights: HostArray, heaviest: float, n: int) -> HostArray:
    """Weights scaled to integers, so that twice the sum of n of them still fits an int64."""
    scale = 2.0 ** (61 - n.bit_length() - math.frexp(heaviest)[1])
    return np.ceil(weights * scale).astype(np.int64)


def highest(keys: HostArray, count: int) -> HostArray:
    """Where the `count` highest positive keys are, highest first, ties to the lowest position."""
    least = np.partition(keys, -count)[-count] if count < len(keys) else 0
    chosen = np.flatnonzero((keys >= least) & (keys > 0))
    return np.asarray(chosen[np.argsort(-keys[chosen], kind="stable")[:count]])


@dataclass(frozen=True)
class TopRows:
    """The `count` rows with the highest positive keys so far, ties to the lowest row."""

    count: int
    keys: HostArray
    positions: HostArray
    rows: HostArray

    @classmethod
    def none(cls, local: LocalData, count: int) -> "TopRows":
        rows = np.zeros((0, local.shape[1]), center_dtype(local.dtype))
        return cls(count, np.zeros(0), np.zeros(0, np.int64), rows)

    def with_block(self, backend: TransferOps, block: Block, keys: HostArray) -> "TopRows":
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
