"""Searching beyond the nearest centre. Each backend has this in k_nearest.py."""

from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from gpukm.backends.protocol.distances import Measure
from gpukm.backends.protocol.rows import Array, Rows


class SearchOps(Protocol):
    def k_nearest(
        self,
        rows: Rows,
        centers: Array,
        count: int,
        measure: Measure = Measure.SQUARED,
        prices: Array | None = None,
        weights: Array | None = None,
        dtype: DTypeLike = np.float64,
    ) -> tuple[Array, Array]:
        """Each row's `count` nearest centres: [row, rank] distances, and int32 indices.

        They rank by `weights[row] * reference + prices[centre]`, where the reference distance is
        squared or Manhattan and each operation is rounded; ties go to the lowest index. Weights
        are above zero. The distances are the `measure` alone, with no weight or price.
        """
