"""The .fvecs, .bvecs and .ivecs files of vector search, in which a row starts with its length."""

import struct
from pathlib import Path

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.io.options import ReadOptions
from gpukm.io.records import Header, Records, reading

_TYPES = {".fvecs": "<f4", ".bvecs": "u1", ".ivecs": "<i4"}


def read(path: Path, options: ReadOptions) -> Records:
    with reading(path, struct.error), path.open("rb") as file:
        (width,) = struct.unpack("<i", file.read(4))
    size, dtype = path.stat().st_size, np.dtype(_TYPES[path.suffix.lower()])
    if width < 1 or size % (record_bytes := _Vectors.prefix_bytes + width * dtype.itemsize):
        raise ValueError(
            f"{path} is damaged or cut short: its {size:,} bytes are no whole number of "
            f"vectors of length {width:,}"
        )
    return _Vectors(path, Header((size // record_bytes, width), dtype), options)


class _Vectors(Records):
    prefix_bytes = 4

    def _rows(self, records: HostArray, start: int) -> HostArray:
        widths, width = records[:, :4].view("<i4")[:, 0], self.header.shape[1]
        if len(bad := np.flatnonzero(widths != width)):
            where = self.locate(start + int(bad[0]))
            raise ValueError(f"{where} has length {widths[bad[0]]}, but the first has {width}")
        return super()._rows(records, start)
