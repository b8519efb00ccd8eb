"""The first pass: is the data finite, how wide must its sums be, and how far does it spread?"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from gpukm.backends.fixed_point import LIMB_BITS, Extent, Grid
from gpukm.backends.protocol import Backend, Block, HostArray, Sums
from gpukm.methods.sample import Sample
from gpukm.sources.dataset import Dataset

LARGEST_VALUE = 1e100  # weighted sums of squares stay finite
_SMALLEST_RANGE = 1e-100  # squares do not vanish
_UNIT_BITS = 1220  # 2**-1220 divides the lowest limb of any grid
_SEARCH_VALUES = 1 << 20


@dataclass(frozen=True)
class Survey:
    grid: Grid
    variance: float  # the mean of the columns' variances, or 0 if it was not asked for


def survey(dataset: Dataset, *, variance: bool, samples: tuple[Sample, ...] = ()) -> Survey:
    """Reads the data once, filling `samples` on the way. The result ignores the blocking."""
    backend = dataset.backend
    extent, spread = Extent(), _Spread(backend, dataset)
    for block in dataset.blocks():
        block_extent = checked_extent(dataset, block)
        extent = extent.merge(block_extent)
        if variance:
            spread.add(block, block_extent)
        for sample in samples:
            sample.collect(block)
    if 0 < extent.largest < _SMALLEST_RANGE:
        raise ValueError(f"every value of X is below {_SMALLEST_RANGE:g} in size: scale X up")
    weights = dataset.weights
    weight_extent = None if weights is None else Extent(weights.max(), weights[weights > 0].min())
    grid = Grid.covering(extent, dataset.dtype, weight_extent)
    return Survey(grid, spread.variance() if variance else 0.0)


def checked_extent(dataset: Dataset, block: Block) -> Extent:
    """The block's extent, or an error that says where its first unusable value is."""
    backend = dataset.backend
    extent = backend.extent(block.rows)
    if extent.largest <= LARGEST_VALUE:
        return extent
    step = max(1, _SEARCH_VALUES // dataset.shape[1])
    for start in range(0, len(block), step):
        chosen = np.arange(start, min(start + step, len(block)))
        rows = backend.to_host(backend.take(block.rows, chosen)).astype(np.float64)
        if len(bad := np.argwhere(~(np.abs(rows) <= LARGEST_VALUE))):
            break
    row, column = bad[0].tolist()
    value = "NaN" if np.isnan(rows[row, column]) else f"{rows[row, column]:g}"
    raise ValueError(
        f"{dataset.locate(block.start + start + row)} has {value} in column {column}; "
        f"values must be finite, and at most {LARGEST_VALUE:g} in size"
    )


class _Spread:
    """Exact totals about the first row, from which the variance follows without a second pass."""

    def __init__(self, backend: Backend, dataset: Dataset) -> None:
        self._backend = backend
        self._dataset = dataset
        self._squares = Fraction(0)
        self._column_sums: HostArray = np.zeros(dataset.shape[1], object)

    def add(self, block: Block, extent: Extent) -> None:
        backend = self._backend
        if block.start == 0:
            first = backend.take(block.rows, np.zeros(1, np.intp))
            self._pivot = backend.to_device(first, self._dataset.center_dtype)
        self._squares += backend.total(backend.costs(block.rows, self._pivot))
        grid = Grid.covering(extent, self._dataset.dtype, None)
        sums = Sums(backend.zeros(grid.shape(1, len(self._column_sums)), np.int64), grid)
        backend.add_rows(Block(block.rows), backend.zeros((len(block),), np.int32), sums)
        shift = _UNIT_BITS - (math.frexp(grid.value_scale)[1] - 1)
        for place, limb in enumerate(backend.to_host(sums.limbs)):
            self._column_sums += limb[0, :-1].astype(object) << (shift - LIMB_BITS * place)

    def variance(self) -> float:
        n, d = self._dataset.shape
        mean = (self._column_sums / (n << _UNIT_BITS)).astype(np.float64)
        offset = math.fsum(np.square(mean - self._backend.to_host(self._pivot)[0]))
        return max(float(self._squares / n) - offset, 0.0) / d
