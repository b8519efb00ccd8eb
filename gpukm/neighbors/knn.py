"""The nearest rows of each row, or of other rows: the neighbour graph, as two arrays."""

import numpy as np

from gpukm.backends import host_beside
from gpukm.backends.protocol import HostArray, NeighborIndex, OnProgress, Queries, Rows
from gpukm.backends.spans import spans
from gpukm.metrics import SPHERES
from gpukm.neighbors.distinct import Distinct, distinct_rows
from gpukm.neighbors.probes import ProbedIndex, Probes
from gpukm.neighbors.space import ORTHOGONAL, Space, reported

# [query, rank] float64 distances in the metric's units, and int32 rows. The nearest comes first,
# and ties go to the lowest row. Where precomputed distances have too few links, the distance is
# infinite and the row is -1.
Neighbors = tuple[HostArray, HostArray]

_COPY_BYTES = 64  # for each copy of a listed row, while the copies are ranked
_MOST_COPIES = 1 << 20


def graph_bytes(count: int) -> int:
    """The memory that `nearest_others` needs for each row, beyond the `Space` and its index.

    If some rows are equal, it also copies the others. With `Probes` it copies them once more.
    """
    return 64 + 40 * (count + 1)


def check_count(name: str, count: int, n: int) -> None:
    if count >= n:
        raise ValueError(
            f"{name} ({count:,}) must be less than the number of rows (n_samples={n}), as a row is "
            "not its own neighbour"
        )


def nearest_others(
    space: Space, count: int, on_progress: OnProgress | None = None, probes: Probes | None = None
) -> Neighbors:
    """Each row's nearest rows but itself. `count` is below n."""
    n = len(space)
    distances, rows = NeighborSearch(space, on_progress, probes).of_own_rows(count + 1)
    is_other = rows != np.arange(n, dtype=np.int32)[:, None]
    is_other[is_other.all(axis=1), -1] = False  # lower rows as near have crowded the row itself out
    return distances[is_other].reshape(n, count), rows[is_other].reshape(n, count)


class NeighborSearch:
    """It searches only the distinct rows, as no screen can rule out a tie between copies."""

    def __init__(
        self, space: Space, on_progress: OnProgress | None = None, probes: Probes | None = None
    ) -> None:
        self._space = space
        if space.metric == "precomputed":
            self._distinct = Distinct.of(np.arange(len(space)))
        else:
            self._distinct = distinct_rows(space.backend, space.rows)
        searched = space.subset(self._distinct.rows)
        self._has_copies = len(searched) < len(space)
        self._index: NeighborIndex | ProbedIndex
        if probes is None:
            self._index = searched.index(on_progress)
        else:
            self._index = ProbedIndex(searched, probes, on_progress or (lambda _: None))

    def of_own_rows(self, count: int) -> Neighbors:
        """What `of_queries` gives for all the rows, in about half the time."""
        order = self._index.order
        distances, rows = self._nearest(order, count)
        with host_beside(self._space.backend) as host:
            places = host.scatter(np.arange(len(order)), order)[self._distinct.inverse]
            distances = host.gather(distances, places)
            rows = host.gather(rows, places)
        return self._in_units(distances, rows, self._space.zero_rows)

    def of_queries(self, queries: Rows, count: int) -> Neighbors:
        """For rows on the backend, as they were given. `count` is at most n."""
        compared, zero_rows = self._space.queries(queries)
        return self._in_units(*self._nearest(compared, count), zero_rows)

    def _nearest(self, queries: Queries, count: int) -> Neighbors:
        found = self._index.nearest(queries, min(count, len(self._distinct.rows)))
        if not self._has_copies:
            return found
        at_once = min(self._space.backend.budget // (16 * _COPY_BYTES), _MOST_COPIES)
        return _with_copies(*found, self._distinct, count, at_once)

    def _in_units(self, distances: HostArray, rows: HostArray, zero_rows: HostArray) -> Neighbors:
        # Under the cosine metric, a query of zeros is equally far from every row.
        distances[zero_rows], rows[zero_rows] = ORTHOGONAL, np.arange(rows.shape[1])
        metric = self._space.metric
        with host_beside(self._space.backend) as host:
            distances = host.map_arrays(lambda some: reported(some, metric), distances)
        if metric in SPHERES:  # rounding may leave angles out of order
            np.maximum.accumulate(distances, axis=1, out=distances)
        return distances, rows


def _with_copies(
    distances: HostArray, sets: HostArray, distinct: Distinct, count: int, at_once: int
) -> Neighbors:
    """The `count` nearest rows, from the nearest `sets` of equal rows, which hold them all.

    It ranks about `at_once` rows at a time.
    """
    listed, has_copies = sets.shape[1], distinct.counts > 1
    spare = (0, 0), (0, count - listed)
    all_distances, all_rows = np.pad(distances, spare), distinct.rows.astype(np.int32)[sets]
    all_rows = np.pad(all_rows, spare) if listed < count else all_rows
    members = np.argsort(distinct.inverse, kind="stable")
    starts = np.cumsum(distinct.counts) - distinct.counts
    affected = np.flatnonzero(has_copies[sets].any(axis=1))
    most_rows = np.minimum(np.sort(distinct.counts)[-listed:], count).sum()  # in one list
    for span in spans(len(affected), max(at_once // most_rows, 1)):
        chosen = affected[span]
        near, own = distances[chosen], sets[chosen]
        # Only the sets up to the one that fills the list matter, and those that tie with it.
        sizes = np.minimum(distinct.counts[own], count)
        last = (np.cumsum(sizes, axis=1) < count).sum(axis=1, keepdims=True)
        sizes *= near <= np.take_along_axis(near, last, axis=1)
        slots = np.repeat(np.arange(sizes.size), sizes.ravel())
        copy = np.arange(len(slots)) - (np.cumsum(sizes) - sizes.ravel())[slots]
        rows, keys = members[starts[own.ravel()[slots]] + copy], near.ravel()[slots]
        totals = sizes.sum(axis=1)
        firsts = (np.cumsum(totals) - totals)[:, None] + np.arange(count)
        ranked = np.lexsort((rows, keys, slots // listed))[firsts]
        all_distances[chosen], all_rows[chosen] = keys[ranked], rows[ranked]
    return all_distances, all_rows
