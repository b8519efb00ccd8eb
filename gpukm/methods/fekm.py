"""Fast and exact k-means out of core, after Goswami, Jin and Agrawal (2004).

A pass serves every iteration whose centres stay near one of its anchors; those are replayed in
memory, from the boundary rows and the stable rows' sums. The first pass anchors on a trial run on
a sample. Each later one anchors on the exact centres, and on where the last pass's rows say that
they are heading. A poor forecast costs passes, and never exactness.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gpukm import checks
from gpukm.backends.protocol import Array, Block, Clusters, HostArray, Stopping
from gpukm.methods.anchors import Anchors, Harvest, drifts, harvest
from gpukm.methods.descent import Descent, Iteration, Watch
from gpukm.methods.lloyd import lloyd
from gpukm.methods.members import BoundedMembers, Members
from gpukm.methods.partition import LocalPartition, Partition
from gpukm.methods.problem import K_MEANS_METRICS, Method, Problem, Settings, Solution
from gpukm.methods.sample import host_weights
from gpukm.methods.starts import starts
from gpukm.sources.dataset import Dataset, Here
from gpukm.sources.holding import Holding

_TRIAL_ROWS_PER_CENTER = 64
_LEAST_TRIAL_ROWS = 8192
_MOST_ANCHORS = 24
_SPACING = 0.5  # of the allowance: how far the forecast may stray from an anchor
_AIM = 0.93  # of the boundary's capacity, as the sample's estimate of it is rough
_LEAST_FORECAST = 8
_WILD_STEP = 30  # times the allowance: no forecast of such a step lands within it
_MOST_WIDENING = 4.0  # of the confidence radii, where few rows are near a boundary


@dataclass(frozen=True)
class Fekm(Method):
    sample_size: int | None = None
    radius_factor: float = 0.05
    max_boundary: float = 0.2

    metrics = K_MEANS_METRICS
    takes_sparse = False
    center_value_bytes = 192

    def __post_init__(self) -> None:
        if self.sample_size is not None:
            checks.whole_number("sample_size", self.sample_size)
        checks.non_negative("radius_factor", self.radius_factor)
        checks.share("max_boundary", self.max_boundary)

    def own_bytes(self, shape: tuple[int, int], row_bytes: int, k: int) -> int:
        return 2 * min(int(self.sample_size or 0), shape[0]) * row_bytes

    def solve(self, dataset: Dataset, settings: Settings) -> Iterator[Solution]:
        usual = max(_LEAST_TRIAL_ROWS, _TRIAL_ROWS_PER_CENTER * settings.k)
        room = min(
            self.max_boundary * dataset.shape[0], dataset.spare_bytes / 8 / dataset.row_bytes
        )
        size = self.sample_size or max(1, int(min(usual, room)))
        problem = Problem.of(dataset, settings, trial_rows=int(size))
        for start in starts(problem):
            partition = _Replayed(problem, self)
            descent = lloyd(partition, Descent(start), problem.stopping, problem.watch)
            partition.replay = None
            yield problem.solution(
                partition.members, replace(descent, history=_with_yields(descent.history))
            )


def _with_yields(history: tuple[Iteration, ...]) -> tuple[Iteration, ...]:
    steps, end = list(history), len(history)
    for index in reversed(range(len(steps))):
        if steps[index].boundary_share is not None:
            steps[index], end = replace(steps[index], bought=end - index), index
    return tuple(steps)


class _Replay(Partition):
    """The clusters' sums as one pass tells them: exact near an anchor, and a guess elsewhere."""

    def __init__(self, problem: Problem, anchors: Anchors, found: Harvest) -> None:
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
        holding = Holding(
            backend,
            (sum(map(len, blocks)), problem.dataset.shape[1]),
            problem.dataset.dtype,
            blocks,
        )
        self.boundary = BoundedMembers(holding, problem.objective, tallied=True)
        super().__init__(problem.dataset, problem.objective, Here(self.boundary))

    def reassign(self, clusters: Clusters) -> None:
        index, _ = self.anchors.nearest(self.backend.to_host(clusters.centers))
        if index not in self._stable:
            total = self.backend.to_device(self._totals[index])
            self._stable = {index: total - self.boundary.total(self.anchors.centers[index])}
        clusters.sums.limbs[...] = self._stable[index] + self.boundary.total(clusters.centers)


