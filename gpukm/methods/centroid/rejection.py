"""Greedy k-means++ over all the rows, in a few passes, by rejection sampling.

A row's distance to its nearest seed only falls, so the distance that a pass found stays an upper
bound. A pass *proposes* rows in proportion to that stale distance. A proposal is accepted with
probability true / stale, and is then exactly a draw of k-means++. A step accepts a few candidates,
and keeps the one that gains most on a second, independent sample drawn by distance. The next pass
comes when the proposals run out, or fewer than a tenth are accepted.

The backend works on a batch of proposals at a time: it lists the rows that each would bring nearer,
and the steps read those lists. How proposals are batched changes no result.
"""

import math
from itertools import count
from typing import NamedTuple

import numpy as np

from gpukm.backends.protocol import Array, Backend, HostArray, Measure, Pairs, Rows, center_dtype
from gpukm.backends.randomness import key_for, uniform
from gpukm.data.budget import DataShape
from gpukm.data.dataset import Dataset
from gpukm.data.sample import dense_rows, sample_rows
from gpukm.methods.centroid.cost_sample import ROW_COPIES, CostSample, Request, cost_samples
from gpukm.methods.centroid.proposals import proposals

_MOST_CANDIDATES = 16
_WINDOW = 10  # a step looks at so many proposals for each candidate that it needs
_SPARE = 4  # a pass proposes so many rows for each candidate that is still needed
_PROPOSALS_PER_SEED = 12  # the most that a pass holds, unless the even sample is larger
_GAIN_ROWS_PER_SEED = 32
_LEAST_GAIN_ROWS = 2048
_CHEAP_WORK = 2e11  # products of a candidate's value and a row's, in all; more must be earned
_WIDEST = 1024  # columns that count as work: wider rows are mostly sparse
_MOST_BATCH = 4096  # proposals
_PAIR_BYTES = 48  # as they are listed, joined and sorted
_ROW_BYTES = 128  # of a drawn row's position, cost, weight and times


