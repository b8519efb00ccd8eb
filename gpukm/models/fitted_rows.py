"""Models without centres, which keep training rows and search them to label new rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse

from gpukm.backends import device_of, select_backend
from gpukm.backends.protocol import Backend, HostArray, NeighborIndex, Rows, center_dtype
from gpukm.backends.spans import spans
from gpukm.data.budget import MemoryNeeds
from gpukm.data.dataset import Dataset
from gpukm.data.local import LocalData
from gpukm.data.parts import LABELS
from gpukm.data.session import Session
from gpukm.data.stats import LARGEST_VALUE, checked_extent
from gpukm.metrics import OF_PAIRS
from gpukm.models.columns import check_columns
from gpukm.models.labelling import check_room_for
from gpukm.models.model import Model
from gpukm.neighbors.core import DistinctIndex, queries_at_once
from gpukm.neighbors.distinct import Distinct
from gpukm.neighbors.precomputed import PrecomputedIndex, check_distances, check_links
from gpukm.neighbors.space import Space
from gpukm.sources.dropped import DroppedRows

_ROW_TYPES = np.uint8, np.float16, np.float32, np.float64
_QUERY_VALUES = 1 << 22


@dataclass(frozen=True)
class RowLabeller:
    """Gives a new row the label of its nearest training row. It can be sent to workers."""

    rows: Rows | None  # on the host; None if distances are precomputed
    labels: HostArray
    metric: str

    indexes: ClassVar[int] = 1  # how many times `_search` indexes a row, which sets its memory use

    @property
    def like(self) -> HostArray:
        """An empty array with the type and the shape of one row's result."""
        return LABELS

    @property
    def ranks(self) -> int:
        """How many neighbours `of_queries` finds for each query, which sets its memory use."""
        return 1

    @property
    def _is_sparse(self) -> bool:
        """Whether the rows are sparse as they are compared. Centring would fill them."""
        return issparse(self.rows) and self.metric != "correlation"

    def of_queries(self, index: NeighborIndex, queries: Rows, distinct: Distinct) -> HostArray:
        """The queries' labels; -1 for one with no precomputed distance to any training row.

        `index` holds the training rows without duplicates, and `distinct` maps those back.
        """
        nearest = index.nearest(queries, 1)[1][:, 0]
        return np.where(nearest < 0, -1, self.labels[distinct.rows[nearest]])

    def of_zero_rows(self, fitted: HostArray) -> int:
        """The label of an all-zero row under cosine: that of the training set's, `fitted`."""
        return int(self.labels[fitted[0]]) if len(fitted) else 0

    def of_session(self, session: Session) -> Any:
        """The labels of all the session's rows."""
        dtype, fixed_bytes = session.source.dtype, 0
        if (rows := self.rows) is not None:
            dtype = rows.dtype if rows.dtype == np.float64 else dtype  # never rounding either
            (m, d), sparse = rows.shape, self._is_sparse
            values = (rows.size // max(m, 1) if sparse else d) + 1
            row_bytes = (center_dtype(dtype).itemsize + 4 * sparse) * values
            fixed_bytes = m * (2 * row_bytes + session.backend.index_bytes(d, row_bytes, sparse))
        needs = MemoryNeeds(self.indexes * fixed_bytes, row_bytes=4, rereads=False)
        data = Dataset.load(session, needs, None, dtype)
        if self.like.ndim == 2:
            check_room_for(data, self.like, "pass fewer rows at a time", "probabilities")
        return session.output_rows(data.parts.map(self._label_part), self.like)

    def _label_part(self, local: LocalData) -> HostArray:
        backend, shape = local.backend, self.like.shape[1:]
        labels = np.full((local.shape[0], *shape), -1, self.like.dtype)
        search = self._search(backend, local.dtype) if len(self.labels) and labels.size else None
        values = min(_QUERY_VALUES, backend.budget // 256)
        for block, place in local.blocks_and_spans():
            (check_links if self.rows is None else checked_extent)(local, block)
            if search is None:
                continue
            # Each search scans the whole index, so take many queries: sparse ones by stored values.
            width = block.rows.size // len(block) + 1 if self._is_sparse else local.shape[1]
            width += sum(shape) // 2  # a value of its result takes less memory than one of its own
            most = min(queries_at_once(self.ranks, backend.budget), 1 + values // width)
            for span in spans(len(block), most):
                rows = backend.select(block.rows, np.arange(span.start, span.stop))
                labels[place][span] = search(rows)
        return labels

    def _search(self, backend: Backend, dtype: np.dtype[Any]) -> Callable[[Rows], HostArray]:
        """Indexes the training rows, and returns the function that labels a batch of new ones."""
        search = self._build_index(backend, dtype)
        return lambda rows: self._label_rows(backend, rows, *search)

    def _build_index(
        self, backend: Backend, dtype: np.dtype[Any]
    ) -> tuple[Space | None, NeighborIndex, Distinct]:
        if self.rows is None:
            n = len(self.labels)
            return None, PrecomputedIndex(None, n, backend.budget), Distinct.of(np.arange(n))
        rows = backend.to_device(self.rows, dtype if dtype == np.float64 else self.rows.dtype)
        search = DistinctIndex(Space.of(backend, rows, self.metric))
        return search.space, search.index, search.distinct

    def _label_rows(
        self,
        backend: Backend,
        rows: Rows,
        space: Space | None,
        index: NeighborIndex,
        distinct: Distinct,
    ) -> HostArray:
        if space is None:
            check_distances(distances := backend.to_host(rows), len(self.labels))
            return self.of_queries(index, distances, distinct)
        queries, zero_rows = space.queries(rows)
        labels = self.of_queries(index, queries, distinct)
        labels[zero_rows] = self.of_zero_rows(distinct.rows[space.zero_rows])
        return labels


@dataclass(frozen=True, kw_only=True, eq=False)
class RowsModel(Model):
    """A subclass defines `_labeller` and `_n_kept`, and has the field `n_clusters`."""

    _private_arrays: ClassVar[tuple[str, ...]] = "_rows", "_dropped"

    n_clusters: int
    _rows: Any = field(default=None, repr=False)  # scaled; None if distances are precomputed
    _dropped: HostArray | None = field(default=None, repr=False)  # row numbers in X

    def _labeller(self) -> RowLabeller:
        raise NotImplementedError

    @property
    def _n_kept(self) -> int:
        """How many rows of the fit were not dropped."""
        raise NotImplementedError

    @property
    def _n_clusters(self) -> int:
        return self.n_clusters

    @property
    def _n_columns(self) -> int:
        return self._n_kept if self._rows is None else int(self._rows.shape[1])

    @property
    def _least_dtype(self) -> np.dtype[Any]:
        return center_dtype(np.float32 if self._rows is None else self._rows.dtype)

    def _predict(self, session: Session) -> Any:
        check_columns(session.source, self._n_columns, self.columns)
        return self._labeller().of_session(session)

    def _summary(self) -> dict[str, Any]:
        facts = {"columns": self._n_columns, "k": self.n_clusters} | super()._summary()
        return {name: each for name, each in facts.items() if name != "n_clusters"}

    def _like_labels(self, values: HostArray) -> Any:
        """`values` on the device that `labels` is on."""
        if (device := device_of(self.labels)) is None:
            return values
        backend = select_backend("auto", None, device)
        with backend.activate():
            return backend.to_device(values)

    def _of_all_rows(self, values: HostArray) -> HostArray:
        """Expands values of the kept rows to all rows, with -1 or NaN for the dropped ones."""
        if self._dropped is None:
            return values
        return DroppedRows(len(values) + len(self._dropped), self._dropped).marked(values)

    def _check_stored_rows(self, count: int) -> None:
        """Checks that a loaded model has `count` valid rows, as the kernels do not check them."""
        rows, dropped = self._rows, self._dropped
        if (rows is None) != (self.metric in OF_PAIRS):
            raise ValueError(f"its rows are not what the metric {self.metric!r} needs")
        if rows is not None:
            types = _ROW_TYPES[2 * issparse(rows) :]
            if rows.ndim != 2 or rows.shape[0] != count or not rows.shape[1]:
                raise ValueError(f"its rows are not a table of {count:,}")
            values = rows.data if issparse(rows) else rows
            ends = np.array([values.min(initial=0), values.max(initial=0)], np.float64)
            if rows.dtype not in types or not (np.abs(ends) <= LARGEST_VALUE).all():
                raise ValueError("its rows have values that no fit takes")
        if dropped is not None:
            is_list = dropped.ndim == 1 and dropped.dtype == np.int64
            end = self._n_kept + dropped.size
            if not is_list or (np.diff(dropped, prepend=-1, append=end) < 1).any():
                raise ValueError("its dropped rows are not row numbers that rise")


def kept_by_model(session: Session, rows: Rows | None, chosen: HostArray) -> dict[str, Any]:
    """The fields of a `RowsModel`, with a copy of the `chosen` rows: the user may change X."""
    backend, dropped = session.backend, session.dropped
    return {
        "_rows": None if rows is None else backend.to_host(backend.select(rows, chosen)),
        "_dropped": None if dropped is None else dropped.positions.astype(np.int64),
    }
