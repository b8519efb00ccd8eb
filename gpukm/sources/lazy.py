"""Rows that other code hands over on request. A checksum shows if they change between passes."""

import mmap
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse

from gpukm.backends.protocol import HostArray
from gpukm.backends.spans import spans
from gpukm.sources.arrays import ArraySource, check_array_like
from gpukm.sources.shards import describe, joined
from gpukm.sources.source import Source


class _Checked(Source):
    _checksums: list[int] | None = None

    def _unchanged(self, pieces: Iterable[Any]) -> Iterator[Any]:
        rows, checksums = 0, [0, 0, 0]
        for piece in pieces:
            rows += piece.shape[0]
            if rows > self.shape[0] or piece.shape[1] != self.shape[1]:
                raise self.changed()
            if issparse(piece) != (self.stored is not None):
                raise self.changed()
            for place, values in enumerate(_contents(piece)):
                checksums[place] = zlib.crc32(np.ascontiguousarray(values).data, checksums[place])
            yield piece
        if not rows and self.shape[0]:
            raise ValueError(
                f"{self.name} gave no rows on a later pass: each call of the function must "
                "return a fresh iterator"
            )
        if rows != self.shape[0] or self._checksums not in (None, checksums):
            raise self.changed()
        self._checksums = checksums


def _contents(piece: Any) -> tuple[HostArray, ...]:
    """Arrays whose bytes, each joined over all the pieces, do not depend on where those end."""
    if not issparse(piece):
        return (piece,)
    lengths = np.diff(piece.indptr).astype(np.int32)
    return piece.data, piece.indices.astype(np.int32, copy=False), lengths


class SliceableSource(_Checked, ArraySource):
    """An HDF5 dataset, a Zarr array, or anything else that slices by rows."""

    has_cheap_rows = False  # it may unpack a whole chunk for one

    def __init__(self, rows: Any, name: str) -> None:
        super().__init__(rows, name)
        self._rows, self.array = rows, None
        self.opening_passes = int(self._may_be_wide)

    def pieces(self, most_rows: int) -> Iterator[Any]:
        return self._unchanged(map(self._read, spans(self.shape[0], most_rows)))

    def row(self, position: int) -> HostArray:
        return self._read(slice(position, position + 1))

    def _read(self, span: slice) -> HostArray:
        check_array_like(piece := self._rows[span], f"a slice of {self.name}")
        return np.asarray(piece)


class MappedSource(SliceableSource):
    """A memory map. Any process can write to it, so rows that stay in memory are a copy."""

    has_cheap_rows = True

    def _read(self, span: slice) -> HostArray:
        whole = memory_map_of(self._rows)
        if whole.base.size() < whole.offset + whole.nbytes:  # reading on would kill the process
            raise self.changed()
        return super()._read(span)

    def check_unchanged(self, loaded: bool = False) -> None:
        if loaded:  # writing to a map need not change its file's time
            for _ in self.pieces(self.scan_rows):
                pass


def memory_map_of(array: Any) -> Any:
    """The `numpy.memmap` that `array` is a view of, if any."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return array
        array = array.base
    return None


class FunctionSource(_Checked):
    """`blocks()` gives the rows anew. Without `parts`, a first pass finds out what they are."""

    def __init__(
        self, blocks: Callable[[], Iterable[Source]], name: str, parts: list[Source] | None = None
    ) -> None:
        self._blocks = blocks
        self.parts = parts or [describe(block) for block in blocks()]
        vars(self).update(vars(joined(self.parts, name)))
        self.opening_passes = int(parts is None)

    def pieces(self, most_rows: int) -> Iterator[Any]:
        pieces = (piece for block in self._blocks() for piece in block.pieces(most_rows))
        # The function may refill its buffer while a piece is still in use.
        return self._unchanged(
            piece.copy() if hasattr(piece, "copy") else piece for piece in pieces
        )
