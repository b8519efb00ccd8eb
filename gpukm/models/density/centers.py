"""HDBSCAN's centroids and medoids, with each row weighted by its membership probability."""

import math

import numpy as np

from gpukm.backends.protocol import Backend, HostArray, Measure, Rows, center_dtype
from gpukm.data.budget import MemoryNeeds
from gpukm.data.dataset import Dataset
from gpukm.data.session import Session
from gpukm.metrics import ANGULAR, METRICS, SPHERES
from gpukm.models.density.selection import rows_by_label
from gpukm.models.means import group_means
from gpukm.neighbors.space import Space, all_rows, reported

_CANDIDATES = 64  # the most rows whose costs are computed in one call
_PAIR_BYTES = 64
_DUPLICATE_COST = np.finfo(np.float64).max  # rules out a copy of a row that was already tried
_ROUNDING = 1e-5  # a relative margin, far above the rounding error of float32 distances


def centroids_of(
    session: Session, labels: HostArray, probabilities: HostArray, metric: str
) -> HostArray:
    """Afterwards the session gives places as unit vectors."""
    k, d = int(labels.max()) + 1, session.source.shape[1]
    dtype = center_dtype(session.source.dtype)
    if not k:
        return np.zeros((0, d), dtype)
    return group_means(session, labels, k, probabilities, metric)[:k].astype(dtype)


def medoid_rows(
    session: Session, labels: HostArray, probabilities: HostArray, metric: str
) -> HostArray:
    """Each cluster's medoid: the row with the least weighted sum of distances to the others."""
    data = Dataset.load(session, MemoryNeeds(resident_for="hdbscan"))
    space = Space.of(data.backend, all_rows(data), metric)
    clusters = rows_by_label(labels, int(labels.max()) + 1)
    return np.array([_medoid(space, rows, probabilities[rows]) for rows in clusters], np.int64)


def _medoid(space: Space, members: HostArray, weights: HostArray) -> int:
    """The trimed algorithm (Newling and Fleuret, 2017), which skips rows that cannot win.

    With cost(x) = Σ weight(y) d(x, y), the triangle inequality gives, for any row z,
    cost(z) ≥ |total weight × d(x, z) − cost(x)|.
    """
    backend, total = space.backend, weights.sum()
    rows = backend.select(space.rows, members)
    scale = (
        2.0 ** -math.frexp(backend.extent(rows).largest)[1]
    )  # so that float32 holds the distances
    at_once = min(1 + backend.budget // (4 * _PAIR_BYTES * len(members)), _CANDIDATES)
    costs, lower_bounds = np.full(len(members), np.inf), np.zeros(len(members))
    while len(left := np.flatnonzero((costs == np.inf) & (lower_bounds <= costs.min()))):
        chosen = left[np.argsort(lower_bounds[left], kind="stable")[:at_once]]
        distances = _distances(backend, rows, chosen, space.metric, scale)
        costs[chosen] = (distances * weights).sum(axis=1)
        if space.metric not in ANGULAR:  # which break the triangle inequality
            far, cost = total * distances, costs[chosen, None]
            bounds = np.abs(far - cost) - _ROUNDING * (far + cost)
            np.maximum(lower_bounds, bounds.max(axis=0), out=lower_bounds)
        costs[(costs == np.inf) & (distances == 0).any(axis=0)] = _DUPLICATE_COST
    return int(members[costs.argmin()])


def _distances(
    backend: Backend, rows: Rows, chosen: HostArray, metric: str, scale: float
) -> HostArray:
    """The distances from the chosen rows to all rows, with the same bits on every backend."""
    measure = Measure.SQUARED if metric in SPHERES else METRICS[metric]
    found = backend.distances(rows, backend.take(rows, chosen), measure, np.float32, scale)
    distances = np.ascontiguousarray(backend.to_host(found).T, np.float64)
    return reported(distances / scale, metric) if metric in SPHERES else distances
