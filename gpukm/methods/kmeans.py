"""Exact k-means, Euclidean or spherical."""

from collections.abc import Iterator
from dataclasses import dataclass

from gpukm.methods.descent import Descent
from gpukm.methods.lloyd import lloyd
from gpukm.methods.partition import partition_of
from gpukm.methods.problem import K_MEANS_METRICS, Method, Problem, Settings, Solution
from gpukm.methods.starts import starts
from gpukm.sources.dataset import Dataset


@dataclass(frozen=True)
class Lloyd(Method):
    metrics = K_MEANS_METRICS

    def solve(self, dataset: Dataset, settings: Settings) -> Iterator[Solution]:
        problem = Problem.of(dataset, settings)
        for start in starts(problem):
            partition = partition_of(problem.dataset, problem.objective)
            descent = lloyd(partition, Descent(start), problem.stopping, problem.watch)
            yield problem.solution(partition.members, descent)
            del partition  # before the next start takes as much memory again
