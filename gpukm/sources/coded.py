"""Categorical columns among the numbers of a `Source`: each cell is its category's *code*.

A code is a hash of the category's key, and an integer that float64 holds. So files, blocks and
workers agree on the codes without a dictionary in common. An empty cell is NaN.
"""

import hashlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.sources.arrays import ArraySource
from gpukm.sources.categories import Categorized, Tally, categorize
from gpukm.sources.source import Source, table_shape

_CODE_BITS = 53  # two of a column's 10,000 categories share a code once in 10**8 tables


def codes_of_keys(keys: Iterable[str]) -> HostArray:
    digests = (hashlib.blake2b(key.encode(), digest_size=8).digest() for key in keys)
    return (np.frombuffer(b"".join(digests), "<u8") >> (64 - _CODE_BITS)).astype(np.float64)


def codes(cells: Categorized) -> HostArray:
    """One for each row."""
    return np.append(codes_of_keys(cells.keys), np.nan)[cells.indices]


def coded_piece(source: Source, piece: HostArray) -> Any:
    """One of the source's pieces, as an X whose values mean what the source's do."""
    if not source.coded:
        return piece.astype(source.dtype, copy=False)
    part = ArraySource(piece, source.name)
    part.dtype, part.coded = source.dtype, source.coded
    return part


class CodedSource(Source):
    """Rows of an array, of which these columns hold categories."""

    def __init__(self, source: Source, coded: Iterable[int]) -> None:
        if source.stored is not None:
            raise ValueError(f"categorical columns need dense rows, and {source.name} is sparse")
        self._source, self.coded = source, tuple(sorted(coded))
        self._numeric = np.delete(np.arange(source.shape[1]), self.coded)
        self.name, self.shape, self.least_dtype = source.name, source.shape, source.least_dtype
        self.opening_passes, self.copied_bytes = source.opening_passes + 1, source.copied_bytes
        self.has_cheap_rows = False

    @cached_property
    def tallies(self) -> dict[int, Tally]:
        tallies = {column: Tally() for column in self.coded}
        for piece in self._given(self.scan_rows):
            for column, tally in tallies.items():
                tally.add(categorize(piece[:, column]))
            if any(tally.overflows for tally in tallies.values()):
                break
        return tallies

    def pieces(self, most_rows: int) -> Iterator[HostArray]:
        for piece in self._given(most_rows):
            rows = np.empty(piece.shape)
            try:
                rows[:, self._numeric] = piece[:, self._numeric]
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"a column of {self.name} is neither numbers nor named in categorical: {error}"
                ) from error
            for column in self.coded:
                rows[:, column] = codes(categorize(piece[:, column]))
            yield rows

    def integers(self) -> Iterator[Any]:
        if not len(self._numeric):
            return iter(())
        return (piece[:, self._numeric] for piece in self._source.integers())

    def locate(self, row: int) -> str:
        return self._source.locate(row)

    def check_unchanged(self, loaded: bool = False) -> None:
        super().check_unchanged(loaded)
        self._source.check_unchanged(loaded)

    def _given(self, most_rows: int) -> Iterator[HostArray]:
        for piece in self._source.pieces(most_rows):
            piece = piece if isinstance(piece, np.ndarray) else piece.get()  # from a GPU
            yield piece if piece.dtype.isnative else piece.astype(piece.dtype.newbyteorder("="))


class CellArray(ArraySource):
    """An array of text or objects, as a mixed frame's `to_numpy` gives, for a `CodedSource`."""

    def __init__(self, array: HostArray, name: str) -> None:
        self.name, self.array, self.shape = name, array, table_shape(array.shape, name)
        self.least_dtype, self._may_be_wide = np.dtype(np.float64), False
