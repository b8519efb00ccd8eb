"""A table's numbers. They are parsed once, into a temporary file that the passes then read."""

import errno
import re
import warnings
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpukm.backends.protocol import HostArray
from gpukm.io.numbers import OTHER_MARK, number, read_numbers
from gpukm.io.options import ReadOptions
from gpukm.io.records import Header, Records
from gpukm.io.shell import quoted
from gpukm.io.table import Table
from gpukm.io.temporary import TemporaryFile
from gpukm.io.totals import LabelledRows, Labels, find_labels, without_totals
from gpukm.sources.categories import EMPTY_WORDS, Categorized, Tally, categorize, key_of
from gpukm.sources.coded import codes
from gpukm.sources.source import Source

_MOST_FOOTER_ROWS = 10


def open_table(table: Table) -> Source:
    source = _ParsedTable(table)
    for note in _notes(table):
        warnings.warn(f"in {table.name}, {note}", UserWarning, stacklevel=2)
    return without_totals(source, source.labels, table.options.totals)


class _ParsedTable(Records):
    labels: LabelledRows

    def __init__(self, table: Table) -> None:
        self.contents, width = table, len(table.clustered)
        if not width:
            raise ValueError(f"the chosen columns of {table.name} are empty")
        self.coded = tuple(sorted(map(table.clustered.index, table.categorical)))
        copy = TemporaryFile(".rows")
        path = copy.path
        try:
            with copy.open("wb") as file:
                n = self._parse(file)
        except BaseException as error:
            copy.remove()
            if getattr(error, "errno", None) not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise OSError(
                f"{path.parent} has no room for a temporary copy of the numbers of {table.name}, "
                f"at 8 bytes each ({error}): set TMPDIR to a folder that has"
            ) from error
        finally:
            pa.default_memory_pool().release_unused()  # the fit's budget is for the fit
        super().__init__(path, Header((n, width), np.dtype(np.float64)), ReadOptions())
        self.name, self._open = table.name, copy.open
        if table.layout.names:
            self.columns = tuple(table.names[place] for place in table.clustered)

    def _parse(self, file: IO[bytes]) -> int:
        """Writes the rows, and counts them. It reads on after a fault, to name every column."""
        table, n, faults = self.contents, 0, dict[int, int]()
        mark, self.labels = table.decimal.mark, LabelledRows()
        self.tallies = {column: Tally() for column in self.coded}
        for block in table.batches(table.numeric, partial(_convert, table, mark)):
            table.decimal.see(block.unparsed)
            if table.decimal.mark != mark:  # the rows so far did not show it
                file.truncate(file.seek(0))
                return self._parse(file)
            faults = {place: n + row for place, row in block.faults.items()} | faults
            self.labels.add(n, block.labels)
            for column, tally in self.tallies.items():
                tally.add(block.categories[table.clustered[column]])
                if tally.overflows and table.options.categorical:  # a fit, which need not read on
                    tally.refuse_ids(f"column {self.column_name(column)} of {table.name}")
            if not faults:
                file.write(block.rows.data)
            n += len(block.rows)
        if problems := _problems(table, faults, n):
            raise ValueError("\n".join(problems))
        if table.options.categorical:
            for column, tally in self.tallies.items():
                _discard_empty_words(tally, table, self.column_name(column))
        return n

    def locate(self, row: int) -> str:
        self.check_unchanged()
        return self.contents.where(self.contents.find([row])[row].number)

    def column_name(self, column: int) -> str:
        return _column_name(self.contents, self.contents.clustered[column])


class _Block(NamedTuple):
    rows: HostArray
    unparsed: Any  # the clustered cells that came as text
    faults: dict[int, int]  # by a column's place, its first row that is no number
    labels: Labels
    categories: dict[int, Categorized]  # by a column's place


def _convert(table: Table, mark: str, batch: Any) -> _Block:
    columns, faults = batch.columns, {}
    texts = [columns[place] for place in sorted(set(range(len(columns))) - set(table.numeric))]
    unread = [place for place in table.numeric if columns[place].type == pa.string()]
    unparsed = pa.concat_arrays([columns[place] for place in unread] or [pa.array([], pa.string())])
    if unread:
        found = read_numbers(unparsed, mark, table.options.na_values)
        values, is_wrong = (each.reshape(len(unread), -1) for each in found)
        for place, numbers, wrong in zip(unread, values, is_wrong, strict=True):
            columns[place] = pa.array(numbers)
            if wrong.any():
                faults[place] = int(wrong.argmax())
    for place in table.layout.blank_columns.intersection(table.chosen):
        is_filled = pc.not_equal(pc.utf8_trim_whitespace(columns[place]), "")
        if (row := pc.index(is_filled, True).as_py()) >= 0:
            faults[place] = row
    respell = partial(_respelled, mark, set(map(key_of, table.options.na_values)))
    categories = {place: categorize(columns[place], respell) for place in table.categorical}
    for place, cells in categories.items():
        columns[place] = pa.array(codes(cells))
    numbers = pa.record_batch(columns, batch.schema.names) if unread or categories else batch
    rows = numbers.select(table.clustered).to_tensor(null_to_nan=True).to_numpy()
    labels = [] if table.options.totals == "keep" else find_labels(texts)
    return _Block(rows, unparsed, faults, labels, categories)


