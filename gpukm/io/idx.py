"""MNIST's IDX files."""

import gzip
import struct
from functools import partial
from pathlib import Path

import numpy as np

from gpukm.io.options import ReadOptions
from gpukm.io.records import Header, Opener, Records, reading

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read(path: Path, options: ReadOptions) -> Records:
    unpack: Opener | None = partial(gzip.open, path) if path.suffix.lower() == ".gz" else None
    with reading(path, struct.error), unpack() if unpack else path.open("rb") as file:
        zero, code, axes = struct.unpack(">HBB", file.read(4))
        if zero or code not in _TYPES:
            raise ValueError(f"{path} does not start as an IDX file does")
        shape = struct.unpack(f">{axes}I", file.read(4 * axes))
    return Records(path, Header(shape, np.dtype(_TYPES[code]), 4 + 4 * axes), options, unpack)
