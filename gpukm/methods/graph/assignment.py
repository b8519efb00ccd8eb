"""From eigenvectors to clusters. Each way takes an n x m embedding, and gives each row's label."""

import numpy as np

from gpukm.backends.mixture.elementary import sum_in_order
from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.numpy.graphs.graph import sums_by
from gpukm.backends.protocol import Block, HostArray
from gpukm.data.dataset import Dataset
from gpukm.methods.centroid.lloyd import lloyd
from gpukm.methods.centroid.method import CentroidMethod
from gpukm.methods.centroid.problem import Problem, better
from gpukm.methods.centroid.starts import starts
from gpukm.methods.centroid.step import kmeans_step
from gpukm.methods.graph.dense import nearest_orthogonal, product, unit_rows
from gpukm.neighbors.core import OnStage
from gpukm.run import Run
from gpukm.run.state import FitState

_MOST_ROTATIONS = 30


def by_kmeans(
    host: NumpyBackend, embedding: HostArray, k: int, n_init: int, key: int, on_stage: OnStage
) -> HostArray:
    """On the rows at length 1 (Ng, Jordan and Weiss, 2001)."""
    rows = unit_rows(embedding).astype(np.float32)
    method = CentroidMethod(metric="euclidean", k=k, n_init=n_init)
    problem, best = Problem.of(method, Dataset.of(host, Block(rows)), Run(key)), None
    for index, start in enumerate(starts(problem)):
        on_stage("k-means", index / n_init)
        step = kmeans_step(problem.data, problem.objective)
        state = lloyd(step, FitState(start), problem.stopping)
        best = better(best, problem.solution(step.labels, state))
    assert best is not None
    return host.nearest(rows, best.state.centers)


def by_pivoted_qr(host: NumpyBackend, embedding: HostArray) -> HostArray:
    """Damle, Minden and Ying, 2019: the axes are near m rows that are most nearly orthogonal."""
    rest, pivots = embedding.copy(), []
    for _ in range(embedding.shape[1]):
        pivots.append(sum_in_order(np.square(rest)).argmax())
        direction = unit_rows(rest[pivots[-1:]])
        rest -= product(host, rest, direction.T) * direction
    axes = nearest_orthogonal(host, embedding[pivots].T)
    return np.abs(product(host, embedding, axes)).argmax(axis=1)


def by_rotation(host: NumpyBackend, embedding: HostArray) -> HostArray:
    """Yu and Shi, 2003: in turn, rows take their nearest axis, and the axes turn to their rows."""
    rows, labels = unit_rows(embedding), by_pivoted_qr(host, embedding)
    for _ in range(_MOST_ROTATIONS):
        sums = np.array([sums_by(labels, column, rows.shape[1]) for column in rows.T])
        before, labels = labels, product(host, rows, nearest_orthogonal(host, sums)).argmax(axis=1)
        if np.array_equal(labels, before):
            break
    return labels
