"""Workbooks. Calamine reads Excel's and OpenDocument's, and openpyxl writes .xlsx."""

import datetime
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

import pyarrow as pa
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter
from openpyxl.writer.excel import ExcelWriter
from pyarrow import types
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from gpukm.io.column_types import typed
from gpukm.io.contents import BATCH_CELLS, Output, as_text
from gpukm.io.layout import HEAD_LINES, Line
from gpukm.io.options import ReadOptions
from gpukm.io.records import PARSE_ERRORS, reading
from gpukm.io.shell import quoted
from gpukm.io.table import Table, Work, unchanged
from gpukm.io.table_source import open_table
from gpukm.io.xlsx_cells import CellDetails
from gpukm.sources.source import Source

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS, _MOST_DIGITS = 2**20 - 1, 2**14, 32767, 15
_MOST_EMPTY_CELLS = 1 << 25  # Calamine takes 32 bytes for each, up to the last that is filled
_SUMMARY_TITLE = "Summary of the clusters, by gpukm"  # by which reading knows that it is no table
_ADVICE = "give --output a name that ends in .csv or .parquet"


def read(path: Path, options: ReadOptions) -> Source:
    sheet = Worksheet(path, options)
    source = open_table(sheet)
    sheet.loaded = None  # the fit's budget is for the fit
    return source


class Cell(str):
    """A cell's text, which remembers the value and the number format that it stands for."""

    value: Any
    number_format: str

    @classmethod
    def of(cls, value: Any, number_format: str) -> "Cell":
        if isinstance(value, CellError):
            value = value.value
        elif isinstance(value, float) and value.is_integer() and abs(value) < 10**_MOST_DIGITS:
            value = int(value)
        is_padded = type(value) is int and value >= 0 and re.fullmatch("0+", number_format)
        cell = cls(str(value).zfill(len(number_format)) if is_padded else value)  # as ids are kept
        cell.value, cell.number_format = value, number_format
        return cell


class Heading(str):
    """A cell in bold."""


class Summary(NamedTuple):
    """A second sheet, beside the table's."""

    rows: list[list[Any]]
    widths: list[int]  # of the first columns, in characters


