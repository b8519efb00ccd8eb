"""The user's X on the hardware that they chose, for the length of one call."""

import traceback
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from gpukm import checks
from gpukm.backends import device_of, select_backend
from gpukm.backends.protocol import Array, Backend, HostArray
from gpukm.sources import check_size, dask_chunks, is_list_of_blocks, open_source
from gpukm.sources.budget import Needs, Segment, hold, row_bytes_of
from gpukm.sources.dataset import Dataset, Here, Parts
from gpukm.sources.files import FilesOnCluster
from gpukm.sources.lazy import FunctionSource

T = TypeVar("T")

LABELS = np.zeros(0, np.int32)


class Workspace:
    def __init__(self, X: Any, backend: Backend, name: str, memory_limit: int | None) -> None:
        self.backend, self.backend_name = backend, backend.name
        self.on_device = device_holding(X) is not None
        self._is_dask = dask_chunks.is_dask(X)
        self._spread = None
        if (client := _client(X)) is not None:
            from gpukm.sources.cluster import Placement, SpreadRows

            chunks = dask_chunks.chunks_of(X) if self._is_dask else X.files
            self._spread = SpreadRows(client, chunks, Placement.on(client, name, memory_limit))
            self.source = self._spread.source
        else:
            self.source = (
                dask_chunks.local_source(X, backend) if self._is_dask else open_source(X, backend)
            )
        check_size(self.source)

    @property
    def on_cluster(self) -> bool:
        return self._spread is not None

    def dataset(self, needs: Needs, weights: HostArray | None = None) -> Dataset:
        source = self.source
        parts: Parts[Any]
        if self._spread is None:
            parts = Here(hold([Segment(source, 0, weights)], self.backend, needs))
        else:
            parts = self._spread.hold(weights, needs)
            self.backend_name = parts.reduce(lambda holding: holding.backend.name, max)
        return Dataset(
            self.backend,
            source.shape,
            needs.dtype,
            row_bytes_of(source, needs.dtype),
            weights,
            parts,
        )

    def deliver(self, array: Array) -> Any:
        """Device arrays in, device arrays out."""
        return self.backend.to_device(array) if self.on_device else self.backend.to_host(array)

    def deliver_rows(self, parts: Parts[Array], like: HostArray = LABELS) -> Any:
        values = parts.per_row(lambda array: array, like)
        if self.on_cluster:
            return values
        if self._is_dask:
            assert isinstance(self.source, FunctionSource)
            return dask_chunks.chunked_like(self.backend.to_host(values), self.source)
        return self.deliver(values)


def work_on(
    X: Any, backend: str, memory_limit: int | str | None, work: Callable[[Workspace], T]
) -> T:
    """Whatever ends the work, Ctrl-C included, its memory is given back."""
    limit = checks.byte_count("memory_limit", memory_limit)
    # On a cluster the name is for the workers: this process need not have a GPU.
    for_workers = _client(X) is not None and str(backend).startswith("cuda")
    engine = select_backend("auto" if for_workers else backend, limit, device_holding(X))
    try:
        with engine.activate():
            return work(Workspace(X, engine, backend, limit))
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)
        engine.release()
        if isinstance(error, MemoryError) and type(error) is not MemoryError:
            raise MemoryError(
                f"{engine.name} ran out of memory within a budget of {engine.budget:,} bytes: "
                f"set a lower memory_limit, and X is read in smaller blocks ({error})"
            ) from error
        raise


def device_holding(X: Any) -> int | None:
    return device_of(X[0] if is_list_of_blocks(X) else X)


def _client(X: Any) -> Any | None:
    spreads = dask_chunks.is_dask(X) or isinstance(X, FilesOnCluster)
    return dask_chunks.current_client() if spreads else None
