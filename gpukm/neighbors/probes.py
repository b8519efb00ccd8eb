"""The approximate search, in which a query meets only the rows of its few nearest groups.

Within those groups it is exact, so it has the same bits on every backend.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gpukm.backends import host_beside
from gpukm.backends.numpy.neighbors.brute_force import is_own
from gpukm.backends.protocol import HostArray, Measure, OnProgress, Queries, Rows, center_dtype
from gpukm.backends.spans import spans
from gpukm.neighbors.space import Space

# All the queries search their nearest group, then the next few, and then the rest. The sooner a
# query has near rows, the fewer pairs of the other groups need a recheck.
_ROUND_STARTS = 0, 1, 4
# In many columns, the rows of a tight group are nearer to any query than those of a loose one whose
# centre is as far. So a group ranks by the distance to its centre plus this share of its rows' mean
# distance to that centre. On word embeddings that finds as many neighbours with a quarter of the
# probes, and on images and sentences it changes nothing.
_SPREAD_SHARE = 0.25
_PROBE_BYTES = 24  # for each query and group that it searches, while those are sorted by group
_MOST_COPIED_BYTES = 1 << 25  # of queries at a time


class Probes(NamedTuple):
    centers: HostArray  # [group, column]; a row belongs to the group of its nearest centre
    searched: int  # how many groups a query searches


class ProbedIndex:
    """An index of each group's rows."""

    def __init__(self, space: Space, probes: Probes, on_progress: OnProgress) -> None:
        backend, manhattan = space.backend, space.metric == "manhattan"
        self._backend, self._rows, self._on_progress = backend, space.rows, on_progress
        self._measure, self._probes = Measure.MANHATTAN if manhattan else Measure.SQUARED, probes
        self._centers = backend.to_device(probes.centers, center_dtype(space.rows.dtype))
        labels = backend.nearest(space.rows, self._centers, self._measure)
        costs = backend.to_host(backend.costs(space.rows, self._centers, labels, self._measure))
        used, self._homes = np.unique(backend.to_host(labels), return_inverse=True)
        self._centers = backend.take(self._centers, used)
        self._members, self._sizes = (
            _by_group(self._homes[:, None], len(used)),
            np.bincount(self._homes),
        )
        self._prices = backend.to_device(
            _SPREAD_SHARE * np.bincount(self._homes, costs) / self._sizes
        )
        self._indexes = [
            backend.neighbor_index(backend.select(space.rows, rows), manhattan)
            for rows in self._members
        ]
        self.order = np.concatenate(self._members)

    def nearest(self, queries: Queries, count: int) -> tuple[HostArray, HostArray]:
        """As `NeighborIndex.nearest`.

        A query whose groups have under `count` rows searches twice as many groups, and so on.
        """
        source = self._rows if is_own(queries) else queries
        numbers = queries if is_own(queries) else np.arange(queries.shape[0])
        m, probes = len(numbers), self._probes.searched
        distances, rows = np.empty((m, count)), np.empty((m, count), np.int32)
        left = np.arange(m)
        while len(left):
            probes = min(probes, len(self._members))
            at_once = self._backend.budget // (16 * (_PROBE_BYTES * probes + 12 * count))
            for span in spans(len(left), max(at_once, 32)):
                shares = (span.start / m, span.stop / m) if len(left) == m else (1, 1)
                found = self._search(source, numbers[left[span]], probes, count, shares)
                distances[left[span]], rows[left[span]] = found
            left, probes = left[rows[left, -1] < 0], 2 * probes
        return distances, rows

    def _search(
        self, source: Rows, chosen: HostArray, probes: int, count: int, shares: tuple[float, float]
    ) -> tuple[HostArray, HostArray]:
        """For the queries `source[chosen]`. The progress runs between the two `shares`."""
        backend, m, at_once = self._backend, len(chosen), self._copied_at_once(source)
        groups, sizes = np.empty((m, probes), np.int32), self._sizes
        for span in spans(m, at_once):
            groups[span] = self._groups_of(source, chosen[span], probes)
        done, pairs = 0, int(np.bincount(groups.ravel(), minlength=len(sizes)) @ sizes)

        distances, rows = np.full((m, count), np.inf), np.full((m, count), -1, np.int32)
        starts = [start for start in _ROUND_STARTS if start < probes]
        with host_beside(backend) as host:
            for start, stop in pairwise([*starts, probes]):
                asking = _by_group(groups[:, start:stop], len(sizes))
                for index, members, own in zip(self._indexes, self._members, asking, strict=True):
                    for some in (own[span] for span in spans(len(own), at_once)):
                        so_far = host.gather(distances, some), host.gather(rows, some)
                        queries = backend.select(source, chosen[some])
                        distances[some], rows[some] = index.merge_nearest(queries, members, *so_far)
                        done += len(some) * len(members)
                        self._on_progress(shares[0] + (shares[1] - shares[0]) * done / pairs)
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

    def _copied_at_once(self, source: Rows) -> int:
        values = source.size // source.shape[0]  # of a sparse row, those that it stores
        return max(min(self._backend.budget // 32, _MOST_COPIED_BYTES) // (8 * values + 8), 32)


def _by_group(groups: HostArray, count: int) -> list[HostArray]:
    """For each of `count` groups, the rows of `groups` that name it, ascending, as int32."""
    n, width = groups.shape
    named = np.ones(groups.size, bool), groups.ravel(), np.arange(n + 1) * width
    table = csr_array(named, (n, count)).tocsc()  # a counting sort
    return np.split(table.indices.astype(np.int32, copy=False), table.indptr[1:-1])
