"""Rows of one array."""

from collections.abc import Iterator
from typing import Any

from gpukm.sources.protocol import check_table, working_dtype


class ArraySource:
    def __init__(self, array: Any, name: str = "X") -> None:
        check_table(array.shape, name)
        self.array = array
        self.shape = int(array.shape[0]), int(array.shape[1])
        self.dtype = working_dtype(array.dtype, name)
        self._name = name

    def pieces(self, most_rows: int) -> Iterator[Any]:
        for start in range(0, self.shape[0], most_rows):
            yield self.array[start : start + most_rows]

    def locate(self, row: int) -> str:
        return f"row {row} of {self._name}"
