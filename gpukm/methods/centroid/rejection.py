"""Greedy k-means++ over all the rows, in a few passes, by rejection sampling.

A row's distance to its nearest seed only falls, so the distance that a pass found stays an upper
bound. A pass *proposes* rows in proportion to that stale distance. A proposal is accepted with
probability true / stale, and is then exactly a draw of k-means++. A step accepts a few candidates,
and keeps the one that gains most on the pass's sample, which was drawn by distance too. The next
pass comes when the proposals run out, or too few are accepted: a tenth, unless k is small.

The backend works on a batch of proposals at a time: it lists the rows that each would bring nearer,
and the steps read those lists. How proposals are batched changes no result.
"""

from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from gpukm.backends import host_beside
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.numpy.seeding_steps import StepRule, Targets
from gpukm.backends.protocol import Array, Backend, HostArray, Measure, Pairs, Rows, center_dtype
from gpukm.backends.randomness import key_for, uniform
from gpukm.data.dataset import Dataset
from gpukm.methods.centroid.cost_sample import Collector, CostSample, cost_sample, nearest_costs
from gpukm.methods.centroid.proposals import proposals
from gpukm.methods.centroid.seeding_plan import PAIR_BYTES, SeedingPlan

_MOST_BATCH = 4096  # proposals


def seeding_measure(measure: Measure) -> Measure:
    """The distance by which seeds are drawn, in a fit whose cost is `measure`."""
    return Measure.MANHATTAN if measure == Measure.MANHATTAN else Measure.SQUARED


def first_collector(data: Dataset, k: int, key: int) -> Collector:
    """A collector with which the pass that validates X can draw seeding's first sample."""
    return Collector(SeedingPlan.of(*data.shape, k).sample_size(k - 1), _sample_key(key, 0))


def _sample_key(key: int, number: int) -> int:
    return key_for(key, "proposals", number)


def seeds_by_rejection(
    data: Dataset,
    first: HostArray,
    k: int,
    measure: Measure,
    plan: SeedingPlan,
    key: int,
    collected: Collector | None = None,
) -> HostArray:
    """k seeds, beginning with `first`. `collected` takes the place of the first pass."""
    backend, measure = data.backend, seeding_measure(measure)
    with host_beside(backend) as host:
        seeds = _Seeds(backend, host, first, k, measure)
        for number in count():
            if seeds.count == k:
                break
            size = plan.sample_size(k - seeds.count)
            if collected is not None and number == 0:
                sample = collected.sample(backend)
            else:
                costs = partial(nearest_costs, measure)
                sample = cost_sample(data, costs, seeds.on_host(), size, _sample_key(key, number))
            if sample is None:  # there are fewer than k distinct rows
                return np.resize(seeds.on_host(), (k, data.shape[1]))
            _use_sample(seeds, sample, size, plan, key_for(key, "steps", number))
            del sample  # before the next pass takes as much memory again
    return seeds.on_host()


class _Seeds:
    """Room for k seeds on the backend, of which `count` are chosen."""

    def __init__(
        self, backend: Backend, host: NumpyBackend, first: HostArray, k: int, measure: Measure
    ) -> None:
        self.backend, self.k, self.measure, self.count = backend, k, measure, 0
        self._rows = backend.zeros((k, first.shape[1]), first.dtype)
        self.add(first)
        self.search = backend.pair_search(measure == Measure.MANHATTAN)
        self.host = host

    def add(self, rows: Array) -> None:
        self._rows[self.count : self.count + len(rows)] = self.backend.to_device(rows)
        self.count += len(rows)

    def on_host(self) -> HostArray:
        return np.asarray(self.backend.to_host(self._rows[: self.count]))

    def refreshed(self, rows: Rows, stale: HostArray, since: int) -> HostArray:
        """The rows' distances to the seeds, given those to the first `since`."""
        if since == self.count:
            return stale.copy()
        costs = nearest_costs(self.measure, self.backend, rows, self._rows[since : self.count])
        return np.asarray(np.minimum(stale, self.backend.to_host(costs)))


def _use_sample(seeds: _Seeds, sample: CostSample, size: int, plan: SeedingPlan, key: int) -> None:
    """Adds as many seeds as one pass's sample allows. `size` is that sample's target size."""
    queue, since = _Queue(seeds, sample, plan, key), seeds.count
    while seeds.count < seeds.k:
        end, gain_rows = plan.stage(seeds.count, seeds.k)
        gains = sample.reduced(seeds.backend, size / gain_rows, key_for(key, "gains"))
        seeds.search.keep(gains.rows, plan.candidates * (end - seeds.count))
        _Stage(seeds, gains, since, queue, plan).run(end)
        seeds.search.keep(None)
        if seeds.count < end:
            return
        del gains


