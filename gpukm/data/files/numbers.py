"""Numbers as people write them: with a decimal point or comma, perhaps in groups of three."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpukm.backends.protocol import HostArray

NUMBER = re.compile(r"[+−-]?(?=[.,]?[0-9])[0-9.,]+([eE][+-]?[0-9]+)?")
MISSING = {"", "na", "n/a", "#n/a", "#na", "<na>", "nan", "-nan", "null", "none", "\\n", "?", "."}
BOOLEANS = {"true": 1, "false": 0}

_OTHER = {".": ",", ",": "."}
_SPACES = "[ \u00a0\u202f\u2009'’]"  # which group digits, and are never a decimal mark


class NotANumber(Exception):
    """`needs` is the decimal mark under which the cell would be one."""

    def __init__(self, index: int, needs: str | None = None) -> None:
        self.index, self.needs = index, needs


def _grouped(separator: str) -> str:
    return rf"[+-]?[1-9][0-9]{{0,2}}(?:{separator}[0-9]{{3}})+"


def _number(mark: str) -> str:
    """With this decimal mark, and perhaps the other between thousands."""
    plain = rf"[+-]?(?:[0-9]+\{mark}?[0-9]*|\{mark}[0-9]+)(?:[eE][+-]?[0-9]+)?"
    grouped = _grouped(f"[{_OTHER[mark]}]") + rf"(?:\{mark}[0-9]*)?"
    return rf"{plain}|{grouped}|[+-]?(?i:inf|infinity)"


def is_number(cell: str) -> bool:
    """Under either decimal mark."""
    return any(re.fullmatch(_number(mark), cell) for mark in ".,")


def matches(cells: Any, pattern: str) -> Any:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def text_of(cells: Any) -> bytes:
    """All the bytes of an Arrow array of strings, in which a search is quick."""
    if not len(cells) or (data := cells.buffers()[2]) is None:
        return b""
    offsets = _offsets(cells)
    return bytes(data[int(offsets[0]) : int(offsets[-1])])


def _offsets(cells: Any) -> HostArray:
    """Where each string starts in the array's bytes, and where the last ends."""
    return np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1, 4 * cells.offset)


def _empty_as_null(cells: Any) -> Any:
    offsets = _offsets(cells)
    if (filled := offsets[1:] > offsets[:-1]).all():
        return cells
    buffers = [pa.array(filled).buffers()[1], pa.py_buffer(offsets), cells.buffers()[2]]
    return pa.Array.from_buffers(pa.string(), len(cells), buffers)  # copies no text


def _ends_in_digit(cells: Any) -> HostArray:
    offsets, text = _offsets(cells), np.frombuffer(b" " + text_of(cells), np.uint8)
    last = text[offsets[1:] - offsets[0]]
    return (offsets[1:] > offsets[:-1]) & (last >= ord("0")) & (last <= ord("9"))


