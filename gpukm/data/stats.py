"""The first pass: it checks the values, and finds their range and their variance."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from gpukm.backends.fixed_point import LIMB_BITS, VALUE_LIMBS, Extent, FixedPointFormat
from gpukm.backends.numpy.device import Cpu
from gpukm.backends.numpy.reference import Reference
from gpukm.backends.numpy.transfer import row_span
from gpukm.backends.protocol import Array, Backend, Block, HostArray, Sums, center_dtype
from gpukm.backends.randomness import uniform
from gpukm.backends.spans import spans
from gpukm.data.local import LocalData
from gpukm.data.parts import LocalPart, Parts
from gpukm.data.sample import FoundRows, SampleIndices, dense_rows, host_weights

LARGEST_VALUE = 1e100  # so that weighted sums of squares stay finite
_SMALLEST_RANGE = 1e-100  # so that squares do not vanish
_UNIT_BITS = 1220  # 2**-1220 divides the lowest limb of any FixedPointFormat
_SEARCH_VALUES = 1 << 20


@dataclass(frozen=True)
class DataStats:
    extent: Extent
    sum_format: FixedPointFormat  # in which weighted rows add up exactly
    weight: Fraction  # of all the rows
    variance: float  # the mean of the columns' variances, or 0 if it was not asked for
    fingerprint: str  # a hash of the rows and weights for checkpoints, if it was asked for
    samples: list[Block]


@dataclass
class _Totals:
    """Exact totals, so that the order in which blocks and workers add to them does not matter.

    The variance is that of the rows of non-zero weight. Their squares are taken about the first
    of them, the `pivot`, since squares about the origin could cancel.
    """

    pivot: HostArray | None
    found: list[FoundRows]
    column_sums: HostArray
    extent: Extent = field(default_factory=Extent)
    weight_extent: Extent = field(default_factory=Extent)
    weight: Fraction = Fraction(0)
    counted: int = 0
    squares: Fraction = Fraction(0)
    checksum: Fraction = Fraction(0)  # changes when rows or weights change places

    def merge(self, other: "_Totals") -> "_Totals":
        return _Totals(
            self.pivot,
            [own + others for own, others in zip(self.found, other.found, strict=True)],
            self.column_sums + other.column_sums,
            self.extent.merge(other.extent),
            self.weight_extent.merge(other.weight_extent),
            self.weight + other.weight,
            self.counted + other.counted,
            self.squares + other.squares,
            self.checksum + other.checksum,
        )


def compute_stats(
    backend: Backend,
    parts: Parts[LocalData],
    shape: tuple[int, int],
    dtype: np.dtype[Any],
    variance: bool,
    fingerprint: bool,
    samples: Sequence[SampleIndices],
) -> DataStats:
    spread, pivot = variance or fingerprint, None
    if spread and not isinstance(parts, LocalPart):  # the workers must share one pivot
        pivot = parts.reduce(_first_row, partial(min, key=itemgetter(0)))[1]
    task = partial(_totals_of, samples, pivot, spread, fingerprint)
    totals = parts.reduce(task, _Totals.merge)
    if 0 < totals.extent.largest < _SMALLEST_RANGE:
        raise ValueError(f"every value of X is below {_SMALLEST_RANGE:g} in size: scale X up")
    facts = shape, center_dtype(dtype).name, totals.checksum, totals.column_sums.tolist()
    return DataStats(
        totals.extent,
        FixedPointFormat.covering(totals.extent, dtype, totals.weight_extent),
        totals.weight,
        _variance(totals, shape[1]) if variance and totals.counted else 0.0,
        hashlib.sha256(repr(facts).encode()).hexdigest() if fingerprint else "",
        [each.block(backend, found) for each, found in zip(samples, totals.found, strict=True)],
    )


def _first_row(local: LocalData) -> tuple[float, HostArray | None]:
    """The position of the first row of non-zero weight, and that row."""
    for block in local.blocks():
        if len(first := np.flatnonzero(host_weights(local.backend, block))[:1]):
            return block.start + int(first[0]), dense_rows(local.backend, block.rows, first)
    return math.inf, None


def _totals_of(
    samples: Sequence[SampleIndices],
    pivot: HostArray | None,
    spread: bool,
    fingerprint: bool,
    local: LocalData,
) -> _Totals:
    backend = local.backend
    totals = _Totals(pivot, [[] for _ in samples], np.zeros(local.shape[1], object))
    for block in local.blocks():
        extent = checked_extent(local, block)
        totals.extent = totals.extent.merge(extent)
        weights = block.weights
        weight_extent = Extent(1, 1) if weights is None else backend.extent(weights.reshape(-1, 1))
        totals.weight_extent = totals.weight_extent.merge(weight_extent)
        totals.weight += len(block) if weights is None else backend.total(weights)
        for each, found in zip(samples, totals.found, strict=True):
            found += each.found_in(local, block)
        if spread:
            _add_spread(totals, backend, block, extent, fingerprint)
    return totals


def _add_spread(
    totals: _Totals, backend: Backend, block: Block, extent: Extent, fingerprint: bool
) -> None:
    count, first, mask = len(block), 0, None
    if block.weights is not None and not (counted := host_weights(backend, block) > 0).all():
        if not counted.any():
            return
        count, first = int(np.count_nonzero(counted)), int(counted.argmax())
        mask = backend.to_device(counted, np.float64)
    if totals.pivot is None:
        totals.pivot = dense_rows(backend, block.rows, np.array([first]))
    squares = backend.costs(block.rows, backend.to_device(totals.pivot))
    totals.counted += count
    totals.squares += backend.total(squares, mask)
    totals.column_sums += _column_sums(backend, Block(block.rows, mask), extent)
    if fingerprint:
        if hasattr(block.rows, "indptr"):
            squares = _sparse_sums(backend, block, totals.pivot)
        totals.checksum += _checksum(backend, block, squares)


def _column_sums(backend: Backend, block: Block, extent: Extent) -> HostArray:
    """Exact, as Python integers in units of 2**-_UNIT_BITS. The block's weights are 0 or 1."""
    sum_format = FixedPointFormat.covering(extent, block.rows.dtype, None)
    # More limbs would not change the variance, but would change stored checkpoints' fingerprints.
    sum_format = replace(sum_format, limbs=min(sum_format.limbs, VALUE_LIMBS))
    sums = Sums(backend.zeros(sum_format.shape(1, block.rows.shape[1]), np.int64), sum_format)
    backend.add_rows(block, backend.zeros((len(block),), np.int32), sums)
    shift = _UNIT_BITS - (math.frexp(sum_format.value_scale)[1] - 1)
    limbs = backend.to_host(sums.limbs)[:, 0, :-1].astype(object)
    return np.sum([limb << (shift - LIMB_BITS * place) for place, limb in enumerate(limbs)], axis=0)


