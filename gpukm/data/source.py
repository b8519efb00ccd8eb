"""A `Source` is X as the user gave it, before any of it is on a backend."""

from collections.abc import Iterator
from typing import Any

import numpy as np


class Source:
    """n x d values that can be read, in order, any number of times."""

    name: str
    shape: tuple[int, int]
    dtype: np.dtype[Any]  # the type in which the rows are worked on
    array: Any = None  # all the rows, where they are one array already
    stored: int | None = None  # for sparse rows, how many values they store
    columns: tuple[str, ...] | None = None
    opening_passes = 0  # the reads that it took to learn the shape

    def pieces(self, most_rows: int) -> Iterator[Any]:
        """The rows in order. A piece stays valid while the next one is read, and no longer."""
        raise NotImplementedError

    def locate(self, row: int) -> str:
        """Where a user finds this row."""
        return f"row {row} of {self.name}"

    def changed(self) -> ValueError:
        return ValueError(f"{self.name} changed between passes: it must stay as it is during a fit")


def working_dtype(dtype: Any, name: str) -> np.dtype[Any]:
    """uint8 and float16 stay narrow and float64 wide; other numbers become float32."""
    dtype = np.dtype(dtype)
    if dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {dtype}")
    native = dtype.newbyteorder("=")
    if native in (np.uint8, np.float16, np.float64):
        return native
    return np.dtype(np.uint8 if dtype.kind == "b" else np.float32)


def table_shape(shape: tuple[int, ...], name: str) -> tuple[int, int]:
    if len(shape) != 2:
        hint = "; for one column use reshape(-1, 1)" if len(shape) == 1 else ""
        raise ValueError(
            f"{name} must be 2-D, a row for each point, not of shape {tuple(shape)}{hint}"
        )
    return int(shape[0]), int(shape[1])
