"""Parquet files, through PyArrow."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from gpukm.backends.protocol import HostArray
from gpukm.data.files.options import ReadOptions
from gpukm.data.files.records import PARSE_ERRORS, reading
from gpukm.data.frames import FrameSource
from gpukm.data.source import Source

_BUFFER_BYTES = 1 << 16  # for each column


class ParquetSource(Source):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        try:
            from pyarrow import ArrowException, parquet
        except ImportError as error:
            raise ImportError(f"reading {path} needs PyArrow: pip install pyarrow") from error
        self.name, self._path = str(path), path
        with reading(path, ArrowException, *PARSE_ERRORS), parquet.ParquetFile(path) as file:
            schema, n = file.schema_arrow, file.metadata.num_rows
            index = dict(schema.pandas_metadata or {}).get("index_columns", [])
            names = [name for name in schema.names if name not in index]
        self._names = [names[place] for place in options.chosen(names, len(names), self.name)]
        with closing(self._tables(1, self._names)) as tables:
            head = FrameSource(next(tables, schema.empty_table().select(self._names)), self.name)
        self.shape, self.columns = (n, head.shape[1]), head.columns
        self.least_dtype, self._integer_names = head.least_dtype, head.integer_columns
        self.opening_passes = int(bool(self._integer_names))

    def _tables(self, most_rows: int, names: list[str]) -> Any:
        from pyarrow import ArrowException, Table, parquet

        self.check_unchanged()
        # By default PyArrow reads ahead through every row group, and keeps what it has read.
        streaming = {"pre_buffer": False, "buffer_size": _BUFFER_BYTES}
        with (
            reading(self._path, ArrowException, OSError, UnicodeError),
            parquet.ParquetFile(self._path, **streaming) as file,
        ):
            for batch in file.iter_batches(most_rows, columns=names, use_threads=False):
                self.check_unchanged()
                yield Table.from_batches([batch]).select(names)

    def _frames(self, most_rows: int, names: list[str]) -> Iterator[FrameSource]:
        start = 0
        for table in self._tables(most_rows, names):
            yield FrameSource(table, self.name, start)
            start += len(table)
        if start != self.shape[0]:
            raise ValueError(
                f"{self.name} is damaged: it holds {start:,} of {self.shape[0]:,} rows"
            )

    def pieces(self, most_rows: int) -> Iterator[HostArray]:
        for part in self._frames(most_rows, self._names):
            if part.shape[1] != self.shape[1]:
                raise ValueError(f"the lists in {self.name} are not all of one length")
            yield from part.pieces(most_rows)

    def integers(self) -> Iterator[HostArray]:
        if self._integer_names:
            for part in self._frames(self.scan_rows, self._integer_names):
                yield from part.integers()
