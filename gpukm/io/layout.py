"""Which of a table's first lines are titles, its header and its rows. Where unsure, it asks."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from gpukm.io.numbers import BOOLEANS, MISSING, NUMBER
from gpukm.io.options import ReadOptions

HEAD_LINES = 100
# Such as 12%, $5 or #REF!: no name and no unit, so its line is a row.
_NEARLY_A_NUMBER = re.compile(r"[<>~($€£+−-]* ?([0-9][0-9.,'’\s]*[%)*€-]?|(?i:inf))|#[A-Z/0]+[!?]")


class Line(NamedTuple):
    number: int  # from 1, as an editor or a spreadsheet shows it
    cells: list[str]

    @property
    def words(self) -> list[str]:
        return list(map(str.strip, self.cells))

    @property
    def is_filled(self) -> bool:
        return any(map(str.strip, self.cells))

    @property
    def numbers(self) -> set[int]:
        """The places of the cells that look like numbers."""
        return {place for place, word in enumerate(self.words) if NUMBER.fullmatch(word)}

    @property
    def has_numbers(self) -> bool:
        return any(NUMBER.fullmatch(cell.strip()) for cell in self.cells)


class Layout(NamedTuple):
    width: int
    names: list[str] | None
    rows: list[Line]  # the first ones
    skipped: dict[str, list[Line]]  # the other lines above the rows, by what they are taken as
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
    full = [line.cells for line in numeric if len(line.cells) == width]
    unused = {place for place in range(width) if not any(row[place].strip() for row in full)}
    lines = [_fitted(line, width, unused) for line in lines]
    first = 0 if options.header is False else _first_row(lines, width, options, name, where)
    above, rows = lines[:first], lines[first:]
    if not above:
        return Layout(width, None, rows, {}, unused, False)
    at = _header_among(above, width, unused, options)
    below = above[at + 1 :]
    units = list(takewhile(lambda line: not line.has_numbers, below))
    rows = below[len(units) :] + rows
    names, is_short = above[at].words, len(above[at].cells) == width - 1
    if len(names) != width and not (is_short and _has_row_names(above[at], rows, options)):
        raise _wrong_width(above[at], width, where)
    names = [""] * is_short + names
    skipped = {"a title": above[:at], "units or descriptions": units}
    return Layout(width, names, rows, skipped, {p for p in unused if not names[p]}, is_short)


def _fitted(line: Line, width: int, unused: set[int]) -> Line:
    """With the width of the rows, if only empty fields at the end of either differ."""
    if any(line.words[width:]) or not unused.issuperset(range(len(line.cells), width)):
        return line
    return Line(line.number, (line.cells + [""] * width)[:width])


def _first_row(
    lines: list[Line], width: int, options: ReadOptions, name: str, where: Callable[[int], str]
) -> int:
    """Which of the lines is the first row."""
    full = [index for index, line in enumerate(lines) if len(line.cells) == width]
    valued = [i for i in full if lines[i].has_numbers] or [
        i for i in full if BOOLEANS.keys() & set(map(str.lower, lines[i].words))
    ]
    if not valued:
        if options.header and len(lines) > 1:  # its numbers may start further down
            return 1
        sample = ", ".join(lines[-1].cells[:5])[:60]
        raise ValueError(
            f"{name} has no row of numbers in its first lines, only such as {sample!r}"
            + f"; if {where(lines[0].number)} is its header, say --header" * (len(lines) > 50)
        )
    missing = MISSING.union(map(str.lower, options.na_values))
    places = set().union(*(lines[index].numbers for index in valued[-10:])) or range(width)

    # Without a header above it, "true,false" is one, unless such words are values further down.
    values = {word.lower() for line in lines[valued[0] :][:20] for word in line.words}
    gaps = missing | (BOOLEANS.keys() if BOOLEANS.keys() & values else set())

    def has_only(words: set[str], line: Line) -> bool:
        return len(line.cells) == width and {line.cells[p].strip().lower() for p in places} <= words

    def is_row(line: Line) -> bool:
        words = (word for place, word in enumerate(line.words) if place in places)
        is_near = len(line.cells) == width and any(map(_NEARLY_A_NUMBER.fullmatch, words))
        return is_near or has_only(missing | BOOLEANS.keys(), line)

    def is_header(line: Line) -> bool:
        """A title that a spreadsheet has padded to the width has just one cell filled."""
        is_filled = width <= 2 or sum(map(bool, line.cells)) > 1
        return len(line.cells) in (width, width - 1) and is_filled

    first = valued[0]
    while first > 1 and is_row(lines[first - 1]) and any(map(is_header, lines[: first - 1])):
        first -= 1
    line, above = lines[first], lines[first - 1] if first else None
    if above and 0 in above.numbers and not (options.header and len(above.cells) == width - 1 > 2):
        raise _wrong_width(above, width, where)  # counts, as word2vec's files begin with
    if above and is_header(above):
        if not has_only(gaps, above) or options.header or options.finds_known(above.words):
            return first
        line = above
    elif first + 1 < len(lines) and (
        options.header or options.finds_known(line.words) or _is_from_pandas(line, lines[first + 1])
    ):
        return first + 1
    elif not _may_be_header(line, lines[first + 1 :], missing):
        if above and len(above.cells) == width:
            raise ValueError(
                f"{where(above.number)} could be a title, a header or a broken row: "
                f"name every column, or leave it out with --skip-rows {above.number}"
            )
        return first
    raise UnclearHeader(
        f"{where(line.number)} could be a header or a row: say which with --header or "
        f"--no-header, or leave it out with --skip-rows {line.number}"
    )


def _header_among(above: list[Line], width: int, unused: set[int], options: ReadOptions) -> int:
    """The line with the names that are asked for; else the first with a name for each column.

    Titles and names of groups stand above it. Units and a survey's questions stand below it.
    """
    items = (*options.columns, *options.exclude)
    asked = {word.strip() for item in items for word in (item, *item.split(","))}
    asked = {word for word in asked if not word.isdecimal()}.union(options.known_columns)

    def merit(index: int) -> tuple[int, bool, int]:
        line = above[index]
        if len(line.cells) != width:
            return (
                len(asked.intersection(line.words)) * (len(line.cells) == width - 1),
                False,
                index,
            )
        names = [word for p, word in enumerate(line.words) if p not in unused and (p or word)]
        is_whole = len(set(names) - {""}) == len(names) > 1 and not line.has_numbers
        is_units = all(re.fullmatch(r"|\[.*\]|\(.*\)", name) for name in names)
        order = -index if is_whole else -1 if is_units else index
        return len(asked.intersection(line.words)), is_whole, order

    return max(range(len(above)), key=merit)


def _wrong_width(line: Line, width: int, where: Callable[[int], str]) -> ValueError:
    ways = [f"if it is a title or counts, leave it out with --skip-rows {line.number}"]
    if len(line.cells) == width - 1:
        ways.append("if it names all the columns after one of row names, say --header")
    if len(line.cells) < width <= 2 * len(line.cells) and not line.has_numbers:
        ways.append("if the rows have decimal commas, say --decimal , and any --delimiter")
    return ValueError(
        f"{where(line.number)} has {len(line.cells)} field(s), but the next has {width}: "
        + "; ".join(ways)
    )


def _has_row_names(header: Line, rows: list[Line], options: ReadOptions) -> bool:
    """R's are distinct words, or 1, 2, 3. A comma after those may be decimal, as in 2,25."""
    rows = [row for row in rows if len(row.cells) == len(header.cells) + 1]
    names = [row.cells[0] for row in rows]
    numbers = list(filter(NUMBER.fullmatch, names))
    if len(set(names)) < len(names) or not all(map(str.isdecimal, numbers)):
        return False
    if _may_be_header(rows[0], rows[1:], MISSING):
        return False
    counts = names == [str(count + 1) for count in range(len(rows))]
    could_be_fractions = len(header.cells) == 1 and all(
        re.search(r"(^|[\s;|])-?[0-9]+,[0-9]+$", ",".join(row.cells)) for row in rows
    )
    return bool(options.header) or ((counts or not numbers) and not could_be_fractions)


