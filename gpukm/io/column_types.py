"""Types for columns of text, which Parquet and Excel need. What a type would alter stays text."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpukm.io.contents import Contents, Output, as_text
from gpukm.io.numbers import BOOLEANS, MISSING, DecimalMark, grouped, matches, read_numbers
from gpukm.io.table import Table

# In the order of preference. A spreadsheet keeps 15 digits, and 1e5 may be a product's code.
_PATTERNS = {
    pa.int64(): "0|-?[1-9][0-9]{0,14}",
    pa.bool_(): f"(?i:{'|'.join(BOOLEANS)})",
    pa.float64(): r"-?(?:0|[1-9][0-9]{0,14})(?:[MARKS][0-9]+)?(?:[eE][+-][0-9]{1,2})?",
}
_ID = r"[+-]?0[0-9]+|[+-]?[0-9]{16,}"


def typed(output: Output) -> tuple[Any, Iterator[list[Any]]]:
    """A schema, and the batches. Files that have types keep them; those of text take a pass."""
    schemas = [part.schema for part in output.parts]
    if all(schema is not None for schema in schemas):
        with suppress(pa.ArrowInvalid, pa.ArrowTypeError):  # as for an id that is text in one file
            schema = schemas[0]
            if any(other != schema for other in schemas):
                schema = pa.unify_schemas(schemas, promote_options="permissive")
            batches = (batch for part in output.parts for batch in output.batches(part))
            return schema, (list(map(pc.cast, batch, schema.types)) for batch in batches)
    kinds = [list(_PATTERNS) for _ in output.names]
    for part in output.parts:
        reader = _Reader(part)
        for columns in output.batches(part):
            kinds = list(map(reader.fitting, range(len(kinds)), columns, kinds))
    types = [each[0] if each else pa.string() for each in kinds]
    return pa.schema(zip(output.names, types, strict=True)), (
        list(map(reader.read, range(len(types)), columns, types))
        for part, reader in zip(output.parts, map(_Reader, output.parts), strict=True)
        for columns in output.batches(part)
    )


class _Reader:
    """Of one file's cells. Those that were clustered are read as they were for the fit."""

    def __init__(self, part: Contents) -> None:
        table = part if isinstance(part, Table) else None
        self._clustered = set(table.numeric if table else ())
        self._decimal = table.decimal if table else DecimalMark(".", ",")
        self._na_values = table.options.na_values if table else ()
        self._missing = pa.array([*MISSING, *map(str.lower, self._na_values)])

    def fitting(self, place: int, column: Any, kinds: list[Any]) -> list[Any]:
        """Those of the `kinds` that hold these cells."""
        if not kinds:
            return kinds
        cells = pc.utf8_trim_whitespace(as_text(column))
        is_missing = pc.is_in(pc.utf8_lower(cells), self._missing)
        if place not in self._clustered and not is_missing.false_count:  # None or NA may be a name
            is_missing = pc.equal(cells, "")
        cells = cells.filter(pc.invert(is_missing))
        return [kind for kind in kinds if self._fit(place, cells, kind)]

    def _fit(self, place: int, cells: Any, kind: Any) -> bool:
        decimal = self._decimal
        if kind == pa.float64() and place in self._clustered:
            return not matches(cells, _ID).true_count
        if kind == pa.float64() and not decimal.is_known:
            unclear = matches(cells, grouped("[.,]" if decimal.doubts_points else ","))
            if unclear.true_count:
                return False
        pattern = _PATTERNS[kind].replace("MARKS", decimal.mark if decimal.is_known else ".,")
        return not matches(cells, pattern).false_count

    def read(self, place: int, column: Any, kind: Any) -> Any:
        cells, mark = as_text(column), self._decimal.mark
        if kind == pa.string():
            return pc.if_else(pc.equal(cells, ""), None, cells)
        if not self._decimal.is_known:
            cells = pc.replace_substring(cells, ",", mark)
        values, _ = read_numbers(cells, mark, self._na_values)
        return pa.array(values, mask=np.isnan(values)).cast(kind)
