"""Moving rows to the device and results back."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

import cupy
import cupyx
import numpy as np
from numpy.typing import DTypeLike

from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.rows import described, module_for
from gpukm.backends.prefetch import read_ahead
from gpukm.backends.protocol import Array, HostArray, Rows


def holds(_: Gpu, array: Any) -> bool:
    return isinstance(array, cupy.ndarray)


def adopt(_: Gpu, array: Any) -> Array:
    return array if isinstance(array, cupy.ndarray) else cupy.from_dlpack(array)


def zeros(_: Gpu, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    return cupy.zeros(shape, dtype)


def to_device(gpu: Gpu, array: Any, dtype: DTypeLike | None = None) -> Array:
    if not isinstance(array, cupy.ndarray):
        return cupy.asarray(np.ascontiguousarray(array, dtype))
    if array.dtype != np.float32 or dtype != np.float64:
        return cupy.ascontiguousarray(array, dtype)
    wide = cupy.empty(array.shape, np.float64)
    gpu.module("convert.cu", Value=array.dtype).run(
        "widen_values",
        gpu.threads_for(array.size),
        values=cupy.ascontiguousarray(array),
        count=array.size,
        wide=wide,
    )
    return wide


def to_host(_: Gpu, array: Array) -> HostArray:
    return array.get() if isinstance(array, cupy.ndarray) else array


def take(gpu: Gpu, rows: Rows, indices: HostArray) -> Array:
    taken = cupy.zeros((len(indices), rows.shape[1]), rows.dtype)
    module_for(gpu, "take.cu", rows).run(
        "take_rows",
        gpu.warps_for(len(indices)),
        rows=described(rows),
        chosen=to_device(gpu, indices, np.int32),
        count=len(indices),
        taken=taken,
    )
    return taken


class _Slot:
    """A pinned buffer, its twin on the device, and the events that say when each is free."""

    def __init__(self, shape: tuple[int, int], dtype: DTypeLike) -> None:
        self.pinned = cupyx.empty_pinned(shape, dtype)
        self.device = cupy.empty(shape, dtype)
        self.uploaded = cupy.cuda.Event(disable_timing=True)
        self.released = cupy.cuda.Event(disable_timing=True)
        self.released.record()  # queued work may still be using the memory that the pool gave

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
    """Another thread reads and uploads the next piece while the device works on this one."""
    slots = _Slot(most_shape, dtype), _Slot(most_shape, dtype)
    uploads = cupy.cuda.Stream(non_blocking=True)

    def arrivals() -> Iterator[tuple[Array, _Slot | None]]:
        for index, piece in enumerate(pieces):
            if isinstance(piece, cupy.ndarray):
                yield piece, None
                continue
            cupy.cuda.Device(gpu.id).use()  # leaving a `with` would start a context on cuda:0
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
        uploads.synchronize()  # no copy may be under way when the buffers return to their pools
