"""Fast and exact k-means out of core, after Goswami, Jin and Agrawal (2004).

One pass serves every iteration whose centres stay near one of its *anchors* (see anchors.py). Those
iterations are replayed in memory, from the boundary rows and the stable rows' sums. The first pass
takes its anchors from a trial run on a sample. A later pass takes the current centres, and the path
that the last pass's rows forecast for them. A poor forecast costs extra passes, and never changes
the result.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gpukm import checks
from gpukm.backends.protocol import Array, Block, Clusters, HostArray, Stopping
from gpukm.data.budget import DataShape
from gpukm.data.dataset import Dataset
from gpukm.data.local import LocalData
from gpukm.data.parts import LocalPart
from gpukm.data.sample import host_weights
from gpukm.methods.centroid.labels import Labels, LabelsWithBounds
from gpukm.methods.centroid.lloyd import lloyd
from gpukm.methods.centroid.method import CentroidMethod
from gpukm.methods.centroid.problem import Problem, better, clustering
from gpukm.methods.centroid.starts import starts
from gpukm.methods.centroid.step import LloydStep, LocalStep
from gpukm.methods.fekm.anchors import Anchors, PassResult, anchored_pass, drifts
from gpukm.methods.option import option
from gpukm.metrics import SPHERES
from gpukm.models.clustering import Clustering
from gpukm.run import Run
from gpukm.run.monitor import Monitor
from gpukm.run.state import FitState, Iteration

_TRIAL_ROWS_PER_CENTER = 64
_LEAST_TRIAL_ROWS = 8192
_MOST_ANCHORS = 24
_SPACING = 0.5  # the forecast gets a new anchor once it strays this fraction of the allowance
_AIM = 0.93  # the fraction of the boundary's capacity to plan for, as the estimate is rough
_LEAST_FORECAST = 8  # iterations
_WILD_STEP = 30  # a step of this many allowances is too large to forecast to within one
_MOST_WIDENING = 4.0  # the most that the confidence radii grow, if few rows are near a boundary


@dataclass(frozen=True, kw_only=True)
class Fekm(CentroidMethod):
    """Exact k-means, with the bits of "lloyd", in fewer reads of X."""

    name = "fekm"
    metrics = "euclidean", "cosine", *SPHERES
    takes_sparse = False
    center_value_bytes = 192

    sample_size: int | None = option("The rows of the trial run.", default=None)
    radius_factor: float = option(
        "The trial's confidence radius, as a share of a cluster's radius.", default=0.05
    )
    max_boundary: float = option(
        "The largest share of the rows to keep in memory.", default=0.2, check=checks.share
    )

    def extra_bytes(self, shape: DataShape) -> int:
        return 2 * min(self.sample_size or 0, shape.n) * shape.row_bytes

    def fit(self, data: Dataset, run: Run) -> Clustering:
        usual = max(_LEAST_TRIAL_ROWS, _TRIAL_ROWS_PER_CENTER * self.k)
        room = min(self.max_boundary * data.shape[0], data.spare_bytes / 8 / data.row_bytes)
        trial_rows = self.sample_size or max(1, int(min(usual, room)))
        problem, best = Problem.of(self, data, run, second_sample=trial_rows), None
        for start in starts(problem):
            step = _FekmStep(problem, self)
            state = lloyd(step, FitState(start), problem.stopping, run)
            step.replay = None  # its memory is needed for the last pass
            state = replace(state, history=_with_bought(state.history))
            best = better(best, problem.solution(step.labels, state))
        return clustering(self, data, best)


def _with_bought(history: tuple[Iteration, ...]) -> tuple[Iteration, ...]:
    """Notes, at each iteration that began with a pass, how many iterations that pass served."""
    steps, end = list(history), len(history)
    for index in reversed(range(len(steps))):
        if steps[index].boundary_share is not None:
            steps[index], end = replace(steps[index], bought=end - index), index
    return tuple(steps)


class _ReplayStep(LloydStep):
    """Assigns only the boundary rows, and adds the stable rows' sums at the nearest anchor.

    That is exact near an anchor, and elsewhere a guess that is good for forecasts.
    """

    def __init__(self, problem: Problem, anchors: Anchors, found: PassResult) -> None:
        backend = problem.backend
        self.anchors = anchors._replace(scale=found.scale)
        self._totals = found.totals
        self._stable: dict[int, Array] = {}
        blocks = [
            Block(
                backend.to_device(block.rows),
                None if block.weights is None else backend.to_device(block.weights),
            )
            for block in found.boundary
        ]
        local = LocalData(
            backend,
            (sum(map(len, blocks)), problem.data.shape[1]),
            problem.data.dtype,
            blocks,
        )
        self.boundary = LabelsWithBounds(local, problem.objective, with_sums=True)
        super().__init__(problem.data, problem.objective, LocalPart(self.boundary))

    def assign(self, clusters: Clusters) -> None:
        index, _ = self.anchors.nearest(self.backend.to_host(clusters.centers))
        if index not in self._stable:
            total = self.backend.to_device(self._totals[index])
            self._stable = {index: total - self.boundary.sums_for(self.anchors.centers[index])}
        clusters.sums.limbs[...] = self._stable[index] + self.boundary.sums_for(clusters.centers)


class _FekmStep(LloydStep):
    """Reads the rows only when the centres have left the last pass's anchors behind."""

    def __init__(self, problem: Problem, options: Fekm) -> None:
        data, objective = problem.data, problem.objective
        labels = data.parts.map(partial(Labels, objective=objective, with_sums=True))
        super().__init__(data, objective, labels)
        self.replay: _ReplayStep | None = None
        self._problem, self._options = problem, options
        self._trial = problem.stats.samples[-1]
        self._new_share: float | None = None
        self._served = 0  # iterations since the last pass
        (n, d), k, spare = data.shape, problem.k, max(data.spare_bytes, 0)
        anchor_bytes = 32 * int(np.prod(objective.sum_format.shape(k, d)))
        self._most_anchors = min(max(spare // 8 // anchor_bytes, 1), _MOST_ANCHORS)
        row_bytes = data.row_bytes + self.backend.state_bytes(d, data.dtype, k) + 16
        self._share = min(options.max_boundary, 0.7 * spare / row_bytes / n)

    def begin(self, start: FitState, stopping: Stopping) -> Clusters:
        self._stopping = stopping
        return super().begin(start, stopping)

    def assign(self, clusters: Clusters) -> None:
        self._assigned_to = centers = self.backend.to_host(clusters.centers).copy()
        if self.replay is None or not self.replay.anchors.nearest(centers)[1]:
            anchors = (
                self._from_trial(centers)
                if self.replay is None
                else self._from_replay(self.replay, centers)
            )
            self.replay = None  # its memory is needed for the next
            found = self.labels.reduce(
                partial(anchored_pass, anchors, self._share), PassResult.merge
            )
            self.replay, self._served = _ReplayStep(self._problem, anchors, found), 0
            self._new_share = self.replay.boundary.local.shape[0] / self.data.shape[0]
        self.replay.assign(clusters)

    def end_iteration(self, iteration: Iteration) -> Iteration:
        share, self._new_share = self._new_share, None
        self._served += 1
        self._stopping = self._stopping._replace(max_iter=self._stopping.max_iter - 1)
        return replace(iteration, boundary_share=share)

    def _forecast(self, step: LloydStep, centers: HostArray, iterations: int) -> list[HostArray]:
        """The path that the centres would take if `step`'s rows were all the rows."""
        path = [centers]
        if (count := min(iterations, self._stopping.max_iter - 1)) and self._most_anchors > 1:
            monitor = Monitor(lambda each: path.append(each.centers))  # type: ignore[arg-type]
            lloyd(step, FitState(centers), self._stopping._replace(max_iter=count), monitor)
        return path

    def _from_trial(self, centers: HostArray) -> Anchors:
        """The first pass's anchors: the paper's, unless they would keep too many boundary rows."""
        trial = LocalStep(Dataset.of(self.backend, self._trial), self.objective)
        path = self._forecast(trial, centers, 4 * _MOST_ANCHORS)
        radii = self._confidence_radii(path[-1])
        published = self._along(path, radii + radii.max(), 1.0)
        anchors = self._affordable(published._replace(scale=_MOST_WIDENING))
        return anchors if anchors.scale >= 1 else self._at_centers(centers)

    def _confidence_radii(self, centers: HostArray) -> HostArray:
        """A fraction of each cluster's RMS radius, and twice the error of the sample's mean."""
        backend, rows, k = self.backend, self._trial.rows, len(centers)
        targets, weights = backend.to_device(centers), host_weights(backend, self._trial)
        labels = backend.nearest(rows, targets)
        costs = backend.to_host(backend.costs(rows, targets, labels))
        labels = backend.to_host(labels)
        mass = np.bincount(labels, weights, k)
        radii = np.sqrt(np.bincount(labels, costs * weights, k) / np.where(mass > 0, mass, 1))
        error = 2 / np.sqrt(np.maximum(np.bincount(labels, minlength=k), 1))
        return np.asarray(np.maximum(radii * (self._options.radius_factor + error), 1e-200))

    def _at_centers(self, centers: HostArray) -> Anchors:
        """One anchor at these centres, with the largest allowance whose boundary rows fit."""
        return self._affordable(Anchors([centers], np.ones(len(centers)), 1e200))

    def _from_replay(self, replay: _ReplayStep, centers: HostArray) -> Anchors:
        """A later pass's anchors, along the path that the last pass's rows forecast."""
        path = self._forecast(replay, centers, max(_LEAST_FORECAST, 2 * self._served))
        staying = self._at_centers(centers)
        if (drifts(path[:2][-1], centers) > _WILD_STEP * staying.scale).any():
            return staying
        return self._affordable(self._along(path, staying.radii, staying.scale))

    def _along(self, path: list[HostArray], radii: HostArray, scale: float) -> Anchors:
        """Anchors along a path, a new one wherever it strays too far from the last."""
        chosen = path[:1]
        for centers in path[1:]:
            if (drifts(centers, chosen[-1]) > _SPACING * scale * radii).any():
                chosen.append(centers)
        first_is_exact = len(chosen) > 1 and chosen[1] is path[1]
        return Anchors(chosen[: self._most_anchors], radii, scale, first_is_exact)

    def _affordable(self, anchors: Anchors) -> Anchors:
        """The anchors, with a scale so low that the boundary rows fit, judging by the sample."""
        backend = self.backend
        assignment = backend.assignment(
            self._trial, self.objective.k, prune=True, reserve=anchors.reserve
        )
        scores = anchors.on(backend).scores(backend, assignment)
        affordable = np.sort(scores)[int(_AIM * self._share * len(scores))]
        return anchors._replace(scale=min(anchors.scale, float(affordable)))
