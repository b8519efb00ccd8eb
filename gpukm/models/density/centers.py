"""HDBSCAN's centroids and medoids, in which a row counts as much as its probability."""

import math

import numpy as np

from gpukm.backends.protocol import Backend, HostArray, Measure, Rows, center_dtype
from gpukm.data.budget import MemoryNeeds
from gpukm.data.dataset import Dataset
from gpukm.data.session import Session
from gpukm.metrics import METRICS, SPHERES
from gpukm.models.means import cluster_means
from gpukm.neighbors.space import Space, all_rows, reported

_CANDIDATES = 64  # whose costs are found at once
_PAIR_BYTES = 64
_OF_A_COPY = np.finfo(np.float64).max  # of an earlier row, which would win the tie
_ROUNDING = 1e-5  # far more than that of float32 distances


def centroids_of(
    session: Session, labels: HostArray, probabilities: HostArray, metric: str
) -> HostArray:
    k, d = int(labels.max()) + 1, session.source.shape[1]
    if not k:
        return np.zeros((0, d), center_dtype(session.source.dtype))
    data = Dataset.load(session, MemoryNeeds(fixed_bytes=64 * k * d, row_bytes=12), probabilities)
    return cluster_means(data, labels, k, metric)


def medoid_rows(
    session: Session, labels: HostArray, probabilities: HostArray, metric: str
) -> HostArray:
    """Of each cluster, the row whose weighted distances to the others have the least sum."""
    data = Dataset.load(session, MemoryNeeds(resident_for="hdbscan"))
    space, order = Space.of(data.backend, all_rows(data), metric), np.argsort(labels, kind="stable")
    clusters = np.split(order, np.searchsorted(labels[order], np.arange(labels.max() + 1)))[1:]
    return np.array([_medoid(space, rows, probabilities[rows]) for rows in clusters], np.int64)


def _medoid(space: Space, members: HostArray, weights: HostArray) -> int:
    """Newling and Fleuret's trimed: each cost bounds the others, by the triangle inequality."""
    backend, total = space.backend, weights.sum()
    rows = backend.select(space.rows, members)
    scale = 2.0 ** -math.frexp(backend.extent(rows).largest)[1]  # into float32's range
    at_once = min(1 + backend.budget // (4 * _PAIR_BYTES * len(members)), _CANDIDATES)
    costs, lower_bounds = np.full(len(members), np.inf), np.zeros(len(members))
    while len(left := np.flatnonzero((costs == np.inf) & (lower_bounds <= costs.min()))):
        chosen = left[np.argsort(lower_bounds[left], kind="stable")[:at_once]]
        distances = _distances(backend, rows, chosen, space.metric, scale)
        costs[chosen] = (distances * weights).sum(axis=1)
        if space.metric != "cosine":  # which has no such inequality
            far, cost = total * distances, costs[chosen, None]
            bounds = np.abs(far - cost) - _ROUNDING * (far + cost)
            np.maximum(lower_bounds, bounds.max(axis=0), out=lower_bounds)
        costs[(costs == np.inf) & (distances == 0).any(axis=0)] = _OF_A_COPY
    return int(members[costs.argmin()])


def _distances(
    backend: Backend, rows: Rows, chosen: HostArray, metric: str, scale: float
) -> HostArray:
    """[chosen, row], with the same bits on every backend."""
    measure = Measure.SQUARED if metric in SPHERES else METRICS[metric]
    found = backend.distances(rows, backend.take(rows, chosen), measure, np.float32, scale)
    distances = np.ascontiguousarray(backend.to_host(found).T, np.float64)
    return reported(distances / scale, metric) if metric in SPHERES else distances
