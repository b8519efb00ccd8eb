"""Moving rows to the device and results back."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, nullcontext
from dataclasses import replace
from itertools import chain
from typing import Any

import cupy
import cupyx
import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import issparse, vstack

from gpukm.backends.csr import canonical, check_stored_count, is_device_sparse
from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.launch.rows import Csr, described, module_for
from gpukm.backends.prefetch import read_ahead
from gpukm.backends.protocol import Array, HostArray, Rows

_MOST_STAGED_BYTES = 1 << 25  # cupy.array pins a host buffer of the array's size, and keeps it
_LEGACY_STREAM = 1
_DEFAULT_STREAMS = 0, 1, 2


def holds(_: Gpu, array: Any) -> bool:
    return isinstance(array, cupy.ndarray | Csr)


def adopt(gpu: Gpu, array: Any) -> Array:
    if not is_device_sparse(array):
        return array if isinstance(array, cupy.ndarray) else _shared(gpu, array)
    if not _is_sound_csr(array):
        return array.get()  # on the host, SciPy validates it and sums duplicates in a fixed order
    check_stored_count(array.data.size)
    indices, indptr = (cupy.ascontiguousarray(a, np.int32) for a in (array.indices, array.indptr))
    return Csr(cupy.ascontiguousarray(array.data), indices, indptr, array.shape)


def _shared(gpu: Gpu, array: Any) -> Array:
    """Another library's device array as a CuPy array, through DLPack and without a copy."""
    # PyTorch rejects the per-thread stream, so pass the legacy stream, which that one waits for
    # anyway. PyTorch also tracks its own current device.
    stream = cupy.cuda.get_current_stream().ptr
    torch = sys.modules.get("torch")
    own = torch.cuda.device(gpu.id) if torch and torch.is_tensor(array) else nullcontext()
    with cupy.cuda.Device(gpu.id), own:  # on exit, PyTorch may switch to another device
        capsule = array.__dlpack__(stream=_LEGACY_STREAM if stream in _DEFAULT_STREAMS else stream)
    return cupy.from_dlpack(capsule)


def _is_sound_csr(matrix: Any) -> bool:
    """Whether a CuPy sparse matrix is valid, canonical CSR that the kernels can read as it is.

    CuPy validates none of this, and its `has_canonical_format` assumes a valid `indptr`.
    """
    if matrix.format != "csr" or len(matrix.shape) != 2 or not matrix.data.size:
        return False
    offsets = matrix.indptr.get()
    if offsets[0] or offsets[-1] != matrix.data.size or (np.diff(offsets) < 0).any():
        return False
    within = matrix.indices.min().get() >= 0 and matrix.indices.max().get() < matrix.shape[1]
    return bool(within and matrix.has_canonical_format)


