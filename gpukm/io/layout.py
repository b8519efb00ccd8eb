"""Which of a table's first lines are titles, its header and its rows.

The rows start at the first line of the usual width that has a number, and the header is among the
lines above. If there are none, and that line's numbers look like names, the user is asked.
"""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from gpukm.io.numbers import BOOLEANS, MISSING, NUMBER
from gpukm.io.options import ReadOptions, names_among

HEAD_LINES = 100
# Such as 12%, $5 or #REF!: no name and no unit, so its line is a row.
_NEARLY_A_NUMBER = re.compile(r"[<>~($€£+−-]* ?([0-9][0-9.,'’\s]*[%)*€-]?|(?i:inf))|#[A-Z/0]+[!?]")

Where = Callable[[int], str]  # words a line's number for a message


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
    blank_columns: set[int]  # without name or values, as a delimiter at each line's end leaves
    has_row_names: bool  # in a first column that the header omits, as R's write.table does


class UnclearHeader(ValueError):
    pass


def find_layout(lines: list[Line], options: ReadOptions, name: str, where: Where) -> Layout:
    """`lines` are the first ones that hold anything."""
    if not lines:
        raise ValueError(f"{name} has no rows")
    numeric = [line for line in lines if line.has_numbers] or lines
    width = Counter(len(line.cells) for line in numeric).most_common(1)[0][0]
    full = [line.cells for line in numeric if len(line.cells) == width]
    empty = {place for place in range(width) if not any(row[place].strip() for row in full)}
    lines = [_fitted(line, width, empty) for line in lines]
    if options.header is False or not (first := _first_row(lines, width, options, name, where)):
        return Layout(width, None, lines, {}, empty, False)
    header = _header_among(lines[:first], width, empty, options)
    at = lines.index(header)
    units = list(takewhile(lambda line: not line.has_numbers, lines[at + 1 : first]))
    rows, is_short = lines[at + 1 + len(units) :], len(header.cells) == width - 1
    if len(header.cells) != width and not (is_short and _has_row_names(rows, width, options)):
        raise _wrong_width(header, width, where)
    names = [""] * is_short + header.words
    skipped = {"a title": lines[:at], "units or descriptions": units}
    return Layout(width, names, rows, skipped, {p for p in empty if not names[p]}, is_short)


def _fitted(line: Line, width: int, empty: set[int]) -> Line:
    """The line with the rows' width, if the two differ only by empty fields at the end."""
    if any(line.words[width:]) or not empty.issuperset(range(len(line.cells), width)):
        return line
    return Line(line.number, (line.cells + [""] * width)[:width])


