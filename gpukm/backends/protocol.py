"""The seam between the algorithms and the hardware. Every backend gives the same bits."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import IntEnum
from fractions import Fraction
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpukm.backends.fixed_point import Extent, FixedPointFormat

HostArray: TypeAlias = NDArray[Any]
Array: TypeAlias = Any  # a NumPy or CuPy array, as the backend in use holds it
Rows: TypeAlias = Any  # a C-ordered Array of rows, or the backend's own CSR matrix

STRANDS = 256  # a Potential adds row i to strand i % 256, and then the strands in order
ZERO_ROW = 1e-290  # a row whose squared norm is below this has no direction


class Measure(IntEnum):
    """What is reported of a reference distance. kernels/reference.cu has the same numbers."""

    SQUARED = 0
    EUCLIDEAN = 1
    COSINE = 2  # between unit rows: half the squared distance
    MANHATTAN = 3


def center_dtype(row_dtype: DTypeLike) -> np.dtype[Any]:
    return np.dtype(np.float64 if np.dtype(row_dtype) == np.float64 else np.float32)


@dataclass(frozen=True)
class Block:
    """Consecutive rows on the backend; `start` is the first one's position in the data."""

    rows: Rows
    weights: Array | None = None
    start: int = 0

    def __len__(self) -> int:
        return int(self.rows.shape[0])

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + len(self))


class Sums(NamedTuple):
    """Each cluster's weighted row sum in fixed point: int64 [limb, cluster, column or weight]."""

    limbs: Array
    grid: FixedPointFormat


class Stopping(NamedTuple):
    """Stop after `max_iter` iterations, or once the centres' squared shift is at most `shift`."""

    max_iter: int
    shift: float


class Status(NamedTuple):
    """What happened since the last look: one squared shift for each finished iteration."""

    shifts: list[float]
    converged: bool
    stopped: bool
    waits_for_refill: bool


class Clusters(Protocol):
    """k centres and their sums. Once stopped or waiting for a refill, further steps do nothing."""

    centers: Array
    sums: Sums

    def recenter(self) -> None:
        """Move each centre to its mean and end the iteration, unless a cluster is empty."""

    def empty(self) -> HostArray:
        """The clusters that the waiting iteration found without weight."""

    def refill(self, clusters: HostArray, rows: HostArray) -> None:
        """End the waiting iteration, with these empty clusters moved to these rows."""

    def status(self) -> Status:
        """The one call that waits for the device."""


class Assignment(Protocol):
    """The exact labels of one block, kept up to date as the centres move."""

    labels: Array
    steps_per_sync: int  # how many iterations are worth starting between two `Clusters.status`

    def relabel(self, centers: Array, sums: Sums | None = None) -> None:
        """Give each row its nearest centre, moving the rows that change cluster within `sums`."""

    def follow(self, clusters: Clusters) -> None:
        """`relabel` as a step of the loop: it does nothing once `clusters` has halted."""

    def margins(self) -> HostArray:
        """For each row, a lower bound on how much farther the runner-up is than its centre."""


class Potential(Protocol):
    """Each row's weighted squared (or Manhattan) distance to the nearest seed so far."""

    seeds: Array

    def draw(self) -> None:
        """Draw this step's candidate rows in proportion to their potential."""

    def keep_best(self) -> None:
        """Make the candidate that lowers the total potential most the next seed."""


