"""Parquet files, through PyArrow."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet, types

from gpukm.backends.protocol import HostArray
from gpukm.data.files.options import ReadOptions
from gpukm.data.files.records import PARSE_ERRORS, reading
from gpukm.data.integers import may_be_wide
from gpukm.data.source import Source, working_dtype

_BUFFER_BYTES = 1 << 16  # for each column


def read_batches(path: Path, most_rows: int, names: list[str] | None = None) -> Any:
    # By default PyArrow reads ahead through every row group, and keeps what it has read.
    with (
        reading(path, pa.ArrowException, OSError, UnicodeError),
        parquet.ParquetFile(path, pre_buffer=False, buffer_size=_BUFFER_BYTES) as file,
    ):
        yield from file.iter_batches(most_rows, columns=names, use_threads=False)


class ParquetSource(Source):
    """A column of equally long lists, as embeddings are stored, counts as that many columns."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.name, self._path = str(path), path
        with reading(path, pa.ArrowException, *PARSE_ERRORS), parquet.ParquetFile(path) as file:
            schema, n = file.schema_arrow, file.metadata.num_rows
            index = dict(schema.pandas_metadata or {}).get("index_columns", [])
            fields = [field for field in schema if field.name not in index]
            names = [field.name for field in fields]
        places = options.chosen(names, len(names), self.name)
        dtypes = {place: _dtype(fields[place].type) for place in places}
        if others := [place for place, dtype in dtypes.items() if dtype is None]:
            listed = ", ".join(f"{names[place]!r} ({fields[place].type})" for place in others)
            message = f"{len(others)} column(s) of {self.name} are not numbers: {listed}"
            if len(others) < len(places) and not options.finds_known(names):
                message += f"\nLeave them out with {options.excluding(others, names, len(names))}"
            raise ValueError(message)
        self._names = [names[place] for place in places]
        if len(set(self._names)) < len(self._names):
            raise ValueError(f"{self.name} has several columns of one name: rename them")
        self._lengths = {  # of the lists
            names[place]: self._length(names[place])
            for place in places
            if _is_list(fields[place].type)
        }
        self.columns = tuple(
            f"{name}[{item}]" if name in self._lengths else name
            for name in self._names
            for item in range(self._lengths.get(name, 1))
        )
        self.shape = n, len(self.columns)
        self._common_type = np.result_type(np.bool_, *set(dtypes.values()))
        self.least_dtype = working_dtype(self._common_type, self.name)
        if self.least_dtype == np.uint8 and self._has_nulls():  # which has no NaN
            self.least_dtype = np.dtype(np.float32)
        self._integer_names = [
            names[place]
            for place, dtype in dtypes.items()
            if dtype is not None and may_be_wide(dtype)
        ]
        self.opening_passes = int(bool(self._integer_names))

    def pieces(self, most_rows: int) -> Iterator[HostArray]:
        count = 0
        for batch in self._batches(most_rows, self._names):
            columns = [self._values(batch[name], name) for name in self._names]
            has_nan = self._common_type.kind != "f" and any(c.dtype.kind == "f" for c in columns)
            dtype = np.float64 if has_nan else self._common_type
            yield np.concatenate(columns, axis=1, dtype=dtype, casting="unsafe")
            count += len(batch)
        if count != self.shape[0]:
            raise ValueError(
                f"{self.name} is damaged: it holds {count:,} of {self.shape[0]:,} rows"
            )

    def integers(self) -> Iterator[HostArray]:
        if self._integer_names:
            for batch in self._batches(self.scan_rows, self._integer_names):
                for column in batch.columns:
                    numbers = _flat(column)
                    yield (numbers.drop_null() if numbers.null_count else numbers).to_numpy()

    def _batches(self, most_rows: int, names: list[str]) -> Any:
        self.check_unchanged()
        with closing(read_batches(self._path, most_rows, names)) as batches:
            for batch in batches:
                self.check_unchanged()
                yield batch

    def _length(self, name: str) -> int:
        """Only a row shows how long a column's lists are."""
        with closing(self._batches(16, [name])) as batches:
            lists = (each for batch in batches for each in batch[name] if each.is_valid)
            return next(map(len, lists), 0)

    def _has_nulls(self) -> bool:
        with closing(self._batches(self.scan_rows, self._names)) as batches:
            columns = (column for batch in batches for column in batch.columns)
            return any(column.null_count or _flat(column).null_count for column in columns)

    def _values(self, column: Any, name: str) -> HostArray:
        """As a 2-D array, with NaN for a null."""
        values = _flat(column).to_numpy(zero_copy_only=False)
        if values.dtype == object:  # decimals, or booleans among nulls
            values = values.astype(np.float64)
        if name not in self._lengths:
            return values[:, None]
        length = self._lengths[name]
        if (np.asarray(pc.list_value_length(column).drop_null()) != length).any():
            raise ValueError(f"the lists in column {name!r} of {self.name} differ in length")
        values = values.reshape(len(column) - column.null_count, length)
        if not column.null_count:
            return values
        rows = np.full((len(column), length), np.nan)
        rows[np.asarray(column.is_valid())] = values
        return rows


def _is_list(kind: Any) -> bool:
    return types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)


def _flat(column: Any) -> Any:
    return column.flatten() if _is_list(column.type) else column


def _dtype(kind: Any) -> np.dtype[Any] | None:
    """Of a column's numbers; None if it holds something else."""
    kind = kind.value_type if _is_list(kind) else kind
    if types.is_decimal(kind) or types.is_null(kind):
        return np.dtype(np.float64)
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        return np.dtype(kind.to_pandas_dtype())
    return None
