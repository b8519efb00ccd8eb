"""Exact k-means, Euclidean or spherical."""

from dataclasses import dataclass

from gpukm.data.dataset import Dataset
from gpukm.methods.centroid.lloyd import lloyd
from gpukm.methods.centroid.method import CentroidMethod
from gpukm.methods.centroid.problem import Problem, better, clustering
from gpukm.methods.centroid.starts import starts
from gpukm.methods.centroid.step import kmeans_step
from gpukm.metrics import SPHERES
from gpukm.models.clustering import Clustering
from gpukm.run import Run
from gpukm.run.state import FitState


@dataclass(frozen=True, kw_only=True)
class Lloyd(CentroidMethod):
    """Exact k-means."""

    name = "lloyd"
    metrics = "euclidean", "cosine", *SPHERES

    def fit(self, data: Dataset, run: Run) -> Clustering:
        problem, best = Problem.of(self, data, run), None
        for start in starts(problem):
            step = kmeans_step(problem.data, problem.objective)
            state = lloyd(step, FitState(start), problem.stopping, run)
            best = better(best, problem.solution(step.labels, state))
            del step  # before the next start takes as much memory again
        return clustering(self, data, best)