class Backend(Protocol):
    name: str
    budget: int

    def release(self) -> None:
        """Give memory that is no longer in use back to the system."""

    def activate(self) -> AbstractContextManager[Any]:
        """The context in which every other operation is called."""

    def holds(self, array: Any) -> bool:
        """Whether `array` lies in this backend's memory."""

    def adopt(self, array: Any) -> Array:
        """Another library's array in this backend's memory, shared through DLPack. A sparse
        matrix that needs putting in order comes back as SciPy's."""

    def state_bytes(
        self, d: int, dtype: DTypeLike, k: int, *, sparse: bool = False, prune: bool = True
    ) -> int:
        """The memory that an Assignment keeps for each row, beside the row itself."""

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array: ...

    def to_device(self, array: Any, dtype: DTypeLike | None = None) -> Array:
        """A C-ordered array or canonical CSR on this backend, not copied if it is one already."""

    def to_host(self, array: Rows) -> Any: ...

    def stream(
        self, pieces: Iterable[Any], most_shape: tuple[int, int], dtype: DTypeLike
    ) -> Iterator[Array]:
        """Each piece on the backend, valid until the next is asked for, and read ahead."""

    def repeat(self, step: Callable[[], None]) -> Callable[[int], None]:
        """A function that runs `step` so many times. `step` must never wait for the device."""

    def take(self, rows: Rows, indices: HostArray) -> Array:
        """A dense copy of the chosen rows."""

    def select(self, rows: Rows, indices: HostArray) -> Rows:
        """A copy of the chosen rows, sparse if they are."""

    def concatenate(self, parts: list[Any]) -> Rows:
        """Rows from this backend or from the host, one part below another."""

    def extent(self, rows: Rows) -> Extent: ...

    def costs(
        self,
        rows: Rows,
        centers: Array,
        labels: Array | None = None,
        measure: Measure = Measure.SQUARED,
    ) -> Array:
        """Each row's reference distance to its centre (the first, without labels)."""

    def total(self, values: Array, weights: Array | None = None) -> Fraction:
        """The exact sum of finite, non-negative float64 values, each times its weight."""

    def distances(
        self, rows: Rows, centers: Array, measure: Measure, dtype: DTypeLike, scale: float = 1.0
    ) -> Array:
        """`scale` times each row's distance to each centre; as float32, the reference's bits."""

    def nearest(self, rows: Rows, centers: Array, measure: Measure = Measure.SQUARED) -> Array:
        """Each row's exact label."""

    def unit_rows(self, rows: Rows) -> Rows:
        """Each row over its length, in the centres' type; zeros for a row without direction."""

    def medians(
        self, rows: Array, members: HostArray, offsets: HostArray, masses: HostArray | None
    ) -> Array:
        """The columns' medians over each run `members[offsets[i]:offsets[i + 1]]`, none empty.

        `masses` are the members' weights, as positive int64.
        """

    def add_rows(self, block: Block, labels: Array, sums: Sums) -> None: ...

    def assignment(
        self,
        block: Block,
        k: int,
        labels: Array | None = None,
        *,
        prune: bool = False,
        reserve: float = 0.0,
    ) -> Assignment:
        """`labels`, which it takes over, say where the rows are already summed.

        Pruning skips no row whose margin may be below `reserve`, so such margins stay sharp.
        """

    def clusters(
        self,
        centers: HostArray,
        grid: FixedPointFormat,
        stopping: Stopping,
        spherical: bool = False,
    ) -> Clusters:
        """`spherical` centres are their clusters' means, brought to length 1."""

    def potential(self, sample: Block, uniforms: HostArray, manhattan: bool = False) -> Potential:
        """`uniforms[step, candidate]` are the two numbers in [0, 1) that decide a draw."""

    def signs(self, d: int, dim: int, key: int) -> Array:
        """A float64 d x dim matrix of random signs."""

    def project(self, rows: Rows, matrix: Array, row_bits: int, scale: float) -> Array:
        """`scale * rows @ matrix`, each row first rounded to `row_bits` below its largest entry.

        `matrix` holds integers small enough that the product is exact, and so has no order.
        """

    def magnitudes(self, rows: Rows) -> tuple[Fraction, int]:
        """The sum of the entries' absolute values, and how many are not zero."""

    def sparsify(self, block: Block, key: int, floor: float, slope: float) -> Rows:
        """Keep entry x with probability p = min(1, floor + slope * |x|), as x / p."""
