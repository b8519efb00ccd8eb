"""Finding a model's columns by name among those of new rows."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpukm.data.dask_chunks import is_dask
from gpukm.data.opening import is_list_of_blocks
from gpukm.io import find_files
from gpukm.io.options import ReadOptions
from gpukm.sources.frames import FrameSource, index_columns, is_frame
from gpukm.sources.source import Source

_MOST_LISTED = 10


def with_columns(X: Any, columns: tuple[str, ...] | None) -> Any:
    """X with just these columns, in this order. Rows that name no columns are left as they are."""
    if not columns or len(set(columns)) < len(columns):  # a repeated name identifies no column
        return X
    if isinstance(X, str | os.PathLike):
        return find_files(X, _ByName(known_columns=columns))
    if is_list_of_blocks(X):
        return [block for part in X for block in _as_list(with_columns(part, columns))]
    if is_dask(X):
        places = _places(list(getattr(X, "columns", ())), columns, "X")
        X = X if places is None else X[[X.columns[place] for place in places]]
        has_index = hasattr(X, "columns") and set(index_columns(X)) & set(columns)
        return X.to_dask_array() if has_index else X
    if is_frame(X):
        import narwhals as nw

        frame = nw.from_native(X, eager_only=True)
        places = _places(frame.columns, columns, "X")
        X = X if places is None else frame[:, places].to_native()
        # A column that the model has is read, even if it would be taken for an index.
        return FrameSource(X, "X") if set(index_columns(X)) & set(columns) else X
    if callable(X):
        return lambda: (with_columns(block, columns) for block in X())
    return X


def check_columns(
    source: Source, d: int | None, columns: tuple[str, ...] | None, who_has: str = "the model has"
) -> None:
    """Refuses new rows that do not have a model's `d` columns, under the same names if any."""
    if source.columns and columns and source.columns != columns:
        present = set(source.columns)
        if missing := [name for name in columns if name not in present]:
            raise missing_columns(source.name, missing)
    if d is not None and source.shape[1] != d:
        raise ValueError(f"{source.name} has {source.shape[1]} columns, but {who_has} {d}")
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
        places = _places(names or (), self.known_columns, file)
        return list(range(width)) if places is None else places


def _as_list(part: Any) -> list[Any]:
    return part if is_list_of_blocks(part) else [part]


def _places(names: Sequence[Any], columns: Sequence[str], table: str) -> list[int] | None:
    """Where the columns are among the names; None if the table is to be taken as it is."""
    if not names or tuple(names) == tuple(columns):
        return None
    place_of = {name: place for place, name in enumerate(names)}
    # The values of a column of lists, "x", are the model's "x[0]", "x[1]" and so on.
    wanted = dict.fromkeys(
        column if column in place_of else _list_name(column, place_of) for column in columns
    )
    if missing := [name for name in wanted if name not in place_of]:
        # pandas numbers the columns that have no names. Those go by place, if the others agree.
        pairs = zip(names, columns, strict=False)
        if any(isinstance(name, str) and name != column for name, column in pairs):
            raise missing_columns(table, missing)
        return None
    if len(place_of) < len(names):
        for name in wanted:
            if names.count(name) > 1:
                raise ValueError(f"{table} has several columns named {name!r}")
    return [place_of[name] for name in wanted]


def _list_name(column: str, names: dict[Any, int]) -> str:
    stem = re.sub(r"\[\d+\]$", "", column)
    return stem if stem in names else column
