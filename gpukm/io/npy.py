"""NumPy's .npy and .npz files, and SciPy's sparse .npz."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO
from zipfile import ZipFile

import numpy as np
from scipy.sparse import load_npz

from gpukm.backends.protocol import HostArray
from gpukm.backends.spans import spans
from gpukm.io.options import ReadOptions
from gpukm.io.records import MOST_DEFLATION, PARSE_ERRORS, Header, Records, reading
from gpukm.sources.arrays import ArraySource
from gpukm.sources.source import Source
from gpukm.sources.sparse import SparseSource


def read(path: Path, options: ReadOptions) -> Source:
    if path.suffix.lower() == ".npz":
        return _read_npz(path, options)
    with path.open("rb") as file, reading(path, *PARSE_ERRORS):
        header = _header(file)
    return (_FortranRecords if header.fortran_order else Records)(path, header, options)


def checked_headers(archive: ZipFile, path: Path) -> dict[str, Header]:
    """By member. One that claims more than the file holds is refused before it is allocated."""
    headers = {}
    for member in archive.infolist():
        with archive.open(member) as file:
            headers[member.filename] = header = _header(file)
        room = min(member.file_size, path.stat().st_size * MOST_DEFLATION)
        if math.prod(header.shape) * header.dtype.itemsize > room:
            raise ValueError(f"{member.filename} promises more than it holds")
    return headers


def _header(file: IO[bytes]) -> Header:
    formats = np.lib.format
    first_version = formats.read_magic(file) == (1, 0)
    read = formats.read_array_header_1_0 if first_version else formats.read_array_header_2_0
    shape, fortran_order, dtype = read(file)
    return Header(shape, dtype, file.tell(), fortran_order)


class _FortranRecords(Records):
    """A piece takes one read for each column."""

    def pieces(self, most_rows: int) -> Iterator[HostArray]:
        (n, d), ((_, *axes), dtype, offset, _) = self.shape, self.header
        places = np.arange(math.prod(axes)).reshape(axes, order="F").ravel()[self._chosen]
        self.check_unchanged()
        with self._open() as file:
            for span in spans(n, most_rows):
                columns, count = np.empty((d, span.stop - span.start), dtype), 0
                for place, column in zip(places.tolist(), columns, strict=True):
                    file.seek(offset + (place * n + span.start) * dtype.itemsize)
                    count += file.readinto(column.view(np.uint8))
                self.check_unchanged()
                if count != columns.nbytes:
                    raise self.changed()
                yield columns.T

    def row(self, position: int) -> None:
        return None


def _read_npz(path: Path, options: ReadOptions) -> Source:
    with path.open("rb") as raw, reading(path, *PARSE_ERRORS), ZipFile(raw) as archive:
        headers = checked_headers(archive, path)
        members = {member.removesuffix(".npy"): member for member in headers}
        matrix = load_npz(path) if {"format", "shape", "data"} <= members.keys() else None
    if matrix is not None:
        size = sum(member.file_size for member in archive.infolist())
        return _loaded(SparseSource(matrix, str(path)), size, options)
    name = options.array or (next(iter(members)) if len(members) == 1 else "X")
    if name not in members:
        raise ValueError(
            f"{path} has no array {name!r}, only {', '.join(members) or 'nothing'}: "
            "choose one with --array, or load it and pass that"
        )
    unpack = partial(_member, path, members[name])
    source = Records(path, headers[members[name]], options, unpack)
    if not source.header.fortran_order:
        return source
    with reading(path, *PARSE_ERRORS), unpack() as file:
        array = np.lib.format.read_array(file)
    rows = array.reshape(len(array), math.prod(array.shape[1:]))  # a copy, with more than 2 axes
    return _loaded(ArraySource(rows, str(path)), array.nbytes * (1 + (array.ndim > 2)), options)


@contextmanager
def _member(path: Path, name: str) -> Iterator[IO[bytes]]:
    with ZipFile(path) as archive, archive.open(name) as file:
        yield file


def _loaded(source: ArraySource, size: int, options: ReadOptions) -> Source:
    """The chosen columns of an array that took `size` bytes to load, as it cannot be streamed."""
    size += source.copied_bytes
    if options.columns or options.exclude:
        chosen = source.array[:, options.chosen(None, source.shape[1], source.name)]
        source, size = type(source)(chosen, source.name), 2 * size
    source.copied_bytes = size
    return source
