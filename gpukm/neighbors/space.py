"""Rows as a metric compares them, and its distances in terms of the reference distance."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array, hstack, issparse

from gpukm.backends.arcs import angles
from gpukm.backends.numpy.reference import finished
from gpukm.backends.protocol import (
    Backend,
    HostArray,
    NeighborIndex,
    OnProgress,
    Rows,
    center_dtype,
)
from gpukm.data import sphere
from gpukm.data.budget import DataShape
from gpukm.data.correlation import centered_units
from gpukm.data.cosine import is_nonzero
from gpukm.data.dataset import Dataset
from gpukm.metrics import ANGULAR, METRICS, SPHERES
from gpukm.neighbors import precomputed

SPACE_METRICS = (
    "euclidean",
    "cosine",
    "manhattan",
    "chebyshev",
    "correlation",
    *SPHERES,
    "precomputed",
)
ORTHOGONAL = 2.0  # the reference distance of unit rows whose cosine distance is 1


@dataclass(frozen=True)
class Space:
    """Rows as a metric compares them: on the backend, or on the host if precomputed.

    Under the cosine metric, `zero_rows` have no direction and are at distance 1 from every other
    row; under correlation, so are constant rows. An extra column, 1 for them and 0 for the rest,
    gives that distance to the rest. It leaves them at distance 0 from each other, which callers
    must correct.
    """

    backend: Backend
    metric: str
    rows: Rows
    zero_rows: HostArray = field(default_factory=lambda: np.zeros(0, np.intp))

    @classmethod
    def of(cls, backend: Backend, rows: Rows, metric: str) -> Self:
        """From all the rows, as they were given and on the backend."""
        if metric == "precomputed":
            rows = backend.to_host(rows)
            precomputed.check_distances(rows, rows.shape[0])
            return cls(backend, metric, rows)
        rows = compared_rows(backend, rows, metric)
        if metric not in ANGULAR or (nonzero := is_nonzero(backend, rows)).all():
            return cls(backend, metric, rows)
        return cls(backend, metric, _with_column(backend, rows, ~nonzero), np.flatnonzero(~nonzero))

    def queries(self, rows: Rows) -> tuple[Rows, HostArray]:
        """Other rows as they are compared with these, and which of them have no direction."""
        if self.metric not in ("precomputed", "correlation"):
            rows = _stored_like(self.backend, rows, self.rows)
        rows = compared_rows(self.backend, rows, self.metric)
        if self.metric not in ANGULAR:
            return rows, np.zeros(0, np.intp)
        is_zero = ~is_nonzero(self.backend, rows)
        if len(self.zero_rows):
            rows = _with_column(self.backend, rows, is_zero)
        return rows, np.flatnonzero(is_zero)

    def __len__(self) -> int:
        return int(self.rows.shape[0])

    def subset(self, chosen: HostArray) -> Self:
        """The rows at the ascending indices `chosen`. Precomputed distances allow only all rows."""
        if len(chosen) == len(self):
            return self
        zero_rows = np.flatnonzero(np.isin(chosen, self.zero_rows))
        return replace(self, rows=self.backend.select(self.rows, chosen), zero_rows=zero_rows)

    def index(
        self, on_progress: OnProgress | None = None, undirected: bool = False
    ) -> NeighborIndex:
        """`undirected` makes precomputed distances symmetric, as the others are anyway."""
        if self.metric == "precomputed":
            budget = self.backend.budget
            return precomputed.PrecomputedIndex(
                self.rows, len(self), budget, on_progress, undirected
            )
        return self.backend.neighbor_index(self.rows, METRICS[self.metric].reference, on_progress)


def _stored_like(backend: Backend, rows: Rows, others: Rows) -> Rows:
    """Sparse if the `others` are, and otherwise dense."""
    if hasattr(rows, "indptr") == hasattr(others, "indptr"):
        return rows
    if hasattr(rows, "indptr"):
        return backend.take(rows, np.arange(rows.shape[0]))
    dense = backend.to_host(rows)
    return backend.to_device(csr_array(dense.astype(center_dtype(dense.dtype))))


def _with_column(backend: Backend, rows: Rows, values: HostArray) -> Rows:
    rows = backend.to_host(rows)
    column = values[:, None].astype(rows.dtype)
    if issparse(rows):
        return backend.to_device(hstack([rows, csr_array(column)], format="csr"))
    return backend.to_device(np.hstack([rows, column]))


def all_rows(data: Dataset, are_links: bool = False) -> Rows:
    """All the rows, validated, in one array. With `are_links`, infinite values are allowed."""
    assert data.local is not None
    assert data.local.resident is not None
    if are_links:
        for block in data.local.blocks():
            precomputed.check_links(data.local, block)
    else:
        data.stats()
    return data.backend.concatenate([block.rows for block in data.local.resident])


def compared_rows(backend: Backend, rows: Rows, metric: str) -> Rows:
    if metric in SPHERES:
        places = backend.to_host(rows)
        if issparse(places):
            places = places.toarray() if places.shape[1] == 2 else places
        return backend.to_device(sphere.unit_vectors(places, metric))
    if metric == "correlation":
        return centered_units(backend, rows)
    return backend.unit_rows(rows) if metric == "cosine" else rows


def compared_bytes(shape: DataShape, metric: str) -> int:
    """The memory that a `Space` needs for each row, beyond the row as it was given."""
    if metric == "correlation" and shape.row_bytes != (dense := shape.d * shape.dtype.itemsize):
        return 4 * dense  # sparse rows become dense, and so do their copies and their index
    return 112 if metric in SPHERES else shape.row_bytes * (metric in ANGULAR)


def limit_for(distance: float, metric: str) -> float:
    """Converts a radius in the metric's units to a reference distance.

    It is squared as scikit-learn squares it, so that rows exactly that far apart are treated alike.
    """
    if metric in SPHERES:
        return sphere.squared_chord(distance / SPHERES[metric].radius)
    if metric in ANGULAR:
        return 2 * distance
    return distance * distance if metric == "euclidean" else distance


def reported(references: HostArray, metric: str) -> HostArray:
    """Converts reference distances to the metric's units."""
    if metric in SPHERES:
        return angles(references) * SPHERES[metric].radius
    return finished(references, METRICS[metric])
