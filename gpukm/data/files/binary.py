"""MNIST's IDX files, and the .fvecs, .bvecs and .ivecs of vector search."""

import gzip
import struct
from functools import partial
from pathlib import Path

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.data.files.options import ReadOptions
from gpukm.data.files.records import MOST_DEFLATION, Opener, Records, reading

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_VECS_TYPES = {".fvecs": "<f4", ".bvecs": "u1", ".ivecs": "<i4"}
_WIDTH_BYTES = 4


def open_idx(path: Path, options: ReadOptions) -> Records:
    zipped = path.suffix.lower() == ".gz"
    opener: Opener = partial(gzip.open, path) if zipped else partial(path.open, "rb")
    with reading(path, struct.error), opener() as file:
        zero, code, axes = struct.unpack(">HBB", file.read(4))
        if zero or code not in _IDX_TYPES:
            raise ValueError(f"{path} does not start as an IDX file does")
        shape = struct.unpack(f">{axes}I", file.read(4 * axes))
    return Records(
        path,
        opener,
        offset=4 + 4 * axes,
        room=path.stat().st_size * (MOST_DEFLATION if zipped else 1),
        shape=shape,
        dtype=np.dtype(_IDX_TYPES[code]),
        options=options,
    )


class _Vectors(Records):
    """Each row starts with its own length."""

    def __init__(self, path: Path, width: int, dtype: str, options: ReadOptions) -> None:
        size, record_bytes = path.stat().st_size, _WIDTH_BYTES + width * np.dtype(dtype).itemsize
        if width < 1 or size % record_bytes:
            raise ValueError(
                f"{path} is damaged or cut short: its {size:,} bytes are no whole number of "
                f"vectors of length {width:,}"
            )
        super().__init__(
            path,
            partial(path.open, "rb"),
            offset=0,
            room=size,
            shape=(size // record_bytes, width),
            dtype=np.dtype(dtype),
            options=options,
        )
        self._width, self._record_bytes = width, record_bytes

    def _values(self, records: HostArray, start: int) -> HostArray:
        widths = records[:, :_WIDTH_BYTES].view("<i4")[:, 0]
        if len(bad := np.flatnonzero(widths != self._width)):
            raise ValueError(
                f"{self.locate(start + int(bad[0]))} has length {widths[bad[0]]}, "
                f"but the first has {self._width}"
            )
        return super()._values(records[:, _WIDTH_BYTES:], start)


def open_vecs(path: Path, options: ReadOptions) -> Records:
    with reading(path, struct.error), path.open("rb") as file:
        (width,) = struct.unpack("<i", file.read(_WIDTH_BYTES))
    return _Vectors(path, width, _VECS_TYPES[path.suffix.lower()], options)
