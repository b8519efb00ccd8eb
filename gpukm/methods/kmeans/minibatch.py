"""Mini-batch k-means (Sculley, 2010): each centre is the mean of the rows it has been given.

One iteration of Lloyd's loop is a *round*: at least 8 batches, with at least 64 rows per centre.
A batch's row numbers are a hash of its own number, so streamed rows give the same bits.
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
from gpukm.metrics import SPHERES
from gpukm.models.clustering import Clustering
from gpukm.run import Run
from gpukm.run.state import FitState, Iteration

_LEAST_BATCHES = 8  # in a round
_ROWS_PER_CENTER = 64  # in a round
_SMALL_SHIFT = 3e-3  # stop once a round's squared shift per centre <= this x the mean cost of a row
_ROUNDS_PER_PASS = 16  # one pass over streamed rows gathers the batches of up to so many rounds
# Each of the first rounds restarts the sums, as rows assigned to poor centres would slow them down.
_WARM_UP_ROUNDS = 5
_USUAL_PATIENCE = 10  # scikit-learn's default `max_no_improvement`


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
    metrics = "euclidean", "cosine", *SPHERES
    runs_on_cluster = False
    center_value_bytes = 128
    checkpoint_value_bytes = 32  # a checkpoint also holds the running sums
    needs_sample = True  # for the variance

    batch_size: int = option("The rows of a batch.", default=1024)
    tuning: Tuning | None = None  # only `MiniBatchKMeans` sets it

    def extra_bytes(self, shape: DataShape) -> int:
        seeded_on = min((self.tuning or Tuning()).init_size or 0, shape.n)
        batch = _batch_bytes(min(self.batch_size, shape.n), shape.row_bytes)
        # Batches reuse the memory that seeding frees, so only the excess counts.
        return _batch_bytes(seeded_on, shape.row_bytes) + max(batch - self.search_bytes(shape), 0)

    def fit(self, data: Dataset, run: Run) -> Clustering:
        # `tol` is relative to the sample's variance, as that of all the rows is slow to compute.
        problem, best = Problem.of(replace(self, tol=0), data, run), None
        variance = Dataset.of(data.backend, problem.sample).stats(variance=True).variance
        batch_size, tuning = min(self.batch_size, data.shape[0]), self.tuning or Tuning()
        seeded = isinstance(self.init, str)
        seeding = _seeding_problem(problem, tuning.init_size if seeded else None)
        for index, start in enumerate(starts(seeding)):
            key = run.rng("batches", index)
            step = _MiniBatchStep(problem, batch_size, key, self.tol > 0, tuning)
            stopping = Stopping(min(self.max_iter, step.most_rounds), self.tol * variance)
            state = FitState(start)
            if self.max_iter:  # `partial_fit` wants only the seeds
                state = lloyd(step, state, stopping, run)
            if not 0 < tuning.reassignment_ratio <= USUAL_RATIO:
                state = replace(state, n_empty=0)  # so no warning of too few distinct rows
            # The best of several starts is chosen on all the rows, with or without labels.
            if tuning.compute_labels or (seeded and self.n_init > 1):
                best = better(best, problem.solution(step.labels, state))
            else:
                best = _unlabelled_solution(problem, state)
            del step  # frees its last batch before the next start is seeded
        model = clustering(self, data, best)
        return model if tuning.compute_labels else replace(model, labels=None)


def _seeding_problem(problem: Problem, size: int | None) -> Problem:
    """The problem restricted to a sample of `size` rows, if a size is given."""
    data, backend = problem.data, problem.backend
    if not size or size >= data.shape[0]:
        return problem
    sample = data.gather(draw_sample(data, problem.run, size, 1))
    if problem.objective.measure == Measure.COSINE:
        sample = cosine.without_zero_rows(backend, sample)
    weights = None if sample.weights is None else host_weights(backend, sample)
    rows = replace(Dataset.of(backend, sample), weights=weights, row_bytes=data.row_bytes)
    return Problem(problem.method, rows, problem.run, replace(problem.stats, samples=[sample]))


def _unlabelled_solution(problem: Problem, state: FitState) -> Solution:
    """Skips the final pass over X, and estimates the inertia from the sample."""
    backend, sample, measure = problem.backend, problem.sample, problem.objective.measure
    centers = backend.to_device(state.centers)
    costs = backend.costs(sample.rows, centers, backend.nearest(sample.rows, centers), measure)
    weight = Fraction(len(sample)) if sample.weights is None else backend.total(sample.weights)
    inertia = backend.total(costs, sample.weights) * problem.stats.weight / weight
    if measure == Measure.COSINE:
        inertia += cosine.cost_of_zero_rows(problem.data, problem.stats.weight)
    return Solution(state, inertia, LocalPart(backend.zeros((0,), np.int32)))


class _MiniBatchStep(LloydStep):
    """One round of batches. After the warm-up, the clusters' sums accumulate over the rounds."""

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
        # A centre that drifts steadily for p times as many batches has p² times the squared shift.
        self._patience = (min(tuning.max_no_improvement, MAX_ROWS) / _USUAL_PATIENCE) ** 2
        self._per_round = batches_per_round(problem.k, batch_size)
        self._seeded_by_distance = problem.method.seeds_from_all_rows
        self.most_rounds = max(1, MAX_ROWS // (self._per_round * batch_size))  # sums hold no more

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
        # A working copy of the clusters, whose centres move after each batch and never converge.
        moving = super().begin(
            FitState(backend.to_host(clusters.centers)), Stopping(MAX_ROWS, -1.0)
        )
        moving.sums.limbs[...] = clusters.sums.limbs
        for _ in range(self._per_round):
            batch = next(self._batches)
            labels = backend.nearest(batch.rows, moving.centers)
            backend.add_rows(batch, labels, moving.sums)
            moving.recenter()
            if moving.status().waits_for_refill:  # an empty cluster stays: it may get rows later
                moving.refill(np.zeros(0, np.intp), np.zeros((0, self.data.shape[1])))
        self._update_sums(clusters.sums, moving.sums)
        if self._seeded_by_distance and self._round == 1 and self._ratio:
            self._sum_missed_clusters(clusters.sums, moving.centers)
        if self._ratio > USUAL_RATIO and self._round <= _WARM_UP_ROUNDS:
            self._empty_small_clusters(clusters.sums)
        costs = backend.total(backend.costs(batch.rows, moving.centers, labels), batch.weights)
        self._row_cost = float(costs) / (np.cumsum(host_weights(backend, batch))[-1] or np.inf)

    def _update_sums(self, sums: Sums, grown: Sums) -> None:
        """`grown` = `sums` + this round's rows. In the warm-up, a cluster keeps only the latter."""
        self._round += 1
        if self._round > _WARM_UP_ROUNDS:
            sums.limbs[...] = grown.limbs
            return
        before = self.backend.to_host(sums.limbs)
        added = self.backend.to_host(grown.limbs) - before
        has_rows = added[:, :, -1:].any(axis=0)
        sums.limbs[...] = self.backend.to_device(np.where(has_rows, added, before))

    def _sum_missed_clusters(self, sums: Sums, centers: Array) -> None:
        """A small, remote cluster may have no row in any batch. One pass over X sums its rows."""
        limbs = self.backend.to_host(sums.limbs)
        if not (has_rows := limbs[:, :, -1:].any(axis=0)).all():
            assert self.data.local is not None
            labels = Labels(self.data.local, self.objective, with_sums=True)
            exact = self.backend.to_host(labels.sums_for(centers))
            sums.limbs[...] = self.backend.to_device(np.where(has_rows, limbs, exact))

    def _empty_small_clusters(self, sums: Sums) -> None:
        """So that the loop moves their centres. Only in the warm-up are the weights comparable."""
        limbs = self.backend.to_host(sums.limbs).copy()
        masses = sum(limb[:, -1] * 2.0 ** (-LIMB_BITS * place) for place, limb in enumerate(limbs))
        limbs[:, light_centers(np.asarray(masses), self._ratio)[: self.objective.k // 2]] = 0
        sums.limbs[...] = self.backend.to_device(limbs)

    def farthest_rows(self, clusters: Clusters, count: int) -> HostArray:
        self._assigned_to = centers = self.backend.to_host(clusters.centers)
        if not self._ratio:
            return centers[:0]
        if self._ratio > USUAL_RATIO:  # the farthest row would again give a small cluster
            return drawn_rows(self.data, centers, count, self._key ^ self._round)
        return super().farthest_rows(clusters, count)

    def end_iteration(self, iteration: Iteration) -> Iteration:
        self.converged = (
            self._stops_early
            and iteration.shift * self._patience <= _SMALL_SHIFT * self._row_cost * self.objective.k
        )
        return iteration


def _batch_bytes(size: int, row_bytes: int) -> int:
    """Three batches: the current one, the next one's pieces, and those pieces joined."""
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
