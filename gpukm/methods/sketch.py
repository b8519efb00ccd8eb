"""What every sketched method shares: cluster the sketch, then return to the original rows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from gpukm.backends.protocol import Array, HostArray, Stopping
from gpukm.methods.descent import Descent
from gpukm.methods.lloyd import lloyd
from gpukm.methods.members import GivenMembers, Members
from gpukm.methods.partition import Partition, partition_of
from gpukm.methods.problem import Problem, Settings, Solution
from gpukm.sources.dataset import Dataset, Parts


def surveyed(dataset: Dataset, settings: Settings, dim: int, refine: int) -> Problem:
    """The original rows' problem. `dim` is how many columns it will be projected to, or 0.

    The budget has room for two copies of the sample, as its pieces are joined. After that only
    `improve` needs the second, so the sketch may have it.
    """
    problem, freed = Problem.of(dataset, settings), 0
    if settings.sampled and not settings.improve:
        kept = dataset.row_bytes + dim * dataset.center_dtype.itemsize
        freed = len(problem.sample) * max(2 * dataset.wide_row_bytes - kept, 0)
    return Problem(dataset.with_budget(freed, assigned=refine > 0), settings, problem.survey)


def solve_on_sketch(
    original: Problem, sketch: Problem, starts: Iterable[HostArray], refine: int
) -> Iterator[Solution]:
    for start in starts:
        on_sketch, sketch_labels = _cluster(sketch, start)
        means = _means(original, sketch_labels)
        descent = replace(on_sketch, centers=means.centers, unfilled=means.unfilled)
        yield replace(_refined(original, descent, refine), sketch_labels=sketch_labels)


def _cluster(sketch: Problem, start: HostArray) -> tuple[Descent, Parts[Array]]:
    partition = partition_of(sketch.dataset, sketch.objective)
    descent = lloyd(partition, Descent(start), sketch.stopping, sketch.watch)
    return descent, partition.members.map(partial(_labels_for, descent.centers))


def _labels_for(centers: HostArray, members: Members) -> Array:
    for _ in members.blocks(centers):
        pass
    return members.labels


def _means(original: Problem, labels: Parts[Array]) -> Descent:
    """One iteration over given labels finds their clusters' means."""
    dataset, objective = original.dataset, original.objective
    members = dataset.parts.map(lambda holding, own: GivenMembers(holding, objective, own), labels)
    start = Descent(np.zeros((original.k, dataset.shape[1]), dataset.center_dtype))
    return lloyd(Partition(dataset, objective, members), start, Stopping(max_iter=1, shift=0.0))


def _refined(original: Problem, descent: Descent, iterations: int) -> Solution:
    dataset, objective = original.dataset, original.objective
    if not iterations:
        return original.solution(dataset.parts.map(partial(Members, objective=objective)), descent)
    partition = partition_of(dataset, objective)
    start, stopping = (
        Descent(descent.centers, descent.history),
        original.stopping._replace(max_iter=iterations),
    )
    return original.solution(partition.members, lloyd(partition, start, stopping, original.watch))
