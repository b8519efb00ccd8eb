"""An Excel workbook, through openpyxl. A worksheet's cells keep their values and number formats."""

import datetime
import math
from collections.abc import Iterator
from decimal import Decimal
from typing import IO, Any

import pyarrow as pa
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from pyarrow import types

from gpukm.cli.writers.added import Added
from gpukm.data.files.column_types import TypedContents
from gpukm.data.files.contents import AllContents, as_text
from gpukm.data.files.workbook import Cell, Worksheet

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS, _MOST_DIGITS = 2**20 - 1, 2**14, 32767, 15
_ADVICE = "give --output a name that ends in .csv or .parquet"


def check_room(rows: int, columns: int) -> None:
    if rows > _MOST_ROWS or columns > _MOST_COLUMNS:
        raise ValueError(
            f"a worksheet holds {_MOST_ROWS:,} rows of {_MOST_COLUMNS:,} columns, and the table "
            f"has {rows:,} of {columns:,}: {_ADVICE}"
        )


def write_workbook(file: IO[bytes], contents: AllContents, added: Added) -> None:
    names = contents.names + added.names
    check_room(added.n, len(names))
    book = Workbook(write_only=True)
    sheet = book.create_sheet(getattr(contents.parts[0].table, "title", None))
    sheet.freeze_panes = "A2"
    try:
        sheet.append([_cell(sheet, name) for name in names])
        for rows, more in added.beside(_row_batches(contents), len):
            for row, extra in zip(rows, zip(*map(_values, more), strict=True), strict=True):
                sheet.append([_cell(sheet, value) for value in (*row, *extra)])
    finally:
        book.save(file)  # which also removes openpyxl's temporary file


def _row_batches(contents: AllContents) -> Iterator[list[Any]]:
    sheets = [part.table for part in contents.parts if isinstance(part.table, Worksheet)]
    if len(sheets) == len(contents.parts):
        for sheet in sheets:
            yield from sheet.groups(sheet.rows())
        return
    for columns in TypedContents(contents).batches():
        yield list(zip(*map(_values, columns), strict=True))


def _values(column: Any) -> list[Any]:
    """As Python's values where a cell can hold them, and otherwise as text."""
    kind = column.type
    if types.is_timestamp(kind) and kind.tz is None:
        return column.cast(pa.timestamp("us"), safe=False).to_pylist()
    if types.is_float32(kind):  # 0.1, and not 0.10000000149
        return column.cast(pa.string()).cast(pa.float64()).to_pylist()
    tests = types.is_integer, types.is_float64, types.is_decimal, types.is_boolean, types.is_date
    return (column if any(test(kind) for test in tests) else as_text(column)).to_pylist()


def _cell(sheet: Any, value: Any) -> Any:
    number_format = None
    if isinstance(value, Cell):
        value, number_format = value.value, value.number_format
    elif _would_change(value):
        value = str(value)
    if value is None or value == "" or value != value:
        return None
    is_float = isinstance(value, float)
    if isinstance(value, str) and (
        len(value) > _MOST_CHARACTERS or ILLEGAL_CHARACTERS_RE.search(value)
    ):
        raise ValueError(
            f"a worksheet cannot hold {value[:40]!r}, as it has a control character or over "
            f"{_MOST_CHARACTERS:,} others: {_ADVICE}"
        )
    cell = WriteOnlyCell(sheet, repr(value) if is_float else value)  # openpyxl would round a float
    if is_float and math.isfinite(value):
        cell.data_type = "n"
    elif isinstance(value, str):
        cell.data_type = "s"  # and never a formula
    if number_format not in (None, "General"):
        cell.number_format = number_format
    return cell


def _would_change(value: Any) -> bool:
    """Excel keeps 15 digits, and its calendar starts in 1900."""
    if isinstance(value, int | Decimal):
        return len(Decimal(value).as_tuple().digits) > _MOST_DIGITS
    return isinstance(value, datetime.date) and value.year < 1900
