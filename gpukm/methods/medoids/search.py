"""From starting medoids to a solution.

Up to ALL_PAIRS_ROWS, every row is tried against all the rows. Past that, swaps are first evaluated
on one batch of rows (as in OneBatchPAM), and the best candidates then on all. Only n decides which,
so that the memory limit changes the time and never the answer.
"""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from gpukm.backends.fixed_point import Extent
from gpukm.backends.protocol import Block, HostArray, Measure
from gpukm.data import cosine
from gpukm.data.parts import LocalPart
from gpukm.data.sample import SampleIndices, dense_rows, highest
from gpukm.methods.centroid.labels import Labels
from gpukm.methods.centroid.problem import Problem, Solution
from gpukm.methods.centroid.two_nearest import two_nearest
from gpukm.methods.medoids.alternation import Alternation
from gpukm.methods.medoids.distance_table import DistanceTable
from gpukm.methods.medoids.distances import ArcDistances, PrecomputedDistances, RowDistances
from gpukm.methods.medoids.starts import rows_nearest
from gpukm.methods.medoids.swaps import BestSwaps, Swaps
from gpukm.models.places import total_distance
from gpukm.run.state import FitState, Iteration

ALL_PAIRS_ROWS = 8192
ALGORITHMS: dict[str, type[Swaps] | type[Alternation]] = {
    "fasterpam": Swaps,
    "pam": BestSwaps,
    "alternate": Alternation,
}
_MOST_CANDIDATES = 1 << 17
_BATCH_ROWS = 1024
_SHORTLIST = 512
_PROBES = 16  # how many of the costliest rows are tried as medoids once the swaps have settled
_CLEAR_GAIN = 0.99  # if they bring the loss down to this fraction, the batch had missed them
_WORK_SHARE = 0.3  # the fraction of spare memory for temporaries; the rest caches distances


