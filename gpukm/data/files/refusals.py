"""One message for all the columns of a table that are not numbers, with the flags that help."""

import shlex
from collections.abc import Mapping
from typing import NamedTuple

from gpukm.data.files.numbers import is_number
from gpukm.data.files.table import Table

_MOST_FOOTER_ROWS = 10


class Fault(NamedTuple):
    """A column's first cell that is not a number."""

    row: int | None  # None for a column of row numbers
    needs: str | None = None  # the decimal mark under which it would be one


def not_numbers(table: Table, faults: Mapping[int, Fault], chosen: list[int], n: int) -> ValueError:
    """`faults` is by the columns' places, and the table has `n` rows."""
    layout, options = table.layout, table.options
    lines = table.find(fault.row for fault in faults.values() if fault.row is not None)
    found, cells = [], {}
    for place, (row, _) in sorted(faults.items()):
        name = layout.names[place] if layout.names else ""
        column = repr(name) if name else place + 1
        if row is None:
            found.append(f"column {column} of {table.name} has no name, as row numbers have none")
            continue
        cell = cells[place] = lines[row].cells[place].strip()
        what = "though the column starts empty" if place in layout.idle else "which is not a number"
        where = table.where(lines[row].number)
        found.append(f"{where} has {cell[:40]!r}, {what}, in column {column}")

    advice = []
    marks = {fault.needs for fault in faults.values() if fault.needs}
    text = [place for place, fault in faults.items() if not fault.needs or len(marks) > 1]
    if len(marks) == 1:
        advice.append(f"If {min(marks)!r} is the decimal mark, say --decimal {min(marks)}")
    if cells and all(map(is_number, cells.values())) and not marks and not layout.idle & set(text):
        advice.append("Points and commas both occur, and no --decimal fits all: keep to one mark")
    strays = [row for place in text if (row := faults[place].row) is not None]
    if strays and len(strays) == len(text) and min(strays) > 0:
        if (count := n - min(strays)) <= min(_MOST_FOOTER_ROWS, n // 2):
            count += options.skip_footer
            advice.append(f"If a footer starts there, leave it out with --skip-footer {count}")
        words = {cells[place] for place in text}
        if len(words) == 1 and not any(map(str.isdigit, word := min(words))) and len(word) < 20:
            advice.append(f"If that marks a missing value, say --na-values {shlex.quote(word)}")
    if text and not set(chosen) <= set(text) and not options.finds_known(layout.names):
        flags = options.excluding(text, layout.names, layout.width)
        advice.append(f"Leave {'them' if len(text) > 1 else 'the column'} out with {flags}")
    if len(found) > 1:
        found = [f"{len(found)} columns are not numbers:", *(f"  {each}" for each in found)]
    return ValueError("\n".join(found + advice))
