"""Merging clusters from the bottom up. Each backend has this in hierarchy/."""

from enum import IntEnum
from typing import Any, Protocol

import numpy as np

from gpukm.backends.protocol.distances import Measure
from gpukm.backends.protocol.neighbors import OnProgress
from gpukm.backends.protocol.rows import Array, HostArray

# For rows wider than MOST_UNROUNDED_COLUMNS, a table of pairs drops the lowest DROPPED_BITS of a
# squared distance, rounding half up. A fast dot product then nearly always gives the same value.
MOST_UNROUNDED_COLUMNS, DROPPED_BITS = 32, 13


class Linkage(IntEnum):
    """What merging two clusters costs. The CUDA and C++ kernels have the same numbers."""

    WARD = 0  # twice the increase in the sum of squares: the square of SciPy's height
    AVERAGE = 1  # the mean over their pairs of rows
    COMPLETE = 2  # the greatest over their pairs of rows
    # Only the host's `table_merges` and `linked_merges` take the rest.
    WEIGHTED = 3  # the mean of the costs of the two parts that one of them was made from
    CENTROID = 4  # the squared distance between their means
    MEDIAN = 5  # the same, where a cluster's mean is the midpoint of its two parts' means

    @property
    def compares_means(self) -> bool:
        return self in (Linkage.WARD, Linkage.CENTROID, Linkage.MEDIAN)


class Agglomeration(Protocol):
    """m clusters, numbered from 0, that merge until one is left. Its arrays are on the host.

    A pair's cost is a float64 that has the same bits from either side.
    """

    def nearest(self, queries: HostArray) -> tuple[HostArray, HostArray]:
        """Each query's smallest merge cost, and the cluster that has it; ties go to the lowest.

        `queries` are ascending. They, and the clusters that are returned, are int32.
        """

    def merge(self, kept: HostArray, absorbed: HostArray) -> None:
        """Merges each of `absorbed` into the matching one of `kept`, its mutual nearest.

        Both are int32. `kept` is ascending, and kept[i] < absorbed[i].
        """


class HierarchyOps(Protocol):
    """Cluster i starts as `sizes[i]` copies of dense row i, or of row `members[i]`."""

    def cluster_means(
        self,
        rows: Array,
        members: HostArray,
        sizes: HostArray,
        linkage: Linkage,
        screened: np.dtype[Any],
    ) -> Agglomeration:
        """WARD or AVERAGE over squared distances, in memory linear in m.

        A cluster keeps its first row x, its size a, and the float64 sum S of its rows' differences
        from x. So nothing cancels far from the origin, and small integers give exact sums. With
        y, b and T for the other cluster, and each operation rounded:

            G = the sum, in the reference order, of (a·b·(x − y) + (b·S − a·T))²
            WARD     2·G / (a·b·(a + b))
            AVERAGE  G / (a·b)² + (s + t), where s and t are the clusters' variances
            merged   S = (S + T) + b·(y − x), and s = ((a·s + b·t) + G / (a·b·(a + b))) / (a + b)

        Means are screened in the type `screened`, which changes no result.
        """

    def means_bytes(self, d: int, screened: np.dtype[Any]) -> int:
        """The memory that `cluster_means` needs for each cluster."""

    def pair_table(
        self,
        rows: Array,
        sizes: HostArray,
        linkage: Linkage,
        measure: Measure | None,
        on_progress: OnProgress,
    ) -> Agglomeration:
        """WARD, AVERAGE or COMPLETE, from a float64 total P for each pair: 4·m·(m − 1) bytes.

        P starts as the `measure` of the two rows, times a·b unless the linkage is COMPLETE. It is
        made from the reference distance, less `DROPPED_BITS` if that is a wide row's squared one.
        Without a measure, `rows` hold all the distances, of which those above the diagonal are
        read, and squared for WARD. Merging adds totals, or for COMPLETE takes the greater; where
        both sides merge at once, the lower cluster's parts go first.

            WARD      2·(a·b·P − (b·b·V + a·a·W)) / (a·b·(a + b)), or 0 if that is less, where V
                      and W are the totals within the clusters; merged, V = (V + W) + P
            AVERAGE   P / (a·b)
            COMPLETE  P
        """
