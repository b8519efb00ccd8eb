"""A table's numbers. They are parsed once, into a temporary file that the passes then read."""

import errno
import re
import tempfile
import weakref
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpukm.backends.protocol import HostArray
from gpukm.data.files.numbers import NotANumber, NumberReader
from gpukm.data.files.options import ReadOptions
from gpukm.data.files.records import Records
from gpukm.data.files.refusals import Fault, not_numbers
from gpukm.data.files.table import Table
from gpukm.data.files.tidy_text import NotTidy, tidy_blocks

_TOTAL = re.compile(r"(grand |sub)?totals?\b.{0,20}|sum|summe|gesamt|mean|average", re.IGNORECASE)


class SpooledTable(Records):
    def __init__(self, table: Table) -> None:
        self._table, self._places = table, table.clustered()
        if not self._places:
            raise ValueError(f"the chosen columns of {table.name} are empty")
        idle = sorted(table.layout.idle.intersection(table.chosen()))
        try:
            spool = _spooled(_tidy_numbers(table, self._places, idle), table.name)
        except NotTidy:
            spool = _spooled(_numbers(table, self._places, idle), table.name)
        weakref.finalize(self, spool.unlink, missing_ok=True)
        size, width = spool.stat().st_size, len(self._places)
        super().__init__(
            spool,
            partial(spool.open, "rb"),
            offset=0,
            room=size,
            shape=(size // (8 * width), width),
            dtype=np.dtype(np.float64),
            options=ReadOptions(),
        )
        self.name, names = table.name, table.layout.names
        self.columns = tuple(str(names[place]) for place in self._places) if names else None
        _tell_what_is_skipped(table, idle)

    def locate(self, row: int) -> str:
        self.check_unchanged()
        return self._table.where(self._table.find([row])[row].number)

    def column_name(self, column: int) -> str:
        name = self.columns[column] if self.columns else ""
        return repr(name) if name else str(self._places[column] + 1)


def _spooled(blocks: Iterator[HostArray], name: str) -> Path:
    handle, spool = tempfile.mkstemp(".rows", "gpukm-")
    try:
        with open(handle, "wb") as file:
            for block in blocks:
                file.write(block.data)
    except BaseException as error:
        Path(spool).unlink()
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise OSError(
                error.errno,
                f"{Path(spool).parent} has no room for a temporary copy of the numbers of {name}, "
                f"at 8 bytes each ({error.strerror}): set TMPDIR to a folder that has",
            ) from error
        raise
    finally:
        pa.default_memory_pool().release_unused()  # the fit's budget is for the fit
    return Path(spool)


def _tidy_numbers(table: Table, places: list[int], idle: list[int]) -> Iterator[HostArray]:
    if idle or _starts_with_row_numbers(table, places):
        raise NotTidy
    last: list[Any] = []
    for rows, texts in tidy_blocks(table):
        yield rows
        last = texts or last
    _tell_of_a_total(table, last)


def _numbers(table: Table, places: list[int], idle: list[int]) -> Iterator[HostArray]:
    """Blocks of rows. After a fault it reads on, so that one message can name every column."""
    reader, faults, start, last = table.number_reader(), dict[int, Fault](), 0, []
    for _, columns in table.batches():
        for place in idle:
            filled = pc.not_equal(pc.utf8_trim_whitespace(columns[place]), "")
            if (row := pc.index(filled, True).as_py()) >= 0:
                faults.setdefault(place, Fault(start + row))
        sound = [place for place in places if place not in faults]
        try:
            values = reader.read_columns([columns[place] for place in sound])
        except NotANumber as fault:
            faults |= _faults(reader, columns, sound, start, fault)
        if not faults:
            yield values
        start, last = start + len(columns[0]), columns
    if _starts_with_row_numbers(table, places):
        faults.setdefault(0, Fault(None))
    if faults:
        raise not_numbers(table, faults, places, start)
    reader.check_clear(table.name)
    _tell_of_a_total(table, last)


def _tell_of_a_total(table: Table, last_batch: list[Any]) -> None:
    for column in last_batch:
        if _TOTAL.fullmatch(label := column[-1].as_py().strip(" *:")):
            table.tell(
                f"the last row is called {label!r}, and is taken as a row like the others: "
                f"leave it out with --skip-footer {table.options.skip_footer + 1}"
            )
            break


def _faults(
    reader: NumberReader, columns: list[Any], places: list[int], start: int, first: NotANumber
) -> dict[int, Fault]:
    found = {}
    for place in places:
        try:
            reader.read(columns[place])
        except NotANumber as fault:
            found[place] = Fault(start + fault.index)
    # The marks are judged together, once the columns of text are out of the way.
    unsure = [place for place in places if place not in found or _has_marks_only(columns[place])]
    try:
        reader.read_columns([columns[place] for place in unsure])
    except NotANumber as fault:
        column, row = divmod(fault.index, len(columns[0]))
        if fault.needs or not found:
            found = {place: each for place, each in found.items() if place not in unsure}
            found[unsure[column]] = Fault(start + row, fault.needs)
    else:
        found = {place: each for place, each in found.items() if place not in unsure}
    column, row = divmod(first.index, len(columns[0]))
    return found or {places[column]: Fault(start + row, first.needs)}


def _has_marks_only(cells: Any) -> bool:
    """Whether the cells are numbers under one decimal mark or the other."""
    for mark in ".,":
        try:
            NumberReader(mark, ",", ()).read(cells)
        except NotANumber:
            continue
        return True
    return False


def _starts_with_row_numbers(table: Table, places: list[int]) -> bool:
    """pandas writes its index without a name, and reads that back as "Unnamed: 0"."""
    names, options = table.layout.names, table.options
    if not names or places[0] != 0 or options.columns or names[0] in options.known_columns:
        return False
    return bool(re.fullmatch(r"(Unnamed: 0(\.\d+)?)?", names[0]))


def _tell_what_is_skipped(table: Table, idle: list[int]) -> None:
    unit = table.unit
    for title in table.layout.titles:
        table.tell(f"{unit} {title.number} is taken as a title: {' '.join(title.cells).strip()}")
    if units := table.layout.units:
        table.tell(f"{unit} {units.number} is taken as units: {' '.join(units.cells).strip()}")
    if table.layout.has_row_names and not table.options.columns:
        table.tell("the header is one field short, so column 1 is left out as the rows' names")
    for place in idle:
        table.tell(f"column {place + 1} has neither name nor values, and is left out")
    empty = (line.number for line in table.lines() if not line.is_filled)
    if (count := table.empty_lines) and (first := next(empty, None)):
        table.tell(f"{count} {unit}(s) without any value are skipped, from {unit} {first}")
