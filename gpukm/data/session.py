"""The user's X on the hardware that they chose, for the length of one call."""

import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from typing import Any

import numpy as np

from gpukm import checks
from gpukm.backends import device_of, host, select_backend
from gpukm.backends.protocol import Array, Backend, HostArray
from gpukm.data import dask_chunks
from gpukm.data.budget import (
    MemoryNeeds,
    Segment,
    copied_bytes,
    least_budget,
    load_or_stream,
)
from gpukm.data.local import LocalData
from gpukm.data.opening import check_size, is_list_of_blocks, open_source
from gpukm.data.parts import LABELS, LocalPart, Parts
from gpukm.data.places import UnitVectorSource
from gpukm.data.preprocessing.one_hot import CategoricalColumn, OneHotSource
from gpukm.data.preprocessing.source import PreprocessedSource, View
from gpukm.io import FilesOnCluster
from gpukm.io.options import PLAIN, ReadOptions
from gpukm.sources.dropped import DroppedRows
from gpukm.sources.integers import FLOAT64_BITS
from gpukm.sources.lazy import FunctionSource
from gpukm.sources.source import Source

_LEAST_LIMIT = 1000  # a number of bytes below this was surely meant in another unit


class Session:
    """Opens X, puts its rows where the work is, and returns results as X's kind of array."""

    def __init__(
        self,
        X: Any,
        backend: Backend,
        requested_backend: str,
        memory_limit: int | None,
        options: ReadOptions = PLAIN,
    ) -> None:
        self.backend = backend
        self.backend_name = backend.name  # on a cluster, that of the workers' backend, once known
        self.requested_backend, self.memory_limit = requested_backend, memory_limit
        self.on_device = device_holding(X) is not None
        self._is_dask = dask_chunks.is_dask(X)
        self._cluster = None
        if (client := _client(X)) is not None:
            from gpukm.data.cluster import ClusterRows, Placement

            chunks = dask_chunks.chunks_of(X) if self._is_dask else X.files
            placement = Placement.on(client, requested_backend, memory_limit)
            self._cluster = ClusterRows(client, chunks, placement, options)
            self.source = self._cluster.source
        elif self._is_dask:
            self.source = dask_chunks.local_source(X, backend, options)
        else:
            self.source = _opened(X, backend, memory_limit, options)
        check_size(self.source)
        self._opened_source = self.source
        # X's features in its own units. `source` may become a preprocessed view of them.
        self.given_source = self.source
        self.dropped: DroppedRows | None = None  # the rows that this view leaves out, if any
        self.preprocessing_passes = 0
        self.keeps_zeros = False  # overrides `MemoryNeeds.keeps_zeros` in every load
        self._loaded = False
        self.centers_outweigh_rows = False  # then no smaller block would save much memory
        if self.source.integer_bits > FLOAT64_BITS:
            warnings.warn(
                f"{self.source.name} has integers past 2**53 that even float64 cannot hold, so "
                "they are rounded: subtract an offset from them first, or use a coarser unit",
                RuntimeWarning,
                stacklevel=5,
            )

    @property
    def on_cluster(self) -> bool:
        return self._cluster is not None

    def read_as_one_hot(
        self, categorical: Sequence[CategoricalColumn], features: tuple[str, ...]
    ) -> None:
        """From now on X's categorical columns are read as indicators. It must come first."""
        encode = partial(OneHotSource, categorical=categorical, features=features)
        self.source = self.given_source = encode(self._opened_source)
        if self._cluster is not None:
            self._cluster.read_as_one_hot(encode)

    def read_through(self, view: View) -> None:
        """From now on rows are loaded preprocessed, and `output_rows` marks the dropped ones."""
        self.source = PreprocessedSource(self.given_source, view)
        self.dropped = view.dropped if len(view.dropped.positions) else None
        if self._cluster is not None:
            self._cluster.read_through(view)

    def read_as_unit_vectors(self, metric: str) -> None:
        """From now on the rows, which are places, are loaded as n x 3. Preprocess them first."""
        self.source = UnitVectorSource(self.source, metric)
        if self._cluster is not None:
            self._cluster.sphere = metric

    def place_rows(
        self,
        needs: MemoryNeeds,
        weights: HostArray | None,
        dtype: np.dtype[Any],
        row_bytes: int,
        on_progress: Callable[[int, float], None] | None,
    ) -> Parts[LocalData]:
        """Each process loads its rows if they fit in its budget beside `needs`, or streams them."""
        source, needs = self.source, needs._replace(keeps_zeros=self.keeps_zeros)
        assert not source.coded, "codes are no coordinates"
        rows_bytes = min(source.shape[0] * (row_bytes + needs.row_bytes), self.backend.budget)
        self.centers_outweigh_rows = needs.fixed_bytes > rows_bytes
        parts: Parts[LocalData]
        if self._cluster is None:
            self._warn_of_copy(needs)
            local = load_or_stream([Segment(source, 0, weights)], self.backend, dtype, needs)
            local.passes.on_progress = on_progress
            parts, self._loaded = LocalPart(local), local.resident is not None
        else:
            parts = self._cluster.load(weights, dtype, needs)
            self.backend_name = parts.reduce(lambda local: local.backend.name, max)
        return parts

    def _warn_of_copy(self, needs: MemoryNeeds) -> None:
        copied, budget = copied_bytes(self.source, self.backend), self.backend.budget
        if copied and (least := least_budget(needs.fixed_bytes + copied)) > budget:
            warnings.warn(
                f"{self.source.name} cannot be streamed from its format, so this call may pass the "
                f"memory limit of {budget:,} bytes; a limit of {least:,} has room for it. "
                "A CSR matrix, or rows in a .npy file, would need no copy",
                RuntimeWarning,
                stacklevel=6,
            )

    def check_unchanged(self) -> None:
        """Raises if X changed during the call, as the result would then be of other rows."""
        self.source.check_unchanged(self._loaded)

    def output(self, array: Array) -> Any:
        """For the user: a CuPy array if X was on a GPU, and otherwise a NumPy array."""
        return self.backend.to_device(array) if self.on_device else self.backend.to_host(array)

    def output_rows(self, parts: Parts[Array], like: HostArray = LABELS) -> Any:
        """Like `output`, for one result for each row. A Dask collection gets a Dask array."""
        values = parts.per_row(lambda array: array, like)
        if self._cluster is not None:
            return values if self.dropped is None else self._cluster.marked(values, like)
        if self.dropped is not None:
            values = self.dropped.marked(self.backend.to_host(values))
        if self._is_dask:
            assert isinstance(self._opened_source, FunctionSource)
            return dask_chunks.chunked_like(self.backend.to_host(values), self._opened_source)
        return self.output(values)

    def close(self) -> None:
        """Lets go of the rows, even if a traceback keeps this object alive."""
        del self.source, self.given_source, self._opened_source, self._cluster


