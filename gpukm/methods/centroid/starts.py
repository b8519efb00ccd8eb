"""The starts of a fit: the given or seeded ones, and the one that `improve` searches for."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from gpukm.backends.protocol import HostArray, Measure
from gpukm.methods.centroid.breathing import MakeStep, breathe
from gpukm.methods.centroid.problem import Problem
from gpukm.methods.centroid.seeding import SEEDINGS
from gpukm.methods.centroid.step import LocalStep


def starts(
    problem: Problem, make_step: MakeStep = LocalStep, measure: Measure | None = None
) -> Iterator[HostArray]:
    """Each start's centres. `make_step` and `measure` say how `improve` clusters its sample."""
    method, run, objective = problem.method, problem.run, problem.objective
    if isinstance(method.init, str):
        seed = partial(SEEDINGS[method.init], problem.data, problem.sample, objective)
        for index in range(method.n_init):
            if run.stopped:
                return
            start = run.checkpoint(partial(seed, run.rng("seeds", index)))
            yield start
    else:
        start = method.init
        yield start
    if method.improve and not run.stopped:
        if measure is not None:
            objective = replace(objective, measure=measure)
        search = partial(breathe, problem.backend, problem.sample, objective, make_step)
        yield run.checkpoint(partial(search, start, run.rng("breathing")))