def _sparse_sums(backend: Backend, block: Block, pivot: HostArray) -> Array:
    """Squared distances to the pivot by the sparse formula, for the fingerprint.

    Unlike `backend.costs`, this does not recompute those that lose digits to cancellation: that
    would change the fingerprints of stored checkpoints.
    """
    rows = backend.to_host(block.rows)
    reference, first = Reference(Cpu(backend.budget), rows, pivot), np.zeros(1, np.intp)
    every = spans(len(block), reference.span_rows)
    sums = np.concatenate([reference.sparse_sums(row_span(rows, span), first) for span in every])
    return backend.to_device(np.maximum(sums, 0))


def _checksum(backend: Backend, block: Block, squares: Array) -> Fraction:
    by_position = uniform(0, block.start + np.arange(len(block))) * host_weights(backend, block)
    factors = backend.to_device(by_position)
    return backend.total(squares, factors) + backend.total(factors)


def _variance(totals: _Totals, d: int) -> float:
    assert totals.pivot is not None
    n = totals.counted
    mean = (totals.column_sums / (n << _UNIT_BITS)).astype(np.float64)
    offset = math.fsum(np.square(mean - totals.pivot[0]))
    return max(float(totals.squares / n) - offset, 0.0) / d


def checked_extent(local: LocalData, block: Block) -> Extent:
    """The block's extent, or an error that says where its first unusable value is."""
    backend = local.backend
    extent = backend.extent(block.rows)
    if extent.largest <= LARGEST_VALUE:
        return extent
    # Narrow the search on the backend, so that few rows are copied to the host.
    suspects = np.arange(len(block))
    while len(suspects) * local.shape[1] > _SEARCH_VALUES and len(suspects) > 1:
        suspects = next(
            part
            for part in np.array_split(suspects, min(64, len(suspects)))
            if backend.extent(backend.select(block.rows, part)).largest > LARGEST_VALUE
        )
    rows = dense_rows(backend, block.rows, suspects).astype(np.float64)
    row, column = np.argwhere(~(np.abs(rows) <= LARGEST_VALUE))[0].tolist()
    value = rows[row, column]
    where = local.locate(block.start + int(suspects[row]), shown_value(value), column)
    raise unusable_value(where, value, local.sparse)


def shown_value(value: float) -> str:
    return "NaN" if math.isnan(value) else f"{value:g}"


def unusable_value(where: str, value: float, sparse: bool = False) -> ValueError:
    if math.isnan(value) and not sparse:
        return ValueError(
            f"{where}, which is a missing value. To leave out such rows, fit with --missing drop "
            "(in Python, missing='drop' in gpukm.fit); mean or median fills them in instead"
        )
    return ValueError(f"{where}; values must be finite, and at most {LARGEST_VALUE:g} in size")
