"""Rows of a data frame: pandas, Polars, Arrow, or any other that Narwhals reads."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.backends.spans import spans
from gpukm.data.integers import may_be_wide
from gpukm.data.source import Source, working_dtype


def is_frame(X: Any) -> bool:
    if not hasattr(X, "columns"):
        return False
    from narwhals.dependencies import is_into_dataframe

    return bool(is_into_dataframe(X))


class FrameSource(Source):
    """A column of equally long lists, as embeddings are stored, counts as that many columns.

    A null, such as None or pandas' NA, is read as NaN.
    """

    def __init__(self, frame: Any, name: str, first_row: int = 0) -> None:
        import narwhals as nw

        self.name = name
        self._frame = nw.from_native(frame, eager_only=True)
        self._first_row = first_row
        self.integer_columns: list[Any] = []  # those whose type `may_be_wide`
        self._widths: dict[Any, int] = {}
        kinds, names = [], []
        for column, kind in self._frame.schema.items():
            is_list = isinstance(kind, nw.List | nw.Array)
            number = kind.inner if isinstance(kind, nw.List | nw.Array) else kind
            series = self._frame.get_column(column)
            if not (number.is_numeric() or number == nw.Boolean or _numbers_and_nulls(series)):
                raise ValueError(
                    f"column {column!r} of {name} holds {kind}, not numbers: "
                    "leave it out or convert it"
                )
            head = self._present(series.drop_nulls()[:1] if series[:1].null_count() else series[:1])
            self._widths[column] = head.shape[1]
            kinds.append(np.dtype(np.float64) if head.dtype == object else head.dtype)
            if may_be_wide(head.dtype):
                self.integer_columns.append(column)
            names += [f"{column}[{i}]" for i in range(head.shape[1])] if is_list else [column]
        self.shape = len(self._frame), len(names)
        self.common_type = np.result_type(np.bool_, *set(kinds))
        self.least_dtype = working_dtype(self.common_type, name)
        if self.common_type.kind != "f" and self._has_nulls():
            self.common_type, self.least_dtype = np.dtype(np.float64), np.dtype(np.float32)
        self.columns = tuple(names) if all(isinstance(each, str) for each in names) else None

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

    def _values(self, series: Any, column: Any) -> HostArray:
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
        return values if values.ndim == 2 else values[:, None]


def _numbers_and_nulls(series: Any) -> bool:
    """Whether only its nulls keep a column from a numeric type, as with [1.5, pandas.NA]."""
    if not series.null_count():
        return False
    return all(isinstance(value, Real | np.bool_) for value in series.drop_nulls())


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