class NumberReader:
    """Unless `decimal` is stated, a file must keep to one mark, and show that it is decimal."""

    def __init__(self, decimal: str | None, delimiter: str, na_values: Sequence[str]) -> None:
        self.mark = decimal
        self._settled = decimal is not None  # so that the other mark groups thousands
        self._unclear: str | None = None  # a number like 1,234, if all with a mark are like it
        # Semicolons usually go with decimal commas, where 1.234 would mean 1234.
        self._clear_marks = set() if delimiter == ";" else {"."}
        self._has_own_words = bool(na_values)
        words = dict.fromkeys(MISSING | {each.lower() for each in na_values}, np.nan)
        words = BOOLEANS | words
        self._words, self._meanings = pa.array(list(words)), np.array(list(words.values()))

    def read(self, cells: Any) -> HostArray:
        """An Arrow array of strings as float64, with NaN where a value is missing."""
        text = text_of(cells)
        unusual = text.translate(None, b"0123456789+-.,eE")
        if unusual or self._has_own_words:
            return self._read_with_words(cells, unusual)
        try:
            return self._read_digits(_empty_as_null(cells), text)
        except NotANumber:  # a point alone is a missing value
            return self._read_with_words(cells, unusual)

    def read_columns(self, columns: list[Any]) -> HostArray:
        """As rows. They are read together, so that one column can settle another's marks."""
        if not columns:
            return np.zeros((0, 0))
        values = self.read(pa.concat_arrays(columns))
        return np.ascontiguousarray(values.reshape(len(columns), -1).T)

    def _read_with_words(self, cells: Any, unusual: bytes) -> HostArray:
        if not unusual.isalpha():
            cells = pc.utf8_trim_whitespace(cells)
        is_word = np.ones(len(cells), bool) if self._has_own_words else ~_ends_in_digit(cells)
        candidates = cells.filter(pa.array(is_word))
        words = pc.index_in(pc.utf8_lower(candidates), value_set=self._words)
        is_word[is_word] = words.is_valid().to_numpy(zero_copy_only=False)
        cells = pc.if_else(is_word, None, cells)
        if not unusual.isascii():
            cells = pc.replace_substring(cells, "−", "-")
        # A null keeps its bytes, in which a word's point would pass for a decimal mark.
        text = text_of(cells.drop_null() if re.search(b"[.,]", text_of(candidates)) else cells)
        if not text.isascii() or b" " in text or b"'" in text:
            spaced = matches(cells, _grouped(_SPACES) + "(?:[.,][0-9]*)?")
            cells = pc.if_else(spaced, pc.replace_substring_regex(cells, _SPACES, ""), cells)
        values = np.array(self._read_digits(cells, text))
        values[is_word] = self._meanings[words.drop_null().to_numpy()]
        return values

    def _read_digits(self, cells: Any, text: bytes) -> HostArray:
        marks = [mark for mark in ".," if mark.encode() in text]
        mark, settled = self.mark or (marks[0] if marks else None), self._settled
        if len(marks) == 2 and not settled:  # 1,234.5 shows which is which
            for each in [self.mark] if self.mark else marks:
                both = _grouped(f"[{_OTHER[each]}]") + rf"\{each}[0-9]+"
                if pc.any(matches(cells, both)).as_py():
                    mark, settled = each, True
        plain = cells
        if mark and _OTHER[mark] in marks:
            if not settled or not pc.all(matches(cells, _number(mark))).as_py():
                raise self._fault(cells, mark, settled)
            plain = pc.replace_substring(plain, _OTHER[mark], "")
        if mark == ",":
            plain = pc.replace_substring(plain, ",", ".")
        try:
            values = plain.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            raise self._fault(cells, mark or ".", settled) from None
        self.mark, self._settled = mark, settled
        if mark in marks and not settled and mark not in self._clear_marks:
            marked = cells.filter(pc.match_substring(cells, mark))
            self._unclear = marked[0].as_py()
            if not pc.all(matches(marked, _grouped(f"[{mark}]"))).as_py():
                self._clear_marks.add(mark)
        return values

    def _fault(self, cells: Any, mark: str, settled: bool) -> NotANumber:
        fits = {each: matches(cells, _number(each)) for each in ".,"}
        if (index := pc.index(pc.or_(*fits.values()), False).as_py()) >= 0:
            return NotANumber(index)
        needs = next((each for each in ".," if pc.all(fits[each]).as_py()), None)
        if self.mark == "," and "," in self._clear_marks and needs == ".":
            needs = None  # earlier rows rule it out
        if (index := pc.index(fits[mark], False).as_py()) < 0:
            index = pc.index(pc.match_substring(cells, _OTHER[mark]), True).as_py()
        return NotANumber(max(index, 0), needs)

    @property
    def is_unclear(self) -> bool:
        """Whether the only mark so far could as well group thousands."""
        return bool(self._unclear) and not self._settled and self.mark not in self._clear_marks

    def check_clear(self, name: str) -> None:
        if self.is_unclear:
            raise ValueError(
                f"in {name}, {self._unclear} could be a fraction or thousands: "
                "say which mark is decimal with --decimal . or --decimal ,"
            )
