"""Several sources, one below another."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpukm.sources.categories import merged
from gpukm.sources.source import Source


def describe(source: Source) -> Source:
    """The name, shape and type of `source`, without its rows."""
    bare = Source()
    facts = "name", "shape", "dtype", "integer_bits", "stored", "columns", "opening_passes"
    for fact in (*facts, "coded", "tallies"):
        setattr(bare, fact, getattr(source, fact))
    return bare


def joined(parts: Sequence[Source], name: str) -> Source:
    """The parts' shape and type together, or an error that names the one that does not fit."""
    if not parts:
        raise ValueError(f"{name} has no rows")
    first, named = parts[0], [part for part in parts if part.columns is not None]
    for part in parts:
        if part.shape[1] != first.shape[1]:
            raise ValueError(
                f"{part.name} has {part.shape[1]} columns, but {first.name} has {first.shape[1]}"
            )
        if (part.stored is None) != (first.stored is None):
            raise ValueError(f"one of {first.name} and {part.name} is sparse, and one is dense")
        if part.coded != first.coded:
            raise ValueError(f"{part.name} and {first.name} differ in their categorical columns")
    for part in named:
        if part.columns != named[0].columns:
            raise ValueError(
                f"{part.name} has the columns {part.columns}, "
                f"but {named[0].name} has {named[0].columns}"
            )
    whole = Source()
    whole.name = name
    whole.shape = sum(part.shape[0] for part in parts), first.shape[1]
    whole.dtype = np.result_type(*{part.dtype for part in parts if part.shape[0]} or {first.dtype})
    whole.integer_bits = max(part.integer_bits for part in parts)
    whole.stored = None if first.stored is None else sum(part.stored or 0 for part in parts)
    whole.columns = named[0].columns if named else None
    whole.coded, whole.tallies = first.coded, merged(part.tallies for part in parts)
    whole.opening_passes = max(part.opening_passes for part in parts)
    return whole


class Shards(Source):
    def __init__(self, parts: Sequence[Source], name: str) -> None:
        vars(self).update(vars(joined(parts, name)))
        self.copied_bytes = sum(part.copied_bytes for part in parts)
        self.has_cheap_rows = all(part.has_cheap_rows for part in parts)
        self.parts = parts
        self._starts = np.cumsum([0] + [part.shape[0] for part in parts])

    def pieces(self, most_rows: int) -> Iterator[Any]:
        for part in self.parts:
            yield from part.pieces(most_rows)

    def column_name(self, column: int) -> str:
        return self.parts[0].column_name(column)

    def row(self, position: int) -> Any:
        index = int(self._starts.searchsorted(position, "right")) - 1
        return self.parts[index].row(position - int(self._starts[index]))

    def check_unchanged(self, loaded: bool = False) -> None:
        for part in self.parts:
            part.check_unchanged(loaded)

    def locate(self, row: int) -> str:
        index = int(self._starts.searchsorted(row, "right")) - 1
        return self.parts[index].locate(row - int(self._starts[index]))