def zeros(_: Gpu, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    return cupy.zeros(shape, dtype)


def to_device(gpu: Gpu, array: Any, dtype: DTypeLike | None = None) -> Array:
    if isinstance(array, Csr):
        data = to_device(gpu, array.data, dtype)
        return array if data is array.data else replace(array, data=data)
    if issparse(array):
        matrix = canonical(array, dtype)
        check_stored_count(matrix.nnz)
        indices, indptr = (to_device(gpu, a, np.int32) for a in (matrix.indices, matrix.indptr))
        return Csr(to_device(gpu, matrix.data), indices, indptr, matrix.shape)
    if not isinstance(array, cupy.ndarray):
        return _upload(np.ascontiguousarray(array, dtype))
    if array.dtype != np.float32 or dtype != np.float64:
        return cupy.ascontiguousarray(array, dtype)
    wide = cupy.empty(array.shape, np.float64)
    gpu.module("common/convert.cu", Value=array.dtype).run(
        "widen_values",
        gpu.threads_for(array.size),
        values=cupy.ascontiguousarray(array),
        count=array.size,
        wide=wide,
    )
    return wide


def _upload(values: HostArray) -> Array:
    if values.nbytes <= _MOST_STAGED_BYTES:
        return cupy.array(values)  # with unified memory, `asarray` would not copy
    array = cupy.empty(values.shape, values.dtype)
    array.set(values)
    return array


def to_host(_: Gpu, array: Rows) -> Any:
    if isinstance(array, Csr):
        return array.get()
    if not isinstance(array, cupy.ndarray):
        return array
    return array.get(out=np.empty(array.shape, array.dtype))  # a copy, even in unified memory


def take(gpu: Gpu, rows: Rows, indices: HostArray) -> Array:
    taken = cupy.zeros((len(indices), rows.shape[1]), rows.dtype)
    module_for(gpu, "common/take.cu", rows).run(
        "take_rows",
        gpu.warps_for(len(indices)),
        rows=described(rows),
        chosen=to_device(gpu, indices, np.int32),
        count=len(indices),
        taken=taken,
    )
    return taken


def select(gpu: Gpu, rows: Rows, indices: HostArray) -> Rows:
    if not isinstance(rows, Csr):
        return take(gpu, rows, indices)
    ends = np.cumsum(rows.offsets[indices + 1] - rows.offsets[indices])
    check_stored_count(stored := int(ends[-1]))
    offsets = to_device(gpu, np.append([0], ends), np.int32)
    values, columns = cupy.empty(stored, rows.dtype), cupy.empty(stored, np.int32)
    module_for(gpu, "common/take.cu", rows).run(
        "select_rows",
        gpu.warps_for(len(indices)),
        rows=described(rows),
        chosen=to_device(gpu, indices, np.int32),
        count=len(indices),
        offsets=offsets,
        values=values,
        columns=columns,
    )
    return Csr(values, columns, offsets, (len(indices), rows.shape[1]))


def concatenate(gpu: Gpu, parts: list[Any]) -> Rows:
    if len(parts) == 1:
        return to_device(gpu, parts[0])
    if isinstance(parts[0], Csr) or issparse(parts[0]):
        return to_device(gpu, vstack([to_host(gpu, part) for part in parts], format="csr"))
    return cupy.concatenate([to_device(gpu, part) for part in parts])


class _Slot:
    """One half of a double buffer: a pinned host array, a device array, and two events.

    `uploaded` marks the end of the copy between them, and `released` the end of the kernels that
    read the device array.
    """

    def __init__(self, shape: tuple[int, int], dtype: DTypeLike) -> None:
        self.pinned = cupyx.empty_pinned(shape, dtype)
        self.device = cupy.empty(shape, dtype)
        self.uploaded = cupy.cuda.Event(disable_timing=True)
        self.released = cupy.cuda.Event(disable_timing=True)
        self.released.record()  # queued kernels may still be using this memory from the pool

    def upload(self, piece: HostArray, stream: Any) -> Array:
        self.uploaded.synchronize()
        pinned, rows = self.pinned[: len(piece)], self.device[: len(piece)]
        pinned[...] = piece
        stream.wait_event(self.released)
        rows.set(pinned, stream=stream)
        self.uploaded.record(stream)
        return rows


def stream(
    gpu: Gpu, pieces: Iterable[Any], most_shape: tuple[int, int], dtype: DTypeLike
) -> Iterator[Array]:
    """Yields the pieces on the device. A thread uploads the next one while this one is used."""
    pieces = iter(pieces)
    first = next(pieces)
    needs_slots = isinstance(first, np.ndarray)
    pieces, first = chain([first], pieces), None
    if not needs_slots:
        yield from (to_device(gpu, piece, dtype) for piece in pieces)
        return
    slots = _Slot(most_shape, dtype), _Slot(most_shape, dtype)
    uploads = cupy.cuda.Stream(non_blocking=True)

    def arrivals() -> Iterator[tuple[Array, _Slot | None]]:
        for index, piece in enumerate(pieces):
            if not isinstance(piece, np.ndarray):
                yield piece, None
                continue
            cupy.cuda.Device(gpu.id).use()  # leaving a `with` would create a context on cuda:0
            yield slots[index % 2].upload(piece, uploads), slots[index % 2]

    try:
        with closing(read_ahead(arrivals())) as arriving:
            for rows, slot in arriving:
                if slot is None:
                    yield to_device(gpu, rows, dtype)
                    continue
                cupy.cuda.get_current_stream().wait_event(slot.uploaded)
                yield rows
                slot.released.record()
    finally:
        uploads.synchronize()  # the buffers must not return to their pools during a copy
