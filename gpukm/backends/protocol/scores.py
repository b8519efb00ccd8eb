"""The sums of distances that a silhouette is made of. Each backend has these in scores.py."""

from enum import IntEnum
from typing import NamedTuple, Protocol

from gpukm.backends.protocol.distances import Measure
from gpukm.backends.protocol.rows import Array, Rows


class PairMetric(IntEnum):
    """Which distance is added up. The CUDA and C++ kernels have the same numbers."""

    EUCLIDEAN = 0
    MANHATTAN = 1
    ARC = 2  # the angle between unit vectors
    CHEBYSHEV = 3

    @property
    def reference(self) -> Measure:
        """The reference distance that it is made from."""
        own = {PairMetric.MANHATTAN: Measure.MANHATTAN, PairMetric.CHEBYSHEV: Measure.CHEBYSHEV}
        return own.get(self, Measure.SQUARED)


class Members(NamedTuple):
    """Which of a tile's rows are in each cluster. A row may be in several, of different fits.

    As in CSR, `clusters[i]` has the entries from `offsets[i]` to `offsets[i + 1]` of `rows` and
    `weights`, with its rows in ascending order. The weights are float64, and the rest int32.
    """

    clusters: Array
    offsets: Array
    rows: Array
    weights: Array


class Tile(NamedTuple):
    """Some rows: members of clusters, points whose distances to clusters are wanted, or both."""

    rows: Rows
    members: Members | None = None
    totals: Array | None = None  # float64 [cluster, row]: the sum of weight x distance


class DistanceSums(Protocol):
    """A distance starts as its metric's dense reference distance, for sparse rows too.

    Its lowest `dropped_bits` are rounded off, half up, so that a product with an error bound
    nearly always gives the same value. Then it becomes the metric's, and is rounded so again.
    """

    tile_rows: int  # the most that a tile may have

    def add(self, tile: Tile, points: Tile) -> None:
        """Adds the distances of the tile's members to the points' totals, one by one in order.

        If they are two tiles, and each has members and totals, the same distances then serve the
        other way round too.
        """


class ScoreOps(Protocol):
    def distance_sums(self, rows: Rows, metric: PairMetric, dropped_bits: int) -> DistanceSums:
        """For tiles with the type and format of `rows`, which are typical of them.

        It takes at most an eighth of the budget.
        """
