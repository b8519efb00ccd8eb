"""From a sketch's partition back to the original rows: the means, and exact iterations."""

import math
import operator
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np

from gpukm.backends.fixed_point import LIMB_BITS
from gpukm.backends.protocol import Array, HostArray, Stopping
from gpukm.data.parts import Parts, add_pairs
from gpukm.methods.centroid.labels import FixedLabels, Labels
from gpukm.methods.centroid.lloyd import lloyd
from gpukm.methods.centroid.problem import Problem, Solution, labelled_inertia
from gpukm.methods.centroid.step import LloydStep, kmeans_step
from gpukm.run.state import FitState

_ONE_ITERATION = Stopping(max_iter=1, shift=0.0)


def means(original: Problem, partition: Parts[FixedLabels]) -> FitState:
    """One iteration over fixed labels finds their clusters' means."""
    data = original.data
    start = FitState(np.zeros((original.k, data.shape[1]), data.center_dtype))
    return lloyd(LloydStep(data, original.objective, partition), start, _ONE_ITERATION)


def refined(original: Problem, state: FitState, iterations: int) -> Solution:
    """Exact k-means from `state`, for at most so many iterations."""
    data, objective = original.data, original.objective
    if not iterations:
        return original.solution(data.parts.map(partial(Labels, objective=objective)), state)
    step, stopping = kmeans_step(data, objective), original.stopping._replace(max_iter=iterations)
    state = lloyd(step, FitState(state.centers, state.history), stopping, original.run)
    return original.solution(step.labels, state)


def refined_as_needed(
    original: Problem, partition: Parts[FixedLabels], state: FitState, slack: float
) -> Solution:
    """Exact iterations from the partition's means, until about `slack` of the cost is left to gain.

    The pass that labels the rows also sums their clusters, which shows what the next iteration
    would gain. So where none is needed, finding that out takes no pass.
    """
    run, labels, first = original.run, partition.map(FixedLabels.unfixed), len(state.history)
    while True:
        solution, step = _labelled(original, labels, state)
        done = len(state.history)
        # Iteration t gains about 1 / t**2 of some total, so t times its gain is still to come.
        cut_short = done == first and not state.converged  # on the sketch, where t says nothing
        if not cut_short and done * step.gain() <= slack * solution.inertia:
            return replace(solution, state=replace(state, converged=True))
        if run.stopped or not (left := original.stopping.max_iter - done):
            return replace(solution, state=replace(state, converged=False))
        # Runs double in length, as looking at the cost takes time too.
        stopping = original.stopping._replace(max_iter=min(max(done - first, 1), left))
        state = lloyd(step, FitState(state.centers, state.history), stopping, run)
        if state.converged:
            return original.solution(labels, state)


class _StepAfterLabelling(LloydStep):
    """Its first iteration needs no pass: the rows were just labelled by `centers`."""

    def __init__(
        self, problem: Problem, labels: Parts[Labels], centers: HostArray, limbs: HostArray
    ) -> None:
        super().__init__(problem.data, problem.objective, labels)
        self._centers, self._limbs = centers, limbs

    def total_sums(self, centers: HostArray) -> Array:
        if np.array_equal(centers, self._centers):
            return self._limbs
        self._centers = centers[:0]  # the labels, which own those limbs, now move on
        return super().total_sums(centers)

    def gain(self) -> float:
        """What moving the centres to their means saves: the sum of weight x squared movement."""
        backend, limbs = self.backend, self._limbs[:, :, -1]
        if not limbs.any(axis=0).all():
            return math.inf  # an empty cluster would move to a row
        units = [2.0 ** (-LIMB_BITS * place) for place in range(len(limbs))]
        weights = sum(map(operator.mul, limbs, units)) / self.objective.sum_format.weight_scale
        moved = lloyd(self, FitState(self._centers), _ONE_ITERATION).centers
        pairs = moved, self._centers, np.arange(len(moved), dtype=np.int32)
        shifts = backend.to_host(backend.costs(*map(backend.to_device, pairs)))
        return math.fsum(shifts * weights)


def _labelled(
    original: Problem, labels: Parts[Labels], state: FitState
) -> tuple[Solution, _StepAfterLabelling]:
    """One pass: the solution at these centres, and the step that goes on from it."""
    found = labels.map(partial(_inertia_sums_and_labels, state.centers))
    inertia, limbs = found.reduce(operator.itemgetter(0), add_pairs)
    solution = Solution(state, inertia, found.map(operator.itemgetter(1)))
    return solution, _StepAfterLabelling(original, labels, state.centers, limbs)


def _inertia_sums_and_labels(
    centers: HostArray, labels: Labels
) -> tuple[tuple[Fraction, HostArray], Array]:
    assert labels.sums is not None
    inertia, array = labelled_inertia(centers, labels)
    return (inertia, labels.local.backend.to_host(labels.sums.limbs)), array
