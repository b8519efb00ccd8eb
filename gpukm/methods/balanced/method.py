"""Constrained k-means (Bradley, Bennett and Demiriz, 2000): Lloyd's loop under size limits."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from gpukm import checks
from gpukm.backends import host_beside
from gpukm.backends.protocol import Array, Block, Clusters, HostArray, Stopping
from gpukm.data.budget import DataShape
from gpukm.data.dataset import Dataset
from gpukm.data.local import LocalData
from gpukm.data.parts import Parts
from gpukm.methods.balanced.assignment import ROW_BYTES, Assignment, Limits, assign
from gpukm.methods.balanced.crowds import find_crowds
from gpukm.methods.balanced.search import ArcSearch
from gpukm.methods.centroid.labels import FixedLabels, Labels, Objective
from gpukm.methods.centroid.lloyd import lloyd
from gpukm.methods.centroid.method import CentroidMethod
from gpukm.methods.centroid.problem import Problem, better, clustering
from gpukm.methods.centroid.starts import starts
from gpukm.methods.centroid.step import LloydStep
from gpukm.methods.option import option
from gpukm.metrics import SPHERES
from gpukm.models.clustering import Clustering
from gpukm.run import Run
from gpukm.run.state import FitState
from gpukm.sources.source import Source

_MOST_ROWS = 2**27  # the solver numbers their arcs in 32 bits


@dataclass(frozen=True, kw_only=True)
class Balanced(CentroidMethod):
    """k-means with limits on the clusters' sizes, so that `labels` may differ from `predict`."""

    name = "balanced"
    metrics = "euclidean", "cosine", *SPHERES

    size_min: int | None = option(
        "The fewest rows in a cluster, whatever they weigh. With neither limit, sizes are equal.",
        default=None,
        check=partial(checks.whole_number, least=0),
    )
    size_max: int | None = option("The most rows in a cluster, whatever they weigh.", default=None)

    def checked_against(self, source: Source) -> Self:
        method, n, k = super().checked_against(source), source.shape[0], self.k
        if n > _MOST_ROWS:
            raise ValueError(
                f"method 'balanced' takes at most {_MOST_ROWS:,} rows, and {source.name} has {n:,}"
            )
        least, most = self.size_min, self.size_max
        if least is None and most is None:
            least, most = n // k, -(-n // k)
        if least is not None and k * least > n:
            raise ValueError(
                f"k = {k:,} clusters of size_min = {least:,} need {k:,} x {least:,} = "
                f"{k * least:,} rows, and {source.name} has {n:,}: "
                f"size_min can be at most {n // k:,}"
            )
        if most is not None and k * most < n:
            raise ValueError(
                f"k = {k:,} clusters of size_max = {most:,} hold {k:,} x {most:,} = {k * most:,} "
                f"rows, and {source.name} has {n:,}: size_max must be at least {-(-n // k):,}"
            )
        return replace(method, size_min=least or 0, size_max=min(most or n, n))

    def extra_bytes(self, shape: DataShape) -> int:
        return shape.n * ROW_BYTES

    def fit(self, data: Dataset, run: Run) -> Clustering:
        assert self.size_min is not None
        assert self.size_max is not None
        problem, best = Problem.of(self, data, run), None
        limits = Limits(self.size_min, self.size_max)
        for start in starts(problem):
            with host_beside(problem.backend) as host:
                crowds = find_crowds(host, problem.data, start)
            step = _BalancedStep(problem.data, problem.objective, limits, crowds)
            state = lloyd(step, FitState(start, arrays=step.state_arrays()), problem.stopping, run)
            step.relabel(state.centers)
            best = better(best, problem.solution(step.labels, state))
        return clustering(self, data, best)


class _BalancedStep(LloydStep):
    """Each assignment starts from the labels and the prices of the one before."""

    def __init__(
        self, data: Dataset, objective: Objective, limits: Limits, crowds: HostArray
    ) -> None:
        self._limits, self._crowds = limits, crowds
        self._assignment = Assignment.in_turn(data.shape[0], np.zeros(objective.k))
        # A row of weight 0 goes where it raises the others' cost least, and then to the nearest.
        lightest = 1.0 if data.weights is None else data.weights[data.weights > 0].min()
        self._least_weight = max(float(lightest) * 2.0**-60, 2.0**-1022)
        super().__init__(data, objective, self._labels_in(data, objective))

    def _labels_in(self, data: Dataset, objective: Objective) -> Parts[Labels]:
        return data.parts.map(partial(_OwnLabels, objective, self._assignment.labels))

    def begin(self, start: FitState, stopping: Stopping) -> Clusters:
        self._assignment = Assignment(start.arrays["labels"], start.arrays["prices"])
        return super().begin(start, stopping)

    def relabel(self, centers: HostArray) -> None:
        search = ArcSearch(self.data, centers, np.arange(self.data.shape[0]), self._least_weight)
        with host_beside(self.data.backend) as host:
            self._assignment = assign(host, search, self._crowds, self._limits, self._assignment)
        self.labels = self._labels_in(self.data, self.objective)

    def assign(self, clusters: Clusters) -> None:
        self.relabel(self.backend.to_host(clusters.centers).copy())
        super().assign(clusters)

    def state_arrays(self) -> Mapping[str, HostArray]:
        return self._assignment._asdict()


class _OwnLabels(FixedLabels):
    """One process's share of the labels of all the rows."""

    def __init__(self, objective: Objective, every: HostArray, local: LocalData) -> None:
        Labels.__init__(self, local, objective)
        self._every = every

    def blocks(self, centers: Array | None = None) -> Iterator[tuple[Block, Array]]:
        for block, span in self.local.blocks_and_spans():
            self.array[span] = self._every[block.span]
            yield block, self.local.backend.to_device(self.array[span])
