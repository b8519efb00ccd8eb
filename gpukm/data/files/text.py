"""CSV and TSV. The text is parsed once, into a temporary file that the passes then read."""

import csv
import gzip
import tempfile
import warnings
import weakref
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.data.files.options import ReadOptions
from gpukm.data.files.records import Records, reading
from gpukm.data.files.text_layout import Layout, Line, find_layout, lines_of
from gpukm.data.files.text_numbers import NotANumber, NumberReader

_HEAD_LINES = 100
_BATCH_CELLS = 1 << 17


def open_table(path: Path, options: ReadOptions) -> Records:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    handle, spool_name = tempfile.mkstemp(".rows", "gpukm-")
    spool = Path(spool_name)
    try:
        with (
            open(handle, "wb") as rows,
            reading(path, csv.Error),
            opener(path, "rt", encoding=options.encoding, newline="") as text,
        ):
            head = list(islice(text, _HEAD_LINES))
            table = _Table(find_layout(head, options, str(path)), options, str(path))
            for values in table.read(chain(head, text)):
                rows.write(values.data)
    except BaseException as error:
        spool.unlink()
        if isinstance(error, UnicodeError):
            raise ValueError(
                f"{path} is not {options.encoding.removesuffix('-sig')} text: save it as UTF-8, "
                "or name its encoding, as in --encoding cp1252 or --encoding utf-16"
            ) from error
        raise
    size, width = spool.stat().st_size, len(table.chosen)
    source = Records(
        spool,
        partial(spool.open, "rb"),
        offset=0,
        room=size,
        shape=(size // (8 * width), width),
        dtype=np.dtype(np.float64),
        options=ReadOptions(),
    )
    weakref.finalize(source, spool.unlink, missing_ok=True)
    source.name, source.columns = str(path), table.names
    return source


class _Table:
    def __init__(self, layout: Layout, options: ReadOptions, name: str) -> None:
        self._layout, self._name = layout, name
        self._numbers = NumberReader(options.decimal, layout.delimiter)
        chosen = options.chosen(layout.names, layout.width, name)
        self._idle = layout.idle.intersection(chosen)
        self.chosen = [place for place in chosen if place not in self._idle]
        if not self.chosen:
            raise ValueError(f"the chosen columns of {name} are empty")
        self.names = (layout.names and tuple(layout.names[place] for place in self.chosen)) or None
        if self.names and not self.names[0] and self.chosen[0] == 0 and not options.columns:
            raise ValueError(
                f"the first column of {name} has no name, as row numbers have none: "
                "leave it out with --exclude 1, or name it"
            )

    def read(self, text: Iterable[str]) -> Iterator[HostArray]:
        layout = self._layout
        for title in layout.titles:
            self._tell(f"line {title.number} is taken as a title: {' '.join(title.cells).strip()}")
        for place in sorted(self._idle):
            self._tell(f"column {place + 1} has neither name nor values, and is left out")
        # What is above the data has been read already, and need not be well formed.
        rest = chain(["\n"] * (layout.first_line - 1), islice(text, layout.first_line - 1, None))
        lines = self._rows(lines_of(rest, layout.delimiter, self._name))
        while batch := list(islice(lines, _BATCH_CELLS // layout.width + 1)):
            cells = [line.cells[place] for line in batch for place in self.chosen]
            try:
                yield self._numbers.read(cells)
            except NotANumber as fault:
                row, column = divmod(fault.index, len(self.chosen))
                raise self._refusal(batch[row], self.chosen[column], fault.hint) from None
        self._numbers.check_clear(self._name)

    def _rows(self, lines: Iterable[Line]) -> Iterator[Line]:
        empty = []
        for line in lines:
            if not any(cell.strip() for cell in line.cells):
                empty.append(line.number)
            elif len(line.cells) != self._layout.width:
                raise ValueError(
                    f"line {line.number} of {self._name} has {len(line.cells)} field(s), "
                    f"but most have {self._layout.width}"
                )
            elif any(line.cells[place].strip() for place in self._idle):
                raise ValueError(
                    f"line {line.number} of {self._name} has a value in a column that starts empty"
                )
            else:
                yield line
        if empty:
            self._tell(f"{len(empty)} line(s) without any value are skipped, from line {empty[0]}")

    def _refusal(self, line: Line, place: int, hint: str) -> ValueError:
        names, cell = self._layout.names, line.cells[place].strip()
        column = repr(names[place]) if names and names[place] else place + 1
        what = f"{cell[:40]!r}, which is not a number," if cell else "no value"
        hint = hint or "; correct it, or leave the column out with --exclude"
        return ValueError(f"line {line.number} of {self._name} has {what} in column {column}{hint}")

    def _tell(self, message: str) -> None:
        warnings.warn(f"in {self._name}, {message}", UserWarning, stacklevel=2)
