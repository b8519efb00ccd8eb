"""Rows that other code hands over on request. A checksum shows if they change between passes."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse

from gpukm.data.arrays import ArraySource
from gpukm.data.shards import describe, joined
from gpukm.data.source import Source


class _Checked(Source):
    _checksum: int | None = None

    def _unchanged(self, pieces: Iterable[Any]) -> Iterator[Any]:
        rows = checksum = 0
        for piece in pieces:
            rows += piece.shape[0]
            if rows > self.shape[0] or piece.shape[1] != self.shape[1]:
                raise self.changed()
            if isinstance(piece, np.ndarray) or issparse(piece):
                values = piece.data if issparse(piece) else piece
                checksum = zlib.crc32(np.ascontiguousarray(values).data, checksum)
            yield piece
        if not rows and self.shape[0]:
            raise ValueError(
                f"{self.name} gave no rows on a later pass: each call of the function must "
                "return a fresh iterator"
            )
        if rows != self.shape[0] or self._checksum not in (None, checksum):
            raise self.changed()
        self._checksum = checksum


class SliceableSource(_Checked, ArraySource):
    """A memory map, an HDF5 dataset, a Zarr array, or anything else that slices by rows."""

    def __init__(self, rows: Any, name: str) -> None:
        super().__init__(rows, name)
        self._rows = rows
        self.array = rows if isinstance(rows, np.memmap) else None

    def pieces(self, most_rows: int) -> Iterator[Any]:
        n = self.shape[0]
        spans = (slice(start, min(start + most_rows, n)) for start in range(0, n, most_rows))
        return self._unchanged(np.asarray(self._rows[span]) for span in spans)


class FunctionSource(_Checked):
    """`blocks()` gives the rows anew. Without `parts`, a first pass finds out what they are."""

    def __init__(
        self, blocks: Callable[[], Iterable[Source]], name: str, parts: list[Source] | None = None
    ) -> None:
        self.name = name
        self._blocks = blocks
        self.opening_passes = int(parts is None)
        self.parts = parts or [describe(block) for block in blocks()]
        whole = joined(self.parts, name)
        self.shape, self.dtype = whole.shape, whole.dtype
        self.stored, self.columns = whole.stored, whole.columns

    def pieces(self, most_rows: int) -> Iterator[Any]:
        pieces = (piece for block in self._blocks() for piece in block.pieces(most_rows))
        # The function may refill its buffer while a piece is still in use.
        return self._unchanged(
            piece.copy() if hasattr(piece, "copy") else piece for piece in pieces
        )
