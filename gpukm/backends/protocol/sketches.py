"""Sketching rows. Each backend has these in projection.py and sparsify.py."""

from fractions import Fraction
from typing import NamedTuple, Protocol

import numpy as np

from gpukm.backends.protocol.rows import Array, Block, HostArray, Rows


class Hadamard(NamedTuple):
    """A subsampled randomised Hadamard transform: flip some columns, transform, and keep a few."""

    signs: HostArray  # d, float64: 1 or -1
    outputs: HostArray  # dim, int32: each is below d rounded up to a power of two

    def matrix(self) -> HostArray:
        """d x dim: entry (i, j) is signs[i], negated if i & outputs[j] has an odd count of ones."""
        columns = np.arange(len(self.signs), dtype=np.int32)[:, None]
        odd = np.bitwise_count(columns & self.outputs) & 1
        return np.where(odd, -self.signs[:, None], self.signs[:, None])


class SketchOps(Protocol):
    def signs(self, d: int, dim: int, key: int) -> Array:
        """A float64 d x dim matrix of random signs."""

    def project(
        self,
        rows: Rows,
        matrix: Array,
        row_bits: int,
        scale: float,
        hadamard: Hadamard | None = None,
    ) -> Array:
        """`scale * rows @ matrix`, each row first rounded to `row_bits` below its largest entry.

        `matrix` holds integers so small that the product is exact, in any order of addition. If it
        is `hadamard`'s, a backend may use the fast transform in place of the product.
        """

    def magnitudes(self, rows: Rows) -> tuple[Fraction, int]:
        """The sum of the entries' absolute values, and how many are not zero."""

    def sparsify(self, block: Block, key: int, floor: float, slope: float) -> Rows:
        """Keep entry x with probability p = min(1, floor + slope * |x|), as x / p."""
