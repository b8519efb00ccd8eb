"""Sketching rows. Each backend has these in projection.py and sparsify.py."""

from fractions import Fraction
from typing import Protocol

from gpukm.backends.protocol.rows import Array, Block, Rows


class SketchOps(Protocol):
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
