"""A table of cells, whether a text file or a worksheet holds it."""

import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from gpukm.data.files.layout import Layout, Line
from gpukm.data.files.numbers import NumberReader
from gpukm.data.files.options import ReadOptions

BATCH_CELLS = 1 << 16


class Batch(NamedTuple):
    """Some rows, as an Arrow array of strings for each column."""

    shown: list[Any]
    numbers: list[Any]  # the same cells for a `NumberReader`; they differ only in a worksheet


class Table:
    """A subclass gives the `lines`, and finds the `layout` from the first of them."""

    name: str
    options: ReadOptions
    layout: Layout
    delimiter = ","
    unit = "line"  # what a user calls one
    empty_lines = 0  # among the rows, as the last pass counted them

    def lines(self) -> Iterator[Line]:
        """From the first row on, but for those without any cell."""
        raise NotImplementedError

    def rows(self) -> Iterator[Line]:
        """The lines that hold anything, down to the footer."""
        rows = without_last(self._filled_lines(), self.options.skip_footer)
        for line in rows:
            if len(line.cells) != self.layout.width:
                raise self._wrong_width(line, rows)
            yield line

    def batches(self) -> Iterator[Batch]:
        """The `rows`, some at a time."""
        return map(self._batch, self.groups(self.rows()))

    def groups(self, rows: Iterator[Line]) -> Iterator[list[list[str]]]:
        """The rows' cells, in groups of a batch's size."""
        while group := list(islice(rows, max(BATCH_CELLS // self.layout.width, 16))):
            yield [line.cells for line in group]

    def number_reader(self) -> NumberReader:
        return NumberReader(self.options.decimal, self.delimiter, self.options.na_values)

    def chosen(self) -> list[int]:
        """The places of the columns that the options choose, idle ones included."""
        layout = self.layout
        chosen = self.options.chosen(layout.names, layout.width, self.name)
        if layout.has_row_names and not self.options.columns:
            return [place for place in chosen if place]
        return chosen

    def clustered(self) -> list[int]:
        return [place for place in self.chosen() if place not in self.layout.idle]

    def find(self, rows: Iterable[int]) -> dict[int, Line]:
        """These rows' lines. PyArrow counts no lines, so a message pays for reading them again."""
        wanted = set(rows)
        lines = enumerate(islice(self._filled_lines(), max(wanted, default=-1) + 1))
        return {row: line for row, line in lines if row in wanted}

    def where(self, line: int) -> str:
        return f"{self.unit} {line} of {self.name}"

    def tell(self, message: str) -> None:
        warnings.warn(f"in {self.name}, {message}", UserWarning, stacklevel=2)

    def _batch(self, rows: list[list[str]]) -> Batch:
        columns = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
        return Batch(columns, columns)

    def _filled_lines(self) -> Iterator[Line]:
        self.empty_lines = 0
        for line in self.lines():
            if line.is_filled:
                yield line
            else:
                self.empty_lines += 1

    def _wrong_width(self, line: Line, rest: Iterator[Line]) -> ValueError:
        width, below = self.layout.width, list(islice(rest, 100))
        message = f"{self.where(line.number)} has {len(line.cells)} field(s), but most have {width}"
        if line.number == self.layout.first_line:
            message += f"; if it is no row, leave it out with --skip-rows {line.number}"
        elif len(below) < 100 and not any(len(each.cells) == width for each in below):
            count = self.options.skip_footer + 1 + len(below)
            message += f"; if a footer starts there, leave it out with --skip-footer {count}"
        return ValueError(message)


def without_last(lines: Iterable[Line], count: int) -> Iterator[Line]:
    held: deque[Line] = deque()
    for line in lines:
        held.append(line)
        if len(held) > count:
            yield held.popleft()
