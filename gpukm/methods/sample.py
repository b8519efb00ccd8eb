"""Rows chosen by position, so that the choice ignores blocks, shards and the memory budget."""

import numpy as np

from gpukm.backends.protocol import Block, HostArray
from gpukm.backends.randomness import uniform
from gpukm.sources.dataset import Dataset

_SAMPLE_VALUES = 1 << 22
_ROWS_PER_CENTER = 16


def sample_rows(n: int, d: int, k: int) -> int:
    """The size of the sample that seeding and the sketches' statistics are taken from."""
    return min(n, max(min(max(_SAMPLE_VALUES // d, 1 << 10), 1 << 16), _ROWS_PER_CENTER * k))


class Sample:
    """At most `size` rows, none weightless, weighted to stand for the whole. A pass fills it."""

    def __init__(self, dataset: Dataset, size: int, key: int) -> None:
        self._backend = backend = dataset.backend
        n, d = dataset.shape
        self._positions, weights = _choose(n, size, dataset.weights, key)
        self.block = Block(
            backend.zeros((len(self._positions), d), dataset.dtype),
            None if weights is None else backend.to_device(weights),
        )

    def collect(self, block: Block) -> None:
        first, end = np.searchsorted(self._positions, [block.start, block.start + len(block)])
        if first < end:
            chosen = self._positions[first:end] - block.start
            self.block.rows[int(first) : int(end)] = self._backend.take(block.rows, chosen)


def _choose(
    n: int, size: int, weights: HostArray | None, key: int
) -> tuple[HostArray, HostArray | None]:
    if weights is None or weights.min() == weights.max():
        # One row from each of `size` equal runs: no shard or sorted cluster is passed over.
        edges = np.arange(size + 1) * n // size
        return edges[:-1] + (uniform(key, np.arange(size)) * np.diff(edges)).astype(np.intp), None
    # Priority sampling: heavy rows are certainly in, and light ones weigh in for those left out.
    priorities = weights / uniform(key, np.arange(n))
    ranked = highest(priorities, size + 1)
    threshold = priorities[ranked[size]] if len(ranked) > size else 0.0
    positions = np.sort(ranked[:size])
    return positions, np.maximum(weights[positions], threshold)


def highest(keys: HostArray, count: int) -> HostArray:
    """Where the `count` highest positive keys are, highest first, ties to the lowest position."""
    least = np.partition(keys, -count)[-count] if count < len(keys) else 0
    chosen = np.flatnonzero((keys >= least) & (keys > 0))
    return np.asarray(chosen[np.argsort(-keys[chosen], kind="stable")[:count]])


class TopRows:
    """The rows with the highest positive keys in a pass, ties to the lowest row."""

    def __init__(self, dataset: Dataset, count: int) -> None:
        self._backend = dataset.backend
        self._count = count
        self._keys = np.zeros(0)
        self.rows: HostArray = np.zeros((0, dataset.shape[1]), dataset.center_dtype)

    def offer(self, block: Block, keys: HostArray) -> None:
        chosen = highest(keys, self._count)
        if len(chosen):
            rows = self._backend.to_host(self._backend.take(block.rows, chosen))
            keys = np.concatenate([self._keys, keys[chosen]])
            best = highest(keys, self._count)
            self._keys, self.rows = keys[best], np.concatenate([self.rows, rows])[best]
