"""Parquet, in row groups of a bounded size."""

import warnings
from typing import IO

import pyarrow as pa
from pyarrow import parquet

from gpukm.cli.writers.added import Added
from gpukm.data.files.column_types import TypedContents
from gpukm.data.files.contents import AllContents

_GROUP_BYTES = 1 << 23


def write_parquet(file: IO[bytes], contents: AllContents, added: Added) -> None:
    typed = TypedContents(contents)
    names = _distinct(contents.names, added.names)
    fields = [field.with_name(name) for field, name in zip(typed.schema, names, strict=True)]
    for name, column in zip(added.names, next(added.blocks()), strict=True):
        fields.append(pa.field(name, pa.from_numpy_dtype(column.dtype)))
    schema, group, size = pa.schema(fields, typed.schema.metadata), [], 0
    with parquet.ParquetWriter(file, schema) as writer:
        for columns, more in added.beside(typed.batches()):
            group.append(pa.record_batch(columns + more, schema=schema))
            if (size := size + group[-1].nbytes) >= _GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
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
