"""A worksheet of an Excel workbook, through openpyxl."""

import datetime
import re
import shlex
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from openpyxl import load_workbook
from openpyxl.cell.read_only import EMPTY_CELL

from gpukm.data.files.layout import HEAD_LINES, Line, find_layout
from gpukm.data.files.options import ReadOptions
from gpukm.data.files.records import PARSE_ERRORS, reading
from gpukm.data.files.table import Batch, Table, without_last


class Cell(str):
    """A cell's text, which remembers the value and the format that it stands for."""

    value: Any
    number_format: str

    @classmethod
    def of(cls, value: Any, number_format: str) -> "Cell":
        shown = value
        if isinstance(value, datetime.datetime) and value.time() == datetime.time():
            shown = value.date()
        elif type(value) is int and value >= 0 and re.fullmatch("0+", number_format):
            shown = str(value).zfill(len(number_format))  # as ids and postcodes are kept
        cell = cls(shown)
        cell.value, cell.number_format = value, number_format
        return cell


class Worksheet(Table):
    unit = "row"

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.name, self.options, self._path = str(path), options, path
        self.title = self._choose_sheet()
        with closing(self._lines(self.title, options.skip_rows + 1)) as lines:
            head = list(islice(lines, HEAD_LINES))
        head = list(without_last(head, options.skip_footer * (len(head) < HEAD_LINES)))
        width = max((len(line.cells) for line in head), default=0)
        head = [_padded(line, width) for line in head]
        self.layout = find_layout(head, options, self.name, self.where)

    def lines(self) -> Iterator[Line]:
        for line in self._lines(self.title, self.layout.first_line):
            yield _padded(line, self.layout.width)

    def _batch(self, rows: list[list[str]]) -> Batch:
        numbers = super()._batch([list(map(_without_mark, row)) for row in rows])
        return Batch(super()._batch(rows).shown, numbers.shown)

    def _choose_sheet(self) -> str:
        with self._book(data_only=True) as book:
            titles = [sheet.title for sheet in book.worksheets]
            shown = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
        if (wanted := self.options.sheet) is not None:
            if wanted not in titles:
                listed = ", ".join(map(repr, titles))
                raise ValueError(f"{self.name} has no sheet {wanted!r}, only {listed}")
            return wanted
        tables = list(filter(self._has_numbers, shown)) if len(shown) > 1 else shown
        if len(tables) > 1:
            flags = " or ".join(f"--sheet {shlex.quote(title)}" for title in tables)
            raise ValueError(f"{self.name} has numbers on {len(tables)} sheets: choose {flags}")
        if not tables:
            raise ValueError(f"{self.name} has no row of numbers on any sheet that it shows")
        return tables[0]

    def _has_numbers(self, title: str) -> bool:
        with closing(self._lines(title, 1)) as lines:
            return any(line.has_numbers for line in islice(lines, HEAD_LINES))

    def _lines(self, title: str, first: int) -> Any:
        """The rows that hold anything, each up to its last value."""
        # A formula that was never calculated looks empty. Only then are the formulas read too.
        with (
            closing(self._cells(title, first, data_only=True)) as rows,
            closing(self._cells(title, first, data_only=False)) as formulas,
        ):
            for number, row in rows:
                if any(c is not EMPTY_CELL and c.value is None and c.data_type == "n" for c in row):
                    twins = next(cells for other, cells in formulas if other == number)
                    for cell, twin in zip(row, twins, strict=True):
                        if cell.value is None and cell.data_type == "n" and twin.value is not None:
                            raise ValueError(
                                f"cell {cell.coordinate} of {self.name} has a formula that was "
                                "never calculated: open the file in a spreadsheet, and save it"
                            )
                with reading(self._path, LookupError):
                    cells = [_cell(cell) for cell in row]
                while cells and not cells[-1].strip():
                    cells.pop()
                if cells:
                    yield Line(number, cells)

    def _cells(self, title: str, first: int, data_only: bool) -> Any:
        with self._book(data_only) as book:
            sheet = book[title]
            sheet.reset_dimensions()  # some programs state them wrongly
            rows = enumerate(sheet.iter_rows(min_row=first), first)
            while True:
                with _quietly():
                    batch = list(islice(rows, HEAD_LINES))
                if not batch:
                    return
                yield from batch

    @contextmanager
    def _book(self, data_only: bool) -> Iterator[Any]:
        with self._path.open("rb") as file, reading(self._path, *PARSE_ERRORS):
            with _quietly():
                book = load_workbook(file, read_only=True, data_only=data_only, keep_links=False)
            with closing(book):
                yield book


@contextmanager
def _quietly() -> Iterator[None]:
    """openpyxl warns of each feature that it would lose in saving the workbook."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")
        yield


def _cell(cell: Any) -> str:
    return "" if cell.value is None else Cell.of(cell.value, cell.number_format)


def _padded(line: Line, width: int) -> Line:
    return Line(line.number, line.cells + [""] * (width - len(line.cells)))


def _without_mark(cell: str) -> str:
    """1.25 as 125e-2, so that the decimal mark is that of the numbers stored as text alone."""
    if not (isinstance(cell, Cell) and isinstance(cell.value, float)):
        return cell
    digits, _, exponent = cell.partition("e")
    whole, _, fraction = digits.partition(".")
    return f"{whole}{fraction}e{int(exponent or 0) - len(fraction)}"
