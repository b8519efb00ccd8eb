"""Any columns of the user's table, clustered or not, for a profile or a report to describe."""

import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from gpukm.backends.protocol import HostArray
from gpukm.backends.spans import spans
from gpukm.io import File
from gpukm.io.contents import BATCH_CELLS, Contents, as_text, contents_of
from gpukm.io.numbers import BOOLEANS, DecimalMark, matches, read_numbers
from gpukm.io.options import ReadOptions
from gpukm.io.table import Table
from gpukm.sources.categories import EMPTY_WORDS, Categorized, as_arrow, categorize, key_of
from gpukm.sources.dropped import DroppedRows
from gpukm.sources.source import Source

# `read_numbers` would take these for numbers.
_CATEGORY = rf"\s*(?:0[0-9]+|(?i:{'|'.join(BOOLEANS)}))\s*"


class _Frame(Contents):
    """A frame, or 1-D arrays by name. A column is converted only when a batch is asked for it."""

    def __init__(self, frame: Any, name: str) -> None:
        import narwhals as nw

        if isinstance(frame, Mapping):
            self._columns = [_as_column(each, f"{name}[{key!r}]") for key, each in frame.items()]
            self.names = list(map(str, frame))
        else:
            table = nw.from_native(frame, eager_only=True)
            self._columns = list(map(table.get_column, table.columns))
            self.names = list(map(str, table.columns))
        if len(lengths := set(map(len, self._columns))) != 1:
            raise ValueError(f"{name} must have at least one column, and all of one length")
        self.name, self.numeric, self.totals = name, [], DroppedRows.none(lengths.pop())

    def columns(self, places: Sequence[int]) -> Iterator[list[Any]]:
        for span in spans(self.totals.n, max(BATCH_CELLS // len(places), 1 << 12)):
            yield [as_arrow(self._columns[place][span]) for place in places]

    def check_writable(self) -> None:
        """Converts the whole columns, as one of objects may differ in its type between batches."""
        self._table = pa.table(list(map(as_arrow, self._columns)), self.names)
        self.schema = self._table.schema

    def batches(self) -> Iterator[Any]:
        return iter(self._table.to_batches(max(BATCH_CELLS // len(self.names), 256)))


def _as_column(values: Any, name: str) -> Any:
    import narwhals as nw

    if nw.dependencies.is_into_series(values):
        return nw.from_native(values, series_only=True)
    # NumPy would turn a NaN among strings into "nan".
    array = np.array(values, object) if isinstance(values, list | tuple) else np.asarray(values)
    if array.ndim != 1:
        raise ValueError(f"{name} must have one value for each row, not the shape {array.shape}")
    return array


@dataclass(frozen=True)
class Cells:
    """Some columns of files that lie one below another, or of a frame."""

    name: str
    names: list[str]
    parts: list[tuple[Contents, list[int]]]  # each with the places of these columns in it

    @classmethod
    def of_files(cls, files: Sequence[File], sources: Sequence[Source]) -> "Cells | None":
        """The columns that all the files have. None for sparse rows, which are no table."""
        if any(source.stored is not None for source in sources):
            return None
        parts = [contents_of(file, source) for file, source in zip(files, sources, strict=True)]
        first = parts[0].names
        names = [name for name in first if all(name in part.names for part in parts)]
        places = [
            range(len(names)) if part.names == names else map(part.names.index, names)
            for part in parts
        ]
        name = sources[0].name if len(sources) == 1 else "the files"
        return cls(name, names, list(zip(parts, map(list, places), strict=True)))

    @classmethod
    def of_frame(cls, frame: Any, name: str) -> "Cells":
        part = _Frame(frame, name)
        return cls(name, part.names, [(part, list(range(len(part.names))))])

    @property
    def n(self) -> int:
        return sum(part.totals.n_kept for part, _ in self.parts)

    @property
    def n_totals(self) -> int:
        """How many more rows reading left out."""
        return sum(len(part.totals.positions) for part, _ in self.parts)

    def chosen(self, items: Sequence[str]) -> "Cells":
        """`items` are as those of --columns."""
        options = ReadOptions(columns=tuple(items))
        return self.at(options.chosen(self.names, len(self.names), self.name))

    def at(self, places: Sequence[int]) -> "Cells":
        parts = [(part, [own[place] for place in places]) for part, own in self.parts]
        return replace(self, names=[self.names[place] for place in places], parts=parts)

    def batches(self) -> Generator[tuple[Contents, list[Any]]]:
        """Some rows of one part at a time: that part, and an Arrow array for each column."""
        for part, places in self.parts:
            for columns in part.without_totals(part.columns(places)):
                yield part, columns

    def rows(self, positions: HostArray) -> list[list[Any]]:
        """Those at the ascending `positions`. A cell is a float if it is stored as one, or text."""
        found, start = list[list[Any]](), 0
        with closing(self.batches()) as batches:
            while len(found) < len(positions):
                columns = next(batches)[1]
                stop = start + len(columns[0])
                if len(here := positions[len(found) : positions.searchsorted(stop)] - start):
                    taken = (_as_python(column, here) for column in columns)
                    found += map(list, zip(*taken, strict=True))
                start = stop
        return found


def _as_python(column: Any, rows: HostArray) -> list[Any]:
    cells = as_text(pa.concat_arrays([column.slice(row, 1) for row in rows.tolist()])).to_pylist()
    if types.is_timestamp(column.type):
        return [re.sub(r"( 00:00:00)?(\.0+)?$", "", cell) for cell in cells]
    return [float(cell) if cell and types.is_floating(column.type) else cell for cell in cells]


class ReadAgain(Exception):
    """A later row has shown that a column's earlier ones were misread."""


class CellReader:
    """Reads each column as numbers or as categories. A file's text is numbers until it is not."""

    def __init__(self, cells: Cells) -> None:
        self._cells, self._decimals = cells, dict[tuple[Contents, int], DecimalMark]()
        # The places of the categorical columns, each with the cell that made it one among numbers.
        self.texts: dict[int, str | None] = {}

    def batches(self) -> Generator[tuple[HostArray, list[Categorized]]]:
        """The numbers side by side, and the other columns. It may raise `ReadAgain`."""
        for part, columns in self._cells.batches():
            known = len(self.texts)
            numbers = [
                self._numbers(part, place, column)
                for place, column in enumerate(columns)
                if place not in self.texts
            ]
            if len(self.texts) > known:
                raise ReadAgain
            yield (
                np.column_stack([np.zeros((len(columns[0]), 0)), *numbers]),
                [_categories(part, columns[place]) for place in sorted(self.texts)],
            )
        for (_, place), decimal in self._decimals.items():
            if place not in self.texts and (doubt := decimal.doubt(self._cells.name)):
                raise ValueError(doubt)

    def _numbers(self, part: Contents, place: int, column: Any) -> Any:
        """As float64, with NaN for an empty cell. If they are no numbers, it adds to `texts`."""
        kind = column.type
        if types.is_nested(kind):
            raise ValueError(
                f"column {self._cells.names[place]!r} of {self._cells.name} holds {kind}, which "
                "is neither a number nor a category, and cannot be described"
            )
        tests = types.is_integer, types.is_floating, types.is_decimal, types.is_null
        if any(test(kind) for test in tests):
            return column.to_numpy(zero_copy_only=False).astype(np.float64)
        if not isinstance(part, Table) or matches(column, _CATEGORY).true_count:
            self.texts[place] = None
            return None
        if is_first := (part, place) not in self._decimals:
            self._decimals[part, place] = deepcopy(part.decimal)
        decimal = self._decimals[part, place]
        mark = decimal.mark
        decimal.see(column)
        if decimal.mark != mark:
            raise ReadAgain
        values, is_wrong = read_numbers(column, mark, part.na_values)
        if is_wrong.any():
            is_stray = not is_first or 2 * np.count_nonzero(is_wrong) < len(column)
            self.texts[place] = column[int(is_wrong.argmax())].as_py() if is_stray else None
        return values


def _categories(part: Contents, column: Any) -> Categorized:
    if not isinstance(part, Table):
        return categorize(column)
    words = EMPTY_WORDS - set(map(key_of, part.options.na_categories))
    missing = words.union(map(key_of, part.na_values))
    return categorize(column, lambda cell: "" if key_of(cell) in missing else cell)
