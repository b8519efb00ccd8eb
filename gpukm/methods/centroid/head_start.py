"""The first seed of k-means++. The pass that validates X fetches it, which saves a pass."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gpukm.backends.protocol import Array, Backend, Block, HostArray, Measure, Rows
from gpukm.backends.randomness import key_for, random_bits
from gpukm.data.dataset import Dataset
from gpukm.data.parts import LocalPart
from gpukm.data.sample import SampleIndices, dense_rows
from gpukm.data.stats import LARGEST_VALUE
from gpukm.methods.centroid.cost_sample import Collector, cost_sample
from gpukm.methods.centroid.proposals import proposals
from gpukm.methods.centroid.rejection import first_collector, seeding_measure

MOST_STARTS = 32  # the first seeds of up to this many starts are fetched in advance
_REDRAWS = 64  # rows drawn on average, so the chance of drawing none is e**-64
_ONLY_ROW = np.zeros(1, np.intp)


class HeadStart:
    """Has the first pass fetch the first seed of each start, which is identified by its key.

    If the first start's seed can be read before that pass, the pass also draws that start's first
    cost sample. Neither changes a result: seeding fetches whatever is missing in a pass of its own.
    """

    def __init__(self, data: Dataset, keys: Sequence[int] = ()) -> None:
        self._positions = dict(zip(keys, _positions(data, keys).tolist(), strict=True))
        self.indices = SampleIndices(np.unique(list(self._positions.values())), None)
        self.gathered: Block | None = None  # the rows at `indices`
        self.all_rows: Block | None = None  # set instead of `gathered` if X is small
        self._collected: dict[int, Collector] = {}

    def watching(self, data: Dataset, k: int, measure: Measure) -> Dataset:
        """`data` for the first pass, which draws the sample as the blocks go by."""
        backend, local = data.backend, data.local
        if local is None or not self._positions or k == 1:
            return data
        key, position = next(iter(self._positions.items()))
        if (row := _row_without_pass(data, position, measure)) is None:
            return data
        seed = dense_rows(backend, row, _ONLY_ROW)
        if not (float(np.abs(seed).max()) <= LARGEST_VALUE and _can_seed(seed, measure)):
            return data
        center, collector = backend.to_device(seed), first_collector(data, k, key)
        self._collected[key] = collector

        def stream() -> Iterator[Block]:
            for block in local.blocks():
                yield block  # the consumer validates the values before they are used here
                costs = backend.costs(block.rows, center, None, seeding_measure(measure))
                collector.add(backend, block, costs)
            collector.thin(backend.select)

        return replace(data, parts=LocalPart(replace(local, resident=None, stream=stream)))

    def collected(self, key: int) -> Collector | None:
        """That start's first sample, if the first pass drew it."""
        return self._collected.pop(key, None)

    def first_seed(self, data: Dataset, measure: Measure, key: int) -> HostArray:
        """1 x d: a row drawn in proportion to its weight."""
        if self.gathered is not None and key in self._positions:
            place = self.indices.positions.searchsorted([self._positions[key]])
            seed = dense_rows(data.backend, self.gathered.rows, place)
        else:
            row = data.gather(SampleIndices(_positions(data, [key]), None)).rows
            seed = dense_rows(data.backend, row, _ONLY_ROW)
        if _can_seed(seed, measure):
            return seed
        # The row is all zeros, which cosine cannot use. Draw again in a pass, where those weigh 0.
        sample = cost_sample(data, _ones, seed, _REDRAWS, key_for(key, "redraw"))
        if sample is None:
            return seed
        return dense_rows(data.backend, sample.rows, proposals(sample, key)[:1])


def _positions(data: Dataset, keys: Sequence[int]) -> HostArray:
    """For each key, the index of a row drawn in proportion to the weights."""
    shares = np.array([int(random_bits(key, [0], [0])[0]) >> 11 for key in keys]) * 2.0**-53
    if not keys or data.weights is None or data.weights.min() == data.weights.max():
        return (shares * data.shape[0]).astype(np.int64)
    ends = np.cumsum(data.weights)
    return np.asarray(ends.searchsorted(shares * ends[-1], "right"))


def _row_without_pass(data: Dataset, position: int, measure: Measure) -> Rows | None:
    assert data.local is not None
    if data.local.resident is not None:
        return data.gather(SampleIndices(np.array([position]), None)).rows
    if data.session is None or (piece := data.session.source.row(position)) is None:
        return None
    row = data.backend.to_device(piece, data.session.source.dtype)
    if not data.backend.extent(row).largest <= LARGEST_VALUE:
        return None
    return data.backend.unit_rows(row) if measure == Measure.COSINE else row


def _can_seed(seed: HostArray, measure: Measure) -> bool:
    return measure != Measure.COSINE or bool(seed.any())


def _ones(backend: Backend, rows: Rows, _: Array) -> Array:
    return backend.to_device(np.ones(rows.shape[0]))
