"""Rows of a data frame: pandas, Polars, Arrow, or any other that Narwhals reads."""

from collections.abc import Iterator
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
    """A column of equally long lists, as embeddings are stored, counts as that many columns."""

    def __init__(self, frame: Any, name: str, first_row: int = 0) -> None:
        import narwhals as nw

        self.name = name
        self._frame = nw.from_native(frame, eager_only=True)
        self._first_row = first_row
        self.integer_columns: list[Any] = []  # those whose type `may_be_wide`
        kinds, names = [], []
        for column, kind in self._frame.schema.items():
            is_list = isinstance(kind, nw.List | nw.Array)
            number = kind.inner if isinstance(kind, nw.List | nw.Array) else kind
            if not (number.is_numeric() or number == nw.Boolean):
                raise ValueError(
                    f"column {column!r} of {name} holds {kind}, not numbers: "
                    "leave it out or convert it"
                )
            head = self._values(self._frame[:1], column, 0)
            kinds.append(np.dtype(np.float64) if head.dtype == object else head.dtype)
            if may_be_wide(head.dtype):
                self.integer_columns.append(column)
            names += [f"{column}[{i}]" for i in range(head.shape[1])] if is_list else [column]
        self.shape = len(self._frame), len(names)
        self.common_type = np.result_type(np.bool_, *set(kinds))
        self.least_dtype = working_dtype(self.common_type, name)
        self.columns = tuple(names) if all(isinstance(each, str) for each in names) else None

    def pieces(self, most_rows: int) -> Iterator[HostArray]:
        for span in spans(self.shape[0], most_rows):
            yield side_by_side(self.values(span, self._frame.columns), self.common_type, self)

    def integers(self) -> Iterator[HostArray]:
        for column in self.integer_columns:
            for span in spans(self.shape[0], self.scan_rows * len(self._frame.columns)):
                yield from self.values(span, [column])

    def values(self, span: slice, columns: list[Any]) -> list[HostArray]:
        """A 2-D array for each of these columns, in its own type."""
        part = self._frame[span]
        return [self._values(part, column, span.start) for column in columns]

    def locate(self, row: int) -> str:
        return super().locate(self._first_row + row)

    def _values(self, part: Any, column: Any, start: int) -> HostArray:
        import narwhals as nw

        series = part.get_column(column)
        if series.dtype in (nw.Int128, nw.UInt128):  # NumPy has no such type
            series = series.cast(nw.Float64)
        if series.null_count():
            row = start + int(series.is_null().to_numpy().argmax())
            raise ValueError(f"{self.locate(row)} has no value (NaN) in column {column!r}")
        values = np.asarray(series.to_numpy())
        if values.dtype == object and len(values) and np.ndim(values[0]):
            if len({len(value) for value in values}) > 1:
                raise ValueError(f"the lists in column {column!r} of {self.name} differ in length")
            values = np.stack(list(values))
        return values if values.ndim == 2 else values[:, None]


def side_by_side(columns: list[HostArray], dtype: np.dtype[Any], source: Source) -> HostArray:
    rows = np.concatenate(columns, axis=1, dtype=dtype, casting="unsafe")
    if rows.shape[1] != source.shape[1]:
        raise ValueError(f"the lists in {source.name} are not all of one length")
    return rows
