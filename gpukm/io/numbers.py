"""Numbers as people write them: with a decimal point or comma, perhaps in groups of three."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpukm.backends.protocol import HostArray
from gpukm.sources.categories import EMPTY_WORDS

NUMBER = re.compile(r"[+−-]?(?=[.,]?[0-9])[0-9.,]+([eE][+-]?[0-9]+)?")
MISSING = EMPTY_WORDS | {"", "none"}
BOOLEANS = {"true": 1, "false": 0}
OTHER_MARK = {".": ",", ",": "."}

_SPACES = "[ \u00a0\u202f\u2009'’]"  # which group digits, and are never a decimal mark


def grouped(separator: str) -> str:
    """The pattern of a whole number with this pattern between its thousands."""
    return rf"[+−-]?[1-9][0-9]{{0,2}}(?:{separator}[0-9]{{3}})+"


def number(mark: str) -> str:
    """The pattern of a number with this decimal mark, and perhaps groups of three."""
    plain = rf"[+−-]?(?:[0-9]+\{mark}?[0-9]*|\{mark}[0-9]+)(?:[eE][+−-]?[0-9]+)?"
    groups = f"(?:{grouped(f'[{OTHER_MARK[mark]}]')}|{grouped(_SPACES)})" + rf"(?:\{mark}[0-9]*)?"
    return rf"{plain}|{groups}|[+−-]?(?i:inf|infinity)"


def matches(cells: Any, pattern: str) -> Any:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def text_of(cells: Any) -> bytes:
    """All the bytes of an Arrow array of strings, in which a search is quick."""
    if not len(cells) or (data := cells.buffers()[2]) is None:
        return b""
    offsets = np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1, 4 * cells.offset)
    return bytes(data[int(offsets[0]) : int(offsets[-1])])


def read_numbers(cells: Any, mark: str, na_values: Sequence[str]) -> tuple[HostArray, HostArray]:
    """Arrow strings as float64, with NaN for a missing value; and which cells are no numbers."""
    is_wrong = np.zeros(len(cells), bool)
    if not na_values:
        with suppress(pa.ArrowInvalid):
            return _plain(pc.if_else(pc.equal(cells, ""), None, cells), mark), is_wrong
    words = BOOLEANS | dict.fromkeys(MISSING.union(map(str.lower, na_values)), np.nan)
    cells = pc.utf8_trim_whitespace(cells)
    word = pc.index_in(pc.utf8_lower(cells), pa.array(list(words))).fill_null(-1).to_numpy()
    values, rest = np.array(list(words.values()))[word], np.flatnonzero(word < 0)
    cells = cells.take(rest)
    try:
        values[rest] = _plain(cells, mark)
    except pa.ArrowInvalid:
        is_number = matches(cells, number(mark))
        is_wrong[rest] = ~is_number.to_numpy(zero_copy_only=False)
        cells = pc.replace_substring(cells.filter(is_number), "−", "-")
        cells = pc.replace_substring_regex(cells, rf"{_SPACES}|\{OTHER_MARK[mark]}", "")
        values[rest[~is_wrong[rest]]] = _plain(cells, mark)
    return values, is_wrong


def _plain(cells: Any, mark: str) -> HostArray:
    """Raises `ArrowInvalid` for a word or a group of thousands."""
    if text_of(cells).translate(None, f"0123456789+-eE{mark}inftyINFTY".encode()):
        raise pa.ArrowInvalid  # sooner than the cast would
    cells = pc.replace_substring(cells, ",", ".") if mark == "," else cells
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)


class DecimalMark:
    """A table's decimal mark: the one stated, or else the first that its cells show."""

    def __init__(self, stated: str | None, delimiter: str | None) -> None:
        self.mark, self.is_known = stated or ".", bool(stated)
        # Semicolons usually go with decimal commas, where 1.234 would mean 1234.
        self.doubts_points = delimiter == ";"
        self._groups = bool(stated)  # whether the other mark surely groups thousands
        self._unclear: dict[str, str] = {}  # for each mark, the first cell like 1,234

    def see(self, cells: Any) -> None:
        """Learns from more cells, an Arrow array of strings."""
        if self._groups:
            return
        text = text_of(cells)
        marks = [mark for mark in ".," if re.search(rf"\{mark}[0-9]".encode(), text)]
        self.is_known |= marks == ["."] and not self.doubts_points
        if not marks or (self.is_known and marks == [self.mark]):
            return
        cells = pc.utf8_trim_whitespace(cells)
        fits = {mark: matches(cells, number(mark)) for mark in ".,"}
        only = {mark: cells.filter(pc.and_not(fits[mark], fits[OTHER_MARK[mark]])) for mark in ".,"}
        if not self.is_known and any(map(len, only.values())):
            self.mark, self.is_known = max(only, key=lambda mark: len(only[mark])), True
        self._groups = OTHER_MARK[self.mark].encode() in text_of(only[self.mark])
        for mark in marks:
            if len(unclear := cells.filter(matches(cells, grouped(f"[{mark}]")))):
                self._unclear.setdefault(mark, unclear[0].as_py())

    def doubt(self, name: str) -> str | None:
        """The question to ask, if the cells leave the meaning of one open."""
        cell = self._unclear.get(OTHER_MARK[self.mark])
        if not self.is_known and self.doubts_points:
            cell = cell or self._unclear.get(self.mark)
        if self._groups or not cell:
            return None
        advice = "say which mark is decimal with --decimal . or --decimal ,"
        if self.is_known:
            advice = f"if {self.mark!r} is the only decimal mark, say --decimal {self.mark}"
        return f"in {name}, {cell} could be a fraction or thousands: {advice}"
