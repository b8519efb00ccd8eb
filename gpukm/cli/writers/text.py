"""CSV and TSV, with each cell as it was read."""

import codecs
import re
import warnings
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from gpukm.cli.writers.added import Added
from gpukm.data.files.contents import AllContents, as_text
from gpukm.data.files.numbers import text_of

_FORMULA = r"^ *[=+@\t\r-]."
_SIGNED_NUMBER = r"^\s*[+-](?:[0-9.,]+(?:[eE][+-]?[0-9]+)?%?|(?i:inf))\s*$"


def write_text(file: IO[bytes], contents: AllContents, added: Added, tabs: bool) -> None:
    table, mark = contents.parts[0].table, contents.decimal_mark()
    given = table.delimiter if table else ","
    semicolons = given == ";" or (mark == "," and given != ",")
    lines = _Lines(contents, added, "\t" if tabs else ";" if semicolons else ",", mark)
    for text in lines:
        if not text.isascii():
            # Spreadsheets read letters beyond ASCII correctly only after a byte-order mark.
            file.seek(0)
            file.write(codecs.BOM_UTF8)
            file.writelines(lines)
            break
        file.write(text)
    if lines.formulas:
        warnings.warn(
            f"{lines.formulas:,} cell(s) that a spreadsheet would take for a formula are written "
            "with a leading apostrophe",
            UserWarning,
            stacklevel=2,
        )


class _Lines:
    """PyArrow's own writer would quote every cell, as all are strings here."""

    def __init__(self, contents: AllContents, added: Added, delimiter: str, mark: str) -> None:
        self._contents, self._added, self._delimiter = contents, added, delimiter
        self._mark = mark
        self.formulas = 0

    def __iter__(self) -> Iterator[bytes]:
        self.formulas = 0
        names = self._quoted(self._inert(pa.array(self._contents.names + self._added.names)))
        yield (self._delimiter.join(names.to_pylist()) + "\n").encode()
        for columns, added in self._added.beside(self._batches()):
            added = [pc.replace_substring(as_text(each), ".", self._mark) for each in added]
            cells = [self._quoted(column) for column in columns + added]
            cells[-1] = pc.binary_join_element_wise(cells[-1], "\n", "")
            yield text_of(pc.binary_join_element_wise(*cells, self._delimiter))

    def _batches(self) -> Iterator[list[Any]]:
        for part in self._contents.parts:
            numeric = part.numeric_places()
            for columns, _ in part.text_batches():
                yield [self._inert(cells, place in numeric) for place, cells in enumerate(columns)]

    def _inert(self, cells: Any, are_numbers: bool = False) -> Any:
        """With an apostrophe before each that would be a formula."""
        if not text_of(cells).translate(None, b"0123456789.," + b"+-eE" * are_numbers):
            return cells
        risky = pc.and_not(
            pc.match_substring_regex(cells, f"(?s){_FORMULA}"),
            pc.match_substring_regex(cells, _SIGNED_NUMBER),
        )
        self.formulas += risky.true_count
        return pc.if_else(risky, pc.binary_join_element_wise("'", cells, ""), cells)

    def _quoted(self, cells: Any) -> Any:
        special, text = f'{self._delimiter}"\r\n', text_of(cells)
        if not any(character.encode() in text for character in special):
            return cells
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
        return pc.if_else(pc.match_substring_regex(cells, f"[{re.escape(special)}]"), quoted, cells)
