"""k-medoids: its options, its starts and its memory."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np

from gpukm.backends.protocol import Block, HostArray, Measure
from gpukm.data.budget import DataShape, MemoryNeeds, least_budget, too_large
from gpukm.data.dataset import Dataset
from gpukm.data.inputs import on_host
from gpukm.data.preprocessing.transform import Preprocessing
from gpukm.data.sample import dense_rows, host_weights
from gpukm.methods.centroid.method import CentroidMethod
from gpukm.methods.centroid.problem import Problem, better, clustering
from gpukm.methods.centroid.seeding import SEEDINGS
from gpukm.methods.centroid.starts import starts
from gpukm.methods.medoids.search import MedoidSearch
from gpukm.methods.medoids.starts import TABLE_STARTS
from gpukm.methods.option import option
from gpukm.metrics import SPHERES, measure_of
from gpukm.models.centers import checked_medoids
from gpukm.models.clustering import Clustering
from gpukm.neighbors.precomputed import warn_if_distances
from gpukm.run import Run
from gpukm.sources.dropped import DroppedRows
from gpukm.sources.source import Source

_SEARCH_ROW_BYTES = 160  # a row's two nearest medoids, their copies, and one candidate's distances
_GIVEN_ROWS = "rows"  # replaces an `init` of row numbers, which move to `start_rows`


@dataclass(frozen=True, kw_only=True)
class Medoids(CentroidMethod):
    """k-medoids, whose centres are rows of X."""

    name = "medoids"
    metrics = "manhattan", "euclidean", "cosine", *SPHERES, "precomputed"
    streams = runs_on_cluster = False

    init: Any = option(
        "How to seed the medoids, as for k-means; or the numbers of the k rows to start from.",
        default="k-means++",
        choices=(*SEEDINGS, "k-medoids++", *TABLE_STARTS),
    )
    start_rows: HostArray | None = None  # `init`, if that gave row numbers
    algorithm: str | None = None  # a key of search.ALGORITHMS; only `KMedoids` sets it

    @property
    def measure(self) -> Measure:
        return measure_of(self.metric, squared=False)

    def labelling_centers(self, centers: HostArray) -> HostArray:
        return centers  # the model stores the rows themselves

    @property
    def _starts_from_rows(self) -> bool:
        return isinstance(self.init, str) and self.init in (_GIVEN_ROWS, *TABLE_STARTS)

    @property
    def needs_sample(self) -> bool:
        return self.improve if self._starts_from_rows else super().needs_sample

    def preprocessed(self, preprocessing: Preprocessing, dropped: DroppedRows | None) -> Self:
        if dropped is None or isinstance(self.init, str) or on_host(self.init, "init").ndim != 1:
            return super().preprocessed(preprocessing, dropped)
        rows = checked_medoids(self.init, "init", self.k, dropped.n)
        if (is_dropped := np.isin(rows, dropped.positions)).any():
            raise ValueError(
                f"init has the row {rows[is_dropped.argmax()]}, which cannot be a medoid: it has "
                "a missing value, and is dropped"
            )
        _check_distinct(rows)
        return replace(self, init=dropped.among_kept(rows))

    def checked_against(self, source: Source) -> Self:
        method = self
        if isinstance(self.init, str):
            method = replace(self, init="k-means++") if self.init == "k-medoids++" else self
        elif (rows := on_host(self.init, "init")).ndim == 1:
            rows = checked_medoids(rows, "init", self.k, source.shape[0])
            _check_distinct(rows)
            method = replace(self, init=_GIVEN_ROWS, start_rows=rows)
        return CentroidMethod.checked_against(method, source)

    def memory(self, shape: DataShape) -> MemoryNeeds:
        needs = super().memory(shape)
        # One copy joins the rows' blocks. The cosine metric needs two more: the unit rows, joined
        # too, and those without the rows of zeros.
        copies = 3 if self.metric == "cosine" else 1
        # The fixed bytes may fill only part of the budget, so the budget needs half as much again.
        later_bytes = (
            shape.n * (copies * shape.row_bytes + 2 * _SEARCH_ROW_BYTES) + needs.fixed_bytes // 2
        )
        return needs._replace(later_bytes=later_bytes)

    def ample_budget(self, shape: DataShape) -> int:
        """A memory limit under which the fit neither raises `MemoryError` nor warns."""
        needs = self.memory(shape)
        return least_budget(needs.fixed_bytes + needs.later_bytes + shape.n * shape.row_bytes)

    def fit(self, data: Dataset, run: Run) -> Clustering:
        problem, best = Problem.of(replace(self, tol=0), data, run), None  # tol=0 skips a variance
        ample = self.ample_budget(_shape_of(data))
        original = _as_one_block(data, ample)
        warn_if_distances(data.backend, original.rows, self.metric)
        measured = original if problem.data is data else _as_one_block(problem.data, ample)
        spare_bytes = self._spare_bytes(data, problem.data, measured)
        search = MedoidSearch(
            problem, original, measured, self.algorithm or "fasterpam", spare_bytes
        )
        for medoids in self._starts(problem, search, measured):
            best = better(best, search.solution(search.descend(medoids)))
        return clustering(self, data, best)

    def _starts(
        self, problem: Problem, search: MedoidSearch, measured: Block
    ) -> Iterator[HostArray]:
        if not self._starts_from_rows:
            yield from map(search.rows_nearest, starts(problem, measure=Measure.SQUARED))
            return
        if (medoids := self.start_rows) is None:
            # With fewer rows of non-zero weight than k, some are taken twice.
            medoids = np.resize(TABLE_STARTS[self.init](search.table, self.k), self.k)
        elif measured.weights is not None and not (weights := measured.weights[medoids]).all():
            raise ValueError(
                f"init has the row {medoids[weights.argmin()]}, which cannot be a medoid: its "
                f"weight is 0{', or it has no direction' * (self.metric == 'cosine')}"
            )
        yield medoids
        if self.improve:
            method = replace(self, init=dense_rows(problem.backend, measured.rows, medoids))
            from_there = Problem(method, problem.data, problem.run, problem.stats)
            improved = islice(starts(from_there, measure=Measure.SQUARED), 1, None)
            yield from map(search.rows_nearest, improved)

    def _spare_bytes(self, data: Dataset, measured_data: Dataset, measured: Block) -> int:
        """The memory left to cache distances. Warns if the search alone passes the limit."""
        n, budget = data.shape[0], data.backend.budget
        assert measured_data.local is not None
        # Rows are copied to join their blocks, and to leave out those of weight 0.
        copies = int(len(measured_data.local.resident or ()) > 1)
        copies += measured.weights is not None and not measured.weights.all()
        search_bytes = n * (_SEARCH_ROW_BYTES + copies * measured_data.row_bytes)
        fixed_bytes = self.memory(_shape_of(data)).fixed_bytes
        spare_bytes = measured_data.spare_bytes - search_bytes
        if spare_bytes < 0 or least_budget(fixed_bytes) > budget:
            warnings.warn(
                f"the centres and the search for medoids cannot be streamed, so this fit may pass "
                f"the memory limit of {budget:,} bytes; a limit of "
                f"{self.ample_budget(_shape_of(data)):,} has room for them",
                RuntimeWarning,
                stacklevel=4,  # the caller of gpukm.fit
            )
        return max(spare_bytes, budget // 16)


def _shape_of(data: Dataset) -> DataShape:
    return DataShape(*data.shape, data.center_dtype, data.wide_row_bytes, data.weights is not None)


def _check_distinct(rows: HostArray) -> None:
    values, counts = np.unique(rows, return_counts=True)
    if len(values) < len(rows):
        raise ValueError(f"init has the row {values[counts.argmax()]} more than once")


def _as_one_block(data: Dataset, ample_budget: int) -> Block:
    """All the rows on the backend, with their weights on the host."""
    backend, local = data.backend, data.local
    assert local is not None
    if local.resident is None:
        raise too_large("medoids", ample_budget, backend)
    weights = None
    if any(block.weights is not None for block in local.resident):
        weights = np.concatenate([host_weights(backend, block) for block in local.resident])
    return Block(backend.concatenate([block.rows for block in local.resident]), weights)
