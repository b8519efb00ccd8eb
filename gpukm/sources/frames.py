"""Rows of a data frame: pandas, Polars, Arrow, or any other that Narwhals reads."""

import re
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.backends.spans import spans
from gpukm.sources.categories import Categorized, Tally, categorize
from gpukm.sources.coded import codes
from gpukm.sources.integers import may_be_wide
from gpukm.sources.source import SCAN_VALUES, Source, working_dtype

_NUMBER = Real | Decimal | np.bool_
_MOST_LISTED = 30
_STORED_INDEX = re.compile(r"__index_level_\d+__")  # in Arrow and Parquet, if it had no name
_ROW_NUMBERS = r"(Unnamed: 0(\.\d+)?)?"  # pandas' and Polars' names for a CSV file's unnamed column


def is_frame(X: Any) -> bool:
    if not hasattr(type(X), "columns"):  # a lazy frame would compute them
        return False
    from narwhals.dependencies import is_into_dataframe

    return bool(is_into_dataframe(X))


def has_lists(frame: Any) -> bool:
    import narwhals as nw

    dtypes = set(frame.dtypes) if hasattr(type(frame), "dtypes") else {None}
    if all(getattr(each, "kind", "O") in "biuf" for each in dtypes):  # far quicker, for pandas
        return False
    table = nw.from_native(frame, eager_only=True)
    others = [name for name, kind in table.schema.items() if not kind.is_numeric()]
    return any(_holds_lists(table.get_column(name)) for name in others)


def is_series_of_lists(X: Any) -> bool:
    return hasattr(type(X), "to_frame") and is_frame(frame := X.to_frame()) and has_lists(frame)


def names_of(frame: Any) -> list[Any]:
    return list(frame.column_names if hasattr(type(frame), "column_names") else frame.columns)


def index_columns(frame: Any) -> list[str]:
    """Those that hold a pandas index, or may: they name the rows, and do not describe them."""
    names = names_of(frame)
    return [*_stored_index(frame, names), *filter(_may_be_row_numbers, names[:1])]


def _stored_index(frame: Any, names: Sequence[Any]) -> list[str]:
    is_arrow = hasattr(type(frame), "replace_schema_metadata")
    declared = (frame.schema.pandas_metadata or {}).get("index_columns", []) if is_arrow else []
    return [name for name in names if name in declared or _STORED_INDEX.fullmatch(str(name))]


def _may_be_row_numbers(name: Any) -> bool:
    return isinstance(name, str) and re.fullmatch(_ROW_NUMBERS, name) is not None


