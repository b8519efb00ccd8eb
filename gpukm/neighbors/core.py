"""Core distances: how far each row is from its `min_samples`-th nearest row, itself included."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse

from gpukm.backends.protocol import HostArray, NeighborIndex, Queries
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


class Neighborhoods(NamedTuple):
    """Each distinct row's core distance and nearest rows, in reference distances."""

    cores: HostArray
    distances: HostArray  # [row, rank]: a few of its nearest
    rows: HostArray


class DistinctIndex:
    """An index of a space's distinct rows, which knows how many copies each has."""

    def __init__(self, space: Space, on_stage: OnStage | None = None) -> None:
        if space.metric == "precomputed":
            self.distinct = Distinct.of(np.arange(len(space)))
        else:
            self.distinct = distinct_rows(space.backend, space.rows)
        self.space, self.stage = space.subset(self.distinct.rows), Stage(on_stage)
        self.index = self.space.index(self.stage, undirected=True)

    def neighborhoods(self, min_samples: int, listed: int) -> Neighborhoods:
        """Core distances, infinite for a row with too few links, and the `listed` nearest rows."""
        n, budget = len(self.space), self.space.backend.budget
        shape, count = (n, min(listed, n)), min(max(min_samples, listed), n)
        found = Neighborhoods(np.empty(n), np.empty(shape), np.empty(shape, np.int32))
        for span in spans(n, queries_at_once(count, budget)):
            self.stage.begin("core distances", span.start / n, span.stop / n)
            queries = self.index.order[span]
            cores, distances, rows = search_cores(
                self.index, queries, self.distinct.counts, min_samples, count
            )
            found.cores[queries] = cores
            found.distances[queries], found.rows[queries] = distances[:, :listed], rows[:, :listed]
        # Most likely the graph stores too few neighbours, rather than the data being mostly noise.
        if issparse(self.space.rows) and 2 * np.count_nonzero(found.cores == np.inf) > n:
            raise ValueError(
                f"most rows of the sparse distances have fewer than min_samples = {min_samples} "
                "neighbours, themselves included: store more, or lower min_samples"
            )
        if min_samples > 1:  # a row of zeros is as far from its copies as from any other row
            found.cores[self.space.zero_rows] = ORTHOGONAL
        return found


def queries_at_once(count: int, budget: int) -> int:
    return max(min(budget // (16 * _RANK_BYTES), _MOST_RANKS) // count, 32)


def search_cores(
    index: NeighborIndex, queries: Queries, copies: HostArray, min_samples: int, count: int
) -> Neighborhoods:
    """Core distances and the `count` nearest rows. `count` is at least `min_samples`, or n."""
    distances, rows = index.nearest(queries, count)
    ranks = np.full(len(rows), min(min_samples, count) - 1)
    if len(copied := np.unique(np.nonzero((copies > 1)[rows[:, :min_samples]])[0])):
        ranks[copied] = (np.cumsum(copies[rows[copied]], axis=1) < min_samples).sum(axis=1)
    return Neighborhoods(distances[np.arange(len(rows)), ranks], distances, rows)


def core_distances(space: Space, min_samples: int, on_stage: OnStage | None = None) -> HostArray:
    """Every row's core distance, in the metric's units."""
    check_min_samples(min_samples, len(space))
    if min_samples == 1:
        return np.zeros(len(space))
    search = DistinctIndex(space, on_stage)
    cores = search.neighborhoods(min_samples, 0).cores
    return reported(cores, space.metric)[search.distinct.inverse]


def check_min_samples(min_samples: int, n: int) -> None:
    if min_samples > n:
        raise ValueError(
            f"min_samples ({min_samples}) must be at most the number of rows (n_samples={n})"
        )
