"""Types for columns of text, which Parquet and Excel need. What a type would alter stays text."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpukm.io.contents import Contents, Output, as_text
from gpukm.io.numbers import BOOLEANS, MISSING, grouped, matches, read_numbers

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
            return schema, (list(map(pc.cast, each, schema.types)) for _, each in output.batches())
    kinds = [list(_PATTERNS) for _ in output.names]
    for part, columns in output.batches():
        for place, column in enumerate(columns):
            kinds[place] = kinds[place] and _fitting(kinds[place], column, part, place)
    types = [each[0] if each else pa.string() for each in kinds]
    return pa.schema(zip(output.names, types, strict=True)), (
        [_converted(column, kind, part) for column, kind in zip(columns, types, strict=True)]
        for part, columns in output.batches()
    )


def _fitting(kinds: list[Any], column: Any, part: Contents, place: int) -> list[Any]:
    """Those of the types that hold these cells. Cells that were clustered count as numbers."""
    cells, decimal = pc.utf8_trim_whitespace(as_text(column)), part.decimal
    is_clustered, missing = place in part.numeric, [*MISSING, *map(str.lower, part.na_values)]
    is_missing = pc.is_in(pc.utf8_lower(cells), pa.array(missing))
    if not is_clustered and not is_missing.false_count:  # None or NA may be a name
        is_missing = pc.equal(cells, "")
    cells = cells.filter(pc.invert(is_missing))

    def holds(kind: Any) -> bool:
        if kind == pa.float64() and is_clustered:
            return not matches(cells, _ID).true_count
        unclear = grouped("[.,]" if decimal.doubts_points else ",")  # a fraction, or thousands?
        if kind == pa.float64() and not decimal.is_known and matches(cells, unclear).true_count:
            return False
        pattern = _PATTERNS[kind].replace("MARKS", decimal.mark if decimal.is_known else ".,")
        return not matches(cells, pattern).false_count

    return list(filter(holds, kinds))


def _converted(column: Any, kind: Any, part: Contents) -> Any:
    cells, mark = as_text(column), part.decimal.mark
    if kind == pa.string():
        return pc.if_else(pc.equal(cells, ""), None, cells)
    if not part.decimal.is_known:
        cells = pc.replace_substring(cells, ",", mark)
    values, _ = read_numbers(cells, mark, part.na_values)
    return pa.array(values, mask=np.isnan(values)).cast(kind)
