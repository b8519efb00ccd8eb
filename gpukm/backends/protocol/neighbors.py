"""Searching rows among themselves. Each backend has this in neighbors/."""

from collections.abc import Callable
from typing import Protocol, TypeAlias

from gpukm.backends.protocol.rows import HostArray, Rows

# The index's own rows, as a 1-D host array of their numbers; or other rows on the backend, with
# the same columns, centre type and sparseness.
Queries: TypeAlias = HostArray | Rows
OnProgress: TypeAlias = Callable[[float], None]  # takes the share of a search that is done

MOST_WEIGHT = 2**44  # of `enough`, so that 2**18 weights add up in an int64


class NeighborIndex(Protocol):
    """n rows, laid out for searches that take memory linear in n.

    A distance is the dense reference distance, squared or Manhattan; for sparse rows too, so it
    is symmetric. A pair is *within* a limit if its distance is at most that, and a row is a
    neighbour of itself. Arrays with a value for each row are on the host.
    """

    order: HostArray  # every row's number; queries taken in this order are answered fastest

    def weight_within(self, limit: float, weights: HostArray | None, enough: int) -> HostArray:
        """The weight of each row's neighbours, or `enough` if that is less, as int64.

        `weights` are int64, from 0 to `enough`; without them each row weighs 1.
        """

    def components(self, limit: float, members: HostArray) -> HostArray:
        """For each member, the lowest row that a chain of members within `limit` links it to.

        `members` is boolean. The result is int32, and -1 for the other rows.
        """

    def least_label(self, queries: Queries, limit: float, labels: HostArray) -> HostArray:
        """The least int32 label within `limit` of each query, or -1. A label of -1 is none."""

    def nearest(self, queries: Queries, count: int) -> tuple[HostArray, HostArray]:
        """[query, rank] float64 distances and int32 rows; ties go to the lowest row."""

    def nearest_outside(
        self, queries: HostArray, components: HostArray, floors: HostArray, ceilings: HostArray
    ) -> tuple[HostArray, HostArray]:
        """A round of Borůvka's algorithm: the lightest edges that leave each component.

        An edge joins one of the `queries`, which are the index's own, to a row of another
        component, and weighs max(their distance, their two floors). `components` are int32
        positions in `ceilings`. Returns the ceilings, each lowered to its component's lightest
        edge; and for each query the lowest row that it reaches at just that weight, or -1.
        """


class NeighborOps(Protocol):
    def neighbor_index(
        self, rows: Rows, manhattan: bool = False, on_progress: OnProgress | None = None
    ) -> NeighborIndex:
        """The rows must be finite, and stay unchanged while the index is used."""

    def index_bytes(self, d: int, row_bytes: int, sparse: bool) -> int:
        """What an index and a search of it take of the budget for each row, beside the row."""
