"""k-medoids: the centres are rows, found by swaps.

Up to a size, every row is tried against all the rows. Past it, swaps are first judged on one batch
of rows (as in OneBatchPAM), and the best candidates then on all. Only n decides which, so that the
memory limit changes the time and never the answer.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from gpukm.backends.error_bound import unit_scale
from gpukm.backends.protocol import Block, HostArray, Measure
from gpukm.backends.randomness import Purpose, key_for
from gpukm.methods import cosine
from gpukm.methods.descent import Descent, Iteration
from gpukm.methods.distance_table import Precomputed, Space, Table
from gpukm.methods.members import Members
from gpukm.methods.problem import Method, Problem, Settings, Solution
from gpukm.methods.sample import Picks, dense_rows, host_weights
from gpukm.methods.starts import starts
from gpukm.methods.swaps import Swaps
from gpukm.sources.budget import too_large
from gpukm.sources.dataset import Dataset, Here

ALL_PAIRS_ROWS = 8192
_MOST_CANDIDATES = 1 << 17
_BATCH_ROWS = 1024
_SHORTLIST = 512
_SEARCHED_VALUES = 1 << 22


@dataclass(frozen=True)
class Medoids(Method):
    metrics = {  # noqa: RUF012
        "manhattan": Measure.MANHATTAN,
        "euclidean": Measure.EUCLIDEAN,
        "cosine": Measure.COSINE,
        "precomputed": Measure.SQUARED,  # for seeding: close rows have like rows of distances
    }
    streams = spreads = False

    def solve(self, dataset: Dataset, settings: Settings) -> Iterator[Solution]:
        problem = Problem.of(dataset, replace(settings, tol=0))
        search = _Search(problem, _whole(dataset), _whole(problem.dataset))
        for start in starts(problem, measure=Measure.SQUARED):
            yield search.solution(search.descend(start))


def _whole(dataset: Dataset) -> Block:
    backend, holding = dataset.backend, dataset.local
    assert holding is not None
    if holding.kept is None:
        needed = backend.budget - holding.spare_bytes + 2 * dataset.shape[0] * dataset.row_bytes
        raise too_large("medoids", needed, backend)
    weights = None
    if any(block.weights is not None for block in holding.kept):
        weights = np.concatenate([host_weights(backend, block) for block in holding.kept])
    return Block(backend.concatenate([block.rows for block in holding.kept]), weights)


class _Search:
    def __init__(self, problem: Problem, original: Block, measured: Block) -> None:
        self._problem, self._original, self._rows = problem, original.rows, measured.rows
        self._weights: HostArray | None = measured.weights
        n, backend, settings = len(measured), problem.backend, problem.settings
        self._eligible = np.arange(n) if self._weights is None else np.flatnonzero(self._weights)
        self._budget = int(0.8 * problem.dataset.spare_bytes) - 128 * n
        self._key = key_for(settings.seed, Purpose.SWAPS)
        if settings.metric == "precomputed":
            self._matrix = _checked_matrix(backend.to_host(measured.rows))
            self._space: Space = Precomputed(self._matrix)
        else:
            scale = unit_scale(problem.survey.extent.largest, np.float64)
            dense = not hasattr(measured.rows, "indptr")
            self._space = Space(backend, measured.rows, settings.measure, scale, dense)
        self._all_pairs = (
            isinstance(self._space, Precomputed) or len(self._eligible) <= ALL_PAIRS_ROWS
        )

    def descend(self, start: HostArray) -> Descent:
        medoids = self._rows_nearest(start)
        descent = Descent(self._centers(medoids), memory={"medoids": medoids})
        descent = self._sweeps(descent, lambda medoids: Swaps(*self._first_table, medoids))
        if self._all_pairs:
            return descent
        batch_medoids = descent.memory["medoids"]

        def finishing(medoids: HostArray) -> Swaps:
            size = max(_SHORTLIST, 4 * len(medoids))
            shortlist = Swaps(*self._first_table, batch_medoids).shortlist(size)
            del self._first_table  # its memory is needed for the next
            table = Table(self._space, shortlist, self._eligible, self._budget)
            return Swaps(table, self._weights_of(self._eligible), medoids)

        return self._sweeps(replace(descent, converged=False, finished=False), finishing)

    @cached_property
    def _first_table(self) -> tuple[Table, HostArray | None]:
        rows, weights, k = self._eligible, self._weights_of(self._eligible), self._problem.k
        if self._all_pairs:
            return Table(self._space, rows, rows, self._budget), weights
        n = len(rows)
        candidates = Picks.draw(n, min(n, max(_MOST_CANDIDATES, 4 * k)), None, self._key).positions
        batch = Picks.draw(n, min(n, max(_BATCH_ROWS, 16 * k)), weights, self._key ^ 1)
        return Table(
            self._space, rows[candidates], rows[batch.positions], self._budget
        ), batch.weights

    def _weights_of(self, rows: HostArray) -> HostArray | None:
        return None if self._weights is None else self._weights[rows]

    def _sweeps(self, start: Descent, make: Callable[[HostArray], Swaps]) -> Descent:
        watch, last = self._problem.watch, len(start.history) + self._problem.stopping.max_iter
        descent, swaps = watch.begin(start), None
        while not (descent.finished or watch.stopped):
            swaps = swaps or make(descent.memory["medoids"])
            converged = not swaps.sweep()
            centers, number = self._centers(swaps.medoids), len(descent.history) + 1
            shift = float(np.square(centers.astype(np.float64) - descent.centers).sum())
            history = (*descent.history, Iteration(number, shift))
            memory = {"medoids": swaps.medoids.copy()}
            descent = Descent(centers, history, converged, converged or number >= last, 0, memory)
            watch.report(descent)
        return descent

    def _centers(self, medoids: HostArray) -> HostArray:
        return dense_rows(self._problem.backend, self._original, medoids)

    def _rows_nearest(self, centers: HostArray) -> HostArray:
        """A different row for each centre."""
        backend, (n, _), k = self._problem.backend, self._rows.shape, len(centers)
        targets, scale = (
            backend.to_device(centers),
            unit_scale(self._problem.survey.extent.largest, np.float64),
        )
        nearest, least = np.full(k, self._eligible[0]), np.full(k, np.inf, np.float32)
        step = max(1, _SEARCHED_VALUES // k)
        for start in range(0, n, step):
            rows = self._rows[start : start + step]
            table = backend.to_host(
                backend.distances(rows, targets, Measure.EUCLIDEAN, np.float32, scale)
            )
            if self._weights is not None:
                table[self._weights[start : start + step] == 0] = np.inf
            closer = table.min(axis=0) < least
            nearest[closer], least[closer] = (
                start + table.argmin(axis=0)[closer],
                table.min(axis=0)[closer],
            )
        repeats = np.setdiff1d(np.arange(k), np.unique(nearest, return_index=True)[1])
        unused = np.concatenate([np.setdiff1d(self._eligible[: 2 * k], nearest), nearest[repeats]])
        nearest[repeats] = unused[: len(repeats)]
        return nearest

    def solution(self, descent: Descent) -> Solution:
        problem, medoids = self._problem, descent.memory["medoids"]
        if isinstance(self._space, Precomputed):
            labels, inertia = self._by_matrix(medoids)
            solution = Solution(descent, inertia, Here(labels))
        else:
            centers = descent.centers
            if problem.settings.measure == Measure.COSINE:
                centers = cosine.unit_centers(problem.backend, centers)
            members = problem.dataset.parts.map(lambda holding: Members(holding, problem.objective))
            solution = problem.solution(members, Descent(centers))
            labels = solution.labels.per_row(np.asarray, medoids)
        unfilled = problem.k - len(np.unique(labels[self._eligible])) if descent.converged else 0
        return replace(
            solution, descent=replace(descent, unfilled=unfilled), medoid_indices=medoids
        )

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
