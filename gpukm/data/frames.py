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
        self._common_type = np.result_type(np.bool_, *set(kinds))
        self.least_dtype = working_dtype(self._common_type, name)
        self.columns = tuple(names) if all(isinstance(each, str) for each in names) else None

    def pieces(self, most_rows: int) -> Iterator[HostArray]:
        for start in range(0, self.shape[0], most_rows):
            part = self._frame[start : start + most_rows]
            columns = [self._values(part, column, start) for column in part.columns]
            rows = np.concatenate(columns, axis=1, dtype=self._common_type, casting="unsafe")
            if rows.shape[1] != self.shape[1]:
                raise ValueError(f"the lists in {self.name} are not all of one length")
            yield rows

    def integers(self) -> Iterator[HostArray]:
        most_rows = self.scan_rows * len(self._frame.columns)  # a column is read at a time
        for span in spans(self.shape[0] if self.integer_columns else 0, most_rows):
            part = self._frame[span]
            yield from (self._values(part, column, span.start) for column in self.integer_columns)

    def locate(self, row: int) -> str:
        return super().locate(self._first_row + row)

    def _values(self, part: Any, column: Any, start: int) -> HostArray:
        series = part.get_column(column)
        if series.null_count():
            row = start + int(series.is_null().to_numpy().argmax())
            raise ValueError(f"{self.locate(row)} has no value (NaN) in column {column!r}")
        values = np.asarray(series.to_numpy())
        if values.dtype == object and len(values) and np.ndim(values[0]):
            if len({len(value) for value in values}) > 1:
                raise ValueError(f"the lists in column {column!r} of {self.name} differ in length")
            values = np.stack(list(values))
        return values if values.ndim == 2 else values[:, None]
