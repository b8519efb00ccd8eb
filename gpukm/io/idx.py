"""MNIST's IDX files."""

import gzip
import struct
from functools import partial
from pathlib import Path

import numpy as np

from gpukm.io.options import ReadOptions
from gpukm.io.records import MOST_DEFLATION, Opener, Records, reading

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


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
