"""All of the files' rows and columns, clustered or not, as they are needed to write them back."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet, types

from gpukm.data.files import File
from gpukm.data.files.parquet import read_batches
from gpukm.data.files.records import PARSE_ERRORS, reading
from gpukm.data.files.table import BATCH_CELLS, Batch, Table
from gpukm.data.source import FileStamp


class Contents:
    """Of one file. A batch is a list of Arrow arrays, one for each column."""

    names: list[str]
    schema: Any = None  # Arrow's, unless the cells are text
    table: Table | None = None  # where they are

    def batches(self) -> Iterator[list[Any]]:
        """In the types of the `schema`, where there is one."""
        raise NotImplementedError

    def numeric_places(self) -> set[int]:
        """Of the columns that are known to hold numbers."""
        if self.table:
            return set(self.table.clustered())
        kinds = enumerate(self.schema.types)
        return {place for place, kind in kinds if types.is_integer(kind) or types.is_floating(kind)}

    def text_batches(self) -> Iterator[Batch]:
        """With every cell as a string, an empty one for a null."""
        for columns in self.batches():
            texts = [as_text(column) for column in columns]
            yield Batch(texts, texts)


class _Cells(Contents):
    table: Table

    def __init__(self, table: Table) -> None:
        self.table, layout = table, table.layout
        self.names = list(map(str, layout.names or _numbered(layout.width)))

    def text_batches(self) -> Iterator[Batch]:
        return self.table.batches()


class _Parquet(Contents):
    def __init__(self, file: File) -> None:
        self._path = file.path
        with reading(file.path, pa.ArrowException, *PARSE_ERRORS):
            self.schema = parquet.read_schema(file.path)
            self.names = self.schema.names

    def batches(self) -> Iterator[list[Any]]:
        nested = any(map(types.is_nested, self.schema.types))  # a cell may be a long vector
        for batch in read_batches(self._path, 256 if nested else _batch_rows(len(self.names))):
            yield batch.columns


class _Array(Contents):
    def __init__(self, file: File) -> None:
        self._source = replace(file, options=replace(file.options, columns=(), exclude=())).open()
        if self._source.stored is not None:
            raise ValueError(f"{file.path} is sparse, and no table to write back: use --labels")
        self.names = _numbered(self._source.shape[1])
        dtype = next((piece.dtype for piece in self._source.pieces(1)), np.dtype(np.float64))
        # Parquet readers know neither float16 nor floats wider than float64.
        size = min(max(dtype.itemsize, 4), 8)
        self._dtype = np.dtype(f"f{size}") if dtype.kind == "f" else dtype.newbyteorder("=")
        self.schema = pa.schema((name, pa.from_numpy_dtype(self._dtype)) for name in self.names)

    def batches(self) -> Iterator[list[Any]]:
        for piece in self._source.pieces(_batch_rows(len(self.names))):
            yield [pa.array(column) for column in np.array(piece.T, self._dtype, order="C")]


class AllContents:
    """Of several files with the same columns, one below another."""

    def __init__(self, files: Sequence[File]) -> None:
        self._stamps = [FileStamp.of(file.path) for file in files]
        self.parts = list(map(_contents, files))
        self.names = self.parts[0].names
        for file, part in zip(files, self.parts, strict=True):
            if part.names != self.names:
                raise ValueError(
                    f"{file.path} and {files[0].path} differ in their columns, and cannot be "
                    "written as one table: use --labels"
                )

    def check_unchanged(self) -> None:
        for stamp in self._stamps:
            if not stamp.is_current():
                raise ValueError(f"{stamp.path} changed after it was clustered")

    def decimal_mark(self) -> str:
        """Of the first file's numbers, as far as its first rows show."""
        if (table := self.parts[0].table) is None or table.unit != "line":
            return "."
        reader = table.number_reader()
        for _, columns in islice(table.batches(), 1):
            reader.read_columns([columns[place] for place in table.clustered()])
        return reader.mark or "."


def _contents(file: File) -> Contents:
    if table := file.table():
        return _Cells(table)
    return _Parquet(file) if file.is_parquet else _Array(file)


def _numbered(width: int) -> list[str]:
    return [f"column_{place + 1}" for place in range(width)]


def _batch_rows(width: int) -> int:
    return max(BATCH_CELLS // max(width, 1), 256)


def as_text(column: Any) -> Any:
    kind = column.type
    if types.is_floating(kind):
        column = pc.if_else(pc.is_nan(column), None, column)
    if types.is_binary(kind) or types.is_large_binary(kind) or types.is_fixed_size_binary(kind):
        column = pa.array([each and each.hex() for each in column.to_pylist()], pa.string())
    elif types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        column = pa.array(map(_as_json, column.to_pylist()), pa.string())
    column = column.cast(pa.string())
    return column.fill_null("") if column.null_count else column


def _as_json(value: Any) -> str | None:
    if isinstance(value, list | dict):
        return json.dumps(value, default=str, ensure_ascii=False)
    return None if value is None else str(value)
