"""Dask arrays and data frames as a list of chunks of rows. Dask is imported only for them."""

import sys
from typing import Any

import numpy as np

from gpukm.backends.protocol import Backend, HostArray
from gpukm.data.opening import open_source
from gpukm.io.options import ReadOptions
from gpukm.sources.integers import may_be_wide
from gpukm.sources.lazy import FunctionSource
from gpukm.sources.source import Source, table_shape, working_dtype


def is_dask(X: Any) -> bool:
    return "dask" in sys.modules and bool(sys.modules["dask"].is_dask_collection(X))


def current_client() -> Any | None:
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


def chunks_of(X: Any) -> list[Any]:
    """Each a Delayed of whole rows."""
    if hasattr(X, "columns"):
        return list(X.to_delayed())
    if X.ndim != 2:
        table_shape(X.shape, "X")
    if len(X.chunks[1]) > 1:
        if np.isnan(X.shape[1]):
            X = X.copy().compute_chunk_sizes()
        X = X.rechunk({1: -1})
    return list(X.to_delayed().ravel())


def local_source(X: Any, backend: Backend, options: ReadOptions) -> FunctionSource:
    """Without a cluster, Dask's own scheduler makes the chunks one by one, as they are read."""
    chunks = chunks_of(X)
    parts = None
    is_array = isinstance(getattr(X, "_meta", None), np.ndarray)
    is_whole = not (options.columns or options.exclude or options.has_categories)
    if is_array and is_whole and not np.isnan(X.shape).any() and not may_be_wide(X.dtype):
        parts = [Source() for _ in chunks]
        for part, rows in zip(parts, X.chunks[0], strict=True):
            part.name, part.shape = "X", (int(rows), int(X.shape[1]))
            part.dtype = working_dtype(X.dtype, "X")

    def blocks() -> Any:
        for index, chunk in enumerate(chunks):
            yield open_source(chunk.compute(), backend, f"chunk {index} of X", options)

    return FunctionSource(blocks, "X", parts)


def chunked_like(values: HostArray, source: FunctionSource) -> Any:
    import dask.array

    rows = tuple(part.shape[0] for part in source.parts)
    return dask.array.from_array(values, (rows, *values.shape[1:]), name=False)
