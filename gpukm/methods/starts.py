"""The starts of a fit: the given or seeded ones, and the one that a local search finds."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from gpukm.backends.protocol import HostArray, Measure
from gpukm.backends.randomness import Purpose, key_for
from gpukm.methods.breathing import PartitionType, breathe
from gpukm.methods.partition import LocalPartition
from gpukm.methods.problem import Problem
from gpukm.methods.seeding import SEEDINGS


def starts(
    problem: Problem, partition: PartitionType = LocalPartition, measure: Measure | None = None
) -> Iterator[HostArray]:
    """`partition` and `measure` say how the local search clusters."""
    settings, watch = problem.settings, problem.watch
    for run in range(settings.n_init if isinstance(settings.init, str) else 1):
        if watch.stopped:
            return
        if isinstance(settings.init, str):
            key = key_for(settings.seed, Purpose.SEEDS, run)
            seed = partial(
                SEEDINGS[settings.init], problem.dataset, problem.sample, problem.objective, key
            )
            start = watch.recall(seed)
        else:
            start = settings.init
        yield start
    if settings.improve and not watch.stopped:
        objective = replace(
            problem.objective, measure=settings.measure if measure is None else measure
        )
        key = key_for(settings.seed, Purpose.BREATHING)
        yield watch.recall(
            partial(breathe, problem.backend, problem.sample, objective, partition, start, key)
        )