def _first_row(lines: list[Line], width: int, options: ReadOptions, name: str, where: Where) -> int:
    """Its index among the lines."""
    full = [line for line in lines if len(line.cells) == width]
    valued = [line for line in full if line.has_numbers]
    valued = valued or [line for line in full if BOOLEANS.keys() & map(str.lower, line.words)]
    named, categorical = _categorical_columns(lines, width, options)
    if categorical and not any(line.numbers - categorical for line in full if line is not named):
        # Words may be rows here, so the first number does not show where those start.
        if named and named is not lines[-1]:
            return lines.index(named) + 1
        if not named and lines[0] not in valued:
            valued = []
            if not options.header:
                raise _unclear_header(lines[0], where)
    if not valued and options.header and len(lines) > 1:  # its numbers may start further down
        return 1
    if not valued:
        sample = ", ".join(lines[-1].cells[:5])[:60]
        raise ValueError(
            f"{name} has no row of numbers in its first lines, only such as {sample!r}"
            + f"; if {where(lines[0].number)} is its header, say --header" * (len(lines) > 50)
            + ". To cluster columns of words, name them with --categorical" * (not categorical)
        )
    numbered = set().union(*(line.numbers for line in valued[-10:]))
    numeric = numbered - categorical or numbered or range(width)
    missing = MISSING.union(map(str.lower, options.na_values))

    def has_only(words: set[str], line: Line) -> bool:
        """Whether the line has these words in all the columns of numbers."""
        return (
            len(line.cells) == width and {line.cells[p].strip().lower() for p in numeric} <= words
        )

    def is_row(line: Line) -> bool:
        cells = (line.cells[place].strip() for place in numeric if len(line.cells) == width)
        return has_only(words, line) or any(map(_NEARLY_A_NUMBER.fullmatch, cells))

    def could_name_columns(line: Line) -> bool:
        """A title that a spreadsheet has padded to the width has just one cell filled."""
        is_title = width > 2 and sum(map(bool, line.cells)) == 1
        return len(line.cells) in (width, width - 1) and not is_title

    def is_header(line: Line) -> bool:
        return bool(options.header) or line is named or options.finds_known(line.words)

    first, words = lines.index(valued[0]), missing | BOOLEANS.keys()
    while first and is_row(lines[first - 1]) and any(map(could_name_columns, lines[: first - 1])):
        first -= 1  # below a header, rows may start with missing values
    line, above, below = lines[first], lines[first - 1] if first else None, lines[first + 1 :]
    if above and 0 in above.numbers and not (options.header and len(above.cells) == width - 1 > 2):
        raise _wrong_width(above, width, where)  # counts, as word2vec's files begin with
    if above and could_name_columns(above):
        # "NA,NA" could be a row. So could "true,false", if the rows have such words.
        rows = lines[first:][:20]
        has_booleans = any(BOOLEANS.keys() & map(str.lower, row.words) for row in rows)
        is_unclear = has_only(words if has_booleans else missing, above)
        if not is_unclear or is_header(above):
            return first
        line = above
    elif below and (is_header(line) or _is_pandas(line, below)):
        return first + 1
    elif not _looks_like_names(line, below, missing):
        if above and len(above.cells) == width:
            raise ValueError(
                f"{where(above.number)} could be a title, a header or a broken row: "
                f"name every column, or leave it out with --skip-rows {above.number}"
            )
        return first
    raise _unclear_header(line, where)


def _categorical_columns(
    lines: list[Line], width: int, options: ReadOptions
) -> tuple[Line | None, set[int]]:
    """The line that names them, if one does; and their places, as far as those are known yet."""
    if not options.has_categories:
        return None, set()
    asked = set(map(str.lower, options.categorical_names()))

    def likeness(line: Line) -> tuple[int, int]:
        """A title may have one of the names too, but a header fills all or all but one cell."""
        filled = min(sum(map(bool, line.words)), max(width - 1, 2))
        return len(asked.intersection(map(str.lower, line.words))), filled

    best = max(lines, key=likeness)
    named = best if likeness(best)[0] and len(best.cells) in (width, width - 1) else None
    names = named and [""] * (width - len(named.cells)) + named.words
    with suppress(ValueError):  # it is raised again once the header is certain
        chosen = options.chosen(names, width, "")
        return named, options.categorical_places(names, width, "", chosen)
    return named, set() if any(line.has_numbers for line in lines) else set(range(width))


def _unclear_header(line: Line, where: Where) -> UnclearHeader:
    return UnclearHeader(
        f"{where(line.number)} could be a header or a row: say which with --header or "
        f"--no-header, or leave it out with --skip-rows {line.number}"
    )


def _header_among(above: list[Line], width: int, empty: set[int], options: ReadOptions) -> Line:
    """The line with most of the names that the user or a model asks for.

    Otherwise it is the first with a distinct name for each column, or the last that is not units.
    """
    items = (*options.columns, *options.exclude, *options.categorical, *options.describe)
    asked = names_among(items).union(options.known_columns)

    def names_all(line: Line) -> bool:
        names = [word for p, word in enumerate(line.words) if p not in empty and (p or word)]
        are_distinct = len(set(names) - {""}) == len(names) > 1
        return are_distinct and len(line.cells) == width and not line.has_numbers

    def is_units(line: Line) -> bool:
        return all(re.fullmatch(r"|\[.*\]|\(.*\)", word) for word in line.words)

    preferred = [*filter(names_all, above), *sorted(reversed(above), key=is_units)]
    return max(preferred, key=lambda line: len(asked.intersection(line.words)))


