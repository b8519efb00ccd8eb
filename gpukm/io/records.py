"""Rows of a fixed size, stored one after another, as in every binary format here."""

import math
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from gzip import BadGzipFile
from pathlib import Path
from tokenize import TokenError
from typing import Any, NamedTuple, cast
from zipfile import BadZipFile

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.io.options import ReadOptions
from gpukm.sources.integers import may_be_wide
from gpukm.sources.source import Source, working_dtype

MOST_DEFLATION = 1032  # DEFLATE's largest ratio, which bounds what a compressed file can hold
# What parsers raise on bytes that are not what they should be.
PARSE_ERRORS = (
    ValueError,
    LookupError,
    TypeError,
    OverflowError,
    SyntaxError,
    TokenError,
    RuntimeError,
    OSError,
)

Opener = Callable[[], AbstractContextManager[Any]]


@contextmanager
def reading(path: Path | str, *errors: type[BaseException]) -> Iterator[None]:
    """Turns these errors of a decompressor or a parser into one that names the file."""
    damage: tuple[type[BaseException], ...] = EOFError, BadGzipFile, BadZipFile, zlib.error, *errors
    try:
        yield
    except damage as error:
        raise ValueError(f"{path} is damaged or cut short: {error}") from error


class Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int = 0  # of the first row, in bytes
    fortran_order: bool = False


class Records(Source):
    """Axes after the first are flattened, as for images. `unpack` opens a compressed file."""

    prefix_bytes = 0  # before each row's values

    def __init__(
        self, path: Path, header: Header, options: ReadOptions, unpack: Opener | None = None
    ) -> None:
        self.name, self.path, self.header = str(path), path, header
        self.least_dtype = working_dtype(header.dtype, self.name)
        self.opening_passes = int(may_be_wide(header.dtype))
        if not header.shape or min(header.shape) < 0:
            raise ValueError(f"{path} holds no rows: its shape is {header.shape}")
        n, width = header.shape[0], math.prod(header.shape[1:])
        self._record_bytes = self.prefix_bytes + width * header.dtype.itemsize
        self._open: Opener = unpack or partial(open, path, "rb")
        self._is_packed = unpack is not None
        room = path.stat().st_size * (MOST_DEFLATION if unpack else 1)
        if header.offset + n * self._record_bytes > room:
            raise ValueError(
                f"{path} is cut short: its header promises {n:,} rows of {width:,} values, "
                "which is more than it holds"
            )
        self.shape, self._chosen = (n, width), cast(Any, slice(None))
        if options.columns or options.exclude or options.describe:
            self._chosen = options.chosen(None, width, self.name)
            self.shape = n, len(self._chosen)

    def pieces(self, most_rows: int) -> Iterator[HostArray]:
        n, d = self.shape
        # Columns that are left out, and a wider type, may take as much memory again as the rows.
        most_bytes = 2 * most_rows * d * self.least_dtype.itemsize
        most_rows = min(most_rows, most_bytes // max(self._record_bytes, 1) + 1)
        # Buffers are reused: fresh memory would cost as much in page faults as the read.
        buffers = np.empty((2, min(most_rows, n), self._record_bytes), np.uint8)
        self.check_unchanged()
        with reading(self.path), self._open() as file:
            file.seek(self.header.offset)
            for index, start in enumerate(range(0, n, most_rows)):
                records = buffers[index % 2, : n - start]
                count = file.readinto(records.reshape(-1).data)
                self.check_unchanged()
                if count != records.size:
                    row = start + count // self._record_bytes
                    raise ValueError(f"{self.path} is cut short at row {row:,} of {n:,}")
                yield self._rows(records, start)
            if file.read(1):  # this also makes a decompressor verify its checksum
                raise ValueError(f"{self.path} holds more than the {n:,} rows of its header")

    def row(self, position: int) -> HostArray | None:
        if self._is_packed:  # a decompressor seeks by reading
            return None
        self.check_unchanged()
        with self._open() as file:
            file.seek(self.header.offset + position * self._record_bytes)
            record = np.frombuffer(file.read(self._record_bytes), np.uint8)
        return self._rows(record[None], position) if len(record) == self._record_bytes else None

    def integers(self) -> Iterator[HostArray]:
        return self.pieces(self.scan_rows) if may_be_wide(self.header.dtype) else iter(())

    def _rows(self, records: HostArray, start: int) -> HostArray:
        """The chosen columns of the records from number `start` on, which are given as bytes."""
        return records[:, self.prefix_bytes :].view(self.header.dtype)[:, self._chosen]
