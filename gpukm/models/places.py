"""New places against centres that are places."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from gpukm.backends.protocol import Array, Backend, Block, HostArray, Measure
from gpukm.data import sphere
from gpukm.data.budget import MemoryNeeds
from gpukm.data.dataset import Dataset
from gpukm.data.session import Session
from gpukm.metrics import SPHERES
from gpukm.models.labelling import Labeller


@dataclass(frozen=True)
class PlaceLabeller(Labeller):
    """The `centers` are k x 2, the latitude first. Both they and the rows become unit vectors."""

    metric: str

    @property
    def distance_measure(self) -> Measure:
        return Measure.SQUARED

    @property
    def zero_centers(self) -> HostArray:
        return np.zeros(0, np.intp)

    def reported(self, backend: Backend, distances: Array) -> Array:
        return sphere.to_arcs(np.ascontiguousarray(backend.to_host(distances)), self.metric)

    def _loaded(self, session: Session, needs: MemoryNeeds, weights: HostArray | None) -> Dataset:
        session.read_as_unit_vectors(self.metric)
        return Dataset.load(session, needs, weights)

    def centers_for(self, data: Dataset) -> HostArray:
        is_unset = np.isnan(self.centers).any(axis=1, keepdims=True)
        places = np.where(is_unset, 0, self.centers)
        vectors = sphere.unit_vectors(places, self.metric, "centre {}".format)
        return np.where(is_unset, np.nan, vectors)

    def _total(self, backend: Backend, block: Block, centers: Array, labels: Array) -> Fraction:
        if self.medoids:
            return total_distance(backend, block, centers, labels, self.metric)
        return squared_chords(super()._total(backend, block, centers, labels), self.metric)


def squared_chords(cost: Fraction, metric: str) -> Fraction:
    """The inertia of k-means in the metric's units, from that of `Measure.COSINE`."""
    return 2 * cost * Fraction(SPHERES[metric].squared_radius)


def total_distance(
    backend: Backend, block: Block, centers: Array, labels: Array, metric: str
) -> Fraction:
    """The inertia of medoids: the weighted great-circle distances of unit vectors."""
    arcs = sphere.to_arcs(backend.to_host(backend.costs(block.rows, centers, labels)), metric)
    return backend.total(backend.to_device(arcs), block.weights)