def _respelled(mark: str, na_keys: set[str], cell: str) -> str:
    """A categorical cell as a frame would hold it."""
    cell = re.sub("^'(?= *[=+@-])", "", cell)  # which --output puts before a formula's sign
    if mark == "," and re.fullmatch(r"\s*[+-]?[0-9]+,[0-9]+\s*", cell):
        cell = cell.replace(",", ".")
    return "" if na_keys and key_of(cell) in na_keys else cell


def _discard_empty_words(tally: Tally, table: Table, column: str) -> None:
    """NA and its like are no categories, unless the user says so. Among codes it may be either."""
    words = EMPTY_WORDS - set(map(key_of, table.options.na_categories))
    names = tally.names()
    like_na = [
        name for key, name in names.items() if re.fullmatch("[A-Z]{2}", name) and key != "na"
    ]
    if "na" in words and names.get("na") == "NA" and like_na:
        raise ValueError(
            f"column {column} of {table.name} has NA beside codes such as {like_na[0]}: say "
            "--na-category NA if it is one of them, or --na-values NA if it marks a missing value"
        )
    tally.discard(words)


def _column_name(table: Table, place: int) -> str:
    return repr(table.names[place]) if table.layout.names and table.names[place] else str(place + 1)


def _problems(table: Table, faults: dict[int, int], n: int) -> list[str]:
    """The lines of one message for all that is wrong. `faults` has each column's first bad row."""
    layout, options, lines = table.layout, table.options, table.find(faults.values())
    cells = {place: lines[row].words[place] for place, row in sorted(faults.items())}
    found = [
        f"{table.where(lines[faults[place]].number)} has {cell[:40]!r}, "
        + (
            "though the column starts empty"
            if place in layout.blank_columns
            else "which is not a number"
        )
        + f", in column {_column_name(table, place)}"
        for place, cell in cells.items()
    ]
    advice, other = [], OTHER_MARK[table.decimal.mark]
    marked = {p for p, cell in cells.items() if other in cell and re.fullmatch(number(other), cell)}
    text = [place for place in cells if place in layout.blank_columns or place not in marked]
    if len(text) < len(cells) and options.decimal:
        advice.append(f"If {other!r} is the decimal mark, say --decimal {other}")
    elif len(text) < len(cells):
        advice.append("Points and commas both occur, and no --decimal fits all: keep to one mark")
    elif doubt := table.decimal.doubt(table.name):
        advice.append(doubt)
    if text and (first := min(faults[place] for place in text)):
        if n - first <= min(_MOST_FOOTER_ROWS, n // 2):
            count = n - first + options.skip_footer
            advice.append(f"If a footer starts there, leave it out with --skip-footer {count}")
        word, *more = {cells[place] for place in text}
        if not more and not any(map(str.isdigit, word)) and len(word) < 20:
            advice.append(f"If that marks a missing value, say --na-values {quoted(word)}")
    # pandas writes its index without a name, and reads that back as "Unnamed: 0".
    is_index = layout.names and re.fullmatch(r"(Unnamed: 0(\.\d+)?)?", layout.names[0])
    is_chosen = options.columns or table.names[0] in options.known_columns
    is_chosen = is_chosen or 0 in table.categorical
    words = [p for p in text if p not in layout.blank_columns and not _looks_like_ids(table, p)]
    if words and options.may_add_categories:
        flags = options.categorizing(words, layout.names, layout.width)
        advice.append(f"To cluster words or codes as categories, say {flags}")
    if is_index and table.clustered[0] == 0 and not is_chosen and 0 not in cells:
        name = _column_name(table, 0)
        found.insert(0, f"column {name} of {table.name} has no name, as row numbers have none")
        text.append(0)
    if text and not set(table.clustered) <= set(text) and not options.finds_known(layout.names):
        flags = options.excluding(text, layout.names, layout.width)
        advice.append(f"Leave {'them' if len(text) > 1 else 'the column'} out with {flags}")
    if len(found) > 1:
        found = [f"{len(found)} columns are not numbers:", *(f"  {each}" for each in found)]
    return found + advice


def _looks_like_ids(table: Table, place: int) -> bool:
    """Whether no two of the first rows share a value. Many categories make a few rows unique."""
    rows = [line.cells for line in table.layout.rows if len(line.cells) == table.layout.width]
    (tally := Tally()).add(categorize(pa.array([str(row[place]) for row in rows], pa.string())))
    return tally.is_mostly_unique and max(tally.counts.values()) == 1


def _notes(table: Table) -> list[str]:
    """Of what reading has skipped."""
    layout, unit = table.layout, table.unit
    notes = [
        f"{unit} {line.number} is taken as {what}: {' '.join(line.cells).strip()[:200]}"
        for what, lines in layout.skipped.items()
        for line in lines
    ]
    if layout.has_row_names and not table.options.columns:
        notes.append("the header is one field short, so column 1 is left out as the rows' names")
    for place in sorted(layout.blank_columns.intersection(table.chosen)):
        notes.append(f"column {place + 1} has neither name nor values, and is left out")
    empty = (line.number for line in table.lines(table.first_line) if not line.is_filled)
    if (count := table.empty_lines) and (first := next(empty, None)):
        notes.append(f"{count} {unit}(s) without any value are skipped, from {unit} {first}")
    return notes