class MedoidSearch:
    """`original` holds the rows of X, and `measured` those rows as the metric compares them."""

    def __init__(
        self, problem: Problem, original: Block, measured: Block, algorithm: str, spare_bytes: int
    ) -> None:
        self._problem, self._original, self._rows = problem, original.rows, measured.rows
        self._algorithm = ALGORITHMS[algorithm]
        self._weights: HostArray | None = measured.weights
        n, backend = len(measured), problem.backend
        self._eligible = np.arange(n) if self._weights is None else np.flatnonzero(self._weights)
        self._work_bytes = int(_WORK_SHARE * spare_bytes)
        self._table_bytes = spare_bytes - self._work_bytes
        self._key = problem.run.rng("swaps")
        self._precomputed = problem.method.metric == "precomputed"
        self._pairwise = (
            PrecomputedDistances(backend.to_host(measured.rows), self._work_bytes)
            if self._precomputed
            else self._distances(problem.method.measure, problem.stats.extent)
        )
        self._all_pairs = self._precomputed or len(self._eligible) <= ALL_PAIRS_ROWS

    def _distances(self, measure: Measure, extent: Extent) -> RowDistances:
        backend, method = self._problem.backend, self._problem.method
        if method.fits_unit_vectors:
            return ArcDistances(backend, self._rows, method.metric, extent, self._work_bytes)
        return RowDistances(backend, self._rows, measure, extent, self._work_bytes)

    def rows_nearest(self, centers: HostArray) -> HostArray:
        backend = self._problem.backend
        extent = self._problem.stats.extent.merge(backend.extent(backend.to_device(centers)))
        return rows_nearest(self._distances(Measure.EUCLIDEAN, extent), centers, self._eligible)

    def descend(self, medoids: HostArray) -> FitState:
        state = FitState(self._centers(medoids), arrays={"medoids": medoids})
        if not self._problem.stopping.max_iter:
            return state
        if self._algorithm is Alternation:  # it has no use for cached distances
            return self._sweeps(state, lambda: self._against_all(self._eligible, 0))
        state = self._sweeps(state, lambda: self.table)
        if self._all_pairs:
            return state
        state = self._finish(state)
        far_rows = np.zeros(0, np.intp)
        for _ in range(self._problem.k):  # a round gives at least one medoid to far rows
            missed = np.setdiff1d(self._missed_rows(state), far_rows)
            if not len(missed):
                break
            far_rows = np.union1d(far_rows, missed)
            state = self._with_far_rows(state, far_rows)
        return state

    @cached_property
    def table(self) -> DistanceTable:
        """The table of distances on which swaps are first evaluated."""
        if self._all_pairs:
            return self._against_all(self._eligible, self._table_bytes)
        return DistanceTable(self._pairwise, *self._batch(), self._table_bytes)

    def _against_all(self, candidates: HostArray, budget: int) -> DistanceTable:
        rows = self._eligible
        weights = None if self._weights is None else self._weights[rows]
        return DistanceTable(self._pairwise, candidates, rows, weights, budget)

    def _batch(self) -> tuple[HostArray, HostArray, HostArray | None]:
        """The candidates, the rows of the batch, and their weights."""
        rows, n, k = self._eligible, len(self._eligible), self._problem.k
        weights = None if self._weights is None else self._weights[rows]
        candidates = SampleIndices.draw(n, min(n, max(_MOST_CANDIDATES, 4 * k)), None, self._key)
        batch = SampleIndices.draw(n, min(n, max(_BATCH_ROWS, 16 * k)), weights, self._key ^ 1)
        return rows[candidates.positions], rows[batch.positions], batch.weights

    def _finish(self, state: FitState) -> FitState:
        """Evaluates against all the rows the candidates that did best on the batch."""

        def table() -> DistanceTable:
            size = max(_SHORTLIST, 4 * self._problem.k)
            shortlist = Swaps(self.table, state.arrays["medoids"]).shortlist(size)
            del self.table  # its memory is needed for the next
            return self._against_all(shortlist, self._table_bytes)

        state = self._sweeps(state, table)
        self.__dict__.pop("table", None)  # a resumed fit may have skipped `table`
        return state

    def _missed_rows(self, state: FitState) -> HostArray:
        """The costliest rows, if one of them would be a better medoid, as a rare far row would."""
        if not state.converged or self._problem.run.stopped:
            return np.zeros(0, np.intp)
        medoids, rows = state.arrays["medoids"], self._eligible
        costs = two_nearest(self._pairwise.to_medoids(medoids, rows)).first_distance
        costs = costs if self._weights is None else costs * self._weights[rows]
        costliest = rows[highest(costs, _SHORTLIST)]
        swaps = Swaps(self._against_all(costliest[:_PROBES], 0), medoids)
        before = swaps.loss
        swaps.sweep()
        return costliest if swaps.loss < _CLEAR_GAIN * before else costliest[:0]

    def _with_far_rows(self, state: FitState, far_rows: HostArray) -> FitState:
        """Repeats the search on a batch that includes these rows, each with just its own weight."""
        candidates, batch, weights = self._batch()
        own = np.ones(self._pairwise.n) if self._weights is None else self._weights
        by_row = np.zeros(self._pairwise.n)
        by_row[batch] = (
            own[batch] * len(self._eligible) / len(batch) if weights is None else weights
        )
        by_row[far_rows] = own[far_rows]
        candidates, batch = np.union1d(candidates, far_rows), np.flatnonzero(by_row)
        self.table = DistanceTable(
            self._pairwise, candidates, batch, by_row[batch], self._table_bytes
        )
        return self._finish(self._sweeps(state, lambda: self.table))

    def _sweeps(self, start: FitState, table: Callable[[], DistanceTable]) -> FitState:
        """Sweeps until no swap helps. The table is lazy, as a resumed fit may not need it."""
        run, last = self._problem.run, len(start.history) + self._problem.stopping.max_iter
        state, swaps = run.resume(replace(start, converged=False, finished=False)), None
        while not (state.finished or run.stopped):
            swaps = swaps or self._algorithm(table(), state.arrays["medoids"])
            converged = not swaps.sweep()
            centers, number = self._centers(swaps.medoids), len(state.history) + 1
            shift = float(np.square(centers.astype(np.float64) - state.centers).sum())
            history = (*state.history, Iteration(number, shift))
            arrays = {"medoids": swaps.medoids.copy()}
            state = FitState(centers, history, converged, converged or number >= last, 0, arrays)
            run.report(state)
        return state

    def _centers(self, medoids: HostArray) -> HostArray:
        return dense_rows(self._problem.backend, self._original, medoids)

    def solution(self, state: FitState) -> Solution:
        problem, medoids = self._problem, state.arrays["medoids"]
        if self._precomputed:
            labels, inertia = self._by_matrix(medoids)
            solution = Solution(state, inertia, LocalPart(labels))
        else:
            centers = state.centers
            if problem.objective.measure == Measure.COSINE:
                centers = cosine.unit_centers(problem.backend, centers)
            unlabelled = problem.data.parts.map(lambda local: Labels(local, problem.objective))
            solution = problem.solution(unlabelled, FitState(centers))
            labels = solution.labels.per_row(np.asarray, medoids)
            if problem.method.fits_unit_vectors:  # that inertia is of the chords
                solution = replace(solution, inertia=self._total_of_arcs(centers, labels))
        n_empty = problem.k - len(np.unique(labels[self._eligible])) if state.converged else 0
        return replace(solution, state=replace(state, n_empty=n_empty), medoid_indices=medoids)

    def _total_of_arcs(self, centers: HostArray, labels: HostArray) -> Fraction:
        backend, metric = self._problem.backend, self._problem.method.metric
        weights = None if self._weights is None else backend.to_device(self._weights)
        on_backend = backend.to_device(centers), backend.to_device(labels)
        return total_distance(backend, Block(self._rows, weights), *on_backend, metric)

    def _by_matrix(self, medoids: HostArray) -> tuple[HostArray, Fraction]:
        backend, rows = self._problem.backend, np.arange(self._pairwise.n)
        labels, _, costs, _ = two_nearest(self._pairwise.to_medoids(medoids, rows))
        weights = None if self._weights is None else backend.to_device(self._weights)
        return labels.astype(np.int32), backend.total(backend.to_device(costs, np.float64), weights)
