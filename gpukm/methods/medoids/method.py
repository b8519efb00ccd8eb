"""k-medoids: the centres are rows, found by swaps.

Up to ALL_PAIRS_ROWS, every row is tried against all the rows. Past that, swaps are first evaluated
on one batch of rows (as in OneBatchPAM), and the best candidates then on all. Only n decides which,
so that the memory limit changes the time and never the answer.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from gpukm.backends.error_bound import unit_scale
from gpukm.backends.protocol import Block, HostArray, Measure
from gpukm.backends.spans import spans
from gpukm.data import cosine
from gpukm.data.budget import too_large
from gpukm.data.dataset import Dataset
from gpukm.data.parts import LocalPart
from gpukm.data.sample import SampleIndices, dense_rows, host_weights
from gpukm.methods.centroid.labels import Labels
from gpukm.methods.centroid.method import CentroidMethod
from gpukm.methods.centroid.problem import Problem, Solution, better, clustering
from gpukm.methods.centroid.starts import starts
from gpukm.methods.medoids.distance_table import DistanceTable, PrecomputedDistances, RowDistances
from gpukm.methods.medoids.swaps import Swaps
from gpukm.metrics import measure_of
from gpukm.models.clustering import Clustering
from gpukm.run import Run
from gpukm.run.state import FitState, Iteration

ALL_PAIRS_ROWS = 8192
_MOST_CANDIDATES = 1 << 17
_BATCH_ROWS = 1024
_SHORTLIST = 512
_TABLE_VALUES = 1 << 22  # distances held at once


@dataclass(frozen=True, kw_only=True)
class Medoids(CentroidMethod):
    """k-medoids, whose centres are rows of X."""

    name = "medoids"
    metrics = "manhattan", "euclidean", "cosine", "precomputed"
    streams = runs_on_cluster = False

    @property
    def measure(self) -> Measure:
        return measure_of(self.metric, squared=False)

    def fit(self, data: Dataset, run: Run) -> Clustering:
        problem, best = Problem.of(replace(self, tol=0), data, run), None  # no variance is needed
        search = _Search(problem, _as_one_block(data), _as_one_block(problem.data))
        for start in starts(problem, measure=Measure.SQUARED):
            best = better(best, search.solution(search.swap_from(start)))
        return clustering(self, data, best)


def _as_one_block(data: Dataset) -> Block:
    """All the rows on the backend, with their weights on the host."""
    backend, local = data.backend, data.local
    assert local is not None
    if local.resident is None:
        needed = backend.budget - local.spare_bytes + 2 * data.shape[0] * data.row_bytes
        raise too_large("medoids", needed, backend)
    weights = None
    if any(block.weights is not None for block in local.resident):
        weights = np.concatenate([host_weights(backend, block) for block in local.resident])
    return Block(backend.concatenate([block.rows for block in local.resident]), weights)


class _Search:
    """`original` holds the rows of X, and `measured` those rows as the metric compares them."""

    def __init__(self, problem: Problem, original: Block, measured: Block) -> None:
        self._problem, self._original, self._rows = problem, original.rows, measured.rows
        self._weights: HostArray | None = measured.weights
        n, backend, method = len(measured), problem.backend, problem.method
        self._eligible = np.arange(n) if self._weights is None else np.flatnonzero(self._weights)
        self._budget = int(0.8 * problem.data.spare_bytes) - 128 * n
        self._key = problem.run.rng("swaps")
        if method.metric == "precomputed":
            self._matrix = _checked_matrix(backend.to_host(measured.rows))
            self._distances: RowDistances = PrecomputedDistances(self._matrix)
        else:
            scale = unit_scale(problem.stats.extent.largest, np.float64)
            dense = not hasattr(measured.rows, "indptr")
            self._distances = RowDistances(backend, measured.rows, method.measure, scale, dense)
        self._all_pairs = (
            isinstance(self._distances, PrecomputedDistances)
            or len(self._eligible) <= ALL_PAIRS_ROWS
        )

    def swap_from(self, start: HostArray) -> FitState:
        medoids = self._rows_nearest(start)
        state = FitState(self._centers(medoids), arrays={"medoids": medoids})
        state = self._sweeps(state, lambda medoids: Swaps(*self._first_table, medoids))
        if self._all_pairs:
            return state
        batch_medoids = state.arrays["medoids"]

        def finishing(medoids: HostArray) -> Swaps:
            """The candidates that did best on the batch, now against all the rows."""
            size = max(_SHORTLIST, 4 * len(medoids))
            shortlist = Swaps(*self._first_table, batch_medoids).shortlist(size)
            del self._first_table  # its memory is needed for the next
            table = DistanceTable(self._distances, shortlist, self._eligible, self._budget)
            return Swaps(table, self._weights_of(self._eligible), medoids)

        return self._sweeps(replace(state, converged=False, finished=False), finishing)

    @cached_property
    def _first_table(self) -> tuple[DistanceTable, HostArray | None]:
        rows, weights, k = self._eligible, self._weights_of(self._eligible), self._problem.k
        if self._all_pairs:
            return DistanceTable(self._distances, rows, rows, self._budget), weights
        n = len(rows)
        candidates = SampleIndices.draw(n, min(n, max(_MOST_CANDIDATES, 4 * k)), None, self._key)
        batch = SampleIndices.draw(n, min(n, max(_BATCH_ROWS, 16 * k)), weights, self._key ^ 1)
        chosen = rows[candidates.positions], rows[batch.positions]
        return DistanceTable(self._distances, *chosen, self._budget), batch.weights

    def _weights_of(self, rows: HostArray) -> HostArray | None:
        return None if self._weights is None else self._weights[rows]

    def _sweeps(self, start: FitState, make: Callable[[HostArray], Swaps]) -> FitState:
        """Sweeps until no swap helps. `make` is put off, as a resumed fit may not need it."""
        run, last = self._problem.run, len(start.history) + self._problem.stopping.max_iter
        state, swaps = run.resume(start), None
        while not (state.finished or run.stopped):
            swaps = swaps or make(state.arrays["medoids"])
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

    def _rows_nearest(self, centers: HostArray) -> HostArray:
        """The row nearest each centre, or another where two centres would share one."""
        backend, (n, _), k = self._problem.backend, self._rows.shape, len(centers)
        targets = backend.to_device(centers)
        scale = unit_scale(self._problem.stats.extent.largest, np.float64)
        nearest, least = np.full(k, self._eligible[0]), np.full(k, np.inf, np.float32)
        for span in spans(n, _TABLE_VALUES // k):
            table = backend.to_host(
                backend.distances(self._rows[span], targets, Measure.EUCLIDEAN, np.float32, scale)
            )
            if self._weights is not None:
                table[self._weights[span] == 0] = np.inf
            closer = table.min(axis=0) < least
            nearest[closer] = span.start + table.argmin(axis=0)[closer]
            least[closer] = table.min(axis=0)[closer]
        repeats = np.setdiff1d(np.arange(k), np.unique(nearest, return_index=True)[1])
        unused = np.concatenate([np.setdiff1d(self._eligible[: 2 * k], nearest), nearest[repeats]])
        nearest[repeats] = unused[: len(repeats)]
        return nearest

    def solution(self, state: FitState) -> Solution:
        problem, medoids = self._problem, state.arrays["medoids"]
        if isinstance(self._distances, PrecomputedDistances):
            labels, inertia = self._by_matrix(medoids)
            solution = Solution(state, inertia, LocalPart(labels))
        else:
            centers = state.centers
            if problem.objective.measure == Measure.COSINE:
                centers = cosine.unit_centers(problem.backend, centers)
            unlabelled = problem.data.parts.map(lambda local: Labels(local, problem.objective))
            solution = problem.solution(unlabelled, FitState(centers))
            labels = solution.labels.per_row(np.asarray, medoids)
        n_empty = problem.k - len(np.unique(labels[self._eligible])) if state.converged else 0
        return replace(solution, state=replace(state, n_empty=n_empty), medoid_indices=medoids)

    def _by_matrix(self, medoids: HostArray) -> tuple[HostArray, Fraction]:
        backend, distances = self._problem.backend, self._matrix[:, medoids]
        costs = backend.to_device(distances.min(axis=1), np.float64)
        weights = None if self._weights is None else backend.to_device(self._weights)
        return distances.argmin(axis=1).astype(np.int32), backend.total(costs, weights)


def _checked_matrix(matrix: HostArray) -> HostArray:
    if not isinstance(matrix, np.ndarray):
        raise ValueError("precomputed distances must be dense: a missing entry would count as 0")
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"precomputed distances must be n x n, not {matrix.shape}")
    if matrix.min() < 0:
        row, column = np.unravel_index(matrix.argmin(), matrix.shape)
        raise ValueError(f"row {row} of X has a negative distance in column {column}")
    return matrix