def _is_from_pandas(line: Line, below: Line) -> bool:
    """Whether the cells count up from 0, as pandas names the columns of a frame without names."""
    counts = line.cells == ["", *map(str, range(len(line.cells) - 1))]
    return counts and (len(line.cells) > 2 or bool(below.cells[0]))


def _may_be_header(line: Line, below: list[Line], missing: set[str]) -> bool:
    """A header has text where the next line has numbers, or numbers in a pattern that rows lack."""
    places = sorted(line.numbers)
    text = {p for p, word in enumerate(line.words) if word.lower() not in missing} - set(places)
    if below and text & below[0].numbers:
        return True
    lines = [other.words for other in (line, *below[:20]) if len(other.cells) == len(line.cells)]
    if not places or len(lines) < 2:
        return False
    table = np.array([[_value(words[place]) for place in places] for words in lines])
    names, rows, count = table[0], table[1:], len(places)
    is_whole = all(lines[0][place].isdecimal() for place in places)
    is_fraction = rows % 1 > 0
    if count == 1:  # pandas calls a Series 0
        return line.words[places[0]] == "0" and not any(
            words[places[0]].lstrip("-").isdecimal() for words in lines[1:]
        )
    beyond = np.abs(names).min() / (np.abs(np.nan_to_num(rows)).max() or np.inf)
    if is_whole and beyond > 1 and len(rows) >= 10:  # as the codes of products are
        return True
    steps: Any = np.diff(table)
    is_ordered = (steps > 0).all(axis=1) | (steps < 0).all(axis=1)
    if not is_ordered[0]:
        return False
    counts_up = (steps == 1).all(axis=1)
    if is_whole and counts_up[0] and (names[0] == 0 or text or is_fraction.any()):
        return True
    if beyond > 10 or (is_whole and count >= 3 and is_fraction.mean() > 0.8):
        return True
    sizes = np.abs(steps)
    # Whether each line has a pattern, and whether there are too many cells to have it by chance.
    patterns: list[tuple[Any, bool]] = [
        (counts_up, len(rows) >= (3 if count > 2 else 10) and (count > 2 or names[0] == 1)),
        (((table >= 1800) & (table <= 2100)).all(axis=1), is_whole),  # years
        (np.ptp(steps, axis=1) < 0.01 * sizes[:, 0], count >= 4),  # even steps
        (is_ordered & (sizes.max(axis=1) < 4 * sizes.min(axis=1)), count >= 8),  # wavelengths
        (is_ordered, is_whole and count >= 6),  # the numbers of some questions
    ]
    return any(telling and has[0] and has[1:].mean() < 0.5 for has, telling in patterns)


def _value(word: str) -> float:
    try:
        return min(max(float(word.replace(",", ".")), -1e300), 1e300)
    except ValueError:
        return np.nan
