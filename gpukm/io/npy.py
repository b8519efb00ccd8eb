"""NumPy's .npy and .npz files, and SciPy's sparse .npz."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import ZipFile, ZipInfo

import numpy as np
from scipy.sparse import load_npz

from gpukm.backends.protocol import HostArray
from gpukm.backends.spans import spans
from gpukm.io.options import ReadOptions
from gpukm.io.records import MOST_DEFLATION, PARSE_ERRORS, Opener, Records, reading
from gpukm.sources.arrays import ArraySource
from gpukm.sources.source import Source
from gpukm.sources.sparse import SparseSource


class Header(NamedTuple):
    shape: tuple[int, ...]
    by_columns: bool
    dtype: np.dtype[Any]
    offset: int


def read_header(file: IO[bytes]) -> Header:
    formats = np.lib.format
    first_version = formats.read_magic(file) == (1, 0)
    read = formats.read_array_header_1_0 if first_version else formats.read_array_header_2_0
    return Header(*read(file), file.tell())


def room_of(member: ZipInfo, path: Path) -> int:
    return min(member.file_size, path.stat().st_size * MOST_DEFLATION)


def check_members(archive: ZipFile, path: Path) -> None:
    """Refuses a header that claims more than the file holds, as NumPy would allocate it all."""
    for member in archive.infolist():
        with archive.open(member) as file:
            header = read_header(file)
        if math.prod(header.shape) * header.dtype.itemsize > room_of(member, path):
            raise ValueError(f"{member.filename} promises more than it holds")


def open_npy(path: Path, options: ReadOptions) -> Source:
    with path.open("rb") as file, reading(path, *PARSE_ERRORS):
        header = read_header(file)
    kind = _Columns if header.by_columns else Records
    return _records(kind, path, partial(path.open, "rb"), header, path.stat().st_size, options)


class _Columns(Records):
    """Fortran order, in which a piece takes one read for each column."""

    def pieces(self, most_rows: int) -> Iterator[HostArray]:
        (n, d), size, axes = self.shape, self._stored_type.itemsize, self._stored_shape[1:]
        places = np.arange(math.prod(axes)).reshape(axes, order="F").ravel()
        places = places if self._chosen is None else places[self._chosen]
        self.check_unchanged()
        with self._opener() as file:
            for span in spans(n, most_rows):
                columns, count = np.empty((d, (span.stop - span.start) * size), np.uint8), 0
                for place, column in zip(places.tolist(), columns, strict=True):
                    file.seek(self._offset + (place * n + span.start) * size)
                    count += file.readinto(column)
                self.check_unchanged()
                if count != columns.size:
                    raise self.changed()
                yield columns.view(self._stored_type).T

    def row(self, position: int) -> None:
        return None


def open_npz(path: Path, options: ReadOptions) -> Source:
    with path.open("rb") as raw, reading(path, *PARSE_ERRORS), ZipFile(raw) as archive:
        members = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}
        check_members(archive, path)
        matrix = load_npz(path) if {"format", "shape", "data"} <= members.keys() else None
    if matrix is not None:
        size = sum(member.file_size for member in members.values())
        return _loaded(SparseSource(matrix, str(path)), size, options)
    name = options.array or (next(iter(members)) if len(members) == 1 else "X")
    if name not in members:
        raise ValueError(
            f"{path} has no array {name!r}, only {', '.join(members) or 'nothing'}: "
            "choose one with --array, or load it and pass that"
        )
    opener = partial(_member, path, members[name].filename)
    with opener() as file:
        header = read_header(file)
    source = _records(Records, path, opener, header, room_of(members[name], path), options)
    if not header.by_columns:
        return source
    with reading(path, *PARSE_ERRORS), opener() as file:
        array = np.lib.format.read_array(file)
    rows = array.reshape(len(array), math.prod(array.shape[1:]))  # a copy, with more than 2 axes
    return _loaded(ArraySource(rows, str(path)), array.nbytes * (1 + (array.ndim > 2)), options)


@contextmanager
def _member(path: Path, name: str) -> Iterator[IO[bytes]]:
    with ZipFile(path) as archive, archive.open(name) as file:
        yield file


def _records(
    kind: type[Records], path: Path, opener: Opener, header: Header, room: int, options: ReadOptions
) -> Source:
    shape, _, dtype, offset = header
    return kind(path, opener, offset=offset, room=room, shape=shape, dtype=dtype, options=options)


def _loaded(source: ArraySource, size: int, options: ReadOptions) -> Source:
    """The chosen columns of an array that took `size` bytes to load, as it cannot be streamed."""
    size += source.copied_bytes
    if options.columns or options.exclude:
        chosen = source.array[:, options.chosen(None, source.shape[1], source.name)]
        source, size = type(source)(chosen, source.name), 2 * size
    source.copied_bytes = size
    return source
