"""The first pass: is the data finite, how wide must its sums be, and how far does it spread?"""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from operator import itemgetter

import numpy as np

from gpukm.backends.fixed_point import LIMB_BITS, Extent, FixedPointFormat
from gpukm.backends.protocol import Array, Backend, Block, HostArray, Sums
from gpukm.backends.randomness import uniform
from gpukm.methods.sample import Found, Picks, dense_rows, host_weights
from gpukm.sources.dataset import Dataset
from gpukm.sources.holding import Holding

LARGEST_VALUE = 1e100  # weighted sums of squares stay finite
_SMALLEST_RANGE = 1e-100  # squares do not vanish
_UNIT_BITS = 1220  # 2**-1220 divides the lowest limb of any grid
_SEARCH_VALUES = 1 << 20


@dataclass(frozen=True)
class Survey:
    extent: Extent
    grid: FixedPointFormat
    weight: Fraction
    variance: float  # the mean of the columns' variances, or 0 if it was not asked for
    fingerprint: str
    samples: list[Block]


@dataclass
class _Findings:
    """Exact totals, which have no order. The spread is that of the rows of any weight, about the
    first of them, lest the squares cancel."""

    pivot: HostArray | None
    found: list[Found]
    column_sums: HostArray
    extent: Extent = field(default_factory=Extent)
    weight_extent: Extent = field(default_factory=Extent)
    weight: Fraction = Fraction(0)
    counted: int = 0
    squares: Fraction = Fraction(0)
    marks: Fraction = Fraction(0)  # changes when rows or weights change places

    def merge(self, other: "_Findings") -> "_Findings":
        return _Findings(
            self.pivot,
            [own + others for own, others in zip(self.found, other.found, strict=True)],
            self.column_sums + other.column_sums,
            self.extent.merge(other.extent),
            self.weight_extent.merge(other.weight_extent),
            self.weight + other.weight,
            self.counted + other.counted,
            self.squares + other.squares,
            self.marks + other.marks,
        )


def survey(
    dataset: Dataset, *, variance: bool, fingerprint: bool = False, picks: Sequence[Picks] = ()
) -> Survey:
    """Reads the data once, gathering the `picks` on the way. The result ignores the blocking."""
    spread, pivot = variance or fingerprint, None
    if spread and dataset.local is None:
        pivot = dataset.parts.reduce(_first_row, partial(min, key=itemgetter(0)))[1]
    task = partial(_examine, picks, pivot, spread, fingerprint)
    findings = dataset.parts.reduce(task, _Findings.merge)
    if 0 < findings.extent.largest < _SMALLEST_RANGE:
        raise ValueError(f"every value of X is below {_SMALLEST_RANGE:g} in size: scale X up")
    facts = dataset.shape, dataset.center_dtype.name, findings.marks, findings.column_sums.tolist()
    return Survey(
        findings.extent,
        FixedPointFormat.covering(findings.extent, dataset.dtype, findings.weight_extent),
        findings.weight,
        _variance(findings, dataset.shape[1]) if variance and findings.counted else 0.0,
        hashlib.sha256(repr(facts).encode()).hexdigest() if fingerprint else "",
        [
            each.block(dataset.backend, found)
            for each, found in zip(picks, findings.found, strict=True)
        ],
    )


def _first_row(holding: Holding) -> tuple[float, HostArray | None]:
    """The first of any weight, and its position."""
    for block in holding.blocks():
        if len(first := np.flatnonzero(host_weights(holding.backend, block))[:1]):
            return block.start + int(first[0]), dense_rows(holding.backend, block.rows, first)
    return math.inf, None


def _examine(
    picks: Sequence[Picks], pivot: HostArray | None, spread: bool, marked: bool, holding: Holding
) -> _Findings:
    backend = holding.backend
    findings = _Findings(pivot, [[] for _ in picks], np.zeros(holding.shape[1], object))
    for block in holding.blocks():
        extent = checked_extent(holding, block)
        findings.extent = findings.extent.merge(extent)
        weights = block.weights
        weight_extent = Extent(1, 1) if weights is None else backend.extent(weights.reshape(-1, 1))
        findings.weight_extent = findings.weight_extent.merge(weight_extent)
        findings.weight += len(block) if weights is None else backend.total(weights)
        for each, found in zip(picks, findings.found, strict=True):
            found += each.found_in(holding, block)
        if spread:
            _add_spread(findings, backend, block, extent, marked)
    return findings


def _add_spread(
    findings: _Findings, backend: Backend, block: Block, extent: Extent, marked: bool
) -> None:
    counted = host_weights(backend, block) > 0
    if not counted.any():
        return
    if findings.pivot is None:
        findings.pivot = dense_rows(backend, block.rows, np.flatnonzero(counted)[:1])
    squares = backend.costs(block.rows, backend.to_device(findings.pivot))
    mask = None if counted.all() else backend.to_device(counted, np.float64)
    findings.counted += int(np.count_nonzero(counted))
    findings.squares += backend.total(squares, mask)
    findings.column_sums += _column_sums(backend, Block(block.rows, mask), extent)
    if marked:
        findings.marks += _marks(backend, block, squares)


def _column_sums(backend: Backend, block: Block, extent: Extent) -> HostArray:
    """Python integers, in units of 2**-_UNIT_BITS. The weights are 0 or 1."""
    grid = FixedPointFormat.covering(extent, block.rows.dtype, None)
    sums = Sums(backend.zeros(grid.shape(1, block.rows.shape[1]), np.int64), grid)
    backend.add_rows(block, backend.zeros((len(block),), np.int32), sums)
    shift = _UNIT_BITS - (math.frexp(grid.value_scale)[1] - 1)
    limbs = backend.to_host(sums.limbs)[:, 0, :-1].astype(object)
    return np.sum([limb << (shift - LIMB_BITS * place) for place, limb in enumerate(limbs)], axis=0)


def _marks(backend: Backend, block: Block, squares: Array) -> Fraction:
    by_position = uniform(0, block.start + np.arange(len(block))) * host_weights(backend, block)
    factors = backend.to_device(by_position)
    return backend.total(squares, factors) + backend.total(factors)


def _variance(findings: _Findings, d: int) -> float:
    assert findings.pivot is not None
    n = findings.counted
    mean = (findings.column_sums / (n << _UNIT_BITS)).astype(np.float64)
    offset = math.fsum(np.square(mean - findings.pivot[0]))
    return max(float(findings.squares / n) - offset, 0.0) / d


def checked_extent(holding: Holding, block: Block) -> Extent:
    """The block's extent, or an error that says where its first unusable value is."""
    backend = holding.backend
    extent = backend.extent(block.rows)
    if extent.largest <= LARGEST_VALUE:
        return extent
    suspects = np.arange(len(block))
    while len(suspects) * holding.shape[1] > _SEARCH_VALUES and len(suspects) > 1:
        suspects = next(
            part
            for part in np.array_split(suspects, min(64, len(suspects)))
            if backend.extent(backend.select(block.rows, part)).largest > LARGEST_VALUE
        )
    rows = dense_rows(backend, block.rows, suspects).astype(np.float64)
    row, column = np.argwhere(~(np.abs(rows) <= LARGEST_VALUE))[0].tolist()
    value = "NaN" if np.isnan(rows[row, column]) else f"{rows[row, column]:g}"
    raise ValueError(
        f"{holding.locate(block.start + int(suspects[row]), value, column)}; "
        f"values must be finite, and at most {LARGEST_VALUE:g} in size"
    )
