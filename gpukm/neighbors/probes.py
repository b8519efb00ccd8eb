"""The approximate search, in which a query meets only the rows of its few nearest groups.

Within those groups it is exact, so it has the same bits on every backend.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gpukm.backends.numpy.neighbors.brute_force import is_own
from gpukm.backends.protocol import (
    Groups,
    HostArray,
    Measure,
    NeighborIndex,
    OnProgress,
    Queries,
    Rows,
    center_dtype,
)
from gpukm.backends.spans import spans
from gpukm.metrics import METRICS
from gpukm.neighbors.space import Space

# With an index for each group, all the queries search their nearest group, then the next few, and
# then the rest. The sooner a query has near rows, the fewer pairs of the other groups need a
# recheck.
_ROUND_STARTS = 0, 1, 4
# In many columns, the rows of a tight group are nearer to any query than those of a loose one whose
# centre is as far. So a group ranks by the distance to its centre plus this share of its rows' mean
# distance to that centre. On word embeddings that finds as many neighbours with a quarter of the
# probes, and on images and sentences it changes nothing.
_SPREAD_SHARE = 0.25
_PROBE_BYTES = 24  # for each query and group that it searches, while those are sorted by group
_BATCHES = 4  # at least, for n queries; each lays out anew the groups that it searches
_MOST_COPIED_BYTES = 1 << 25  # of queries at a time


class Probes(NamedTuple):
    centers: HostArray  # [group, column]; a row belongs to the group of its nearest centre
    searched: int  # how many groups a query searches


class ProbedIndex:
    """Dense floats under the squared distance are searched in place, as a `GroupSearch`'s centres.

    Other rows, which that cannot take, get a `NeighborIndex` for each group.
    """

    def __init__(self, space: Space, probes: Probes, on_progress: OnProgress) -> None:
        backend, rows, measure = space.backend, space.rows, METRICS[space.metric].reference
        self._backend, self._rows, self._on_progress = backend, rows, on_progress
        # A centre's largest difference says little of its group, so Chebyshev ranks by squares.
        self._measure = Measure.manhattan_if(measure == Measure.MANHATTAN)
        self._probes, real = probes.searched, center_dtype(rows.dtype)
        centers = backend.to_device(probes.centers, real)
        labels = backend.nearest(rows, centers, self._measure)
        costs = backend.to_host(backend.costs(rows, centers, labels, self._measure))
        used, self._homes = np.unique(backend.to_host(labels), return_inverse=True)
        self._centers = backend.take(centers, used)
        spreads = np.bincount(self._homes, costs) / np.bincount(self._homes)
        self._prices = backend.to_device(_SPREAD_SHARE * spreads)
        self._groups = Groups.of(self._homes, len(used))
        self.order = self._groups.members
        self._indexes: list[tuple[NeighborIndex, HostArray]] = []
        if not measure.adds_squares or hasattr(rows, "indptr") or rows.dtype != real:
            for members in np.split(self.order, self._groups.offsets[1:-1]):
                index = backend.neighbor_index(backend.select(rows, members), measure)
                self._indexes.append((index, members))

    def nearest(self, queries: Queries, count: int) -> tuple[HostArray, HostArray]:
        """As `NeighborIndex.nearest`.

        A query whose groups have under `count` rows searches twice as many groups, and so on.
        """
        source = self._rows if is_own(queries) else queries
        numbers = queries if is_own(queries) else np.arange(queries.shape[0])
        m, probes = len(numbers), self._probes
        distances, rows = np.empty((m, count)), np.empty((m, count), np.int32)
        search, left = self._by_indexes if self._indexes else self._in_place, np.arange(m)
        while len(left):
            probes = min(probes, len(self._prices))
            fitting = self._backend.budget // (16 * (_PROBE_BYTES * probes + 12 * count))
            for span in spans(len(left), max(min(fitting, len(self.order) // _BATCHES + 1), 32)):
                chosen, groups = numbers[left[span]], np.empty((len(left[span]), probes), np.int32)
                for some in spans(len(chosen), self._copied_at_once(source)):
                    groups[some] = self._groups_of(source, chosen[some], probes)
                distances[left[span]], rows[left[span]] = search(source, chosen, groups, count)
                self._on_progress(span.stop / m if len(left) == m else 1)
            left, probes = left[rows[left, -1] < 0], 2 * probes
        return distances, rows

    def _groups_of(self, source: Rows, chosen: HostArray, probes: int) -> HostArray:
        """[query, probe]: the group of the nearest centre, and then the likeliest others."""
        backend, queries = self._backend, self._backend.select(source, chosen)
        if source is self._rows:
            homes = self._homes[chosen, None]
        else:
            homes = backend.to_host(backend.nearest(queries, self._centers, self._measure))[:, None]
        if probes == 1:
            return homes
        found = backend.k_nearest(queries, self._centers, probes, self._measure, self._prices)
        is_other = (ranked := backend.to_host(found[1])) != homes
        is_other[is_other.all(axis=1), -1] = False
        return np.hstack([homes, ranked[is_other].reshape(len(homes), -1)])

    def _in_place(
        self, source: Rows, chosen: HostArray, groups: HostArray, count: int
    ) -> tuple[HostArray, HostArray]:
        """The nearest rows of the queries `source[chosen]`, among those of their `groups`."""
        backend, targets = self._backend, groups.shape[1] * len(self.order) / len(self._prices)
        search = backend.group_search(backend.select(source, chosen), targets)
        distances, rows = search.nearest(self._rows, self._groups, backend.to_device(groups), count)
        return backend.to_host(distances), backend.to_host(rows)

    def _by_indexes(
        self, source: Rows, chosen: HostArray, groups: HostArray, count: int
    ) -> tuple[HostArray, HostArray]:
        """The same, a group at a time."""
        (m, probes), at_once = groups.shape, self._copied_at_once(source)
        distances, rows = np.full((m, count), np.inf), np.full((m, count), -1, np.int32)
        for start, stop in pairwise([*(at for at in _ROUND_STARTS if at < probes), probes]):
            asking = _by_group(groups[:, start:stop], len(self._indexes))
            for (index, members), own in zip(self._indexes, asking, strict=True):
                for some in (own[span] for span in spans(len(own), at_once)):
                    given = self._backend.select(source, chosen[some]), members
                    found = index.merge_nearest(*given, distances[some], rows[some])
                    distances[some], rows[some] = found
        return distances, rows

    def _copied_at_once(self, source: Rows) -> int:
        values = source.size // source.shape[0]  # of a sparse row, those that it stores
        return max(min(self._backend.budget // 32, _MOST_COPIED_BYTES) // (8 * values + 8), 32)


def _by_group(groups: HostArray, count: int) -> list[HostArray]:
    """For each of `count` groups, the rows of `groups` that name it, ascending, as int32."""
    n, width = groups.shape
    named = np.ones(groups.size, bool), groups.ravel(), np.arange(n + 1) * width
    table = csr_array(named, (n, count)).tocsc()  # a counting sort
    return np.split(table.indices.astype(np.int32, copy=False), table.indptr[1:-1])
