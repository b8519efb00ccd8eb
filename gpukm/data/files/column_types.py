"""Types for columns of text, which Parquet and Excel need. What a type would alter stays text."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpukm.data.files.contents import AllContents, Contents
from gpukm.data.files.numbers import BOOLEANS, MISSING, NotANumber, NumberReader, matches

# In the order of preference. A spreadsheet keeps 15 digits, and 1e5 may be a product's code.
_PATTERNS = {
    pa.int64(): "0|-?[1-9][0-9]{0,14}",
    pa.bool_(): f"(?i:{'|'.join(BOOLEANS)})",
    pa.float64(): r"-?(?:0|[1-9][0-9]{0,14})(?:[.,][0-9]+)?(?:[eE][+-][0-9]{1,2})?",
}
_ID = r"[+-]?0[0-9]+|[+-]?[0-9]{16,}"


class TypedContents:
    """Files that have types keep them. Finding those of text takes a pass over it."""

    def __init__(self, contents: AllContents) -> None:
        self._parts, self._readers = contents.parts, []
        self.schema = _common_schema([part.schema for part in self._parts])
        if self.schema is None:
            kinds = [list(_PATTERNS) for _ in contents.names]
            self._readers = [_narrow(kinds, part) for part in self._parts]
            types = [each[0] if each else pa.string() for each in kinds]
            self.schema = pa.schema(zip(contents.names, types, strict=True))

    def batches(self) -> Iterator[list[Any]]:
        types = self.schema.types
        for index, part in enumerate(self._parts):
            if self._readers:
                for batch in part.text_batches():
                    yield list(map(_parsed, *batch, types, self._readers[index]))
            else:
                for columns in part.batches():
                    yield [column.cast(kind) for column, kind in zip(columns, types, strict=True)]


def _common_schema(schemas: list[Any]) -> Any:
    if any(schema is None for schema in schemas):
        return None
    if all(schema == schemas[0] for schema in schemas):
        return schemas[0]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # as an id that is text in one file alone
        return None


def _narrow(kinds: list[list[Any]], part: Contents) -> list[NumberReader]:
    """Takes from each column's `kinds` those that its cells do not fit, and gives its reader."""
    table = part.table
    clustered = table.clustered() if table else []
    new_reader = table.number_reader if table else partial(NumberReader, ".", ",", ())
    together = new_reader()  # which comes to the same marks as in the fit
    others = {place: new_reader() for place in set(range(len(kinds))).difference(clustered)}
    missing = pa.array([*MISSING, *map(str.lower, table.options.na_values if table else ())])
    for shown, numbers in part.text_batches():
        together.read_columns([numbers[place] for place in clustered])
        for place in filter(kinds.__getitem__, range(len(kinds))):
            cells = pc.utf8_trim_whitespace(shown[place])
            is_missing = pc.is_in(pc.utf8_lower(cells), missing)
            if place in others and pc.all(is_missing).as_py():  # None or NA may be a name
                is_missing = pc.equal(cells, "")
            cells = cells.filter(pc.invert(is_missing))
            kinds[place] = [kind for kind in kinds[place] if _fit(cells, kind, place in others)]
            if kinds[place] and place in others:
                try:
                    others[place].read(numbers[place])
                except NotANumber:  # both marks occur
                    kinds[place] = []
    for place, reader in others.items():
        if reader.is_unclear:
            kinds[place] = []
    return [others.get(place, together) for place in range(len(kinds))]


def _fit(cells: Any, kind: Any, may_be_text: bool) -> bool:
    if kind == pa.float64() and not may_be_text:
        return not matches(cells, _ID).true_count
    return not matches(cells, _PATTERNS[kind]).false_count


def _parsed(shown: Any, numbers: Any, kind: Any, reader: NumberReader) -> Any:
    if kind == pa.string():
        return pc.if_else(pc.equal(shown, ""), None, shown)
    values = reader.read(numbers)
    return pa.array(values, mask=np.isnan(values)).cast(kind)
