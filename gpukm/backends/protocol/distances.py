"""Exact distances. Each backend has these in reference.py, and `nearest` in assignment.py."""

from enum import IntEnum
from typing import Protocol

from numpy.typing import DTypeLike

from gpukm.backends.protocol.rows import Array, Rows

ZERO_ROW = 1e-290  # a row whose squared norm is below this has no direction


class Measure(IntEnum):
    """Which distance is computed. The CUDA and C++ kernels have the same numbers."""

    SQUARED = 0
    EUCLIDEAN = 1
    COSINE = 2  # between unit rows: half the squared distance
    MANHATTAN = 3
    CHEBYSHEV = 4  # the largest difference; no search of centres takes it

    @property
    def adds_squares(self) -> bool:
        """Whether its reference distance is a sum of squares, which a product can screen."""
        return self < Measure.MANHATTAN

    @property
    def reference(self) -> "Measure":
        """The reference distance that it is made from."""
        return Measure.SQUARED if self.adds_squares else self

    @staticmethod
    def manhattan_if(manhattan: bool) -> "Measure":
        return Measure.MANHATTAN if manhattan else Measure.SQUARED


class DistanceOps(Protocol):
    def costs(
        self,
        rows: Rows,
        centers: Array,
        labels: Array | None = None,
        measure: Measure = Measure.SQUARED,
    ) -> Array:
        """Each row's reference distance to its centre (the first, without labels)."""

    def distances(
        self, rows: Rows, centers: Array, measure: Measure, dtype: DTypeLike, scale: float = 1.0
    ) -> Array:
        """`scale` times each row's reference distance to each centre, rounded to `dtype`."""

    def nearest(self, rows: Rows, centers: Array, measure: Measure = Measure.SQUARED) -> Array:
        """Each row's nearest centre by the reference distance, ties to the lowest index."""

    def unit_rows(self, rows: Rows) -> Rows:
        """Each row over its length, in the centres' type; zeros for a row without direction."""
