"""What the first lines of a table say about it: which are titles, a header and rows."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from gpukm.data.files.numbers import BOOLEANS, MISSING, NUMBER
from gpukm.data.files.options import ReadOptions

HEAD_LINES = 100


class Line(NamedTuple):
    number: int  # from 1, as an editor or a spreadsheet shows it
    cells: list[str]

    @property
    def is_filled(self) -> bool:
        return any(map(str.strip, self.cells))

    @property
    def numbers(self) -> list[int]:
        """The places of the cells that look like numbers."""
        return [place for place, cell in enumerate(self.cells) if NUMBER.fullmatch(cell.strip())]

    @property
    def has_numbers(self) -> bool:
        return any(NUMBER.fullmatch(cell.strip()) for cell in self.cells)


class Layout(NamedTuple):
    width: int
    titles: list[Line]
    names: list[str] | None
    units: Line | None  # between the header and the rows
    first_line: int  # of the rows
    idle: set[int]  # columns without name or values, as a delimiter at each line's end leaves
    has_row_names: bool  # in a first column that the header omits, as R's write.table does


class UnclearHeader(ValueError):
    pass


def find_layout(
    lines: list[Line], options: ReadOptions, name: str, where: Callable[[int], str]
) -> Layout:
    """From the first lines that hold anything. `where` words a line's number for a message."""
    if not lines:
        raise ValueError(f"{name} has no rows")
    numeric = [line for line in lines if line.has_numbers] or lines
    width = Counter(len(line.cells) for line in numeric).most_common(1)[0][0]
    first = 0 if options.header is False else _first_row(lines, width, options, name, where)
    units = None
    if first > 1 and _are_units(lines[first - 1], lines[first - 2], width):
        units, lines, first = lines[first - 1], lines[: first - 1] + lines[first:], first - 1
    names = [cell.strip() for cell in lines[first - 1].cells] if first else None
    rows, has_row_names = [line for line in lines[first:] if len(line.cells) == width], False
    if names is not None and len(names) != width:
        short = len(names) == width - 1
        if short and not any(line.cells[-1].strip() for line in rows):
            names.append("")
        elif short and _has_row_names(lines[first - 1], rows, bool(options.header)):
            names, has_row_names = ["", *names], True
        else:
            raise _wrong_width(lines[first - 1], width, where, short and _could_name_rows(rows))
    titles, rest = lines[: max(first - 1, 0)], lines[max(first - 1, 0) :]
    idle = {
        place
        for place in range(has_row_names, width)
        if not any("".join(line.cells[place : place + 1]).strip() for line in rest)
    }
    return Layout(width, titles, names, units, lines[first].number, idle, has_row_names)


def _first_row(
    lines: list[Line], width: int, options: ReadOptions, name: str, where: Callable[[int], str]
) -> int:
    """Which of the lines is the first row. The one above it is the header."""
    missing = MISSING | {value.lower() for value in options.na_values}
    first = _first_with_values(lines, width, missing)
    if first is None:
        if options.header and len(lines) > 1:  # its numbers may start further down
            return 1
        sample = ", ".join(lines[-1].cells[:5])[:60]
        raise ValueError(
            f"{name} has no row of numbers in its first lines, only such as {sample!r}"
            + f"; if {where(lines[0].number)} is its header, say --header" * (len(lines) > 50)
        )
    line, above = lines[first], lines[first - 1]
    below_header = first > 0 and _is_header(above, width)
    if first and not below_header and 0 in above.numbers and len(above.cells) != width:
        raise _wrong_width(above, width, where)  # counts, as word2vec's files begin with
    if not below_header and first + 1 < len(lines):
        names = [cell.strip() for cell in line.cells]
        if options.header or options.finds_known(names) or _has_index_names(line, lines[first + 1]):
            return first + 1
        if _may_be_header(line, lines[first + 1 :], missing):
            raise UnclearHeader(
                f"{where(line.number)} could be a header or a row: say which with --header or "
                f"--no-header, or leave it out with --skip-rows {line.number}"
            )
    if first and not below_header and len(above.cells) == width:
        raise ValueError(
            f"{where(above.number)} could be a title, a header or a broken row: "
            f"name every column, or leave it out with --skip-rows {above.number}"
        )
    return first


def _first_with_values(lines: list[Line], width: int, missing: set[str]) -> int | None:
    full = [index for index, line in enumerate(lines) if len(line.cells) == width]
    numeric = {place for index in full[-10:] for place in lines[index].numbers}
    for index in full:
        line = lines[index]
        words = [cell.strip().lower() for cell in line.cells]
        if line.has_numbers or set(words) <= missing:
            return index
        if not numeric and BOOLEANS.keys() & set(words):
            return index
        # A row may lack all its numbers. So does a title, but no header is above that.
        lacking = [words[place] for place in numeric if line.cells[place].strip() != "Na"]  # sodium
        if numeric and len(lacking) == len(numeric) and set(lacking) <= missing:
            above = lines[index - 1].cells if index else []
            if any(lacking) or sum(map(bool, above)) >= max(width - 1, 2):
                return index
    return None