class _Batch(NamedTuple):
    """Proposals that the seeds so far have not ruled out."""

    numbers: HostArray  # their indices in the queue
    rows: Rows
    positions: HostArray
    weights: HostArray
    nearest: HostArray  # their true distances to the seeds
    thresholds: HostArray  # each is accepted if, at its turn, its distance is above this


class _Queue:
    """One pass's proposals, in order."""

    def __init__(self, seeds: _Seeds, sample: CostSample, plan: SeedingPlan, key: int) -> None:
        self.next = 0  # the first proposal that no step has used
        self.acceptance = 1.0  # the acceptance rate of the last batch
        self._seeds, self._since, self._plan = seeds, seeds.count, plan
        self._sample, self._places = sample, proposals(sample, key_for(key, "order"))
        chances = uniform(key_for(key, "accept"), np.arange(len(self._places)))
        self._thresholds = chances * sample.costs[self._places]

    def batch(self, look: int, most: int) -> _Batch | None:
        """Up to `most` survivors among the next `look` proposals; None if too few for a step."""
        backend, sample = self._seeds.backend, self._sample
        span = slice(self.next, self.next + look)
        if not len(places := self._places[span]):
            return None
        rows = backend.select(sample.rows, places)
        nearest = self._seeds.refreshed(rows, sample.costs[places], self._since)
        live = np.flatnonzero(self._thresholds[span] < nearest)
        if np.count_nonzero(live < self._plan.window) < self._plan.candidates:
            return None
        self.acceptance, live = len(live) / len(places), live[:most]
        places = places[live]
        return _Batch(
            self.next + live,
            backend.select(rows, live),
            sample.positions[places],
            sample.weights[places],
            nearest[live],
            self._thresholds[span][live],
        )


class _Stage:
    """Steps that estimate gains on one subsample, whose costs are those at `since` seeds."""

    def __init__(
        self, seeds: _Seeds, gains: CostSample, since: int, queue: _Queue, plan: SeedingPlan
    ) -> None:
        self._seeds, self._queue, self._plan = seeds, queue, plan
        self._rows, self._positions = gains.rows, gains.positions
        self._weights, room = gains.unbiased_weights, seeds.backend.batch_bytes
        self._most_pairs = max(plan.most_pairs, room // (2 * PAIR_BYTES))
        self._nearest = seeds.refreshed(gains.rows, gains.costs, since)

    def run(self, end: int) -> None:
        """Adds seeds until there are `end`, or another pass is due."""
        seeds, queue, least = self._seeds, self._queue, self._plan.candidates
        backend, d, dtype = seeds.backend, self._rows.shape[1], center_dtype(self._rows.dtype)
        # Cap a batch at the memory of the k centres, or at the spare values if they are more.
        spare = max(self._plan.spare_values, backend.batch_bytes // (8 * dtype.itemsize)) // d
        # A batch's seeds reject its later proposals, so it should add only about half as many as
        # there are. But on a GPU, listing more pairs costs less than waiting for more batches.
        growth, surplus, length = (6, 1.5, 2) if backend.batch_bytes else (0.5, 1.25, 1)
        cap = largest = max(least, min(max(seeds.k, spare), length * _MOST_BATCH))
        while seeds.count < end:
            steps = 1 + int(min(growth * seeds.count, surplus * (end - seeds.count)))
            size = max(least, min(cap, steps * least))
            look = max(self._plan.window, min(int(size / queue.acceptance), largest))
            if (batch := queue.batch(look, size)) is None:
                return
            centers = backend.take(batch.rows, np.arange(len(batch.numbers)))
            centers = backend.to_device(centers, dtype)
            # For each proposal, the gain rows and the other proposals that it would bring nearer.
            most = self._most_pairs if size > least else 2**31 - 1
            lists = seeds.search.find(centers, self._nearest, batch.rows, batch.nearest, most)
            if lists is None:
                cap = size // 4
                continue
            chosen = self._choose(batch, *lists, end - seeds.count)
            seeds.add(backend.take(centers, chosen))
            is_cheap = 3 * max(len(each.rows) for each in lists) < self._most_pairs
            cap = min(int(max(growth, 2) * size), largest) if is_cheap else size

    def _choose(self, batch: _Batch, gains: Pairs, rivals: Pairs, most: int) -> HostArray:
        """Takes greedy steps while the batch has candidates. Returns the chosen seeds' indices."""
        chosen, self._queue.next = self._seeds.host.greedy_steps(
            Targets(self._positions, self._weights, self._nearest, gains),
            Targets(batch.positions, batch.weights, batch.nearest, rivals),
            batch.numbers,
            batch.thresholds,
            StepRule(self._plan.candidates, self._plan.window, most),
            self._queue.next,
        )
        return chosen
