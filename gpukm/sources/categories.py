"""A column of text, booleans or codes as categories, whatever type it was stored in.

Cells are of one category if they have the same *key*. It ignores letter case, spaces at the ends,
the length of a run of spaces, a full stop after the last letter, and Unicode's variants of a
character. 1, 1.0, "1" and "01" have one key, and True and "TRUE" have it too. A null, a NaN and a
blank cell are *empty*.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gpukm.backends.protocol import HostArray

MOST_CATEGORIES = 10_000  # of one column
# Keys that stand for an empty cell in a text file or a worksheet. "None" is often a real answer.
EMPTY_WORDS = {"na", "n/a", "#n/a", "#na", "<na>", "nan", "-nan", "null", "\\n", "?", "."}
_FEWEST_IDS = 10  # in a smaller table, even a plain category is mostly unique

# An exponent needs its sign, as programs write it: 1e5 may be a product's code.
_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-][0-9]{1,2})?")
_PADDED = re.compile(r"0[0-9]+")
_MIDNIGHT = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})[ T]00:00(?::00(?:\.0+)?)?")
_INVISIBLE = re.compile("[\u200b\ufeff]")  # spaces of no width, as pasted text has
_FULL_STOP = re.compile(r"(?<=[^\W\d])\.$")
_BOOLEANS = {"true": "1", "false": "0"}


class Categorized(NamedTuple):
    """Some rows of one column."""

    indices: HostArray  # for each row, its category's place in `keys`; -1 for an empty cell
    keys: list[str]  # distinct
    spellings: Counter[tuple[str, str]]  # the rows of each (key, spelling)


def categorize(column: Any, respell: Callable[[str], str] = str) -> Categorized:
    """`column` is a series of Narwhals, an Arrow array, or a 1-D NumPy array.

    A reader may `respell` each distinct cell first, to blank a word or change a decimal mark.
    """
    cells, indices = _distinct_cells(column)
    counts = np.bincount(indices, minlength=len(cells) + 1).tolist()
    places, spellings = dict[str, int](), Counter[tuple[str, str]]()
    renumbered = np.full(len(cells) + 1, -1)
    for index, cell in enumerate(cells):
        if counts[index] and cell is not None and (found := _folded(respell(cell)))[0]:
            renumbered[index] = places.setdefault(found[0], len(places))
            spellings[found] += counts[index]
    return Categorized(renumbered[indices], list(places), spellings)


def key_of(text: str) -> str:
    """That of a cell, or of a name that a `Tally` gave. It is "" for an empty cell."""
    return _folded(text)[0]


class Tally:
    """Counts a column's categories. The result does not depend on how its rows are split up."""

    def __init__(self) -> None:
        self.spellings = Counter[tuple[str, str]]()
        self.counts = Counter[str]()  # by key

    def add(self, part: "Categorized | Tally") -> None:
        """Does nothing once it `overflows`, so that a column of ids cannot fill the memory."""
        if not self.overflows:
            self.spellings.update(part.spellings)
            for (key, _), count in part.spellings.items():
                self.counts[key] += count

    @property
    def overflows(self) -> bool:
        return len(self.counts) > MOST_CATEGORIES

    @property
    def is_mostly_unique(self) -> bool:
        return len(self.counts) >= _FEWEST_IDS and 2 * len(self.counts) > self.counts.total()

    def discard(self, keys: Collection[str]) -> None:
        for key, spelling in list(self.spellings):
            if key in keys:
                del self.spellings[key, spelling], self.counts[key]

    def refuse_ids(self, column: str) -> None:
        """`column` says which this is, as in "column 'id' of X"."""
        advice = "leave it out (on the command line, with --exclude)"
        if self.overflows:
            raise ValueError(
                f"{column} has over {MOST_CATEGORIES:,} different values, as an id has, and is "
                f"too fine to be categorical: {advice}, or merge its rare values"
            )
        if self.is_mostly_unique:
            raise ValueError(
                f"{column} has {len(self.counts):,} different values in {self.counts.total():,} "
                f"rows. It is mostly unique, as an id is, so it cannot be categorical: {advice}"
            )

    def names(self) -> dict[str, str]:
        """Each key's commonest spelling. Numbers come first, by size, and then text, by key."""
        ranked = sorted(self.spellings, key=lambda pair: (self.spellings[pair], pair[1]))
        names = dict(ranked)  # the last spelling of a key wins
        return {key: names[key] for key in sorted(names, key=_rank)}


def merged(parts: Iterable[Mapping[int, Tally]]) -> dict[int, Tally]:
    """The tallies of several sources' rows together, by column."""
    whole: dict[int, Tally] = {}
    for part in parts:
        for column, tally in part.items():
            whole.setdefault(column, Tally()).add(tally)
    return whole


def _rank(key: str) -> tuple[bool, Decimal, str]:
    is_number = _NUMBER.fullmatch(key) is not None
    return not is_number, Decimal(key if is_number else 0), key


@lru_cache(1 << 12)
def _folded(cell: str) -> tuple[str, str]:
    """Its key, and its spelling as it is shown."""
    text = " ".join(_INVISIBLE.sub("", cell).split())
    if date := _MIDNIGHT.fullmatch(text):  # as pandas stores a date
        text = date[1]
    key = _FULL_STOP.sub("", unicodedata.normalize("NFKC", text).casefold())
    if _NUMBER.fullmatch(key):
        digits = f"{Decimal(key):f}"
        key = digits.rstrip("0").rstrip(".") if "." in digits else digits
        key = "0" if key == "-0" else key
        return key, text if _PADDED.fullmatch(text) else key  # a postcode keeps its zeros
    return (_BOOLEANS[key], key.title()) if key in _BOOLEANS else (key, text)


def _distinct_cells(column: Any) -> tuple[list[str | None], HostArray]:
    """Those as text, and each row's place among them. A null's place is one past the last."""
    import pyarrow as pa
    import pyarrow.compute as pc

    column = as_arrow(column)
    if pa.types.is_nested(column.type):
        raise TypeError(f"cells of type {column.type} are no categories")
    if pa.types.is_float16(column.type):  # which PyArrow cannot compute with
        column = pa.array(column.to_numpy(zero_copy_only=False).astype(np.float32))
    if not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode()
    values = column.dictionary
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
    cells = values.cast(pa.string()).to_pylist()  # a float32 0.1 becomes "0.1"
    return cells, column.indices.cast(pa.int64()).fill_null(len(cells)).to_numpy()


def as_arrow(column: Any) -> Any:
    """As text, if the cells are of several types, or of one that Arrow would not spell well."""
    import pyarrow as pa

    with suppress(pa.ArrowException, OverflowError, TypeError):
        if isinstance(column, pa.Array | pa.ChunkedArray):
            array = column
        elif isinstance(column, np.ndarray):
            array = pa.array(column, from_pandas=True)
        else:
            array = column.to_arrow()
        # pandas' intervals and periods are extensions.
        if not re.search("extension|binary|duration", str(array.type)):
            return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    if isinstance(column, pa.Array | pa.ChunkedArray | np.ndarray):
        cells = column if isinstance(column, np.ndarray) else column.to_pylist()
    else:  # beside a null, pandas would turn an interval's integers into floats
        filled = iter(column.drop_nulls().to_list())
        cells = (None if is_null else next(filled) for is_null in column.is_null().to_list())
    return pa.array(map(_text, cells), pa.string())


def _text(cell: Any) -> str | None:
    if cell is None or (isinstance(cell, float | np.floating) and np.isnan(cell)):
        return None
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)
