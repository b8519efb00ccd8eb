"""Core distances: how far each row is from its `min_samples`-th nearest row, itself included."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse import issparse

from gpukm.backends import host_beside
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.numpy.graphs.forest import Neighborhoods
from gpukm.backends.protocol import HostArray
from gpukm.backends.spans import spans
from gpukm.neighbors.distinct import Distinct, distinct_rows
from gpukm.neighbors.space import ORTHOGONAL, Space, reported

OnStage = Callable[[str, float], None]  # takes a stage's name, and the fraction that is done

_RANK_BYTES = 48  # per neighbour: distance, row, their reordered copies, and a running count
_MOST_RANKS = 1 << 21  # queries x neighbours in one search


class Stage:
    """An index's `on_progress`, for work of several searches."""

    def __init__(self, on_stage: OnStage | None) -> None:
        self._on_stage, self._name, self._start, self._stop = on_stage, "", 0.0, 1.0

    def begin(self, name: str, start: float = 0, stop: float = 1) -> None:
        """Reports the next search as the part of stage `name` from `start` to `stop`."""
        self._name, self._start, self._stop = name, start, stop
        self(0)

    def __call__(self, share: float) -> None:
        if self._on_stage:
            self._on_stage(self._name, self._start + share * (self._stop - self._start))


class DistinctIndex:
    """An index of a space's distinct rows, which knows how many copies each has."""

    def __init__(self, space: Space, on_stage: OnStage | None = None) -> None:
        if space.metric == "precomputed":
            self.distinct = Distinct.of(np.arange(len(space)))
        else:
            self.distinct = distinct_rows(space.backend, space.rows)
        self.space, self.stage = space.subset(self.distinct.rows), Stage(on_stage)
        self.index = self.space.index(self.stage, undirected=True)

    def neighborhoods(self, host: NumpyBackend, min_samples: int, listed: int) -> Neighborhoods:
        """The `listed` nearest rows and the core distance of each row, in the index's order.

        A row with too few links has an infinite core distance.
        """
        n, order = len(self.space), self.index.order
        listed, count = min(listed, n), min(max(min_samples, listed), n)
        copies = self.distinct.counts if n < len(self.distinct.inverse) else None

        def search(span: slice) -> Neighborhoods:
            self.stage.begin("core distances", span.start / n, span.stop / n)
            nearest = self.index.nearest(order[span], count)
            cores = partial(cores_among, copies=copies, min_samples=min_samples)
            return Neighborhoods(host.map_arrays(cores, *nearest), *nearest)

        if count == listed:
            found = search(slice(0, n))
        else:  # the longer lists are held only for a span of the queries at a time
            shape = n, listed
            found = Neighborhoods(np.empty(n), np.empty(shape), np.empty(shape, np.int32))
            for span in spans(n, queries_at_once(count, self.space.backend.budget)):
                found.cores[span], distances, rows = search(span)
                found.distances[span], found.rows[span] = distances[:, :listed], rows[:, :listed]
        # A row of zeros is as far from its copies as from any other row.
        if min_samples > 1 and len(self.space.zero_rows):
            found.cores[np.isin(order, self.space.zero_rows)] = ORTHOGONAL
        return found


def queries_at_once(count: int, budget: int) -> int:
    return max(min(budget // (16 * _RANK_BYTES), _MOST_RANKS) // count, 32)


def cores_among(
    distances: HostArray, rows: HostArray, copies: HostArray | None, min_samples: int
) -> HostArray:
    """The core distances of queries, from their nearest rows: at least `min_samples`, or all.

    Row i of the index stands for copies[i] equal rows.
    """
    cores = distances[:, min(min_samples, rows.shape[1]) - 1].copy()
    if copies is not None:
        counts = copies.take(rows[:, :min_samples])
        copied = np.unique(np.flatnonzero(counts > 1) // counts.shape[1])
        ranks = (np.cumsum(counts[copied], axis=1) < min_samples).sum(axis=1)
        cores[copied] = distances[copied, ranks]
    return cores


def core_distances(space: Space, min_samples: int, on_stage: OnStage | None = None) -> HostArray:
    """Every row's core distance, in the metric's units."""
    check_min_samples(min_samples, len(space))
    if min_samples == 1:
        return np.zeros(len(space))
    search = DistinctIndex(space, on_stage)
    with host_beside(space.backend) as host:
        cores = host.scatter(search.neighborhoods(host, min_samples, 0).cores, search.index.order)
    check_enough_links(space, cores, min_samples)
    return reported(cores, space.metric)[search.distinct.inverse]


def check_enough_links(space: Space, cores: HostArray, min_samples: int) -> None:
    """Most likely such a graph stores too few neighbours, rather than being mostly noise."""
    if issparse(space.rows) and 2 * np.count_nonzero(cores == np.inf) > len(cores):
        raise ValueError(
            f"most rows of the sparse distances have fewer than min_samples = {min_samples} "
            "neighbours, themselves included: store more, lower min_samples, or give HDBSCAN a "
            "max_distance to have those rows as noise"
        )


def check_min_samples(min_samples: int, n: int) -> None:
    if min_samples > n:
        raise ValueError(
            f"min_samples ({min_samples}) must be at most the number of rows (n_samples={n})"
        )
