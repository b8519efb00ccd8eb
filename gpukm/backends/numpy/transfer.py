"""Bringing rows into the layout that the operations expect."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array, issparse, vstack

from gpukm.backends.csr import canonical
from gpukm.backends.numpy.arrays import gather
from gpukm.backends.numpy.device import Cpu
from gpukm.backends.prefetch import read_ahead
from gpukm.backends.protocol import HostArray, Rows


def holds(_: Cpu, array: Any) -> bool:
    return isinstance(array, np.ndarray) or issparse(array)


def adopt(_: Cpu, array: Any) -> HostArray:
    return np.from_dlpack(array)


def zeros(_: Cpu, shape: tuple[int, ...], dtype: DTypeLike) -> HostArray:
    return np.zeros(shape, dtype)


def to_device(_: Cpu, array: Any, dtype: DTypeLike | None = None) -> Rows:
    if issparse(array):
        return canonical(array, dtype)
    return np.require(np.asarray(array), dtype, ["C", "ALIGNED"])


def to_host(_: Cpu, array: HostArray) -> HostArray:
    return array


def stream(
    cpu: Cpu, pieces: Iterable[Any], most_shape: tuple[int, int], dtype: DTypeLike
) -> Iterator[HostArray]:
    return read_ahead(to_device(cpu, piece, dtype) for piece in pieces)


def take(_: Cpu, rows: Rows, indices: HostArray) -> HostArray:
    return np.asarray(rows[indices].toarray() if issparse(rows) else rows[indices])


def select(cpu: Cpu, rows: Rows, indices: HostArray) -> Rows:
    return rows[indices] if issparse(rows) else gather(cpu, rows, indices)


def concatenate(_: Cpu, parts: list[Any]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    return vstack(parts, format="csr") if issparse(parts[0]) else np.concatenate(parts)


def row_span(rows: Rows, span: slice) -> Rows:
    """`rows[span]`, which for a sparse matrix SciPy would copy."""
    if not issparse(rows):
        return rows[span]
    offsets = rows.indptr[span.start : span.stop + 1]
    part, stored = csr_array((len(offsets) - 1, rows.shape[1])), slice(offsets[0], offsets[-1])
    part.data, part.indices, part.indptr = (
        rows.data[stored],
        rows.indices[stored],
        offsets - offsets[0],
    )
    return part


def row_values(rows: Rows) -> int:
    """How many values a row stores, on average."""
    return int(rows.nnz // rows.shape[0] + 1 if issparse(rows) else rows.shape[1])