def with_index(frame: Any) -> Any:
    """With a pandas index as its first columns, unless that has only row numbers."""
    import narwhals as nw

    index = nw.maybe_get_index(nw.from_native(frame, eager_only=True))
    if index is None or (index.names == [None] and index.dtype.kind in "iu"):
        return frame
    levels = [level for level, name in enumerate(index.names) if name not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def without_index(frame: Any, name: str) -> Any:
    """As a file's reader does, this leaves out a known index, and asks about a likely one."""
    if not index_columns(frame):
        return frame
    import narwhals as nw

    table = nw.from_native(frame, eager_only=True)
    table = table.drop(_stored_index(frame, table.columns))
    for column in filter(_may_be_row_numbers, table.columns[:1]):
        if not _holds_lists(table.get_column(column)):
            raise ValueError(
                f"column {column!r} of {name} had no name in its file, as row numbers have: leave "
                "it out (with pandas.read_csv, by index_col=0), or rename it to cluster it"
            )
    return table.to_native()


class FrameSource(Source):
    """A column of equally long lists, as embeddings are stored, counts as that many columns.

    A null, such as None or pandas' NA, is read as NaN. The `categorical` columns are `coded`.
    """

    def __init__(
        self, frame: Any, name: str, first_row: int = 0, categorical: Collection[Any] = ()
    ) -> None:
        import narwhals as nw

        self.name = name
        self._frame = nw.from_native(frame, eager_only=True)
        self._first_row = first_row
        self.integer_columns: list[Any] = []  # those whose type `may_be_wide`
        self._widths: dict[Any, int] = {}
        self._categorical: dict[Any, int] = {}  # each one's place among the source's columns
        kinds, names, others = [], list[Any](), {}
        for column, kind in self._frame.schema.items():
            if column in categorical:
                self._categorical[column] = len(names)
                names.append(column)
                continue
            series = self._frame.get_column(column)
            number = kind.inner if isinstance(kind, nw.List | nw.Array) else kind
            dtype, is_typed = None, number.is_numeric() or number == nw.Boolean
            if not is_typed and (dtype := _untyped_numbers(series, number)) is None:
                others[column] = kind
                continue
            head = self._present(_head(series))
            self._widths[column] = width = head.shape[1]
            if dtype is None:
                dtype = np.dtype(np.float64) if head.dtype == object else head.dtype
            kinds.append(dtype)
            if may_be_wide(dtype):
                self.integer_columns.append(column)
            is_list = number is not kind or (not is_typed and _holds_lists(series))
            is_named_list = is_list and isinstance(column, str)
            names += [f"{column}[{i}]" if is_named_list else column for i in range(width)]
        if others:
            raise _not_numbers(others, name)
        self.shape = len(self._frame), len(names)
        self.common_type = np.result_type(np.bool_, *set(kinds))
        self.least_dtype = working_dtype(self.common_type, name)
        if self.common_type.kind != "f" and self._has_nulls():
            self.common_type, self.least_dtype = np.dtype(np.float64), np.dtype(np.float32)
        self.columns = tuple(names) if all(isinstance(each, str) for each in names) else None
        if coded := tuple(self._categorical.values()):
            self.coded, self.common_type = coded, np.dtype(np.float64)

    @cached_property
    def tallies(self) -> dict[int, Tally]:
        tallies = {place: Tally() for place in self.coded}
        for column, place in self._categorical.items():
            for span in spans(self.shape[0], SCAN_VALUES):
                if not tallies[place].overflows:
                    tallies[place].add(self._categorized(self._frame.get_column(column)[span]))
        return tallies

    def pieces(self, most_rows: int) -> Iterator[HostArray]:
        for span in spans(self.shape[0], most_rows):
            yield side_by_side(self.values(span, self._frame.columns), self.common_type, self)

    def integers(self) -> Iterator[HostArray]:
        for column in self.integer_columns:
            for span in spans(self.shape[0], self.scan_rows * len(self._frame.columns)):
                values = self._present(self._frame.get_column(column)[span].drop_nulls())
                # A null within a list has made floats of the integers.
                yield values[~np.isnan(values)].astype(np.int64) if _are_floats(values) else values

    def values(self, span: slice, columns: list[Any]) -> list[HostArray]:
        """A 2-D array for each of these columns, in its own type; with a null, in float64."""
        part = self._frame[span]
        return [self._values(part.get_column(column), column) for column in columns]

    def locate(self, row: int) -> str:
        return super().locate(self._first_row + row)

    def _has_nulls(self) -> bool:
        return any(self._frame.get_column(column).null_count() for column in self._widths)

    def _categorized(self, series: Any) -> Categorized:
        if len(series) and _holds_lists(series):
            raise ValueError(f"column {series.name!r} of {self.name} holds lists, not categories")
        return categorize(series)

    def _values(self, series: Any, column: Any) -> HostArray:
        if column in self._categorical:
            return codes(self._categorized(series))[:, None]
        if not series.null_count():
            return self._present(series)
        present = self._present(series.drop_nulls())
        values = np.full(
            (len(series), present.shape[1] if len(present) else self._widths[column]), np.nan
        )
        values[~series.is_null().to_numpy()] = present
        return values

    def _present(self, series: Any) -> HostArray:
        """A series without nulls, as a 2-D array."""
        import narwhals as nw

        column = series.name
        if series.dtype in (nw.Int128, nw.UInt128):  # NumPy has no such type
            series = series.cast(nw.Float64)
        values = np.asarray(series.to_numpy())
        if values.dtype == object and len(values) and np.ndim(values[0]):
            if len({len(value) for value in values}) > 1:
                raise ValueError(f"the lists in column {column!r} of {self.name} differ in length")
            values = np.stack(list(values))
            if values.ndim != 2 or values.dtype.kind not in "biufO":
                raise _not_numbers({column: "lists of other things"}, self.name)
        return values if values.ndim == 2 else values[:, None]


def _head(series: Any) -> Any:
    """Its first cell that is not null, if any."""
    return series.drop_nulls()[:1] if series[:1].null_count() else series[:1]


def _untyped_numbers(series: Any, kind: Any) -> np.dtype[Any] | None:
    """The type of a column's numbers, where its `kind` does not say; None if it holds none."""
    import narwhals as nw

    # Narwhals may not know float16, and takes a column that starts with many nulls for text.
    if kind not in (nw.Object, nw.Unknown) and not series.null_count():
        return None
    if len(head := _head(series)) and _type_of_cells(np.asarray(head.to_numpy())) is None:
        return None
    cells = np.asarray(series.drop_nulls().to_numpy())
    return _type_of_cells(cells) if len(cells) else np.dtype(np.float64)


def _holds_lists(series: Any) -> bool:
    import narwhals as nw

    if isinstance(kind := series.dtype, nw.List | nw.Array):
        return True
    is_plain = kind.is_numeric() or kind == nw.Boolean
    return not is_plain and any(map(_is_list, map(type, _head(series).to_numpy())))


def _is_list(kind: type) -> bool:
    is_array = hasattr(kind, "__array__") and not issubclass(kind, np.generic)
    return is_array or issubclass(kind, list | tuple)


def _type_of_cells(cells: HostArray) -> np.dtype[Any] | None:
    """Python's own numbers, alone or in lists, count as float64. Arrays keep their type."""
    if cells.dtype != object:
        return cells.dtype if cells.dtype.kind in "biuf" else None
    kinds = set(map(type, cells))
    if all(issubclass(kind, _NUMBER) for kind in kinds):
        return np.dtype(np.float64)
    if not all(map(_is_list, kinds)):
        return None
    dtypes = set(map(_type_of_list, cells))
    return None if any(each is None for each in dtypes) else np.result_type(*dtypes)


def _type_of_list(cell: Any) -> Any:
    if not isinstance(cell, list | tuple) and (array := np.asarray(cell)).dtype != object:
        return array.dtype if array.ndim == 1 and array.dtype.kind in "biuf" else None
    are_numbers = all(issubclass(kind, _NUMBER | None) for kind in set(map(type, cell)))
    return np.dtype(np.float64) if are_numbers else None


def _not_numbers(kinds: dict[Any, Any], name: str) -> ValueError:
    listed = list(kinds)[:_MOST_LISTED]
    if len(kinds) == 1:
        ((column, kind),) = kinds.items()
        return ValueError(
            f"column {column!r} of {name} holds {kind}, not numbers: leave it out or convert it. "
            f"gpukm.fit takes exclude={listed}, or categorical={listed} to cluster it as categories"
        )
    more = f" and {len(kinds) - _MOST_LISTED} more" * (len(kinds) > _MOST_LISTED)
    return ValueError(
        f"{len(kinds)} columns of {name} are not numbers: {listed}{more}. Leave them out or "
        "convert them. gpukm.fit takes exclude=[...], or categorical=[...] to cluster them as "
        "categories"
    )


def _are_floats(values: HostArray) -> bool:
    return values.dtype.kind == "f"


def side_by_side(columns: list[HostArray], dtype: np.dtype[Any], source: Source) -> HostArray:
    if dtype.kind != "f" and any(map(_are_floats, columns)):  # for a null that was not foreseen
        if source.least_dtype == np.uint8:
            raise ValueError(f"{source.name} has a null among its bytes: convert them to floats")
        dtype = np.dtype(np.float64)
    rows = np.concatenate(columns, axis=1, dtype=dtype, casting="unsafe")
    if rows.shape[1] != source.shape[1]:
        raise ValueError(f"the lists in {source.name} are not all of one length")
    return rows
