"""Types for columns of text, which Parquet and Excel need. What a type would alter stays text."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpukm.data.files.contents import AllContents, Contents
from gpukm.data.files.numbers import BOOLEANS, MISSING, NotANumber, NumberReader, matches

# In the order of preference. A spreadsheet keeps 15 digits.
_KINDS = {
    pa.int64(): "0|-?[1-9][0-9]{0,14}",
    pa.bool_(): f"(?i:{'|'.join(BOOLEANS)})",
    pa.float64(): r"-?(?:0|[1-9][0-9]{0,14})(?:[.,][0-9]+(?:[eE][+-]?[0-9]+)?)?",
}
_ID = r"[+-]?0[0-9]+|[+-]?[0-9]{16,}"


class TypedContents:
    """Files that have types keep them. Finding those of text takes a pass over it."""

    def __init__(self, contents: AllContents) -> None:
        self._parts = contents.parts
        schemas = [part.schema for part in self._parts]
        self._is_text = any(schema is None for schema in schemas)
        if not self._is_text:
            try:
                same = all(schema == schemas[0] for schema in schemas)
                self.schema = (
                    schemas[0] if same else pa.unify_schemas(schemas, promote_options="permissive")
                )
                return
            except (pa.ArrowInvalid, pa.ArrowTypeError):
                self._is_text = True
        kinds = [list(_KINDS) for _ in contents.names]
        self._readers = [_narrow(kinds, part) for part in self._parts]
        types = [each[0] if each else pa.string() for each in kinds]
        self.schema = pa.schema(zip(contents.names, types, strict=True))

    def batches(self) -> Iterator[list[Any]]:
        types = self.schema.types
        for index, part in enumerate(self._parts):
            for columns in part.text_batches() if self._is_text else part.batches():
                if self._is_text:
                    columns = list(map(_parsed, columns, types, self._readers[index]))
                yield [column.cast(kind) for column, kind in zip(columns, types, strict=True)]


def _narrow(kinds: list[list[Any]], part: Contents) -> list[NumberReader]:
    """Takes from each column's `kinds` those that its cells do not fit, and gives its reader."""
    table = part.table
    clustered = set(table.chosen()) if table else set()
    shared = table.number_reader() if table else NumberReader(".", ",", ())
    own = table.options.na_values if table else ()
    missing = pa.array([*MISSING, *map(str.lower, own)])
    others = {}
    for columns in part.text_batches():
        for place, column in enumerate(columns):
            if not kinds[place]:
                continue
            cells = pc.utf8_trim_whitespace(column)
            is_missing = pc.is_in(pc.ascii_lower(cells), missing)
            if place not in clustered:  # where None or NA may be a name
                is_missing = pc.equal(cells, "") if pc.all(is_missing).as_py() else is_missing
            cells = cells.filter(pc.invert(is_missing))
            if place not in clustered and place not in others:
                others[place] = table.number_reader() if table else shared
            reader = others.get(place, shared)
            kinds[place] = [
                kind for kind in kinds[place] if _fits(cells, kind, reader, place in clustered)
            ]
    for place, reader in others.items():
        if reader.is_unclear:
            kinds[place] = []
    return [others.get(place, shared) for place in range(len(kinds))]


def _fits(cells: Any, kind: Any, reader: NumberReader, is_clustered: bool) -> bool:
    if not len(cells):
        return True
    if kind == pa.float64() and is_clustered:
        fits = not pc.any(matches(cells, _ID)).as_py()
    else:
        fits = pc.all(matches(cells, _KINDS[kind])).as_py()
    if fits and kind == pa.float64():
        try:
            reader.read(cells)
        except NotANumber:
            return False
    return bool(fits)


def _parsed(cells: Any, kind: Any, reader: NumberReader) -> Any:
    if kind == pa.string():
        return pc.if_else(pc.equal(cells, ""), None, cells)
    values = reader.read(cells)
    return pa.array(values, mask=np.isnan(values))
