"""All the rows and columns of the files, clustered or not, as `--output` writes them back."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from gpukm.backends.protocol import HostArray
from gpukm.io import File
from gpukm.io.numbers import DecimalMark
from gpukm.io.totals import WithoutTotals
from gpukm.sources.dropped import DroppedRows
from gpukm.sources.source import Source

BATCH_CELLS = 1 << 16


class Contents:
    """Of one file. A source that has more to give than its numbers keeps this as `contents`."""

    name: str
    names: list[str]
    numeric: list[int]  # the places of the columns that are known to hold numbers
    schema: Any = None  # Arrow's, unless the cells are text
    delimiter: str | None = None  # of a text file
    decimal = DecimalMark(".", None)
    na_values: tuple[str, ...] = ()
    totals: DroppedRows  # the rows that reading left out

    def batches(self) -> Iterator[Any]:
        """Arrow record batches."""
        raise NotImplementedError

    def columns(self, places: Sequence[int]) -> Iterator[list[Any]]:
        """Each batch's Arrow arrays at these places."""
        return ([batch.column(place) for place in places] for batch in self.batches())

    def without_totals(self, batches: Iterator[list[Any]]) -> Iterator[list[Any]]:
        start = 0
        for columns in batches:
            count = len(columns[0])
            if len((totals := self.totals.within(start, start := start + count)).positions):
                columns = [column.take(totals.kept(np.arange(count))) for column in columns]
            if totals.n_kept:
                yield columns

    def check_writable(self) -> None:
        """Refuses cells that could not be written back as they are."""

    @staticmethod
    def numbered(width: int) -> list[str]:
        return [f"column_{place + 1}" for place in range(width)]


class _Array(Contents):
    def __init__(self, file: File) -> None:
        self._source = replace(file, options=file.options.all_numbers).open()
        if self._source.stored is not None:
            raise ValueError(f"{file.path} is sparse, and no table to write back: use --labels")
        self.names = self.numbered(self._source.shape[1])
        self.numeric = list(range(len(self.names)))
        dtype = next((piece.dtype for piece in self._source.pieces(1)), np.dtype(np.float64))
        # Parquet readers know neither float16 nor floats wider than float64.
        size = min(max(dtype.itemsize, 4), 8)
        self._dtype = np.dtype(f"f{size}") if dtype.kind == "f" else dtype.newbyteorder("=")
        self.schema = pa.schema((name, pa.from_numpy_dtype(self._dtype)) for name in self.names)

    def batches(self) -> Iterator[Any]:
        for piece in self._source.pieces(max(BATCH_CELLS // len(self.names), 256)):
            yield pa.record_batch(list(np.array(piece.T, self._dtype, order="C")), self.names)


def contents_of(file: File, source: Source) -> Contents:
    """`source` is that file, opened."""
    totals = DroppedRows.none(source.shape[0])
    if isinstance(source, WithoutTotals):
        totals, source = source.totals, source.whole
    contents = getattr(source, "contents", None) or _Array(file)
    contents.name, contents.totals = str(file.path), totals
    return contents


class Output:
    """Files with the same columns, one below another, and the columns that `add` gives them."""

    summary: Any = None  # of the clusters, for a format that has room for one

    def __init__(self, parts: Sequence[Contents]) -> None:
        self.parts, self.names = parts, parts[0].names
        self.n = sum(part.totals.n_kept for part in parts)
        for part in parts:
            part.check_writable()
            if part.names != self.names:
                raise ValueError(
                    f"{part.name} and {parts[0].name} differ in their columns, and cannot be "
                    "written as one table: use --labels"
                )

    def batches(self) -> Iterator[tuple[Contents, list[Any]]]:
        """Some rows of one file at a time: that file, and an Arrow array for each column."""
        for part in self.parts:
            for columns in part.without_totals(batch.columns for batch in part.batches()):
                yield part, columns

    def add(
        self, names: list[str], blocks: Iterator[list[HostArray]], dropped: DroppedRows
    ) -> None:
        """A block has an array for each new column. They are left empty in the `dropped` rows."""
        self._blocks, self._held, self._dropped, self._done = blocks, next(blocks), dropped, 0
        self.added_names = names
        self.added_types = [pa.from_numpy_dtype(column.dtype) for column in self._held]

    def take_added(self, count: int) -> list[Any]:
        """The new columns of the next rows."""
        if self._done + count > self.n:
            raise ValueError(f"the table no longer has the {self.n:,} rows that were clustered")
        held, is_dropped = self._held, np.zeros(count, bool)
        while len(held[0]) < count:
            held = [np.concatenate(pair) for pair in zip(held, next(self._blocks), strict=True)]
        is_dropped[self._dropped.within(self._done, self._done + count).positions] = True
        self._held, self._done = [column[count:] for column in held], self._done + count
        return [pa.array(column[:count], mask=is_dropped) for column in held]


def as_text(column: Any) -> Any:
    """Any Arrow array as strings, with an empty one for a null."""
    column = column.dictionary_decode() if types.is_dictionary(column.type) else column
    kind = column.type
    if kind == pa.string() and not column.null_count:
        return column
    if types.is_float16(kind):  # which old versions of PyArrow cannot compute with
        column = pa.array(column.to_numpy(zero_copy_only=False).astype(np.float32))
    if types.is_floating(kind):
        column = pc.if_else(pc.is_nan(column), None, column)
    elif types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType) or "binary" in str(kind):
        column = pa.array(map(_spelled, column.to_pylist()), pa.string())
    elif types.is_timestamp(kind) and kind.tz:
        column = _zoned_text(column)
    column = column.cast(pa.string())
    return column.fill_null("") if column.null_count else column


def _zoned_text(times: Any) -> Any:
    try:
        return times.cast(pa.string())
    except pa.ArrowException:  # on Windows, Arrow may have no table of time zones, not even UTC
        in_utc = times.cast(pa.timestamp(times.type.unit)).cast(pa.string())
        return pc.binary_join_element_wise(in_utc, "Z", "")


def _spelled(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value, default=_within_json, ensure_ascii=False)
    return None if value is None else value.hex() if isinstance(value, bytes) else str(value)


def _within_json(value: Any) -> Any:
    return float(value) if isinstance(value, np.floating) else _spelled(value)
