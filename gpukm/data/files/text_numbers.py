"""Numbers as people write them: with a decimal point or comma, perhaps in groups of three."""

import re

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.data.files.text_layout import NUMBER

_GROUPED = {mark: rf"[+-]?[1-9][0-9]{{0,2}}(?:\{mark}[0-9]{{3}})+" for mark in ".,"}


class NotANumber(Exception):
    def __init__(self, index: int, hint: str = "") -> None:
        self.index, self.hint = index, hint


class NumberReader:
    """Without a stated `decimal`, a file must keep to one mark, and show that it is decimal."""

    def __init__(self, decimal: str | None, delimiter: str) -> None:
        self._stated = decimal
        self._mark = decimal
        self._unclear: str | None = None  # a number like 1,234, if all with a mark are like it
        # Semicolons usually go with decimal commas, where 1.234 would mean 1234.
        self._clear_marks = set() if delimiter == ";" else {"."}

    def read(self, cells: list[str]) -> HostArray:
        text = "\0".join(cells)
        marks = [mark for mark in ".," if mark in text]
        if marks and self._mark is None:
            self._mark = min(marks, key=text.index)
        plain = cells
        if other := next((mark for mark in marks if mark != self._mark), None):
            plain = [self._ungrouped(cell, other, index) for index, cell in enumerate(cells)]
        if self._mark == ",":
            plain = [cell.replace(",", ".") for cell in plain]
        values = _floats(plain, check_each="_" in text or not text.isascii())
        if self._mark in marks and not self._stated and self._mark not in self._clear_marks:
            marked = [cell.strip() for cell in cells if self._mark in cell]
            self._unclear = marked[0]
            if not all(re.fullmatch(_GROUPED[self._mark], cell) for cell in marked):
                self._clear_marks.add(self._mark)
        return values

    def _ungrouped(self, cell: str, separator: str, index: int) -> str:
        if separator not in cell:
            if not NUMBER.fullmatch(cell.strip()):
                raise NotANumber(index)
            return cell
        if not self._stated or not re.fullmatch(
            rf"{_GROUPED[separator]}(\{self._mark}[0-9]*)?", cell.strip()
        ):
            hint = "; points and commas both occur, so say which is decimal with --decimal"
            raise NotANumber(
                index, hint if NUMBER.fullmatch(cell.strip()) and not self._stated else ""
            )
        return cell.replace(separator, "")

    def check_clear(self, name: str) -> None:
        if self._unclear and self._mark not in self._clear_marks:
            raise ValueError(
                f"in {name}, {self._unclear} could be a fraction or thousands: "
                "say which mark is decimal with --decimal"
            )


def _floats(cells: list[str], check_each: bool) -> HostArray:
    """Python's `float` also accepts such text as 2020_01, so some cells need a closer check."""
    if not check_each:
        try:
            values = np.array(cells, np.float64)
            if np.isfinite(values).all():
                return values
        except ValueError:
            pass
    for index, cell in enumerate(cells):
        if not NUMBER.fullmatch(cell.strip()) or cell.count(".") > 1:
            raise NotANumber(index)
    return np.array(cells, np.float64)
