"""New rows against fitted centres: `predict`, `transform` and `score`."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from gpukm import inputs
from gpukm.backends.protocol import Array, Backend, Block, HostArray, Measure, center_dtype
from gpukm.methods import cosine
from gpukm.methods.survey import checked_extent
from gpukm.sources.budget import Needs
from gpukm.sources.dataset import Dataset
from gpukm.sources.holding import Holding
from gpukm.workspace import LABELS, Workspace

Work = Callable[[Backend, Block, Array], Array]


@dataclass(frozen=True)
class Targets:
    centers: HostArray
    measure: Measure
    columns: tuple[str, ...] | None
    real_rows: bool  # medoids, which under the cosine metric are not of length 1
    precomputed: HostArray | None  # the medoids' columns

    def labels(self, workspace: Workspace) -> Any:
        return self._per_row(workspace, self.dataset(workspace), self._nearest, LABELS)

    def distances(self, workspace: Workspace) -> Any:
        dataset = self.dataset(workspace, row_bytes=8 * len(self.centers))
        like = np.zeros((0, len(self.centers)), dataset.center_dtype)
        return self._per_row(workspace, dataset, self._distances, like)

    def inertia(self, workspace: Workspace, sample_weight: Any) -> float:
        weights = inputs.checked_weights(sample_weight, workspace.source.shape[0])
        dataset = self.dataset(workspace, weights)
        task = partial(self._inertia, self.aimed(workspace.backend))
        cost, weight = dataset.parts.reduce(
            task, lambda one, other: tuple(map(operator.add, one, other))
        )
        return float(cost + cosine.cost_of_zero_rows(dataset, weight))

    def dataset(
        self,
        workspace: Workspace,
        weights: HostArray | None = None,
        rereads: bool = False,
        row_bytes: int = 0,
    ) -> Dataset:
        source, (k, d) = workspace.source, self.centers.shape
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
        dataset = workspace.dataset(Needs(k, dtype, rereads, None, 64 * k * d, row_bytes), weights)
        return (
            cosine.on_unit_sphere(dataset, k, keep=False)
            if self.measure == Measure.COSINE
            else dataset
        )

    def aimed(self, backend: Backend) -> HostArray:
        stretched = self.real_rows and self.measure == Measure.COSINE
        return cosine.unit_centers(backend, self.centers) if stretched else self.centers

    def _per_row(self, workspace: Workspace, dataset: Dataset, work: Work, like: HostArray) -> Any:
        task = partial(_fill, work, self.aimed(workspace.backend), like, workspace.on_device)
        return workspace.deliver_rows(dataset.parts.map(task), like)

    def _nearest(self, backend: Backend, block: Block, centers: Array) -> Array:
        if self.precomputed is not None:
            return self._distances(backend, block, centers).argmin(axis=1).astype(np.int32)
        return backend.nearest(block.rows, centers, self.measure)

    def _distances(self, backend: Backend, block: Block, centers: Array) -> Array:
        if self.precomputed is not None:
            return backend.to_host(block.rows)[:, self.precomputed].astype(centers.dtype)
        measure = Measure.EUCLIDEAN if self.measure == Measure.SQUARED else self.measure
        return backend.distances(block.rows, centers, measure, centers.dtype)

    def _inertia(self, centers: HostArray, holding: Holding) -> tuple[Fraction, ...]:
        """The cost, and the weight that it covers."""
        backend, cost, weight = holding.backend, Fraction(0), Fraction(0)
        targets = backend.to_device(centers, center_dtype(holding.dtype))
        for block in holding.blocks():
            checked_extent(holding, block)
            if self.precomputed is None:
                costs = backend.costs(
                    block.rows, targets, self._nearest(backend, block, targets), self.measure
                )
            else:
                costs = backend.to_device(
                    self._distances(backend, block, targets).min(axis=1), np.float64
                )
            cost += backend.total(costs, block.weights)
            weight += len(block) if block.weights is None else backend.total(block.weights)
        return cost, weight


def _fill(
    work: Work, centers: HostArray, like: HostArray, on_device: bool, holding: Holding
) -> Array:
    backend, shape = holding.backend, (holding.shape[0], *like.shape[1:])
    targets = backend.to_device(centers, center_dtype(holding.dtype))
    result = backend.zeros(shape, like.dtype) if on_device else np.empty(shape, like.dtype)
    first = 0
    for block in holding.blocks():
        checked_extent(holding, block)
        part = work(backend, block, targets)
        result[first : first + len(block)] = (
            backend.to_device(part) if on_device else backend.to_host(part)
        )
        first += len(block)
    return result
