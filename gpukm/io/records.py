"""Rows of a fixed size, stored one after another, as in every binary format here."""

import math
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from gzip import BadGzipFile
from io import BufferedReader
from pathlib import Path
from tokenize import TokenError
from typing import Any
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


class Records(Source):
    """`opener` gives the bytes, of which there are at most `room`; the rows start at `offset`.

    Axes after the first are flattened, as for images.
    """

    def __init__(
        self,
        path: Path,
        opener: Opener,
        *,
        offset: int,
        room: int,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        options: ReadOptions,
    ) -> None:
        self.name, self.path = str(path), path
        self.least_dtype = working_dtype(dtype, self.name)
        self.opening_passes = int(may_be_wide(dtype))
        if not shape or min(shape) < 0:
            raise ValueError(f"{path} holds no rows: its shape is {shape}")
        n, width = shape[0], math.prod(shape[1:])
        if offset + n * width * dtype.itemsize > room:
            raise ValueError(
                f"{path} is cut short: its header promises {n:,} rows of {width:,} values, "
                "which is more than it holds"
            )
        chooses = options.columns or options.exclude
        self._chosen = options.chosen(None, width, self.name) if chooses else None
        self.shape = n, width if self._chosen is None else len(self._chosen)
        self._opener, self._offset, self._stored_type = opener, offset, dtype
        self._stored_shape, self._record_bytes = shape, width * dtype.itemsize

    def pieces(self, most_rows: int) -> Iterator[HostArray]:
        n, d = self.shape
        # Columns that are left out, and a wider type, may take as much memory again as the rows.
        most_bytes = 2 * most_rows * d * self.least_dtype.itemsize
        most_rows = min(most_rows, most_bytes // max(self._record_bytes, 1) + 1)
        # Buffers are reused: fresh memory would cost as much in page faults as the read.
        buffers = np.empty((2, min(most_rows, n), self._record_bytes), np.uint8)
        self.check_unchanged()
        with reading(self.path), self._opener() as file:
            file.seek(self._offset)
            for index, start in enumerate(range(0, n, most_rows)):
                records = buffers[index % 2, : n - start]
                count = file.readinto(records.reshape(-1).data)
                self.check_unchanged()
                if count != records.size:
                    row = start + count // self._record_bytes
                    raise ValueError(f"{self.path} is cut short at row {row:,} of {n:,}")
                rows = self._values(records, start)
                yield rows if self._chosen is None else rows[:, self._chosen]
            if file.read(1):  # this also makes a decompressor verify its checksum
                raise ValueError(f"{self.path} holds more than the {n:,} rows of its header")

    def row(self, position: int) -> HostArray | None:
        record = np.empty((1, self._record_bytes), np.uint8)
        self.check_unchanged()
        with reading(self.path), self._opener() as file:
            if not isinstance(file, BufferedReader):  # a decompressor seeks by reading
                return None
            file.seek(self._offset + position * self._record_bytes)
            if file.readinto(record.reshape(-1).data) != record.size:
                return None
        rows = self._values(record, position)
        return rows if self._chosen is None else rows[:, self._chosen]

    def integers(self) -> Iterator[HostArray]:
        return self.pieces(self.scan_rows) if may_be_wide(self._stored_type) else iter(())

    def _values(self, records: HostArray, start: int) -> HostArray:
        return records.view(self._stored_type)
