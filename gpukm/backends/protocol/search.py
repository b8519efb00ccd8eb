"""Searching beyond the nearest centre: each backend's k_nearest.py and group_search.py."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from gpukm.backends.protocol.distances import Measure
from gpukm.backends.protocol.rows import Array, HostArray, Rows


class Groups(NamedTuple):
    """Lists of centres, as int32. As in CSR, group g's is `members[offsets[g]:offsets[g + 1]]`."""

    members: HostArray
    offsets: HostArray

    @classmethod
    def of(cls, group_of: HostArray, count: int) -> "Groups":
        """`count` groups, from each centre's group. Each list is in ascending order."""
        offsets = np.append(0, np.cumsum(np.bincount(group_of, minlength=count)))
        return cls(np.argsort(group_of, kind="stable").astype(np.int32), offsets.astype(np.int32))


class GroupSearch(Protocol):
    """Searches from the same rows, each of which meets only the centres of some groups."""

    def nearest(
        self, centers: Array, groups: Groups, probes: Array, count: int = 1
    ) -> tuple[Array, Array]:
        """Each row's `count` nearest centres: [row, rank] squared distances, and int32 indices.

        `probes` is int32 [row, probe]: different groups, with -1 for none. The search is fastest
        if the first is the likeliest. Ties go to the lowest index. A row that meets too few
        centres gets infinity and -1 for the rest.
        """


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

    def group_search(self, rows: Rows, targets: float = 0) -> GroupSearch:
        """`targets` is about how many centres each row will meet, in all its searches."""
