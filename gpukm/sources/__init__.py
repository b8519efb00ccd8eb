"""Turning what a user passes as X into rows that can be read in blocks."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from gpukm.backends import device_of
from gpukm.backends.fixed_point import MAX_ROWS
from gpukm.backends.protocol import Backend
from gpukm.sources.arrays import ArraySource
from gpukm.sources.protocol import Source

MAX_COLUMNS = 2**24


def open_source(X: Any, backend: Backend) -> Source:
    source = _source(X, backend)
    n, d = source.shape
    if not (0 < n <= MAX_ROWS and 0 < d <= MAX_COLUMNS):
        raise ValueError(
            f"X has shape {(n, d)}, but needs 1 to {MAX_ROWS:,} rows "
            f"and 1 to {MAX_COLUMNS:,} columns"
        )
    return source


def _source(X: Any, backend: Backend) -> Source:
    if device_of(X) is not None:
        return ArraySource(backend.adopt(X))
    if issparse(X):
        raise TypeError("X is a sparse matrix, which gpukm cannot take: pass X.toarray()")
    return ArraySource(X if isinstance(X, np.memmap) else host_array(X, "X"))


def host_array(values: Any, name: str) -> np.ndarray[Any, Any]:
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values: fill them in or leave those rows out")
    try:
        array = np.asarray(values)
        return array.astype(np.float64) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not an array of numbers: {error}") from error
