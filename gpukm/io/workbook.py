"""Workbooks. Calamine reads Excel's and OpenDocument's, and XlsxWriter writes .xlsx."""

import datetime
import math
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import cache
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, NamedTuple

import pyarrow as pa
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, get_time_format
from openpyxl.styles.numbers import BUILTIN_FORMATS_REVERSE
from openpyxl.utils import get_column_letter
from openpyxl.utils.datetime import to_excel
from pyarrow import types
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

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
    with TemporaryDirectory(prefix="gpukm-", ignore_cleanup_errors=True) as folder:
        # Not straight into `file`, as XlsxWriter would leave its archive open on a full disk.
        path = Path(folder, "table.xlsx")
        book = Workbook(path, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        try:
            _write_sheets(book, names, output)
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
        finally:
            _close_temporary_files(book)
        with path.open("rb") as written:
            shutil.copyfileobj(written, file)


def _close_temporary_files(book: Any) -> None:
    """XlsxWriter leaves them open after an error, and Windows could then not remove them."""
    for sheet in book.worksheets():
        for file in sheet.row_data_fh, sheet.fh:
            with suppress(OSError):
                file.close()


def _write_sheets(book: Any, names: list[str], output: Output) -> None:
    title = re.sub(r"[\\*?:/\[\]]", "_", getattr(output.parts[0], "title", ""))
    title = title.encode("utf-16-le")[:62].decode("utf-16-le", "ignore").strip("'") or "Sheet"
    table, rows = _SheetWriter(book, title), _rows(output)
    table.sheet.freeze_panes(1, 0)
    table.append(names)
    while group := list(islice(rows, 1024)):
        added = zip(*map(_values, output.take_added(len(group))), strict=True)
        for row, more in zip(group, added, strict=True):
            table.append((*row, *more))
    if output.summary is not None:
        summary = _SheetWriter(book, "Summary" + "1" * (title.lower() == "summary"))
        for column, width in enumerate(output.summary.widths):
            summary.sheet.set_column(column, column, width)
        for row in [[Heading(_SUMMARY_TITLE)], [], *output.summary.rows]:
            summary.append(row)


class _ExactFloat(float):
    """XlsxWriter formats a number to 16 digits, and a float may need 17."""

    def __format__(self, _: str) -> str:
        return float.__repr__(self)


class _SheetWriter:
    """Adds a sheet, and then its rows from the top down. Text is never a formula or a link."""

    def __init__(self, book: Any, title: str) -> None:
        self.sheet, self._row = book.add_worksheet(title), 0
        self._bold = book.add_format({"bold": True})
        # A built-in format goes by its number, so that a date still follows the reader's locale.
        self._style = cache(
            lambda text: book.add_format({"num_format": BUILTIN_FORMATS_REVERSE.get(text, text)})
        )

    def append(self, values: Iterable[Any]) -> None:
        for column, value in enumerate(values):
            self._write(column, value)
        self._row += 1

    def _write(self, column: int, value: Any) -> None:
        style = None
        if isinstance(value, Cell):
            value, style = (
                value.value,
                self._style(value.number_format) if value.number_format else None,
            )
        elif isinstance(value, Heading):
            style = self._bold
        elif _would_change(value):
            value = str(value)
        if value is None or value == "" or value != value:
            return
        if isinstance(value, float) and math.isfinite(value):
            self.sheet.write_number(self._row, column, _ExactFloat(value), style)
        elif isinstance(value, bool):
            self.sheet.write_boolean(self._row, column, value, style)
        elif isinstance(value, int | Decimal):
            self.sheet.write_number(self._row, column, value, style)
        elif isinstance(value, datetime.date | datetime.time | datetime.timedelta):
            style = style or self._style(get_time_format(type(value)))
            self.sheet.write_number(self._row, column, to_excel(value), style)
        else:
            self._write_text(column, str(value), style)

    def _write_text(self, column: int, text: str, style: Any) -> None:
        is_cut_short = self.sheet.write_string(self._row, column, text, style) != 0
        if is_cut_short or ILLEGAL_CHARACTERS_RE.search(text):
            raise ValueError(
                f"a worksheet cannot hold {text[:40]!r}, as it has a control character or over "
                f"{_MOST_CHARACTERS:,} others: {_ADVICE}"
            )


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


def _would_change(value: Any) -> bool:
    """Excel keeps 15 digits, and its calendar starts in 1900."""
    if isinstance(value, int):
        return abs(value) >= 10**_MOST_DIGITS
    if isinstance(value, Decimal):
        return len(value.as_tuple().digits) > _MOST_DIGITS
    return isinstance(value, datetime.date) and value.year < 1900
