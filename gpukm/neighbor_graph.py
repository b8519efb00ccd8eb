"""`gpukm.knn` and `gpukm.knn_graph`."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from gpukm import checks
from gpukm.backends.faults import ATTEMPTS
from gpukm.backends.protocol import HostArray, center_dtype
from gpukm.backends.spans import spans
from gpukm.data.budget import DataShape, MemoryNeeds, row_bytes_of
from gpukm.data.coordinates import is_longitude_first
from gpukm.data.dataset import Dataset
from gpukm.data.inputs import on_host
from gpukm.data.preprocessing import fitting
from gpukm.data.preprocessing.transform import Preprocessing
from gpukm.data.session import Session, open_session
from gpukm.data.stats import checked_extent
from gpukm.methods.centroid.probes import check_probes, probes_for
from gpukm.metrics import SPHERES
from gpukm.models.columns import with_columns
from gpukm.models.room import check_room
from gpukm.neighbors.core import Stage, queries_at_once
from gpukm.neighbors.knn import Neighbors, NeighborSearch, check_count, graph_bytes, nearest_others
from gpukm.neighbors.precomputed import check_distances, check_links
from gpukm.neighbors.space import SPACE_METRICS, Space, all_rows, compared_bytes
from gpukm.run import Run

_STAGE = "finding neighbours"
_MOST_QUERY_VALUES = 1 << 26
_SORTED_COPIES = 12  # of sparse distances, made while their diagonal is added
_ENTRY = np.dtype([("distance", np.float64), ("row", np.int32)])


def knn(
    X: Any,
    count: int,
    queries: Any = None,
    *,
    metric: str = "euclidean",
    probes: int | None = None,
    include_self: bool = False,
    backend: str = "auto",
    memory_limit: int | str | None = None,
    progress: bool | None = None,
) -> tuple[Any, Any]:
    """The `count` nearest rows of X to each of its rows, or to each of the `queries`.

    Returns float64 distances and int32 row numbers, each with `count` columns, on a GPU if the
    rows that ask are. The nearest comes first, and ties go to the lowest row. Where precomputed
    distances have too few links, the distance is infinite and the row is -1.

    Args:
        X: Rows, as `fit` takes them. They must fit in memory.
        count: How many neighbours: below n, or at most n with `queries` or `include_self`.
        queries: Other rows, which may be larger than memory. Without them, each row of X asks, and
            is not its own neighbour.
        metric: "euclidean", "cosine", "manhattan", "chebyshev", "correlation", "haversine",
            "haversine-km" or "precomputed".
        probes: Split X into about √n groups, and search only so many, the nearest. The result is
            then approximate, but has the same bits on every backend.
        include_self: Put each row first among its `count` neighbours, as UMAP expects.
        backend: As for `fit`, like `memory_limit` and `progress`.
    """
    checks.one_of("metric", metric, SPACE_METRICS)
    check_probes(probes, metric)
    if checks.flag("include_self", include_self) and queries is not None:
        raise ValueError("include_self is for the rows of X: a query is none of them")
    request = _Request(
        checks.whole_number("count", count),
        metric,
        None if probes is None else checks.whole_number("probes", probes),
        include_self,
        Run(progress=progress),
    )
    for attempt in ATTEMPTS:
        with attempt, open_session(X, backend, memory_limit) as session, ExitStack() as stack:
            stack.enter_context(request.run.fitting(None))
            _prepare(session, metric, session.source.columns)
            if queries is None:
                asking, found = session, request.of_others(session)
            elif queries is X and metric != "precomputed":
                asking, found = session, request.of_own_rows(session)
            else:
                asking = stack.enter_context(closing(_opened_queries(queries, session, metric)))
                found = request.of_queries(session, asking)
                asking.check_unchanged()
            return asking.output(found[0]), asking.output(found[1])
    raise AssertionError("the last attempt suppresses nothing")


def knn_graph(
    X: Any,
    count: int,
    *,
    metric: str = "euclidean",
    probes: int | None = None,
    include_self: bool = False,
    backend: str = "auto",
    memory_limit: int | str | None = None,
    progress: bool | None = None,
) -> csr_array:
    """What `knn` finds, as an n x n SciPy CSR array of distances, on the host.

    Row i stores its neighbours, the nearest first, so the array is not symmetric. A neighbour at
    distance 0 is a stored zero.
    """
    distances, rows = knn(
        X,
        count,
        metric=metric,
        probes=probes,
        include_self=include_self,
        backend=backend,
        memory_limit=memory_limit,
        progress=progress,
    )
    return as_graph(on_host(distances, "distances"), on_host(rows, "rows"), len(rows))


def as_graph(distances: HostArray, rows: HostArray, n: int) -> csr_array:
    """With n columns. It leaves out the ranks that have no row."""
    is_link = rows >= 0
    offsets = np.append(0, np.cumsum(is_link.sum(axis=1)))
    offsets = offsets.astype(np.int32 if offsets[-1] < 2**31 else np.int64)
    return csr_array((distances[is_link], rows[is_link], offsets), (len(rows), n))


def check_ranks(name: str, count: int, n: int) -> None:
    if count > n:
        raise ValueError(f"{name} ({count:,}) must be at most the rows of X (n_samples={n})")


@dataclass(frozen=True)
class _Request:
    count: int
    metric: str
    probes: int | None
    include_self: bool
    run: Run

    def of_others(self, session: Session) -> Neighbors:
        n = session.source.shape[0]
        (check_ranks if self.include_self else check_count)("count", self.count, n)
        space, stage = self._loaded(session, graph_bytes(self.count))[0], Stage(self.run.show_stage)
        probes = probes_for(space, self.probes)
        stage.begin(_STAGE)
        distances, rows = nearest_others(space, self.count - self.include_self, stage, probes)
        if not self.include_self:
            return distances, rows
        own = np.arange(n, dtype=np.int32)
        return np.column_stack([np.zeros(n), distances]), np.column_stack([own, rows])

    def of_own_rows(self, session: Session) -> Neighbors:
        """For queries that are X itself."""
        check_ranks("count", self.count, session.source.shape[0])
        space, stage = self._loaded(session, graph_bytes(self.count))[0], Stage(self.run.show_stage)
        search = NeighborSearch(space, stage, probes_for(space, self.probes))
        stage.begin(_STAGE)
        return search.of_own_rows(self.count)

    def of_queries(self, session: Session, asking: Session) -> Neighbors:
        backend, count, (m, d) = session.backend, self.count, asking.source.shape
        check_ranks("count", count, session.source.shape[0])
        check_room((m, count), _ENTRY, None, "ask for fewer queries at a time", "neighbours")
        # If either side is float64 then both are, so that neither is rounded.
        is_wide = np.float64 in (session.source.dtype, asking.source.dtype)
        dtype = np.dtype(np.float64) if is_wide and self.metric != "precomputed" else None
        (space, spare), stage = self._loaded(session, 0, dtype), Stage(self.run.show_stage)
        search = NeighborSearch(space, stage, probes_for(space, self.probes))

        needs = MemoryNeeds(backend.budget - spare, rereads=False)
        local = Dataset.load(asking, needs, dtype=dtype).local
        assert local is not None
        stays_sparse = asking.source.stored is not None and hasattr(space.rows, "indptr")
        width = (asking.source.stored or 0) // m + 1 if stays_sparse else d
        values = min(_MOST_QUERY_VALUES, backend.budget // 256)
        at_once = min(queries_at_once(count, backend.budget), values // width + 1)
        distances, rows = np.empty((m, count)), np.empty((m, count), np.int32)
        for block in local.blocks():
            (check_links if self.metric == "precomputed" else checked_extent)(local, block)
            for span in spans(len(block), at_once):
                own = slice(block.start + span.start, block.start + span.stop)
                stage.begin(_STAGE, own.start / m, own.stop / m)
                queries = backend.select(block.rows, np.arange(span.start, span.stop))
                if self.metric == "precomputed":
                    check_distances(queries := backend.to_host(queries), len(space))
                distances[own], rows[own] = search.of_queries(queries, count)
        return distances, rows

    def _loaded(
        self, session: Session, answer_bytes: int, dtype: np.dtype[Any] | None = None
    ) -> tuple[Space, int]:
        """X's rows, and what they leave of the budget if each has an answer of `answer_bytes`."""
        source, is_given = session.source, self.metric == "precomputed"
        real = center_dtype(dtype or source.dtype)
        shape = DataShape(*source.shape, real, row_bytes_of(source, real), weighted=False)
        copies = 1 + (self.probes is not None)  # of the distinct rows, and of each group's
        if is_given:
            copies = _SORTED_COPIES * (source.stored is not None)
        row_bytes = answer_bytes + copies * shape.row_bytes + compared_bytes(shape, self.metric)
        needs = MemoryNeeds(row_bytes=row_bytes, resident_for="knn", indexed=not is_given)
        data = Dataset.load(session, needs, dtype=dtype, on_progress=self.run.show_pass)
        return Space.of(data.backend, all_rows(data, is_given), self.metric), data.spare_bytes