def _wrong_width(
    line: Line, width: int, where: Callable[[int], str], row_names: bool = False
) -> ValueError:
    ways = [f"if it is a title or counts, leave it out with --skip-rows {line.number}"]
    if row_names:
        ways.append("if it names all the columns after one of row names, say --header")
    if len(line.cells) < width <= 2 * len(line.cells) and not line.has_numbers:
        ways.append("if the rows have decimal commas, say --decimal , and any --delimiter")
    return ValueError(
        f"{where(line.number)} has {len(line.cells)} field(s), but the next has {width}: "
        + "; ".join(ways)
    )


def _is_header(line: Line, width: int) -> bool:
    """A title that a spreadsheet has padded to the width has just one cell filled."""
    if len(line.cells) == width - 1 and len(line.numbers) == width - 1 <= 2:  # counts
        return False
    return len(line.cells) in (width, width - 1) and (width <= 2 or sum(map(bool, line.cells)) > 1)


def _are_units(line: Line, above: Line, width: int) -> bool:
    """Names are distinct and complete. Units are not, or stand in brackets."""
    units, names = ([cell.strip() for cell in each.cells] for each in (line, above))
    if above.has_numbers or not len(units) == len(names) == len(set(names) - {""}) == width:
        return False
    bracketed = all(re.fullmatch(r"|\[.*\]|\(.*\)", unit) for unit in units)
    return bracketed or len(set(units) - {""}) < width - (not units[0])


def _has_row_names(header: Line, rows: list[Line], is_stated: bool) -> bool:
    """R's are distinct words, or 1, 2, 3. Before one more integer, those could be 1,5 and 2,25."""
    names = [row.cells[0] for row in rows]
    if not _could_name_rows(rows) or (header.has_numbers and not is_stated):
        return False
    if names == [str(count + 1) for count in range(len(rows))] and not is_stated:
        return len(header.cells) > 1 or not all(row.cells[1].isdecimal() for row in rows)
    return is_stated or not any(map(str.isdecimal, names))


def _could_name_rows(rows: list[Line]) -> bool:
    names = {row.cells[0] for row in rows}
    whole = all(name.isdecimal() or not NUMBER.fullmatch(name) for name in names)
    return whole and len(names) == len(rows) and not _may_be_header(rows[0], rows[1:], MISSING)


def _has_index_names(line: Line, below: Line) -> bool:
    """Whether the cells count up from 0, as pandas names the columns of a frame without names."""
    counts = line.cells == ["", *map(str, range(len(line.cells) - 1))]
    return counts and (len(line.cells) > 2 or bool(below.cells[0]))


def _may_be_header(line: Line, below: list[Line], missing: set[str]) -> bool:
    """A header has text where the next line has numbers, or numbers that are unlike a row's."""
    places = line.numbers
    words = {place for place, cell in enumerate(line.cells) if cell.strip().lower() not in missing}
    if below and (words - set(places)) & set(below[0].numbers):
        return True
    cells = [line.cells[place].strip() for place in places]
    rows = [
        [other.cells[place].strip() for place in places]
        for other in below
        if len(other.cells) == len(line.cells)
    ]
    if not (cells and rows):
        return False
    others = [cell for row in rows for cell in row if NUMBER.fullmatch(cell)]
    if cells == ["0"]:  # the name that pandas gives a Series
        return bool(others) and not any(cell.lstrip("-").isdecimal() for cell in others)
    if len(cells) < 2:
        return False
    whole = all(map(str.isdecimal, cells))
    if whole and [int(cell) - int(cells[0]) for cell in cells] == list(range(len(cells))):
        if cells[0] == "0" or len(words) > len(places):
            return True
        if not all(map(str.isdecimal, others)):
            return True
    return _is_axis(cells, rows)


def _is_axis(cells: list[str], rows: list[list[str]]) -> bool:
    """Whether the cells are in order, as years and wavelengths are, in a way that rows are not."""
    values, others = _floats(cells), [_floats(row) for row in rows]
    if not _is_ordered(values):
        return False
    sizes = np.abs(np.array(others))
    if np.abs(values).min() > 10 * sizes[np.isfinite(sizes)].max(initial=0) > 0:
        return True
    fractions = all(any(re.search("[.,]", cell) for cell in row) for row in rows)
    whole = all(map(str.isdecimal, cells))
    # Each pattern, and whether there are too many cells to have it by chance.
    patterns = {
        _are_years: whole,
        _is_even: len(cells) >= (3 if whole and fractions else 5),
        _is_smooth: len(cells) >= 8,
    }
    return any(
        telling and has(values) and 2 * sum(map(has, others)) < len(others)
        for has, telling in patterns.items()
    )


def _floats(cells: list[str]) -> list[float]:
    values = [np.nan] * len(cells)
    for place, cell in enumerate(cells):
        with suppress(ValueError):
            values[place] = min(max(float(cell.replace(",", ".")), -1e300), 1e300)
    return values


def _is_ordered(values: list[float]) -> bool:
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all())


def _is_even(values: list[float]) -> bool:
    steps = np.diff(values)
    return bool(np.ptp(steps) < 0.01 * abs(steps[0]))


def _is_smooth(values: list[float]) -> bool:
    steps = np.abs(np.diff(values))
    return _is_ordered(values) and bool(steps.max() < 4 * steps.min())


def _are_years(values: list[float]) -> bool:
    return all(1800 <= value <= 2100 for value in values)
