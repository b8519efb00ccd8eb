"""Neighbour searches. Each backend has these in neighbors/ or neighbors.py."""

from collections.abc import Callable
from typing import Protocol, TypeAlias

from gpukm.backends.protocol.distances import Measure
from gpukm.backends.protocol.rows import HostArray, Rows

# The index's own rows, as a 1-D host array of their numbers; or other rows on the backend, with
# the same columns, centre type and sparseness.
Queries: TypeAlias = HostArray | Rows
OnProgress: TypeAlias = Callable[[float], None]  # takes the fraction of a search that is done

MOST_WEIGHT = 2**44  # the largest `enough`, so that 2**18 weights add up in an int64


class NeighborIndex(Protocol):
    """n rows, laid out for searches that take memory linear in n.

    A distance is the dense reference distance: squared, Manhattan or Chebyshev; for sparse rows
    too, so it is symmetric. A pair is *within* a limit if its distance is at most that, and a row
    is a neighbour of itself. Arrays with a value for each row are on the host.
    """

    order: HostArray  # every row's number; queries taken in this order are answered fastest

    def weight_within(self, limit: float, weights: HostArray | None, enough: int) -> HostArray:
        """The total weight of each row's neighbours, capped at `enough`, as int64.

        `weights` are int64, from 0 to `enough`; without them each row weighs 1.
        """

    def components(self, limit: float, members: HostArray) -> HostArray:
        """The connected components of the members, where pairs within `limit` are linked.

        `members` is a boolean mask. The result is int32: for each member the lowest row of its
        component, and -1 for the other rows.
        """

    def least_label(self, queries: Queries, limit: float, labels: HostArray) -> HostArray:
        """The smallest int32 label within `limit` of each query, or -1. Label -1 is ignored."""

    def nearest(self, queries: Queries, count: int) -> tuple[HostArray, HostArray]:
        """[query, rank] float64 distances and int32 rows; ties go to the lowest row.

        If the queries are all of `order`, a backend may compute each pair once, for both its rows.
        It then holds the whole result at once, in its own memory.
        """

    def merge_nearest(
        self, queries: Rows, numbers: HostArray, distances: HostArray, rows: HostArray
    ) -> tuple[HostArray, HostArray]:
        """The nearest among this index's rows and others, for which `nearest` gave the last two.

        Row i of the index is called numbers[i], an int32 that none of those others has. A rank
        that is still empty has an infinite distance and the row -1. The given arrays may be reused.
        """

    def nearest_outside(
        self, queries: HostArray, components: HostArray, floors: HostArray, ceilings: HostArray
    ) -> tuple[HostArray, HostArray]:
        """A round of Borůvka's algorithm: the lightest edges that leave each component.

        The `queries` are ascending int32 positions in `order`, and `components` and `floors` follow
        that order too. An edge joins a query to a row of another component. Its weight is max(their
        distance, their two `floors`), where a floor is a core distance. `ceilings` are the
        components' lightest edges so far, and `components` are int32 indices into it.

        Returns the updated ceilings; and for each query, the lowest row that it reaches by an edge
        of exactly its component's new ceiling, or -1.
        """


class NeighborOps(Protocol):
    def neighbor_index(
        self, rows: Rows, measure: Measure = Measure.SQUARED, on_progress: OnProgress | None = None
    ) -> NeighborIndex:
        """The rows must be finite, and stay unchanged while the index is used."""

    def index_bytes(self, d: int, row_bytes: int, sparse: bool) -> int:
        """The memory that an index and a search of it need for each row, beyond the row itself."""
