"""The steps of the methods with centres.

Each backend has these in assignment.py, sums.py, clusters.py, medians.py and seeding.py.
"""

from typing import NamedTuple, Protocol

from numpy.typing import DTypeLike

from gpukm.backends.fixed_point import FixedPointFormat
from gpukm.backends.protocol.rows import Array, Block, HostArray, Rows

# A Potential is summed in a fixed order: row i goes to partial sum i % PARTIAL_SUMS, and the
# partial sums are added from first to last.
PARTIAL_SUMS = 256


class Sums(NamedTuple):
    """Each cluster's weighted row sum in fixed point: int64 [limb, cluster, column or weight]."""

    limbs: Array
    sum_format: FixedPointFormat


class Stopping(NamedTuple):
    """Stop after `max_iter` iterations, or once the centres' squared shift is at most `shift`."""

    max_iter: int
    shift: float


class Status(NamedTuple):
    """What happened since the last sync: one squared shift for each finished iteration."""

    shifts: list[float]
    converged: bool
    stopped: bool
    waits_for_refill: bool


class Drawn(NamedTuple):
    """Some rows of a block, in ascending order, with their costs and their weights."""

    indices: HostArray
    costs: HostArray
    weights: HostArray


class Pairs(NamedTuple):
    """For each centre a list of rows, in ascending order, with their reference distances.

    As in CSR, centre i's list is `rows[offsets[i]:offsets[i + 1]]`.
    """

    offsets: HostArray
    rows: HostArray
    distances: HostArray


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
    steps_per_sync: int  # how many iterations to queue between two calls of `Clusters.status`

    def relabel(self, centers: Array, sums: Sums | None = None) -> None:
        """Give each row its nearest centre, moving the rows that change cluster within `sums`."""

    def follow(self, clusters: Clusters) -> None:
        """`relabel` as a step of the loop: it does nothing once `clusters` has stopped."""

    def margins(self) -> HostArray:
        """For each row, a lower bound on how much farther the second nearest centre is.

        It follows a `relabel`, whose centres must not have changed since.
        """


class Potential(Protocol):
    """For k-means++: each row's weighted squared (or Manhattan) distance to its nearest seed."""

    seeds: Array

    def draw(self) -> None:
        """Draw this step's candidate rows in proportion to their potential."""

    def keep_best(self) -> None:
        """Make the candidate that lowers the total potential most the next seed."""


class PairSearch(Protocol):
    """For k-means++: `pairs_within` from many batches of centres to the same rows."""

    def keep(self, rows: Rows | None, searched_centers: int = 0) -> None:
        """Sets those rows, which about so many centres will search in all. None frees them."""

    def find(
        self, centers: Array, limits: HostArray, batch: Rows, batch_limits: HostArray, most: int
    ) -> tuple[Pairs, Pairs] | None:
        """The pairs with the kept rows, and those with the rows of `batch`.

        It may be None if there are more than `most` in all.
        """


class CentroidOps(Protocol):
    def state_bytes(
        self, d: int, dtype: DTypeLike, k: int, *, sparse: bool = False, prune: bool = True
    ) -> int:
        """The memory that an Assignment keeps for each row, beside the row itself."""

    def medians(
        self, rows: Array, members: HostArray, offsets: HostArray, weights: HostArray | None
    ) -> Array:
        """The columns' medians over each run `members[offsets[i]:offsets[i + 1]]`, none empty.

        `weights` are the members', all positive. Their sums are compared exactly.
        """

    def add_rows(self, block: Block, labels: Array, sums: Sums) -> None:
        """Add each row, times its weight, to the sums of its cluster. A label of -1 is none."""

    def assignment(
        self,
        block: Block,
        k: int,
        labels: Array | None = None,
        *,
        prune: bool = False,
        reserve: float = 0.0,
    ) -> Assignment:
        """`labels` are the clusters whose sums hold the rows already. They may be overwritten.

        With `prune`, Hamerly's or Yinyang's bounds skip the rows that cannot change cluster, but
        no row whose margin may be below `reserve`: FEKM needs those margins computed.
        """

    def clusters(
        self,
        centers: HostArray,
        sum_format: FixedPointFormat,
        stopping: Stopping,
        spherical: bool = False,
    ) -> Clusters:
        """`spherical` centres are their clusters' means, brought to length 1."""

    def potential(self, sample: Block, uniforms: HostArray, manhattan: bool = False) -> Potential:
        """`uniforms[step, candidate]` are the two numbers in [0, 1) that decide a draw."""

    def draw_by_cost(self, block: Block, costs: Array, key: int, unit: float) -> Drawn:
        """The rows for which `uniform(key, position) * unit < weight * cost`."""

    def pairs_within(
        self, rows: Rows, centers: Array, limits: HostArray, manhattan: bool, most: int
    ) -> Pairs | None:
        """The pairs whose squared (or Manhattan) distance is below the row's limit.

        None if there are more than `most`.
        """

    def pair_search(self, manhattan: bool) -> PairSearch: ...
