"""Parquet files, through PyArrow."""

import json
import warnings
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet, types

from gpukm.backends.protocol import HostArray
from gpukm.io.column_types import typed
from gpukm.io.contents import BATCH_CELLS, Contents, Output, as_text
from gpukm.io.options import ReadOptions
from gpukm.io.records import PARSE_ERRORS, reading
from gpukm.io.totals import LabelledRows, find_labels, without_totals
from gpukm.sources.categories import Tally, categorize
from gpukm.sources.coded import codes
from gpukm.sources.integers import may_be_wide
from gpukm.sources.source import Source, working_dtype

_BUFFER_BYTES = 1 << 16  # for each column
_GROUP_BYTES = 1 << 23
# Other programs' own copies of the schema, which would hide the added columns from them.
_SCHEMA_KEYS = b"org.apache.spark.sql.parquet.row.metadata", b"parquet.avro.schema", b"avro.schema"


def read(path: Path, options: ReadOptions) -> Source:
    source, labels, start = ParquetSource(path, options), LabelledRows(), 0
    if not source.text_columns or options.totals == "keep":
        return source
    for batch in _batches_of(path, 4096, source.text_columns):
        labels.add(start, find_labels(list(map(as_text, batch.columns))))
        start += len(batch)
    return without_totals(source, labels, options.totals)


def _batches_of(
    path: Path, most_rows: int, names: list[str] | None = None, unit: str = "us"
) -> Any:
    """`unit` is that of 96-bit timestamps."""
    # By default PyArrow reads ahead through every row group, and keeps what it has read.
    with (
        reading(path, pa.ArrowException, OSError, UnicodeError),
        parquet.ParquetFile(
            path, pre_buffer=False, buffer_size=_BUFFER_BYTES, coerce_int96_timestamp_unit=unit
        ) as file,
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
            self.text_columns = [field.name for field in schema if _is_text(field.type)]
        places = options.chosen(names, len(names), self.name)
        categorical = options.categorical_places(names, len(names), self.name, places)
        if nested := [names[place] for place in categorical if types.is_nested(fields[place].type)]:
            raise ValueError(f"column {nested[0]!r} of {self.name} holds lists, not categories")
        self._categorical = [names[place] for place in places if place in categorical]
        dtypes = {place: _dtype(fields[place].type) for place in places if place not in categorical}
        if others := [place for place, dtype in dtypes.items() if dtype is None]:
            listed = ", ".join(f"{names[place]!r} ({fields[place].type})" for place in others)
            message = f"{len(others)} column(s) of {self.name} are not numbers: {listed}"
            words = [place for place in others if not types.is_nested(fields[place].type)]
            if words and options.may_add_categories:
                flags = options.categorizing(words, names, len(names))
                message += f"\nTo cluster words or codes as categories, say {flags}"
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
        if categorical:
            self.coded = tuple(map(self.columns.index, self._categorical))
            self._common_type = np.dtype(np.float64)
        self._integer_names = [
            names[place]
            for place, dtype in dtypes.items()
            if dtype is not None and may_be_wide(dtype)
        ]
        self.opening_passes = bool(self._integer_names) + bool(options.categorical)

    @cached_property
    def tallies(self) -> dict[int, Tally]:
        tallies = {name: Tally() for name in self._categorical}
        for batch in self._batches(self.scan_rows, self._categorical) if tallies else ():
            for name, tally in tallies.items():
                if not tally.overflows:
                    tally.add(categorize(batch[name]))
        return dict(zip(self.coded, tallies.values(), strict=True))

    @cached_property
    def contents(self) -> Contents:
        return _Contents(self._path)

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
        with closing(_batches_of(self._path, most_rows, names)) as batches:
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
        if name in self._categorical:
            return codes(categorize(column))[:, None]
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
        # `to_pandas_dtype` needs pandas in older versions of PyArrow.
        return pa.array([], kind).to_numpy(zero_copy_only=False).dtype
    return None


def _is_text(kind: Any) -> bool:
    return "string" in str(kind) and not types.is_nested(kind)


class _Contents(Contents):
    def __init__(self, path: Path) -> None:
        self._path, self._unit = path, _timestamp_unit(path)
        with parquet.ParquetFile(path, coerce_int96_timestamp_unit=self._unit) as file:
            self.schema = file.schema_arrow
        self.names, kinds = self.schema.names, enumerate(self.schema.types)
        self.numeric = [p for p, kind in kinds if types.is_integer(kind) or types.is_floating(kind)]

    def batches(self) -> Iterator[Any]:
        nested = any(map(types.is_nested, self.schema.types))  # a cell may be a long vector
        most_rows = 256 if nested else max(BATCH_CELLS // len(self.names), 256)
        return _batches_of(self._path, most_rows, unit=self._unit)


def _timestamp_unit(path: Path) -> str:
    """For Spark's 96-bit timestamps. Arrow's nanoseconds reach only from 1677 to 2262."""
    with parquet.ParquetFile(path) as file:
        names = [column.path for column in file.schema if column.physical_type == "INT96"]
    readings = [_batches_of(path, 4096, names, unit) for unit in ("us", "ns") if names]
    # A date out of range wraps around alike in both, so only nanoseconds make them differ.
    if all(us.cast(ns.schema, safe=False) == ns for us, ns in zip(*readings, strict=True)):
        return "us"
    nanoseconds = next(_batches_of(path, 1, names, "ns")).schema
    try:
        for batch in _batches_of(path, 4096, names):
            batch.cast(nanoseconds)
    except pa.ArrowInvalid:
        raise ValueError(
            f"{path} has timestamps with nanoseconds, and others before 1677 or after 2262, and "
            "no type can hold both: use --labels"
        ) from None
    return "ns"


def write(file: IO[bytes], output: Output, suffix: str) -> None:
    """In row groups of a bounded size."""
    schema, batches = typed(output)
    names = _distinct(output.names, output.added_names)
    fields = [field.with_name(name) for field, name in zip(schema, names, strict=True)]
    fields += map(pa.field, output.added_names, output.added_types)
    metadata = {k: value for k, value in (schema.metadata or {}).items() if k not in _SCHEMA_KEYS}
    # pandas would convert the added names to the type of the others: numbers, dates or tuples.
    levels = (about := schema.pandas_metadata or {}).get("column_indexes", [])
    if levels and [level.get("pandas_type") for level in levels] != ["unicode"]:
        metadata[b"pandas"] = json.dumps(about | {"column_indexes": []})
    schema, group, size = pa.schema(fields, metadata), [], 0
    # Floats seldom repeat, and a dictionary of each column's would take most of the memory.
    repeating = [field.name for field in fields if not types.is_floating(field.type)]
    with parquet.ParquetWriter(file, schema, use_dictionary=repeating) as writer:
        for columns in batches:
            columns += output.take_added(len(columns[0]))
            group.append(pa.record_batch(columns, schema=schema))
            if (size := size + group[-1].nbytes) >= _GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
                pa.default_memory_pool().release_unused()
        if group:
            writer.write_table(pa.Table.from_batches(group))


def _distinct(names: list[str], reserved: list[str]) -> list[str]:
    """Parquet's readers refuse a name that two columns have."""
    distinct, seen, taken = [], set(), {*names, *reserved}
    for place, name in enumerate(names):
        new = name
        while new in seen or (new != name and new in taken):
            new += f"_{place + 1}"
        if new != name:
            message = f"column {place + 1} is written as {new!r}, as another is named {name!r} too"
            warnings.warn(message, UserWarning, stacklevel=2)
        distinct.append(new)
        seen.add(new)
    return distinct
