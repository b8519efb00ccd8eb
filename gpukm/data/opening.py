"""Turning what a user passes as X into rows that can be read in blocks."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import issparse

from gpukm.backends import device_of
from gpukm.backends.csr import is_device_sparse
from gpukm.backends.fixed_point import MAX_ROWS
from gpukm.backends.protocol import Backend
from gpukm.io import File, coded_array, find_files
from gpukm.io.options import PLAIN, Item, ReadOptions
from gpukm.sources.arrays import ArraySource, host_array, plain_tensor
from gpukm.sources.coded import CellArray
from gpukm.sources.frames import (
    FrameSource,
    index_columns,
    is_frame,
    is_series_of_lists,
    without_index,
)
from gpukm.sources.lazy import FunctionSource, MappedSource, SliceableSource, memory_map_of
from gpukm.sources.shards import Shards
from gpukm.sources.source import Source
from gpukm.sources.sparse import SparseSource

MAX_COLUMNS = 2**24
_SPARSE_SLICE_ROWS = 1024


def open_source(X: Any, backend: Backend, name: str = "X", options: ReadOptions = PLAIN) -> Source:
    """A frame takes the `options` that choose columns, and an array those of categories."""
    if isinstance(X, Source):
        return X
    if isinstance(X, File):
        return replace(X, options=X.options.overridden(options)).open()
    if isinstance(X, str | os.PathLike):
        return open_source(find_files(X, options), backend, name)
    if is_list_of_blocks(X):
        parts = [
            open_source(part, backend, f"{name}[{index}]", options) for index, part in enumerate(X)
        ]
        return parts[0] if len(parts) == 1 else Shards(parts, name)
    if isinstance(X, Iterator):
        raise TypeError(
            f"{name} is an iterator, which can be read only once: pass a function that returns "
            "a fresh one for each pass"
        )
    if callable(X):
        return FunctionSource(lambda: _opened_blocks(X(), backend, name, options), name)
    if is_frame(X):
        return _frame_source(X, name, options)
    if options.columns or options.exclude:
        raise ValueError(
            f"columns and exclude are for files and frames, and {name} is an array: index it"
        )
    if not options.has_categories:
        return _array_source(plain_tensor(X), backend, name)
    cells = np.array(X, object) if isinstance(X, list | tuple) else X
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "OUT":
        source: Source = CellArray(cells, name)
    else:
        source = _array_source(plain_tensor(X), backend, name)
    return coded_array(source, options, source.shape[1])


def _frame_source(X: Any, name: str, options: ReadOptions) -> Source:
    if options == PLAIN:
        return FrameSource(without_index(X, name), name)
    import narwhals as nw

    frame = nw.from_native(X, eager_only=True)
    labels, names = frame.columns, list(map(str, frame.columns))

    def by_label(items: tuple[Item, ...]) -> tuple[Item, ...]:
        """pandas may label its columns with integers, and then an integer means the label."""
        return tuple(labels.index(item) if item in labels else item for item in items)

    options = replace(
        options,
        columns=by_label(options.columns),
        exclude=by_label(options.exclude),
        categorical=by_label(options.categorical),
    )
    chosen = options.chosen(names, len(names), name)
    places = options.categorical_places(names, len(names), name, chosen)
    categorical = [labels[place] for place in places]
    X = X if chosen == list(range(len(names))) else frame[:, chosen].to_native()
    if not (options.columns or {*categorical, *options.known_columns} & set(index_columns(X))):
        X = without_index(X, name)
    return FrameSource(X, name, categorical=categorical)


def _opened_blocks(
    blocks: Any, backend: Backend, name: str, options: ReadOptions
) -> Iterator[Source]:
    for index, block in enumerate(blocks):
        if device_of(block) is not None:
            raise TypeError(
                f"block {index} of {name} is on a GPU: a function must give host arrays"
            )
        yield open_source(block, backend, f"block {index} of {name}", options)


def _array_source(X: Any, backend: Backend, name: str) -> Source:
    if (device := device_of(X)) is not None:
        if backend.name != f"cuda:{device}":
            raise ValueError(f"{name} is on cuda:{device}, but the work is on {backend.name}")
        return (SparseSource if is_device_sparse(X) else ArraySource)(backend.adopt(X), name)
    if issparse(X):
        return SparseSource(X, name)
    if is_series_of_lists(X):
        source = FrameSource(X.to_frame(), name)
        source.columns = None  # it is one array, whatever it is called
        return source
    if getattr(X, "format", None) == "csr":  # on disk, as AnnData's .X may be
        starts = range(0, X.shape[0], _SPARSE_SLICE_ROWS)
        return open_source(
            lambda: (X[at : at + _SPARSE_SLICE_ROWS] for at in starts), backend, name
        )
    in_memory = hasattr(X, "__dlpack__") or not hasattr(X, "__getitem__")
    sliceable = hasattr(X, "shape") and isinstance(getattr(X, "dtype", None), np.dtype)
    if sliceable and not in_memory:
        return SliceableSource(X, name)
    array = host_array(X, name)
    return ArraySource(array, name) if memory_map_of(array) is None else MappedSource(array, name)


def is_list_of_blocks(X: Any) -> bool:
    """Whether X is a list of files or 2-D arrays, and not a list of rows."""
    if not isinstance(X, list | tuple) or not X:
        return False
    return isinstance(X[0], str | os.PathLike | File) or len(getattr(X[0], "shape", ())) == 2


def check_size(source: Source) -> None:
    n, d = source.shape
    if not (0 < n <= MAX_ROWS and 0 < d <= MAX_COLUMNS):
        raise ValueError(
            f"{source.name} has shape {(n, d)}, but needs 1 to {MAX_ROWS:,} rows "
            f"and 1 to {MAX_COLUMNS:,} columns"
        )
