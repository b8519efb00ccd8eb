"""The .fvecs, .bvecs and .ivecs files of vector search."""

import struct
from functools import partial
from pathlib import Path

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.io.options import ReadOptions
from gpukm.io.records import Records, reading

_VECS_TYPES = {".fvecs": "<f4", ".bvecs": "u1", ".ivecs": "<i4"}
_WIDTH_BYTES = 4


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