def _wrong_width(line: Line, width: int, where: Where) -> ValueError:
    ways = [f"if it is a title or counts, leave it out with --skip-rows {line.number}"]
    if len(line.cells) == width - 1:
        ways.append("if it names all the columns after one of row names, say --header")
    if len(line.cells) < width <= 2 * len(line.cells) and not line.has_numbers:
        ways.append("if the rows have decimal commas, say --decimal , and any --delimiter")
    return ValueError(
        f"{where(line.number)} has {len(line.cells)} field(s), but the next has {width}: "
        + "; ".join(ways)
    )


def _has_row_names(rows: list[Line], width: int, options: ReadOptions) -> bool:
    """R's are distinct words, or 1, 2, 3. A comma after those may be decimal, as in 2,25."""
    rows = [row for row in rows if len(row.cells) == width]
    names = [row.cells[0] for row in rows]
    numbers = list(filter(NUMBER.fullmatch, names))
    are_names = len(set(names)) == len(names) and all(map(str.isdecimal, numbers))
    if not are_names or _looks_like_names(rows[0], rows[1:], MISSING):
        return False
    counts_up = names == [str(count + 1) for count in range(len(rows))]
    could_be_fractions = width == 2 and all(
        re.search(r"(^|[\s;|])-?[0-9]+,[0-9]+$", ",".join(row.cells)) for row in rows
    )
    return bool(options.header) or ((counts_up or not numbers) and not could_be_fractions)


def _is_pandas(line: Line, below: list[Line]) -> bool:
    """Whether it is ",0,1,2": pandas' header for a frame with an index and without names."""
    counts_up = line.cells == ["", *map(str, range(len(line.cells) - 1))]
    return counts_up and (len(line.cells) > 2 or bool(below[0].cells[0]))


def _looks_like_names(line: Line, below: list[Line], missing: set[str]) -> bool:
    """Whether the line has text above numbers, or numbers in a pattern that the rows lack."""
    places = sorted(line.numbers)
    text = {p for p, word in enumerate(line.words) if word.lower() not in missing} - set(places)
    if below and text & below[0].numbers:
        return True
    lines = [other.words for other in (line, *below[:20]) if len(other.cells) == len(line.cells)]
    if not places or len(lines) < 2:
        return False
    first, *others = cells = [[words[place] for place in places] for words in lines]
    if len(first) == 1:  # pandas calls a Series 0
        return first == ["0"] and not any(word.lstrip("-").isdecimal() for (word,) in others)
    table = np.array([list(map(_value, words)) for words in cells])
    names, rows, count = table[0], table[1:], len(first)
    is_whole, fractions = all(map(str.isdecimal, first)), (rows % 1 > 0).mean()
    times_larger = abs(names).min() / (abs(np.nan_to_num(rows)).max() or np.inf)
    if is_whole and times_larger > 1 and len(rows) >= 10:  # as the codes of products are
        return True
    steps: Any = np.diff(table)
    is_ordered, counts_up = (steps > 0).all(axis=1) | (steps < 0).all(axis=1), (steps == 1).all(1)
    if not is_ordered[0]:
        return False
    if is_whole and counts_up[0] and (names[0] == 0 or text or fractions):
        return True
    if times_larger > 10 or (is_whole and count >= 3 and fractions > 0.8):
        return True
    # Which lines have each pattern, and whether a row would seldom have it by chance.
    patterns: list[tuple[Any, bool]] = [
        (counts_up, len(rows) >= 3 if count > 2 else len(rows) >= 10 and names[0] == 1),
        (((table >= 1800) & (table <= 2100)).all(axis=1), is_whole),  # years
        (np.ptp(steps, axis=1) < 0.01 * abs(steps[:, 0]), count >= 4),  # even steps
        (is_ordered & (abs(steps).max(1) < 4 * abs(steps).min(1)), count >= 8),  # wavelengths
        (is_ordered, is_whole and count >= 6),  # the numbers of some questions
    ]
    return any(is_rare and has[0] and has[1:].mean() < 0.5 for has, is_rare in patterns)


def _value(word: str) -> float:
    try:
        return min(max(float(word.replace(",", ".")), -1e300), 1e300)
    except ValueError:
        return np.nan
