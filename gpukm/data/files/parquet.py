"""Parquet files, through PyArrow."""

from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import Any

from gpukm.backends.protocol import HostArray
from gpukm.data.files.options import ReadOptions
from gpukm.data.files.records import PARSE_ERRORS, reading
from gpukm.data.frames import FrameSource, side_by_side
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
        types = dict(zip(schema.names, schema.types, strict=True))
        head = _plain_head(tuple((name, types[name]) for name in self._names))
        self._is_plain = head is not None
        if head is None:  # only a row shows how long its lists are
            with closing(self._tables(1, self._names)) as tables:
                first = next(tables, schema.empty_table().select(self._names))
            head = FrameSource(first, self.name)
        self.shape, self.columns = (n, head.shape[1]), head.columns
        self._common_type = head.common_type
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

    def _columns(self, most_rows: int, names: list[str]) -> Iterator[list[HostArray]]:
        """For each batch, the values of the named columns, as `FrameSource.values` gives them."""
        start = 0
        for table in self._tables(most_rows, names):
            if self._is_plain and not any(column.null_count for column in table.columns):
                # A FrameSource would take longer to make than a small file takes to read.
                yield [column.to_numpy()[:, None] for column in table.columns]
            else:
                yield FrameSource(table, self.name, start).values(slice(0, len(table)), names)
            start += len(table)
        if start != self.shape[0]:
            raise ValueError(
                f"{self.name} is damaged: it holds {start:,} of {self.shape[0]:,} rows"
            )

    def pieces(self, most_rows: int) -> Iterator[HostArray]:
        for columns in self._columns(most_rows, self._names):
            yield side_by_side(columns, self._common_type, self)

    def integers(self) -> Iterator[HostArray]:
        if self._integer_names:
            for columns in self._columns(self.scan_rows, self._integer_names):
                yield from columns


@lru_cache(maxsize=1)  # shards have the same columns
def _plain_head(fields: tuple[tuple[str, Any], ...]) -> FrameSource | None:
    """A frame of these names and types without rows, if each type is a plain number."""
    from pyarrow import schema, types

    tests = types.is_integer, types.is_float32, types.is_float64, types.is_boolean
    if not all(any(test(kind) for test in tests) for _, kind in fields):
        return None
    return FrameSource(schema(fields).empty_table(), "X")
