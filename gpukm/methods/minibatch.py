"""Mini-batch k-means (Sculley, 2010): each centre is the mean of the rows it has been given.

An iteration is a round of batches. Rows are drawn by position, so a stream gives the same bits.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gpukm import checks
from gpukm.backends.fixed_point import MAX_ROWS
from gpukm.backends.protocol import Block, Clusters, HostArray, Measure, Stopping, Sums
from gpukm.backends.randomness import Purpose, key_for, random_bits
from gpukm.methods import cosine
from gpukm.methods.descent import Descent, Iteration
from gpukm.methods.lloyd import lloyd
from gpukm.methods.members import Members
from gpukm.methods.partition import Partition
from gpukm.methods.problem import K_MEANS_METRICS, Method, Problem, Settings, Solution
from gpukm.methods.sample import Picks, host_weights, subset
from gpukm.methods.starts import starts
from gpukm.methods.survey import survey
from gpukm.sources.dataset import Dataset, Here

_LEAST_BATCHES = 8  # in a round
_ROWS_PER_CENTER = 64  # in a round
_SETTLED = 3e-3  # a centre's squared movement in a round, as a share of a row's cost
_ROUNDS_PER_PASS = 16
_FORGETFUL_ROUNDS = 5  # rows given to centres that were still far off would hold them back


@dataclass(frozen=True)
class MiniBatch(Method):
    batch_size: int = 1024

    metrics = K_MEANS_METRICS
    spreads = False
    center_value_bytes = 128
    needs_sample = True

    def __post_init__(self) -> None:
        checks.whole_number("batch_size", self.batch_size)

    def own_bytes(self, shape: tuple[int, int], row_bytes: int, k: int) -> int:
        return _batch_bytes(min(int(self.batch_size), shape[0]), row_bytes)

    def solve(self, dataset: Dataset, settings: Settings) -> Iterator[Solution]:
        # The variance of all the rows would cost more than the batches do.
        problem = Problem.of(dataset, replace(settings, tol=0))
        variance = survey(Dataset.of(dataset.backend, problem.sample), variance=True).variance
        for run, start in enumerate(starts(problem)):
            key = key_for(settings.seed, Purpose.BATCHES, run)
            rounds = _Rounds(
                problem, min(int(self.batch_size), dataset.shape[0]), key, settings.tol > 0
            )
            stopping = Stopping(min(settings.max_iter, rounds.most), settings.tol * variance)
            yield problem.solution(
                rounds.members, lloyd(rounds, Descent(start), stopping, problem.watch)
            )


class _Rounds(Partition):
    def __init__(self, problem: Problem, batch_size: int, key: int, settles: bool) -> None:
        assert problem.dataset.local is not None
        super().__init__(
            problem.dataset,
            problem.objective,
            Here(Members(problem.dataset.local, problem.objective)),
        )
        self._batches_from = partial(_batches, problem, batch_size, key)
        self._settles = settles
        self._count = max(_LEAST_BATCHES, -(-_ROWS_PER_CENTER * problem.k // batch_size))
        self.most = max(1, MAX_ROWS // (self._count * batch_size))  # that the sums can hold

    def clusters(self, start: Descent, stopping: Stopping) -> Clusters:
        self._round = len(start.history)
        self._batches = self._batches_from(
            self._round * self._count, _ROUNDS_PER_PASS * self._count
        )
        self._clusters = super().clusters(start, stopping)
        if start.memory:
            self._clusters.sums.limbs[...] = self.backend.to_device(start.memory["sums"])
        return self._clusters

    def memory(self) -> Mapping[str, HostArray]:
        return {"sums": self.backend.to_host(self._clusters.sums.limbs).copy()}

    def reassign(self, clusters: Clusters) -> None:
        backend = self.backend
        moving = super().clusters(
            Descent(backend.to_host(clusters.centers)), Stopping(MAX_ROWS, -1.0)
        )
        moving.sums.limbs[...] = clusters.sums.limbs
        for _ in range(self._count):
            batch = next(self._batches)
            labels = backend.nearest(batch.rows, moving.centers)
            backend.add_rows(batch, labels, moving.sums)
            moving.recenter()
            if moving.status().waits_for_refill:  # a later batch may yet reach that centre
                moving.refill(np.zeros(0, np.intp), np.zeros((0, self.dataset.shape[1])))
        self._remember(clusters.sums, moving.sums)
        costs = backend.total(backend.costs(batch.rows, moving.centers, labels), batch.weights)
        self._row_cost = float(costs) / (np.cumsum(host_weights(backend, batch))[-1] or np.inf)

    def _remember(self, sums: Sums, grown: Sums) -> None:
        self._round += 1
        if self._round > _FORGETFUL_ROUNDS:
            sums.limbs[...] = grown.limbs
            return
        before = self.backend.to_host(sums.limbs)
        added = self.backend.to_host(grown.limbs) - before
        reached = added[:, :, -1:].any(axis=0)
        sums.limbs[...] = self.backend.to_device(np.where(reached, added, before))

    def farthest(self, clusters: Clusters, count: int) -> HostArray:
        self._labelled_by = self.backend.to_host(clusters.centers)
        return super().farthest(clusters, count)

    def record(self, iteration: Iteration) -> Iteration:
        self.settled = (
            self._settles and iteration.shift <= _SETTLED * self._row_cost * self.objective.k
        )
        return iteration


def _batch_bytes(size: int, row_bytes: int) -> int:
    """Three copies: the last batch, and the next in pieces and joined."""
    return 3 * size * (row_bytes + 32)


def _batches(problem: Problem, size: int, key: int, first: int, most_ahead: int) -> Iterator[Block]:
    """The batches from this one on. A pass over a stream gathers as many as fit."""
    dataset, backend, ahead = problem.dataset, problem.backend, 1
    assert dataset.local is not None
    if dataset.local.kept is None:
        fitting = dataset.spare_bytes // _batch_bytes(size, dataset.row_bytes)
        ahead = min(max(fitting, 1), most_ahead)
    while True:
        bits = random_bits(key, np.arange(first, first + ahead)[:, None], np.arange(size))
        draws = np.sort((bits % np.uint64(dataset.shape[0])).astype(np.int64))
        positions = draws[0] if ahead == 1 else np.unique(draws)
        weights = None if dataset.weights is None else dataset.weights[positions]
        block = Picks(positions, weights).gather(dataset)
        if problem.objective.measure == Measure.COSINE:
            block = cosine.weighted_by_direction(backend, block)
        for batch in draws:
            yield block if ahead == 1 else subset(backend, block, positions.searchsorted(batch))
        first += ahead