def _opened(X: Any, backend: Backend, memory_limit: int | None, options: ReadOptions) -> Source:
    """Opens X, and lowers a default budget by the memory that a file's reader has taken."""
    if isinstance(X, np.ndarray):
        return open_source(X, backend, "X", options)
    host.spare_address_space()
    source = open_source(X, backend, "X", options)
    if memory_limit is None and backend.name == "numpy":
        backend.budget = min(backend.budget, host.default_budget() + source.copied_bytes)
    return source


def checked_limit(memory_limit: int | str | None) -> int | None:
    """The memory limit in bytes, or None for the default."""
    limit = checks.byte_count("memory_limit", memory_limit)
    if limit is not None and limit < _LEAST_LIMIT:
        raise ValueError(
            f"memory_limit is {limit} byte(s), in which nothing fits: raise it, or give it a unit, "
            f"as in '{limit}GB'"
        )
    return limit


def open_session(
    X: Any, backend: str, memory_limit: int | str | None, options: ReadOptions = PLAIN
) -> AbstractContextManager[Session]:
    """X on the backend of this name, for a `with` block."""
    limit = checked_limit(memory_limit)
    # On a cluster the name is for the workers: this process need not have a GPU.
    for_workers = _client(X) is not None and str(backend).startswith("cuda")
    engine = select_backend("auto" if for_workers else backend, limit, device_holding(X))
    return session_on(engine, X, backend, limit, options)


@contextmanager
def session_on(
    engine: Backend, X: Any, backend: str, limit: int | None, options: ReadOptions = PLAIN
) -> Iterator[Session]:
    """A session that frees its memory when the block ends, even by an error or Ctrl-C.

    A traceback keeps the variables of its frames alive, so they are cleared. That is impossible
    for the caller's own frame, so the caller must not keep a `Dataset` in a variable.
    """
    session = None
    try:
        with engine.activate(), closing(Session(X, engine, backend, limit, options)) as session:
            yield session
            session.check_unchanged()
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)
        engine.release()
        if isinstance(error, MemoryError) and type(error) is not MemoryError:  # a library's own
            raise MemoryError(
                f"{engine.name} ran out of memory {_advice(session)} ({error})"
            ) from error
        raise


def _advice(session: Session | None) -> str:
    if session is None:
        return "while X was opened: pass it as a CSR matrix or as .npy files, which need no copy"
    if session.centers_outweigh_rows:
        return "for the centres and the samples: use a smaller k, or fewer columns"
    return (
        f"within a budget of {session.backend.budget:,} bytes: set a lower memory_limit, "
        "and X is read in smaller blocks"
    )


def device_holding(X: Any) -> int | None:
    """The number of the GPU that X is on, if it is on one."""
    return device_of(X[0] if is_list_of_blocks(X) else X)


def _client(X: Any) -> Any | None:
    distributed = dask_chunks.is_dask(X) or isinstance(X, FilesOnCluster)
    return dask_chunks.current_client() if distributed else None