def _prepare(session: Session, metric: str, columns: tuple[str, ...] | None) -> None:
    """Makes the session give its rows as the metric takes them."""
    if session.on_cluster:
        raise ValueError(
            "a neighbour search cannot run on a Dask cluster: pass .compute() of the collection, "
            "if it fits one machine"
        )
    fitting.check_wide_integers(session)
    session.keeps_zeros = metric == "precomputed"
    if metric in SPHERES and is_longitude_first(columns):
        swap = Preprocessing(longitude_first=True)
        fitting.apply(session, swap, center_dtype(session.source.dtype), omit_dropped=True)


def _opened_queries(queries: Any, session: Session, metric: str) -> Session:
    """On X's backend. If both name their columns, those of X are found by name."""
    given = session.given_source
    columns = None if metric == "precomputed" else given.columns
    try:
        queries = with_columns(queries, columns)
    except ValueError as error:
        raise ValueError(f"queries must have the columns of X, {list(columns or ())}") from error
    asking = Session(queries, session.backend, session.requested_backend, session.memory_limit)
    source = asking.source
    source.name = "queries" if source.name == "X" else source.name
    if source.shape[1] != given.shape[1]:
        raise ValueError(f"{source.name} has {source.shape[1]} columns, but X has {given.shape[1]}")
    _prepare(asking, metric, source.columns or given.columns)
    return asking
