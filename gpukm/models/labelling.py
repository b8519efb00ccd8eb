"""New rows against fitted centres: `predict`, `transform` and `score`."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, partial
from typing import Any

import numpy as np

from gpukm.backends.protocol import Array, Backend, Block, HostArray, Measure
from gpukm.data import cosine
from gpukm.data.budget import MemoryNeeds
from gpukm.data.dataset import Dataset
from gpukm.data.inputs import checked_weights
from gpukm.data.local import LocalData
from gpukm.data.parts import add_pairs
from gpukm.data.sample import host_weights
from gpukm.data.session import Session
from gpukm.data.stats import checked_extent
from gpukm.models.centers import at_unit_length, unit_directions
from gpukm.models.columns import check_columns
from gpukm.models.room import check_room

TRANSFORM_ADVICE = "transform fewer rows at a time, or use nearest for the nearest centres"


@dataclass(frozen=True)
class Labeller:
    """The parts of a model that labelling needs, as host arrays that can be sent to workers."""

    centers: HostArray
    measure: Measure
    columns: tuple[str, ...] | None
    medoids: bool  # the centres are rows of X, so the cosine metric must normalise them
    precomputed: HostArray | None  # if X holds distances, the medoids' columns in it

    @property
    def distance_measure(self) -> Measure:
        """k-means minimises squared distances, but reports plain ones."""
        return Measure.EUCLIDEAN if self.measure == Measure.SQUARED else self.measure

    def reported(self, backend: Backend, distances: Array) -> Array:
        """From the `distance_measure` to the metric's units. It may overwrite the `distances`."""
        return distances

    def labels(self, session: Session) -> Any:
        data = self.load(session)
        return session.output_rows(data.map_rows(self._nearest, self.centers_for(data)))

    def distances(self, session: Session) -> Any:
        data = self.load(session, row_bytes=8 * len(self.centers))
        like = np.zeros((0, len(self.centers)), data.center_dtype)
        check_room_for(data, like, TRANSFORM_ADVICE)
        distances = data.map_rows(self.block_distances, self.centers_for(data), like=like)
        return session.output_rows(distances, like)

    def inertia(self, session: Session, sample_weight: Any) -> float:
        weights = checked_weights(sample_weight, session.source.shape[0])
        if (dropped := session.dropped) is not None:
            weights = np.ones(dropped.n) if weights is None else weights
            weights[dropped.positions] = 0
        data = self.load(session, weights)
        cost, weight = data.reduce_blocks(self._cost_and_weight, add_pairs, self.centers_for(data))
        return float(cost + cosine.cost_of_zero_rows(data, weight))

    def load(
        self,
        session: Session,
        weights: HostArray | None = None,
        rereads: bool = False,
        row_bytes: int = 0,
    ) -> Dataset:
        """The new rows, checked against the model's columns, and normalised for cosine."""
        source, (k, d) = session.source, self.centers.shape
        check_columns(source, d, self.columns, "the centres have")
        if self.precomputed is not None and source.stored is not None:
            raise ValueError(
                "precomputed distances must be dense: a missing entry would count as 0"
            )
        needs = MemoryNeeds(fixed_bytes=64 * k * d, row_bytes=row_bytes, k=k, rereads=rereads)
        return self._loaded(session, needs, weights)

    def _loaded(self, session: Session, needs: MemoryNeeds, weights: HostArray | None) -> Dataset:
        # Rows are widened to float64 centres, as rounding the centres would change the distances.
        dtype = self.centers.dtype if self.centers.dtype == np.float64 else session.source.dtype
        data, k = Dataset.load(session, needs, weights, dtype), len(self.centers)
        return cosine.normalized(data, k, keep=False) if self.measure == Measure.COSINE else data

    def centers_for(self, data: Dataset) -> HostArray:
        """The centres in the type of the rows that `load` gave, and normalised for cosine."""
        centers = self.centers
        if self.measure == Measure.COSINE and self.medoids:
            centers = unit_directions(data.backend, centers)
        elif self.measure == Measure.COSINE:  # a user may have edited them
            centers = at_unit_length(data.backend, centers, data.center_dtype)
        return centers.astype(data.center_dtype, copy=False)

    def _nearest(self, local: LocalData, block: Block, centers: Array) -> Array:
        if self.precomputed is not None:
            return self.block_distances(local, block, centers).argmin(axis=1).astype(np.int32)
        checked_extent(local, block)
        if len(self.zero_centers):
            return local.backend.to_device(self._labels_and_costs(local, block, centers)[0])
        return local.backend.nearest(block.rows, centers, self.measure)

    @cached_property
    def zero_centers(self) -> HostArray:
        """The indices of all-zero centres, whose cosine distance to every row is 1."""
        if self.measure != Measure.COSINE:
            return np.zeros(0, np.intp)
        return np.flatnonzero(~self.centers.any(axis=1))

    def _labels_and_costs(
        self, local: LocalData, block: Block, centers: Array
    ) -> tuple[HostArray, HostArray]:
        """If there are `zero_centers`: the first gets zero rows, and rows over 1 from the rest."""
        backend, zero = local.backend, self.zero_centers
        labels, costs = np.full(len(block), zero[0], np.int32), np.ones(len(block))
        if len(others := np.delete(np.arange(len(centers)), zero)):
            centers = backend.take(centers, others)
            nearest = backend.nearest(block.rows, centers, self.measure)
            found = backend.to_host(backend.costs(block.rows, centers, nearest, self.measure))
            near = (found <= 1) & (host_weights(backend, block) > 0)
            labels[near], costs[near] = others[backend.to_host(nearest)[near]], found[near]
        return labels, costs

    def block_distances(self, local: LocalData, block: Block, centers: Array) -> Array:
        checked_extent(local, block)
        if self.precomputed is not None:
            return local.backend.to_host(block.rows)[:, self.precomputed].astype(centers.dtype)
        distances = local.backend.distances(
            block.rows, centers, self.distance_measure, centers.dtype
        )
        if len(self.zero_centers):
            distances = local.backend.to_host(distances)
            distances[:, self.zero_centers] = 1
        return self.reported(local.backend, distances)

    def _cost_and_weight(
        self, local: LocalData, block: Block, centers: Array
    ) -> tuple[Fraction, Fraction]:
        backend = local.backend
        weight = Fraction(len(block)) if block.weights is None else backend.total(block.weights)
        if len(self.zero_centers):
            costs = backend.to_device(self._labels_and_costs(local, block, centers)[1])
        elif self.precomputed is None:
            labels = self._nearest(local, block, centers)
            return self._total(backend, block, centers, labels), weight
        else:
            least = self.block_distances(local, block, centers).min(axis=1)
            costs = backend.to_device(least, np.float64)
        return backend.total(costs, block.weights), weight

    def _total(self, backend: Backend, block: Block, centers: Array, labels: Array) -> Fraction:
        costs = backend.costs(block.rows, centers, labels, self.measure)
        return backend.total(costs, block.weights)


def check_room_for(data: Dataset, like: HostArray, advice: str, what: str = "distances") -> None:
    """Raises a MemoryError if a process cannot hold its rows' result, of `like`'s width."""
    on_device = data.session is not None and data.session.on_device
    data.parts.reduce(partial(_check_room, like, on_device, advice, what), lambda *_: None)


def _check_room(like: HostArray, on_device: bool, advice: str, what: str, local: LocalData) -> None:
    shape, device = (local.shape[0], like.shape[1]), local.backend if on_device else None
    check_room(shape, like.dtype, device, advice, what)
