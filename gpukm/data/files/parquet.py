"""Parquet files, through PyArrow."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from gpukm.backends.protocol import HostArray
from gpukm.data.files.options import ReadOptions
from gpukm.data.files.records import PARSE_ERRORS, FileSource, reading
from gpukm.data.frames import FrameSource


class ParquetSource(FileSource):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        try:
            from pyarrow import ArrowException, parquet
        except ImportError as error:
            raise ImportError(f"reading {path} needs PyArrow: pip install pyarrow") from error
        super().__init__(path)
        with reading(path, ArrowException, *PARSE_ERRORS), parquet.ParquetFile(path) as file:
            schema, n = file.schema_arrow, file.metadata.num_rows
            index = dict(schema.pandas_metadata or {}).get("index_columns", [])
            names = [name for name in schema.names if name not in index]
        self._names = [names[place] for place in options.chosen(names, len(names), self.name)]
        with closing(self._tables(1)) as tables:
            head = FrameSource(next(tables, schema.empty_table().select(self._names)), self.name)
        self.shape, self.dtype, self.columns = (n, head.shape[1]), head.dtype, head.columns

    def _tables(self, most_rows: int) -> Any:
        from pyarrow import ArrowException, Table, parquet

        self.check_unchanged()
        damage = ArrowException, OSError, UnicodeError
        with reading(self.path, *damage), parquet.ParquetFile(self.path) as file:
            for batch in file.iter_batches(most_rows, columns=self._names):
                self.check_unchanged()
                yield Table.from_batches([batch]).select(self._names)

    def pieces(self, most_rows: int) -> Iterator[HostArray]:
        start = 0
        for table in self._tables(most_rows):
            part = FrameSource(table, self.name, start)
            if part.shape[1] != self.shape[1]:
                raise ValueError(f"the lists in {self.name} are not all of one length")
            yield from part.pieces(most_rows)
            start += part.shape[0]
        if start != self.shape[0]:
            raise ValueError(
                f"{self.name} is damaged: it holds {start:,} of {self.shape[0]:,} rows"
            )
