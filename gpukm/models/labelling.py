"""New rows against fitted centres: `predict`, `transform` and `score`."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from gpukm.backends.protocol import Array, Block, HostArray, Measure
from gpukm.data import cosine
from gpukm.data.budget import MemoryNeeds
from gpukm.data.dataset import Dataset
from gpukm.data.inputs import checked_weights
from gpukm.data.local import LocalData
from gpukm.data.parts import add_pairs
from gpukm.data.session import Session
from gpukm.data.stats import checked_extent


@dataclass(frozen=True)
class Labeller:
    """The little of a model that labelling needs, on the host, so that workers can be sent it."""

    centers: HostArray
    measure: Measure
    columns: tuple[str, ...] | None
    medoids: bool  # the centres are rows of X, so under the cosine metric not of length 1
    precomputed: HostArray | None  # if X holds distances, the columns that are the medoids'

    def labels(self, session: Session) -> Any:
        data = self.load(session)
        return session.output_rows(data.map_rows(self._nearest, self.centers_for(data)))

    def distances(self, session: Session) -> Any:
        data = self.load(session, row_bytes=8 * len(self.centers))
        like = np.zeros((0, len(self.centers)), data.center_dtype)
        distances = data.map_rows(self._distances, self.centers_for(data), like=like)
        return session.output_rows(distances, like)

    def inertia(self, session: Session, sample_weight: Any) -> float:
        data = self.load(session, checked_weights(sample_weight, session.source.shape[0]))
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
        if source.shape[1] != d:
            raise ValueError(
                f"{source.name} has {source.shape[1]} columns, but the centres have {d}"
            )
        for new, old in zip(source.columns or (), self.columns or (), strict=False):
            if new != old:
                raise ValueError(
                    f"{source.name} has the column {new!r} where the model has {old!r}"
                )
        if self.precomputed is not None and source.stored is not None:
            raise ValueError(
                "precomputed distances must be dense: a missing entry would count as 0"
            )
        # Neither side is ever narrowed: that would change the distances.
        dtype = self.centers.dtype if self.centers.dtype == np.float64 else source.dtype
        needs = MemoryNeeds(fixed_bytes=64 * k * d, row_bytes=row_bytes, k=k, rereads=rereads)
        data = session.load(needs, weights, dtype)
        return cosine.normalized(data, k, keep=False) if self.measure == Measure.COSINE else data

    def centers_for(self, data: Dataset) -> HostArray:
        """The centres as they are compared with the rows that `load` gave."""
        centers = self.centers
        if self.medoids and self.measure == Measure.COSINE:
            centers = cosine.unit_centers(data.backend, centers)
        return centers.astype(data.center_dtype, copy=False)

    def _nearest(self, local: LocalData, block: Block, centers: Array) -> Array:
        if self.precomputed is not None:
            return self._distances(local, block, centers).argmin(axis=1).astype(np.int32)
        checked_extent(local, block)
        return local.backend.nearest(block.rows, centers, self.measure)

    def _distances(self, local: LocalData, block: Block, centers: Array) -> Array:
        checked_extent(local, block)
        if self.precomputed is not None:
            return local.backend.to_host(block.rows)[:, self.precomputed].astype(centers.dtype)
        measure = Measure.EUCLIDEAN if self.measure == Measure.SQUARED else self.measure
        return local.backend.distances(block.rows, centers, measure, centers.dtype)

    def _cost_and_weight(
        self, local: LocalData, block: Block, centers: Array
    ) -> tuple[Fraction, Fraction]:
        backend = local.backend
        if self.precomputed is None:
            labels = self._nearest(local, block, centers)
            costs = backend.costs(block.rows, centers, labels, self.measure)
        else:
            least = self._distances(local, block, centers).min(axis=1)
            costs = backend.to_device(least, np.float64)
        weight = Fraction(len(block)) if block.weights is None else backend.total(block.weights)
        return backend.total(costs, block.weights), weight
