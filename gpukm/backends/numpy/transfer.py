"""Bringing rows into the layout that the operations expect."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import issparse

from gpukm.backends.numpy.device import Cpu
from gpukm.backends.prefetch import read_ahead
from gpukm.backends.protocol import HostArray, Rows


def holds(_: Cpu, array: Any) -> bool:
    return isinstance(array, np.ndarray)


def adopt(_: Cpu, array: Any) -> HostArray:
    return np.from_dlpack(array)


def zeros(_: Cpu, shape: tuple[int, ...], dtype: DTypeLike) -> HostArray:
    return np.zeros(shape, dtype)


def to_device(_: Cpu, array: Any, dtype: DTypeLike | None = None) -> HostArray:
    return np.ascontiguousarray(array, dtype)


def to_host(_: Cpu, array: HostArray) -> HostArray:
    return array


def stream(
    cpu: Cpu, pieces: Iterable[Any], most_shape: tuple[int, int], dtype: DTypeLike
) -> Iterator[HostArray]:
    return read_ahead(to_device(cpu, piece, dtype) for piece in pieces)


def take(_: Cpu, rows: Rows, indices: HostArray) -> HostArray:
    return np.asarray(rows[indices].toarray() if issparse(rows) else rows[indices])


def row_values(rows: Rows) -> int:
    """How many values a row stores, on average."""
    return int(rows.nnz // rows.shape[0] + 1 if issparse(rows) else rows.shape[1])