class _Replayed(Partition):
    """Reads the rows only when the centres have left the last pass's anchors behind."""

    def __init__(self, problem: Problem, options: Fekm) -> None:
        dataset, objective = problem.dataset, problem.objective
        members = dataset.parts.map(partial(Members, objective=objective, tallied=True))
        super().__init__(dataset, objective, members)
        self.replay: _Replay | None = None
        self._problem, self._options = problem, options
        self._trial = problem.survey.samples[-1]
        self._new_share: float | None = None
        self._served = 0
        (n, d), k, spare = dataset.shape, problem.k, max(dataset.spare_bytes, 0)
        anchor_bytes = 32 * int(np.prod(objective.grid.shape(k, d)))
        self._most_anchors = min(max(spare // 8 // anchor_bytes, 1), _MOST_ANCHORS)
        row_bytes = dataset.row_bytes + self.backend.state_bytes(d, dataset.dtype, k) + 16
        self._share = min(float(options.max_boundary), 0.7 * spare / row_bytes / n)

    def clusters(self, start: Descent, stopping: Stopping) -> Clusters:
        self._stopping = stopping
        return super().clusters(start, stopping)

    def reassign(self, clusters: Clusters) -> None:
        self._labelled_by = centers = self.backend.to_host(clusters.centers).copy()
        if self.replay is None or not self.replay.anchors.nearest(centers)[1]:
            anchors = (
                self._from_trial(centers)
                if self.replay is None
                else self._from_replay(self.replay, centers)
            )
            self.replay = None  # its memory is needed for the next
            found = self.members.reduce(partial(harvest, anchors, self._share), Harvest.merge)
            self.replay, self._served = _Replay(self._problem, anchors, found), 0
            self._new_share = self.replay.boundary.holding.shape[0] / self.dataset.shape[0]
        self.replay.reassign(clusters)

    def record(self, iteration: Iteration) -> Iteration:
        share, self._new_share = self._new_share, None
        self._served += 1
        self._stopping = self._stopping._replace(max_iter=self._stopping.max_iter - 1)
        return replace(iteration, boundary_share=share)

    def _forecast(
        self, partition: Partition, centers: HostArray, iterations: int
    ) -> list[HostArray]:
        path = [centers]
        if (count := min(iterations, self._stopping.max_iter - 1)) and self._most_anchors > 1:
            watch = Watch(lambda step: path.append(step.centers))  # type: ignore[arg-type]
            lloyd(partition, Descent(centers), self._stopping._replace(max_iter=count), watch)
        return path

    def _from_trial(self, centers: HostArray) -> Anchors:
        """As published, if the sample can afford radii that cover its own error."""
        trial = LocalPartition(Dataset.of(self.backend, self._trial), self.objective)
        path = self._forecast(trial, centers, 4 * _MOST_ANCHORS)
        radii = self._confidence_radii(path[-1])
        published = self._along(path, radii + radii.max(), 1.0)
        anchors = self._affordable(published._replace(scale=_MOST_WIDENING))
        return anchors if anchors.scale >= 1 else self._here(centers)

    def _confidence_radii(self, centers: HostArray) -> HostArray:
        """A share of each cluster's RMS radius, and twice the error of the sample's mean."""
        backend, rows, k = self.backend, self._trial.rows, len(centers)
        targets, weights = backend.to_device(centers), host_weights(backend, self._trial)
        labels = backend.nearest(rows, targets)
        costs, labels = (
            backend.to_host(backend.costs(rows, targets, labels)),
            backend.to_host(labels),
        )
        mass = np.bincount(labels, weights, k)
        radii = np.sqrt(np.bincount(labels, costs * weights, k) / np.where(mass > 0, mass, 1))
        error = 2 / np.sqrt(np.maximum(np.bincount(labels, minlength=k), 1))
        return np.asarray(np.maximum(radii * (self._options.radius_factor + error), 1e-200))

    def _here(self, centers: HostArray) -> Anchors:
        return self._affordable(Anchors([centers], np.ones(len(centers)), 1e200))

    def _from_replay(self, replay: _Replay, centers: HostArray) -> Anchors:
        path = self._forecast(replay, centers, max(_LEAST_FORECAST, 2 * self._served))
        here = self._here(centers)
        if (drifts(path[:2][-1], centers) > _WILD_STEP * here.scale).any():
            return here
        return self._affordable(self._along(path, here.shape, here.scale))

    def _along(self, path: list[HostArray], shape: HostArray, scale: float) -> Anchors:
        chosen = path[:1]
        for centers in path[1:]:
            if (drifts(centers, chosen[-1]) > _SPACING * scale * shape).any():
                chosen.append(centers)
        fleeting = len(chosen) > 1 and chosen[1] is path[1]
        return Anchors(chosen[: self._most_anchors], shape, scale, fleeting)

    def _affordable(self, anchors: Anchors) -> Anchors:
        """With a scale at which, by the sample, the boundary rows fit."""
        backend = self.backend
        assignment = backend.assignment(
            self._trial, self.objective.k, prune=True, reserve=anchors.reserve
        )
        scores = anchors.on(backend).scores(backend, assignment)
        affordable = np.sort(scores)[int(_AIM * self._share * len(scores))]
        return anchors._replace(scale=min(anchors.scale, float(affordable)))
