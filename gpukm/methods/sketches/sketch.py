"""What every sketched method shares: cluster the sketch, then return to the original rows."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gpukm import checks
from gpukm.backends.protocol import Array, HostArray, Stopping
from gpukm.data.budget import DataShape
from gpukm.data.dataset import Dataset
from gpukm.data.parts import Parts
from gpukm.methods.centroid.labels import FixedLabels, Labels
from gpukm.methods.centroid.lloyd import lloyd
from gpukm.methods.centroid.method import CentroidMethod
from gpukm.methods.centroid.problem import Problem, Solution
from gpukm.methods.centroid.step import LloydStep, kmeans_step
from gpukm.methods.option import option
from gpukm.run import Run
from gpukm.run.state import FitState


@dataclass(frozen=True, kw_only=True)
class SketchMethod(CentroidMethod):
    refine: int = option(
        "Exact iterations to run on the original rows afterwards.",
        default=0,
        check=partial(checks.whole_number, least=0),
    )

    def projected_columns(self, d: int) -> int:
        """How many columns rows of d are projected to, or 0 if they are not."""
        raise NotImplementedError

    def search_bytes(self, shape: DataShape) -> int:
        if dim := self.projected_columns(shape.d):  # the starts are drawn from the projection
            shape = shape._replace(d=dim, row_bytes=dim * shape.dtype.itemsize)
        return super().search_bytes(shape)

    def original_problem(self, data: Dataset, run: Run, second_sample: int = 0) -> Problem:
        """The first pass. The sketch may have the room that the starts no longer need.

        Without a projection, the first start must be drawn before the sketch is made.
        """
        dim, dtype = self.projected_columns(data.shape[1]), data.center_dtype
        problem = Problem.of(self, data, run, second_sample=second_sample, seeded_here=not dim)
        weighted = data.weights is not None
        shape = DataShape(*data.shape, dtype, data.wide_row_bytes, weighted, run.has_checkpoint)
        kept = sum(map(len, problem.stats.samples)) * (data.row_bytes + dim * dtype.itemsize + 128)
        if dim or self.n_init > 1 or self.improve:
            kept += self.search_bytes(shape)
        freed = max(self.start_bytes(shape) - kept, 0)
        roomier = data.with_budget(freed, assigned=self.refine > 0)
        return Problem(self, roomier, run, problem.stats, problem.head_start)

    def solution(self, original: Problem, sketch: Problem, start: HostArray) -> Solution:
        """Clusters the sketch, and takes the means of the original rows in those clusters."""
        on_sketch, sketch_labels = _cluster(sketch, start)
        means = _means(original, sketch_labels)
        state = replace(on_sketch, centers=means.centers, n_empty=means.n_empty)
        return replace(_refined(original, state, self.refine), sketch_labels=sketch_labels)


def _cluster(sketch: Problem, start: HostArray) -> tuple[FitState, Parts[Array]]:
    step = kmeans_step(sketch.data, sketch.objective)
    state = lloyd(step, FitState(start), sketch.stopping, sketch.run)
    return state, step.labels.map(partial(_relabelled, state.centers))


def _relabelled(centers: HostArray, labels: Labels) -> Array:
    labels.relabel(centers)
    return labels.array


def _means(original: Problem, labels: Parts[Array]) -> FitState:
    """One iteration over fixed labels finds their clusters' means."""
    data, objective = original.data, original.objective
    fixed = data.parts.map(lambda local, own: FixedLabels(local, objective, own), labels)
    start = FitState(np.zeros((original.k, data.shape[1]), data.center_dtype))
    return lloyd(LloydStep(data, objective, fixed), start, Stopping(max_iter=1, shift=0.0))


def _refined(original: Problem, state: FitState, iterations: int) -> Solution:
    data, objective = original.data, original.objective
    if not iterations:
        return original.solution(data.parts.map(partial(Labels, objective=objective)), state)
    step, stopping = kmeans_step(data, objective), original.stopping._replace(max_iter=iterations)
    state = lloyd(step, FitState(state.centers, state.history), stopping, original.run)
    return original.solution(step.labels, state)
