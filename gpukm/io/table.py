"""A table of cells, whether a text file or a worksheet holds it."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, takewhile
from typing import Any

from gpukm.io.contents import Contents
from gpukm.io.layout import Layout, Line, find_layout
from gpukm.io.numbers import DecimalMark
from gpukm.io.options import ReadOptions

Work = Callable[[Any], Any]


def unchanged(batch: Any) -> Any:
    return batch


class Table(Contents):
    """A subclass gives the `lines` and the `batches`, and calls `_lay_out` with the first lines."""

    options: ReadOptions
    layout: Layout
    unit = "line"  # what a user calls one
    empty_lines = 0  # among the rows, as the last pass counted them
    end = sys.maxsize  # the number of the footer's first line

    def lines(self, first: int) -> Iterator[Line]:
        """From that number on, but for those without any cell."""
        raise NotImplementedError

    def batches(self, floats: Sequence[int] = (), then: Work = unchanged) -> Iterator[Any]:
        """The rows as Arrow strings. Any of the columns `floats` may come as float64.

        Each batch goes through `then`, on the thread that parsed it.
        """
        raise NotImplementedError

    def _lay_out(self, head: list[Line]) -> None:
        options = self.options
        if options.skip_footer:
            numbers = (line.number for line in self.lines(options.skip_rows + 1) if line.is_filled)
            self.end = min(deque(numbers, options.skip_footer), default=0)
        head = [line for line in head if line.is_filled and line.number < self.end]
        self.layout = layout = find_layout(head, options, self.name, self.where)
        self.names = list(map(str, layout.names or self.numbered(layout.width)))
        self.first_line = layout.rows[0].number
        self.chosen = options.chosen(layout.names, layout.width, self.name)
        if layout.has_row_names and not options.columns:
            self.chosen = [place for place in self.chosen if place]
        self.clustered = [place for place in self.chosen if place not in layout.blank_columns]
        self.categorical = options.categorical_places(
            layout.names, layout.width, self.name, self.clustered
        )
        self.numeric = [place for place in self.clustered if place not in self.categorical]
        self.decimal = DecimalMark(options.decimal, self.delimiter)
        self.na_values = options.na_values

    def rows(self, lines: Iterable[Line] | None = None) -> Iterator[Line]:
        """The lines that hold anything, down to the footer."""
        lines = self.lines(self.first_line) if lines is None else lines
        return (line for line in takewhile(lambda x: x.number < self.end, lines) if line.is_filled)

    def check_widths(self, rows: Iterator[Line]) -> Iterator[Line]:
        width = self.layout.width
        for line in rows:
            if len(line.cells) == width:
                yield line
                continue
            message = (
                f"{self.where(line.number)} has {len(line.cells)} field(s), but most have {width}"
            )
            below = list(islice(rows, 100))
            if line.number == self.first_line:
                message += f"; if it is no row, leave it out with --skip-rows {line.number}"
            elif len(below) < 100 and not any(len(each.cells) == width for each in below):
                count = self.options.skip_footer + 1 + len(below)
                message += f"; if a footer starts there, leave it out with --skip-footer {count}"
            raise ValueError(message)

    def find(self, rows: Iterable[int]) -> dict[int, Line]:
        """These rows' lines. PyArrow counts no lines, so a message pays for reading them again."""
        wanted = set(rows)
        lines = enumerate(islice(self.rows(), max(wanted, default=-1) + 1))
        return {row: line for row, line in lines if row in wanted}

    def where(self, line: int) -> str:
        return f"{self.unit} {line} of {self.name}"
