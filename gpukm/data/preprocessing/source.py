"""A source's rows as a method sees them: dropped, filled and scaled as they are read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.backends.spans import spans
from gpukm.data.preprocessing.transform import Preprocessing
from gpukm.data.stats import LARGEST_VALUE, shown_value, unusable_value
from gpukm.sources.dropped import DroppedRows
from gpukm.sources.source import Source

_SPAN_VALUES = 1 << 15  # widened to float64 at a time


@dataclass(frozen=True)
class View:
    """How to read a source. It holds no rows, so that workers can be sent it."""

    preprocessing: Preprocessing
    dtype: np.dtype[Any]
    dropped: DroppedRows
    omits_dropped: bool  # if not, they stay in their places as rows of zeros

    def within(self, start: int, stop: int) -> "View":
        return replace(self, dropped=self.dropped.within(start, stop))


class PreprocessedSource(Source):
    def __init__(self, source: Source, view: View) -> None:
        self._source, self._view = source, view
        self._omitted = view.dropped if view.omits_dropped else DroppedRows.none(source.shape[0])
        self.name, self.columns = source.name, source.columns
        self.shape = self._omitted.n_kept, source.shape[1]
        self.least_dtype, self.has_cheap_rows = view.dtype, source.has_cheap_rows
        self.opening_passes, self.copied_bytes = source.opening_passes, source.copied_bytes

    def pieces(self, most_rows: int) -> Iterator[HostArray]:
        start = 0
        for piece in self._source.pieces(most_rows):
            if len(rows := self._preprocessed(piece, start)):
                yield rows
            start += piece.shape[0]

    def row(self, position: int) -> HostArray | None:
        position = self._original(position)
        piece = self._source.row(position)
        return None if piece is None else self._preprocessed(piece, position)

    def locate(self, row: int) -> str:
        return self._source.locate(self._original(row))

    def check_unchanged(self, loaded: bool = False) -> None:
        self._source.check_unchanged(loaded)

    def _original(self, row: int) -> int:
        return int(self._omitted.among_all(np.array(row)))

    def _preprocessed(self, piece: Any, start: int) -> HostArray:
        view, (n, d) = self._view, piece.shape
        piece = piece if isinstance(piece, np.ndarray) else piece.get()  # from a GPU
        result = np.empty((self._omitted.within(start, start + n).n_kept, d), view.dtype)
        done = 0
        for span in spans(n, _SPAN_VALUES // d):
            dropped = view.dropped.within(start + span.start, start + span.stop)
            rows = view.preprocessing.scaled(view.preprocessing.filled(piece[span]), view.dtype)
            rows[dropped.positions] = 0
            self._check(piece[span], rows, start + span.start)
            rows = dropped.kept(rows) if view.omits_dropped else rows
            result[done : done + len(rows)] = rows
            done += len(rows)
        return result

    def _check(self, given: HostArray, rows: HostArray, start: int) -> None:
        """Here, and not by the usual check, so that an error shows the value as it was given."""
        if float(np.abs(rows).max()) <= LARGEST_VALUE:
            return
        rows = rows[:, ::-1] if self._view.preprocessing.longitude_first else rows
        row, column = np.argwhere(~(np.abs(rows) <= np.float64(LARGEST_VALUE)))[0].tolist()
        value, source = float(given[row, column]), self._source
        where = source.locate_value(start + row, shown_value(value), column)
        if not abs(value) <= LARGEST_VALUE:
            raise unusable_value(where, value)
        raise ValueError(
            f"{where}, which is too large once it is scaled by "
            f"{self._view.preprocessing.scale!r}: correct it, or leave that row out"
        )
