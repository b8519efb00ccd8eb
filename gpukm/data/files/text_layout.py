"""What the first lines of a text table say about it: its delimiter, titles and header."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gpukm.data.files.options import ReadOptions

NUMBER = re.compile(r"[+-]?(?=[.,]?[0-9])[0-9.,]+([eE][+-]?[0-9]+)?")
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "inf", "-inf"}
_DELIMITERS = "\t;|, "


class Line(NamedTuple):
    number: int
    cells: list[str]


class Layout(NamedTuple):
    delimiter: str
    width: int
    titles: list[Line]
    names: list[str] | None
    first_line: int  # of the data
    idle: set[int]  # columns without name or values, as a delimiter at each line's end leaves


def lines_of(text: Iterable[str], delimiter: str, name: str) -> Iterator[Line]:
    """Every line but the blank ones."""
    spaced = delimiter == " "
    text = (line.strip() + "\n" for line in text) if spaced else text
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            if cells:
                yield Line(number, cells)
            number = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"line {number} of {name} has a stray or unclosed quote: {error}"
        ) from error


def find_layout(head: list[str], options: ReadOptions, name: str) -> Layout:
    # numpy.savetxt writes its header as a comment.
    head = [line.removeprefix("# ") for line in head]
    delimiter = options.delimiter or _delimiter(head)
    lines = _filled_lines(head, delimiter)
    if not lines:
        raise ValueError(f"{name} has no rows")
    width = _usual_width(lines)
    first = _first_data(lines, width, options, name)
    names = [cell.strip() for cell in lines[first - 1].cells] if first else None
    if names is not None and len(names) != width:
        if len(names) != width - 1 or any(line.cells[-1].strip() for line in lines[first:]):
            raise ValueError(
                f"line {lines[first - 1].number} of {name} has {len(names)} field(s), but the next "
                f"has {width}: remove the line if it is a title, or give --delimiter and --decimal"
            )
        names.append("")
    idle = {
        place
        for place in range(width)
        if not any(
            "".join(line.cells[place : place + 1]).strip() for line in lines[max(first - 1, 0) :]
        )
    }
    return Layout(delimiter, width, lines[: max(first - 1, 0)], names, lines[first].number, idle)


def _filled_lines(head: list[str], delimiter: str) -> list[Line]:
    # Not strict: the head may end within a quoted field.
    text = [line.strip() + "\n" for line in head] if delimiter == " " else head
    reader, lines, number = csv.reader(text, delimiter=delimiter, skipinitialspace=True), [], 1
    for cells in reader:
        if "".join(cells).strip():
            lines.append(Line(number, cells))
        number = reader.line_num + 1
    return lines


def _usual_width(lines: list[Line]) -> int:
    numeric = [line for line in lines if _numbers(line)] or lines
    return Counter(len(line.cells) for line in numeric).most_common(1)[0][0]


def _delimiter(head: list[str]) -> str:
    """The first delimiter that splits most lines into as many fields, a number among them."""
    for delimiter in _DELIMITERS:
        lines = _filled_lines(head, delimiter)
        widths = Counter(
            len(line.cells) for line in lines if len(line.cells) > 1 and _numbers(line)
        )
        rest = lines[next((i for i, line in enumerate(lines) if len(line.cells) in widths), 0) :]
        if widths and 2 * widths.most_common(1)[0][1] >= len(rest):
            return delimiter
    return ","


def _numbers(line: Line) -> list[int]:
    return [place for place, cell in enumerate(line.cells) if NUMBER.fullmatch(cell.strip())]


def _first_data(lines: list[Line], width: int, options: ReadOptions, name: str) -> int:
    """Which of the lines is the first row. The one above it is the header."""
    if options.header is False:
        return 0

    def has_values(line: Line) -> bool:
        return bool(_numbers(line)) or all(cell.strip().lower() in _MISSING for cell in line.cells)

    full = [index for index, line in enumerate(lines) if len(line.cells) == width]
    first = next((index for index in full if has_values(lines[index])), None)
    if first is None:
        raise ValueError(f"{name} has no row of numbers in its first lines")
    below_header = first > 0 and _is_header(lines[first - 1], width)
    if not below_header and first + 1 < len(lines):
        if options.header or _has_index_names(lines[first]):
            return first + 1
        if _may_be_header(lines[first], lines[first + 1 :]):
            raise ValueError(
                f"line {lines[first].number} of {name} could be a header or a row: "
                "say which with --header or --no-header"
            )
    if first and not below_header and len(lines[first - 1].cells) == width:
        raise ValueError(
            f"line {lines[first - 1].number} of {name} could be a title, a header or a broken row: "
            "remove it, or name every column"
        )
    return first


def _is_header(line: Line, width: int) -> bool:
    """A title that a spreadsheet has padded to the width has just one cell filled."""
    return len(line.cells) in (width, width - 1) and (width <= 2 or sum(map(bool, line.cells)) > 1)


def _has_index_names(line: Line) -> bool:
    """Whether the cells count up from 0, as pandas names the columns of a frame without names."""
    return len(line.cells) > 2 and line.cells == ["", *map(str, range(len(line.cells) - 1))]


def _may_be_header(line: Line, below: list[Line]) -> bool:
    """A header has text where the next line has numbers, or numbers that count up, like years."""
    places = _numbers(line)
    words = {place for place, cell in enumerate(line.cells) if cell.strip().lower() not in _MISSING}
    if (words - set(places)) & set(_numbers(below[0])):
        return True
    cells = [line.cells[place].strip() for place in places]
    if len(cells) < 2 or not all(cell.isdecimal() for cell in cells):
        return False
    if [int(cell) - int(cells[0]) for cell in cells] != list(range(len(cells))):
        return False
    others = [other.cells[place].strip() for other in below for place in _numbers(other)]
    return cells[0] == "0" or len(words) > len(places) or not all(map(str.isdecimal, others))
