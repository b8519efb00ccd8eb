"""What every sketched method shares: cluster the sketch, then return to the original rows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from gpukm.backends.protocol import HostArray, Stopping
from gpukm.methods.lloyd import Descent, lloyd, solution
from gpukm.methods.partition import GivenPartition, StreamedPartition, partition_of
from gpukm.methods.problem import Problem, Solution


def solve_on_sketch(
    original: Problem, sketch: Problem, starts: Iterable[HostArray], refine: int
) -> Iterator[Solution]:
    for start in starts:
        on_sketch, sketch_labels = _cluster(sketch, start)
        means = _means(original, sketch_labels)
        descent = on_sketch._replace(centers=means.centers, unfilled=means.unfilled)
        if refine:
            partition = partition_of(original.dataset, original.k)
            stopping = original.stopping._replace(max_iter=refine)
            refined = lloyd(partition, descent.centers, original.grid, stopping)
            later = [
                replace(step, number=step.number + len(descent.history)) for step in refined.history
            ]
            descent = refined._replace(history=(*descent.history, *later))
        else:
            partition = StreamedPartition(original.dataset, original.k)
        yield replace(solution(partition, descent), sketch_labels=sketch_labels)


def _cluster(sketch: Problem, start: HostArray) -> tuple[Descent, HostArray]:
    partition = partition_of(sketch.dataset, sketch.k)
    descent = lloyd(partition, start, sketch.grid, sketch.stopping)
    for _ in partition.blocks(sketch.backend.to_device(descent.centers)):
        pass
    return descent, sketch.backend.to_host(partition.labels)


def _means(original: Problem, labels: HostArray) -> Descent:
    dataset = original.dataset
    start = np.zeros((original.k, dataset.shape[1]), dataset.center_dtype)
    partition = GivenPartition(dataset, original.k, labels)
    return lloyd(partition, start, original.grid, Stopping(max_iter=1, shift=0.0))