class Worksheet(Table):
    unit = "row"
    loaded: tuple[Any, CellDetails] | None = None

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.name, self.options, self._path, self._width = str(path), options, path, 0
        self._choose_sheet()
        head = list(islice(self.lines(options.skip_rows + 1), HEAD_LINES))
        inside = head[: len(head) - options.skip_footer * (len(head) < HEAD_LINES)]
        self._width = max((len(line.cells) for line in inside), default=0)
        self._lay_out([self._padded(line.number, line.cells) for line in head])
        self._uncalculated = self._load()[1].uncalculated
        self._check_calculated(self.chosen)

    def lines(self, first: int) -> Iterator[Line]:
        sheet, details = self._load()
        left = [""] * sheet.start[1] if sheet.start else []  # Calamine omits empty columns
        rows = sheet.iter_rows(preserve_errors=True) if sheet.start else ()
        for number, values in enumerate(rows, 1):
            by_column = dict(enumerate(left + values)) | details.values.get(number, {})
            cells = [""] * (max(by_column, default=-1) + 1)
            for column, value in by_column.items():
                if value != "" and number >= first:
                    cells[column] = Cell.of(value, details.number_format(number, column))
            while cells and not cells[-1].strip():
                cells.pop()
            if cells:
                yield self._padded(number, cells)

    def batches(self, floats: Sequence[int] = (), then: Work = unchanged) -> Iterator[Any]:
        spell = _without_mark if floats else self._with_mark
        rows = self.check_widths(self.rows())
        while group := list(islice(rows, max(BATCH_CELLS // self._width, 16))):
            columns = zip(*(map(spell, line.cells) for line in group), strict=True)
            yield then(
                pa.record_batch([pa.array(each, pa.string()) for each in columns], self.names)
            )
        self.loaded = None

    def check_writable(self) -> None:
        self._check_calculated(range(self._width))

    def _with_mark(self, cell: str) -> str:
        is_float = isinstance(cell, Cell) and isinstance(cell.value, float)
        return cell.replace(".", self.decimal.mark) if is_float else cell

    def _padded(self, number: int, cells: list[str]) -> Line:
        return Line(number, cells + [""] * (self._width - len(cells)))

    def _check_calculated(self, columns: Iterable[int]) -> None:
        for column in columns:
            for row in self._uncalculated.get(column, ()):
                if self.options.skip_rows < row < self.end:
                    raise ValueError(
                        f"cell {get_column_letter(column + 1)}{row} of {self.name} has a formula "
                        "that was never calculated: open the file in a spreadsheet, and save it"
                    )

    def _choose_sheet(self) -> None:
        with self._book() as book:
            sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        titles = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
        if (wanted := self.options.sheet) is not None:
            if wanted not in [each.name for each in sheets]:
                listed = ", ".join(repr(each.name) for each in sheets)
                raise ValueError(f"{self.name} has no sheet {wanted!r}, only {listed}")
            titles = [wanted]
        titles = list(filter(self._may_be_table, titles)) if len(titles) > 1 else titles
        if len(titles) > 1:
            flags = " or ".join(f"--sheet {quoted(title)}" for title in titles)
            raise ValueError(f"{self.name} has numbers on {len(titles)} sheets: choose {flags}")
        if not titles:
            raise ValueError(f"{self.name} has no row of numbers on any sheet that it shows")
        self.title, self.loaded = titles[0], None

    def _may_be_table(self, title: str) -> bool:
        self.title, self.loaded = title, None
        head = list(islice(self.lines(1), HEAD_LINES))
        return any(line.has_numbers for line in head) and head[0].cells[0] != _SUMMARY_TITLE

    def _load(self) -> tuple[Any, CellDetails]:
        if self.loaded is None:
            with reading(self._path, StopIteration, *PARSE_ERRORS):
                details = CellDetails(self._path, self.title)
            if details.height * details.width - details.count > _MOST_EMPTY_CELLS:
                raise ValueError(
                    f"sheet {self.title!r} of {self.name} reaches to row {details.height:,} and "
                    f"column {details.width:,}, but is mostly empty: delete its stray cells"
                )
            with self._book() as book:
                self.loaded = book.get_sheet_by_name(self.title, load_merged_cells=False), details
        return self.loaded

    @contextmanager
    def _book(self) -> Iterator[Any]:
        with self._path.open("rb") as file, reading(self._path, CalamineError, *PARSE_ERRORS):
            try:
                yield CalamineWorkbook.from_filelike(file)
            except BaseException as error:
                if type(error).__name__ != "PanicException":  # Rust's, which cannot be imported
                    raise
                raise ValueError(error) from None


def _without_mark(cell: str) -> str:
    """1.25 as 125e-2, so that the decimal mark is that of the numbers stored as text alone."""
    if not (isinstance(cell, Cell) and isinstance(cell.value, float) and "." in cell):
        return cell
    digits, _, exponent = cell.partition("e")
    whole, _, fraction = digits.partition(".")
    return f"{whole}{fraction}e{int(exponent or 0) - len(fraction)}"


def check_room(rows: int, columns: int) -> None:
    if rows > _MOST_ROWS or columns > _MOST_COLUMNS:
        raise ValueError(
            f"a worksheet holds {_MOST_ROWS:,} rows of {_MOST_COLUMNS:,} columns, and the table "
            f"has {rows:,} of {columns:,}: {_ADVICE}"
        )


def write(file: IO[bytes], output: Output, suffix: str) -> None:
    """A worksheet's cells keep their values and number formats."""
    names = output.names + output.added_names
    check_room(output.n, len(names))
    book = Workbook(write_only=True)
    title = getattr(output.parts[0], "title", "")
    sheet = book.create_sheet(re.sub(r"[\\*?:/\[\]]", "_", title)[:31] or None)
    sheet.freeze_panes, rows = "A2", _rows(output)
    try:
        sheet.append([_cell(sheet, name) for name in names])
        while group := list(islice(rows, 1024)):
            added = zip(*map(_values, output.take_added(len(group))), strict=True)
            for row, more in zip(group, added, strict=True):
                sheet.append([_cell(sheet, value) for value in (*row, *more)])
        if output.summary is not None:
            _write_summary(book.create_sheet("Summary"), output.summary)
    finally:
        with ZipFile(file, "w", ZIP_DEFLATED) as archive:  # `save` leaves it open on a full disk
            ExcelWriter(book, archive).write_data()  # which also removes openpyxl's temporary file


def _write_summary(sheet: Any, summary: Summary) -> None:
    for number, width in enumerate(summary.widths, 1):
        sheet.column_dimensions[get_column_letter(number)].width = width
    for row in [[Heading(_SUMMARY_TITLE)], [], *summary.rows]:
        cells = [_cell(sheet, value) for value in row]
        for cell, value in zip(cells, row, strict=True):
            if cell is not None and isinstance(value, Heading):
                cell.font = Font(name="Calibri", size=11, bold=True)
        sheet.append(cells)


def _rows(output: Output) -> Iterator[Sequence[Any]]:
    sheets = [part for part in output.parts if isinstance(part, Worksheet)]
    if len(sheets) < len(output.parts):
        for columns in typed(output)[1]:
            yield from zip(*map(_values, columns), strict=True)
        return
    for sheet in sheets:
        totals = set(sheet.totals.positions.tolist())
        yield from (line.cells for row, line in enumerate(sheet.rows()) if row not in totals)
        sheet.loaded = None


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
    if number_format:
        cell.number_format = number_format
    return cell


def _would_change(value: Any) -> bool:
    """Excel keeps 15 digits, and its calendar starts in 1900."""
    if isinstance(value, int | Decimal):
        return len(Decimal(value).as_tuple().digits) > _MOST_DIGITS
    return isinstance(value, datetime.date) and value.year < 1900
