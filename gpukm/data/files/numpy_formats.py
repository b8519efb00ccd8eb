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

from gpukm.data.arrays import ArraySource, SparseSource
from gpukm.data.files.options import ReadOptions
from gpukm.data.files.records import MOST_DEFLATION, PARSE_ERRORS, Opener, Records, reading
from gpukm.data.lazy import SliceableSource
from gpukm.data.source import Source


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
    source = _records(path, partial(path.open, "rb"), header, path.stat().st_size, options)
    if not header.by_columns:
        return source
    return SliceableSource(_chosen(np.load(path, mmap_mode="r"), path, options), str(path))


def open_npz(path: Path, options: ReadOptions) -> Source:
    with path.open("rb") as raw, reading(path, *PARSE_ERRORS), ZipFile(raw) as archive:
        members = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}
        check_members(archive, path)
        matrix = load_npz(path) if {"format", "shape", "data"} <= members.keys() else None
    if matrix is not None:
        return SparseSource(
            _chosen(SparseSource(matrix, str(path)).array, path, options), str(path)
        )
    name = options.array or (next(iter(members)) if len(members) == 1 else "X")
    if name not in members:
        raise ValueError(
            f"{path} has no array {name!r}, only {', '.join(members) or 'nothing'}: "
            "choose one with --array, or load it and pass that"
        )
    opener = partial(_member, path, members[name].filename)
    with opener() as file:
        header = read_header(file)
    source = _records(path, opener, header, room_of(members[name], path), options)
    if not header.by_columns:
        return source
    with reading(path, *PARSE_ERRORS), opener() as file:
        array = np.lib.format.read_array(file)
    return ArraySource(_chosen(array, path, options), str(path))


@contextmanager
def _member(path: Path, name: str) -> Iterator[IO[bytes]]:
    with ZipFile(path) as archive, archive.open(name) as file:
        yield file


def _records(path: Path, opener: Opener, header: Header, room: int, options: ReadOptions) -> Source:
    shape, _, dtype, offset = header
    return Records(
        path, opener, offset=offset, room=room, shape=shape, dtype=dtype, options=options
    )


def _chosen(array: Any, path: Path, options: ReadOptions) -> Any:
    if array.ndim != 2:
        array = array.reshape(len(array), math.prod(array.shape[1:]))
    if not (options.columns or options.exclude):
        return array
    return array[:, options.chosen(None, array.shape[1], str(path))]
