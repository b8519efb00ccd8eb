"""The starts of a fit: the given or seeded ones, and the one that `improve` searches for."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from gpukm.backends.protocol import HostArray, Measure
from gpukm.methods.centroid.breathing import MakeStep, breathe, breathing_sample
from gpukm.methods.centroid.labels import Objective
from gpukm.methods.centroid.problem import Problem
from gpukm.methods.centroid.rare_rows import with_rare_rows
from gpukm.methods.centroid.seeding import SEEDINGS, Seeding
from gpukm.methods.centroid.step import LocalStep


def starts(
    problem: Problem,
    make_step: MakeStep = LocalStep,
    measure: Measure | None = None,
    gain_share: float = 1.0,
) -> Iterator[HostArray]:
    """Each start's centres. `make_step` and `measure` say how `improve` clusters its sample.

    With a `gain_share` below 1, k-means++ compares its candidates on fewer rows, and is faster.
    """
    method, run, objective = problem.method, problem.run, problem.objective
    shape = problem.k, problem.data.shape[1]
    if isinstance(method.init, str):
        seed = SEEDINGS[method.init]
        sample = next(iter(problem.stats.samples), None)
        seeding = Seeding(problem.data, objective, sample, problem.head_start, gain_share)
        for index in range(method.n_init):
            if run.stopped:
                return
            key = run.rng("seeds", index)
            start = run.checkpoint(partial(seed, seeding, key), shape)
            problem.head_start.collected(key)  # frees the sample if the checkpoint had the start
            yield start
    else:
        start = method.init
        yield start
    if method.improve and not run.stopped:
        if measure is not None:
            objective = replace(objective, measure=measure)
        yield run.checkpoint(partial(_improved, problem, objective, make_step, start), shape)


def _improved(
    problem: Problem, objective: Objective, make_step: MakeStep, start: HostArray
) -> HostArray:
    backend, key = problem.backend, problem.run.rng("breathing")
    sample = breathing_sample(backend, problem.sample, problem.k, key)
    sample, objective = with_rare_rows(problem.data, problem.stats, sample, objective, start, key)
    return breathe(backend, sample, objective, make_step, start, key)