class Plan(NamedTuple):
    """The sizes that decide the seeds. They follow from the shape alone, never from the budget."""

    candidates: int  # in a step
    gain_rows: int  # of the sample on which they are compared
    most_proposals: int  # in a pass

    @classmethod
    def of(cls, n: int, d: int, k: int) -> "Plan":
        # More candidates than the usual 2 + ln k make up for gains that are only estimated.
        candidates = max(2 + int(math.log(k)), min(k - 2, _MOST_CANDIDATES))
        even = sample_rows(n, d, k)
        gain_rows = min(max(_LEAST_GAIN_ROWS, _GAIN_ROWS_PER_SEED * k), even)
        # Where the work is heavy, a step has half as many pairs as a centre has in an iteration.
        pairs = max(n // 2, _CHEAP_WORK / (k * min(d, _WIDEST)))
        if (excess := candidates * gain_rows / pairs) > 1:
            candidates = max(2, int(candidates / math.sqrt(math.sqrt(excess))))
            gain_rows = max(int(pairs / candidates), min(gain_rows, _LEAST_GAIN_ROWS))
        return cls(candidates, gain_rows, max(even, _PROPOSALS_PER_SEED * k))

    def proposals(self, seeds: int) -> int:
        """How many a pass asks for, if so many seeds are still needed."""
        return min(self.candidates * (_SPARE * seeds + 2 * _WINDOW), self.most_proposals)

    @property
    def most_pairs(self) -> int:
        """In one batch's lists. A single step always fits, if its sample has the usual size."""
        return 2 * self.candidates * self.gain_rows

    def memory(self, shape: DataShape, k: int) -> int:
        """For the two samples and the lists."""
        drawn = self.gain_rows + self.proposals(k)
        rows = min(self.gain_rows, shape.n) + min(self.proposals(k), shape.n)
        lists = _PAIR_BYTES * self.most_pairs
        return int(ROW_COPIES * rows * shape.row_bytes) + _ROW_BYTES * drawn + lists


def seeds_by_rejection(
    data: Dataset, first: HostArray, k: int, measure: Measure, plan: Plan, key: int
) -> HostArray:
    """k seeds, of which `first` are given. `measure` is SQUARED or MANHATTAN."""
    seeds = first
    for number in count():
        if len(seeds) >= k:
            break
        keys = [key_for(key, name, number) for name in ("gains", "proposals", "order", "accept")]
        sizes = plan.gain_rows, plan.proposals(k - len(seeds))
        gains, pool = cost_samples(data, seeds, measure, list(map(Request, sizes, keys)))
        if gains is None or pool is None:  # there are fewer than k distinct rows
            return np.resize(seeds, (k, data.shape[1]))
        queue = _Queue(data.backend, pool, proposals(pool, keys[1], keys[2]), measure, keys[3])
        added = _Steps(data.backend, gains, queue, measure, plan, k).run(len(seeds))
        seeds = np.concatenate([seeds, added])
        del gains, pool, queue  # before the next pass takes as much memory again
    return seeds


class _Batch(NamedTuple):
    """Proposals that the seeds so far have not ruled out."""

    numbers: HostArray  # their places in the queue
    rows: Rows
    positions: HostArray
    weights: HostArray
    nearest: HostArray  # their true distances to the seeds
    thresholds: HostArray  # one is accepted if its distance is above this when its turn comes


class _Queue:
    """One pass's proposals, in order."""

    def __init__(
        self, backend: Backend, pool: CostSample, places: HostArray, measure: Measure, key: int
    ) -> None:
        self.next = 0  # the first that no step has used
        self.acceptance = 1.0  # of those last looked at
        self._backend, self._pool, self._places, self._measure = backend, pool, places, measure
        self._thresholds = uniform(key, np.arange(len(places))) * pool.costs[places]

    def batch(self, look: int, most: int, new_seeds: Array) -> _Batch | None:
        """At most `most` of the next `look` proposals. `new_seeds` are those since the pass."""
        backend, pool, span = self._backend, self._pool, slice(self.next, self.next + look)
        places = self._places[span]
        nearest = pool.costs[places]
        if len(places) and len(new_seeds):
            rows = backend.select(pool.rows, places)
            labels = backend.nearest(rows, new_seeds, self._measure)
            costs = backend.costs(rows, new_seeds, labels, self._measure)
            nearest = np.minimum(nearest, backend.to_host(costs))
        live = np.flatnonzero(self._thresholds[span] < nearest)
        if not len(live):
            return None
        self.acceptance, live = len(live) / len(places), live[:most]
        places = places[live]
        return _Batch(
            self.next + live,
            backend.select(pool.rows, places),
            pool.positions[places],
            pool.weights[places],
            nearest[live],
            self._thresholds[span][live],
        )


class _Steps:
    """The steps that one pass serves."""

    def __init__(
        self,
        backend: Backend,
        gains: CostSample,
        queue: _Queue,
        measure: Measure,
        plan: Plan,
        k: int,
    ) -> None:
        self._backend, self._queue, self._plan, self._k = backend, queue, plan, k
        self._manhattan = measure == Measure.MANHATTAN
        self._rows, self._positions = gains.rows, gains.positions
        self._weights, self._nearest = gains.unbiased_weights, gains.costs.copy()
        self._window = _WINDOW * plan.candidates

    def run(self, done: int) -> HostArray:
        """The seeds that follow the `done` earlier ones."""
        backend, queue, least = self._backend, self._queue, self._plan.candidates
        dtype, d = center_dtype(self._rows.dtype), self._rows.shape[1]
        seeds, added = backend.zeros((self._k - done, d), dtype), 0
        largest = max(least, min(self._k, _MOST_BATCH))  # as centres, they take the centres' room
        size = largest
        while added < len(seeds):
            # Seeds of one batch reject its later proposals, so it is a share of those so far.
            steps = min(1 + (done + added) // 2, 1 + 5 * (len(seeds) - added) // 4)
            size = max(least, min(size, steps * least))
            look = max(self._window, min(int(size / queue.acceptance), largest))
            batch = queue.batch(look, size, seeds[:added])
            if batch is None or not self._has_step(batch.numbers):
                break
            centers = dense_rows(backend, batch.rows, np.arange(len(batch.numbers)))
            if (lists := self._lists(batch, backend.to_device(centers), size > least)) is None:
                size //= 4
                continue
            chosen = self._choose(batch, *lists, len(seeds) - added)
            seeds[added : added + len(chosen)] = backend.to_device(centers[chosen])
            added += len(chosen)
            if 3 * max(len(each.rows) for each in lists) < self._plan.most_pairs:
                size = min(2 * size, largest)
        return np.asarray(backend.to_host(seeds[:added]))

    def _has_step(self, accepted: HostArray) -> bool:
        """Whether the window has enough candidates, given the accepted proposals' numbers."""
        last = self._plan.candidates - 1
        return len(accepted) > last and accepted[last] < self._queue.next + self._window

    def _lists(self, batch: _Batch, centers: Array, may_fail: bool) -> tuple[Pairs, Pairs] | None:
        """What each proposal would bring nearer: rows of the sample, and other proposals."""
        most = self._plan.most_pairs if may_fail else 2**31 - 1
        within = self._backend.pairs_within
        gains = within(self._rows, centers, self._nearest, self._manhattan, most)
        rivals = gains and within(batch.rows, centers, batch.nearest, self._manhattan, most)
        return None if gains is None or rivals is None else (gains, rivals)

    def _choose(self, batch: _Batch, gains: Pairs, rivals: Pairs, most: int) -> list[int]:
        """Takes steps while the batch has candidates. Returns the seeds' places in the batch."""
        owners = np.repeat(np.arange(len(batch.numbers), dtype=np.int32), np.diff(gains.offsets))
        # A candidate's own gain is known, and is left out of the estimate, which it would swamp.
        weights = self._weights[gains.rows]
        weights[self._positions[gains.rows] == batch.positions[owners]] = 0
        chosen: list[int] = []
        first = 0
        while len(chosen) < most:
            window = slice(first, first + self._window)
            accepted = first + np.flatnonzero(batch.thresholds[window] < batch.nearest[window])
            accepted = accepted[: self._plan.candidates]
            if not self._has_step(batch.numbers[accepted]):
                break
            end = int(accepted[-1]) + 1
            span = slice(gains.offsets[first], gains.offsets[end])
            saved = np.maximum(self._nearest[gains.rows[span]] - gains.distances[span], 0)
            others = np.bincount(owners[span] - first, saved * weights[span], end - first)
            own = batch.weights[accepted] * batch.nearest[accepted]
            best = int(accepted[(own + others[accepted - first]).argmax()])
            _bring_nearer(self._nearest, gains, best)
            _bring_nearer(batch.nearest, rivals, best)
            chosen.append(best)
            first, self._queue.next = end, int(batch.numbers[end - 1]) + 1
        return chosen


def _bring_nearer(nearest: HostArray, pairs: Pairs, seed: int) -> None:
    span = slice(pairs.offsets[seed], pairs.offsets[seed + 1])
    rows = pairs.rows[span]
    nearest[rows] = np.minimum(nearest[rows], pairs.distances[span])
