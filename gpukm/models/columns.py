"""Finding a model's columns by name among those of new rows."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from gpukm.data.dask_chunks import is_dask
from gpukm.data.opening import is_list_of_blocks
from gpukm.io import find_files
from gpukm.io.options import ReadOptions
from gpukm.sources.frames import FrameSource, index_columns, is_frame
from gpukm.sources.source import Source

_MOST_LISTED = 10


def with_columns(X: Any, columns: tuple[str, ...] | None, categorical: Collection[str] = ()) -> Any:
    """X with just these columns, in this order. An X without names is returned as it is."""
    if not columns or len(set(columns)) < len(columns):  # a repeated name identifies no column
        return X
    if isinstance(X, str | os.PathLike):
        return find_files(X, _ByName(known_columns=columns))
    if is_list_of_blocks(X):
        return [block for part in X for block in _as_list(with_columns(part, columns, categorical))]
    if is_dask(X):
        indices = _indices(list(getattr(X, "columns", ())), columns, "X")
        X = X if indices is None else X[[X.columns[index] for index in indices]]
        has_index = hasattr(X, "columns") and set(index_columns(X)) & set(columns)
        return X.to_dask_array() if has_index else X
    if is_frame(X):
        import narwhals as nw

        frame = nw.from_native(X, eager_only=True)
        indices = _indices(frame.columns, columns, "X")
        X = X if indices is None else frame[:, indices].to_native()
        # `FrameSource` keeps a column of the model's that looks like a pandas index.
        has_index = set(index_columns(X)) & set(columns)
        return FrameSource(X, "X", categorical=categorical) if has_index else X
    if callable(X):
        return lambda: (with_columns(block, columns, categorical) for block in X())
    return X


def check_columns(
    source: Source, d: int | None, columns: tuple[str, ...] | None, subject: str = "the model has"
) -> None:
    """Raises unless the rows have `d` columns, with the same names if both sides have names."""
    if source.columns and columns and source.columns != columns:
        present = set(source.columns)
        if missing := [name for name in columns if name not in present]:
            raise missing_columns(source.name, missing)
    if d is not None and source.shape[1] != d:
        raise ValueError(f"{source.name} has {source.shape[1]} columns, but {subject} {d}")
    for new, old in zip(source.columns or (), columns or (), strict=False):
        if new != old:
            raise ValueError(f"{source.name} has the column {new!r} where the model has {old!r}")


def missing_columns(table: str, missing: Sequence[str]) -> ValueError:
    listed = ", ".join(map(repr, missing[:_MOST_LISTED]))
    more = f" and {len(missing) - _MOST_LISTED} more" * (len(missing) > _MOST_LISTED)
    return ValueError(f"{table} lacks the model's column{'s' * (len(missing) > 1)} {listed}{more}")


@dataclass(frozen=True)
class _ByName(ReadOptions):
    """Reads the `known_columns` of a file that has names, and says which of them it lacks."""

    def chosen(self, names: Sequence[str] | None, width: int, file: str) -> list[int]:
        indices = _indices(names or (), self.known_columns, file)
        return list(range(width)) if indices is None else indices


def _as_list(part: Any) -> list[Any]:
    return part if is_list_of_blocks(part) else [part]


def _indices(names: Sequence[Any], columns: Sequence[str], table: str) -> list[int] | None:
    """The index of each of the `columns` in `names`; None if the table needs no selection."""
    if not names or tuple(names) == tuple(columns):
        return None
    index_of = {name: index for index, name in enumerate(names)}
    # The values of a column of lists, "x", are the model's "x[0]", "x[1]" and so on.
    wanted = dict.fromkeys(
        column if column in index_of else _list_name(column, index_of) for column in columns
    )
    if missing := [name for name in wanted if name not in index_of]:
        # pandas numbers unnamed columns. Those match by position, if the named ones match too.
        pairs = zip(names, columns, strict=False)
        if any(isinstance(name, str) and name != column for name, column in pairs):
            raise missing_columns(table, missing)
        return None
    if len(index_of) < len(names):
        for name in wanted:
            if names.count(name) > 1:
                raise ValueError(f"{table} has several columns named {name!r}")
    return [index_of[name] for name in wanted]


def _list_name(column: str, names: dict[Any, int]) -> str:
    stem = re.sub(r"\[\d+\]$", "", column)
    return stem if stem in names else column
