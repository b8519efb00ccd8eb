"""Mini-batch k-means (Sculley, 2010): each centre is the mean of the rows it has been given.

An iteration is a round of batches. Rows are drawn by position, so a stream gives the same bits.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

import numpy as np

from gpukm.backends.fixed_point import LIMB_BITS, MAX_ROWS
from gpukm.backends.protocol import Array, Block, Clusters, HostArray, Measure, Stopping, Sums
from gpukm.backends.randomness import random_bits
from gpukm.data import cosine
from gpukm.data.budget import DataShape
from gpukm.data.dataset import Dataset
from gpukm.data.parts import LocalPart
from gpukm.data.sample import SampleIndices, host_weights, subset
from gpukm.methods.centroid.labels import Labels
from gpukm.methods.centroid.lloyd import lloyd
from gpukm.methods.centroid.method import CentroidMethod
from gpukm.methods.centroid.problem import (
    Problem,
    Solution,
    better,
    clustering,
    draw_sample,
)
from gpukm.methods.centroid.starts import starts
from gpukm.methods.centroid.step import LloydStep
from gpukm.methods.kmeans.reassignment import USUAL_RATIO, drawn_rows, light_centers
from gpukm.methods.option import option
from gpukm.models.clustering import Clustering
from gpukm.run import Run
from gpukm.run.state import FitState, Iteration

_LEAST_BATCHES = 8  # in a round
_ROWS_PER_CENTER = 64  # in a round
_SMALL_SHIFT = 3e-3  # stop once a centre's squared shift in a round is this share of a row's cost
_ROUNDS_PER_PASS = 16  # the most that one pass over a stream gathers batches for
_FORGETFUL_ROUNDS = 5  # the first rounds forget earlier rows, which would hold the centres back
_USUAL_PATIENCE = 10  # the `max_no_improvement` at which a round's shift counts as it is


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """The further parameters of `MiniBatchKMeans`, which docs/migrating.md describes."""

    init_size: int | None = None
    reassignment_ratio: float = USUAL_RATIO
    max_no_improvement: int = _USUAL_PATIENCE
    compute_labels: bool = True


def batches_per_round(k: int, batch_size: int) -> int:
    return max(_LEAST_BATCHES, -(-_ROWS_PER_CENTER * k // batch_size))


@dataclass(frozen=True, kw_only=True)
class MiniBatch(CentroidMethod):
    """Approximate k-means from random batches of rows."""

    name = "minibatch"
    metrics = "euclidean", "cosine"
    runs_on_cluster = False
    center_value_bytes = 128
    checkpoint_value_bytes = 32  # the sums
    needs_sample = True  # for the variance

    batch_size: int = option("The rows of a batch.", default=1024)
    tuning: Tuning | None = None  # only `MiniBatchKMeans` sets it

    def extra_bytes(self, shape: DataShape) -> int:
        seeded_on = min((self.tuning or Tuning()).init_size or 0, shape.n)
        batch = _batch_bytes(min(self.batch_size, shape.n), shape.row_bytes)
        # Batches take the room that seeding has left.
        return _batch_bytes(seeded_on, shape.row_bytes) + max(batch - self.search_bytes(shape), 0)

    def fit(self, data: Dataset, run: Run) -> Clustering:
        # The variance is the sample's: that of all the rows would cost more than the batches do.
        problem, best = Problem.of(replace(self, tol=0), data, run), None
        variance = Dataset.of(data.backend, problem.sample).stats(variance=True).variance
        batch_size, tuning = min(self.batch_size, data.shape[0]), self.tuning or Tuning()
        seeded = isinstance(self.init, str)
        for index, start in enumerate(starts(_sampled(problem, seeded and tuning.init_size))):
            key = run.rng("batches", index)
            step = _MiniBatchStep(problem, batch_size, key, self.tol > 0, tuning)
            stopping = Stopping(min(self.max_iter, step.most_rounds), self.tol * variance)
            state = FitState(start)
            if self.max_iter:  # `partial_fit` wants only the seeds
                state = lloyd(step, state, stopping, run)
            if not 0 < tuning.reassignment_ratio <= USUAL_RATIO:
                state = replace(state, n_empty=0)  # an empty cluster then says nothing of X
            # The best of several starts is chosen on all the rows, with or without labels.
            if tuning.compute_labels or (seeded and self.n_init > 1):
                best = better(best, problem.solution(step.labels, state))
            else:
                best = _estimated(problem, state)
            del step  # and its batch, before the next start is seeded
        model = clustering(self, data, best)
        return model if tuning.compute_labels else replace(model, labels=None)


def _sampled(problem: Problem, size: int | None) -> Problem:
    """The problem that seeding sees: with a `size`, only so many of the rows."""
    data, backend = problem.data, problem.backend
    if not size or size >= data.shape[0]:
        return problem
    sample = data.gather(draw_sample(data, problem.run, size, 1))
    if problem.objective.measure == Measure.COSINE:
        sample = cosine.without_zero_rows(backend, sample)
    weights = None if sample.weights is None else host_weights(backend, sample)
    rows = replace(Dataset.of(backend, sample), weights=weights, row_bytes=data.row_bytes)
    return Problem(problem.method, rows, problem.run, replace(problem.stats, samples=[sample]))


def _estimated(problem: Problem, state: FitState) -> Solution:
    """Without the last pass: no labels, and the inertia that the sample suggests."""
    backend, sample, measure = problem.backend, problem.sample, problem.objective.measure
    centers = backend.to_device(state.centers)
    costs = backend.costs(sample.rows, centers, backend.nearest(sample.rows, centers), measure)
    weight = Fraction(len(sample)) if sample.weights is None else backend.total(sample.weights)
    inertia = backend.total(costs, sample.weights) * problem.stats.weight / weight
    if measure == Measure.COSINE:
        inertia += cosine.cost_of_zero_rows(problem.data, problem.stats.weight)
    return Solution(state, inertia, LocalPart(backend.zeros((0,), np.int32)))


class _MiniBatchStep(LloydStep):
    """One round of batches. The clusters' sums are of the rows given to them in all rounds."""

    def __init__(
        self, problem: Problem, batch_size: int, key: int, stops_early: bool, tuning: Tuning
    ) -> None:
        assert problem.data.local is not None
        super().__init__(
            problem.data,
            problem.objective,
            LocalPart(Labels(problem.data.local, problem.objective)),
        )
        self._batches_from = partial(_batches, problem, batch_size, key)
        self._key, self._stops_early, self._ratio = key, stops_early, tuning.reassignment_ratio
        # At one pace, a squared shift grows with the square of the number of batches.
        self._patience = (min(tuning.max_no_improvement, MAX_ROWS) / _USUAL_PATIENCE) ** 2
        self._per_round = batches_per_round(problem.k, batch_size)
        self._seeded_by_distance = problem.method.seeds_from_all_rows
        self.most_rounds = max(1, MAX_ROWS // (self._per_round * batch_size))  # or sums overflow

    def begin(self, start: FitState, stopping: Stopping) -> Clusters:
        self._round = len(start.history)
        self._batches = self._batches_from(
            self._round * self._per_round, _ROUNDS_PER_PASS * self._per_round
        )
        self._clusters = super().begin(start, stopping)
        if start.arrays:
            self._clusters.sums.limbs[...] = self.backend.to_device(start.arrays["sums"])
        return self._clusters

    def state_arrays(self) -> Mapping[str, HostArray]:
        return {"sums": self.backend.to_host(self._clusters.sums.limbs).copy()}

    def assign(self, clusters: Clusters) -> None:
        backend = self.backend
        # Centres of its own move after each batch, and never stop.
        moving = super().begin(
            FitState(backend.to_host(clusters.centers)), Stopping(MAX_ROWS, -1.0)
        )
        moving.sums.limbs[...] = clusters.sums.limbs
        for _ in range(self._per_round):
            batch = next(self._batches)
            labels = backend.nearest(batch.rows, moving.centers)
            backend.add_rows(batch, labels, moving.sums)
            moving.recenter()
            if moving.status().waits_for_refill:  # a later batch may yet reach that centre
                moving.refill(np.zeros(0, np.intp), np.zeros((0, self.data.shape[1])))
        self._remember(clusters.sums, moving.sums)
        if self._seeded_by_distance and self._round == 1 and self._ratio:
            self._fill_unreached(clusters.sums, moving.centers)
        if self._ratio > USUAL_RATIO and self._round <= _FORGETFUL_ROUNDS:
            self._empty_light_clusters(clusters.sums)
        costs = backend.total(backend.costs(batch.rows, moving.centers, labels), batch.weights)
        self._row_cost = float(costs) / (np.cumsum(host_weights(backend, batch))[-1] or np.inf)

    def _remember(self, sums: Sums, grown: Sums) -> None:
        """Puts this round's rows in `sums`: at first instead of earlier ones, later as well."""
        self._round += 1
        if self._round > _FORGETFUL_ROUNDS:
            sums.limbs[...] = grown.limbs
            return
        before = self.backend.to_host(sums.limbs)
        added = self.backend.to_host(grown.limbs) - before
        reached = added[:, :, -1:].any(axis=0)
        sums.limbs[...] = self.backend.to_device(np.where(reached, added, before))

    def _fill_unreached(self, sums: Sums, centers: Array) -> None:
        """A seed in a rare, far group may meet no batch. One pass then gives it all its rows."""
        limbs = self.backend.to_host(sums.limbs)
        if not (reached := limbs[:, :, -1:].any(axis=0)).all():
            assert self.data.local is not None
            labels = Labels(self.data.local, self.objective, with_sums=True)
            exact = self.backend.to_host(labels.sums_for(centers))
            sums.limbs[...] = self.backend.to_device(np.where(reached, limbs, exact))

    def _empty_light_clusters(self, sums: Sums) -> None:
        """The loop then moves them. Only in the first rounds are all weights of the same rows."""
        limbs = self.backend.to_host(sums.limbs).copy()
        masses = sum(limb[:, -1] * 2.0 ** (-LIMB_BITS * place) for place, limb in enumerate(limbs))
        limbs[:, light_centers(np.asarray(masses), self._ratio)[: self.objective.k // 2]] = 0
        sums.limbs[...] = self.backend.to_device(limbs)

    def farthest_rows(self, clusters: Clusters, count: int) -> HostArray:
        self._assigned_to = centers = self.backend.to_host(clusters.centers)
        if not self._ratio:
            return centers[:0]
        if self._ratio > USUAL_RATIO:  # at an outlier, the centre would again be light
            return drawn_rows(self.data, centers, count, self._key ^ self._round)
        return super().farthest_rows(clusters, count)

    def end_iteration(self, iteration: Iteration) -> Iteration:
        self.converged = (
            self._stops_early
            and iteration.shift * self._patience <= _SMALL_SHIFT * self._row_cost * self.objective.k
        )
        return iteration


def _batch_bytes(size: int, row_bytes: int) -> int:
    """Three copies: the last batch, and the next in pieces and joined."""
    return 3 * size * (row_bytes + 32)


def _batches(problem: Problem, size: int, key: int, first: int, most_ahead: int) -> Iterator[Block]:
    """The batches from number `first` on. A pass over a stream gathers as many as fit."""
    data, backend, ahead = problem.data, problem.backend, 1
    assert data.local is not None
    if data.local.resident is None:
        fitting = data.spare_bytes // _batch_bytes(size, data.row_bytes)
        ahead = min(max(fitting, 1), most_ahead)
    while True:
        bits = random_bits(key, np.arange(first, first + ahead)[:, None], np.arange(size))
        draws = np.sort((bits % np.uint64(data.shape[0])).astype(np.int64))
        positions = draws[0] if ahead == 1 else np.unique(draws)
        weights = None if data.weights is None else data.weights[positions]
        block = data.gather(SampleIndices(positions, weights))
        if problem.objective.measure == Measure.COSINE:
            block = cosine.unweight_zero_rows(backend, block)
        for batch in draws:
            yield block if ahead == 1 else subset(backend, block, positions.searchsorted(batch))
        first += ahead
